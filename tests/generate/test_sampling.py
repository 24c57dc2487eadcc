import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from stavemill.common import StavemillError
from stavemill.generate import Generator, Request
from stavemill.generate.cache import Cache
from stavemill.generate.grammar import NOTES, TOKENS, Grammar
from stavemill.generate.sampler import Row, Sampler, Sampling, choose
from stavemill.model.attention import window_by_window
from stavemill.tokenize import get_encoding
from stavemill.tokenize.windows import cut_window, place_window
from tests.tokenize.strategies import note_rows, scores
from tests.train.tiny_runs import make_dataset, make_run, tune


@pytest.fixture(scope="module", params=["paper", "compact"])
def generator(request, tmp_path_factory):
    """Hardly trained, so that only the mask keeps its samples legal."""
    folder = tmp_path_factory.mktemp(request.param)
    recipe = "paper" if request.param == "paper" else "fast"
    run = make_run(
        make_dataset(folder, request.param), folder / "run", subset="genre", recipe=recipe, layers=2
    )
    return Generator(run, precision="fp32")


@pytest.mark.parametrize("name", ["paper", "compact"])
@settings(max_examples=15)
@given(score=scores(), where=st.floats(0, 0.999))
def test_the_grammar_allows_every_real_window(name, score, where):
    encoding = get_encoding(name)
    grammar, song = Grammar(encoding, torch.device("cpu"), 1024, 64), encoding.encode(score)
    span = place_window(encoding, song.tokens, where, 200)
    state = grammar.start(1)
    for token in cut_window(encoding, song.tokens, song.signatures, *span, 0).tokens.tolist():
        assert grammar.allowed(state)[0, token], encoding.vocabulary[token]
        state = grammar.advance(state, torch.tensor([token]))
    assert state[0, NOTES] > 0 and state[0, TOKENS] < 200


def test_every_sampled_note_decodes_in_time_order(generator):
    encoding = generator.run.encoding
    allowed, empty = np.ones(len(encoding.vocabulary), bool), np.zeros(0, np.int64)
    draws = np.random.default_rng(0).random((8, 1024))
    rows = [Row(generator.run.vocabulary.prefix({}), empty, allowed, 600, each) for each in draws]
    for tokens in Sampler(generator.model, encoding, 8, Sampling(temperature=50)).extend(rows):
        ends = np.flatnonzero(encoding.ends_note[tokens])
        latest = [encoding.decode(tokens[: end + 1]).onset.max() for end in ends]
        onsets = encoding.decode(tokens).onset.tolist()
        assert len(ends) > 0 and onsets == latest


def test_cached_and_uncached_logits_agree(generator):
    model, device = generator.model, generator.device
    tokens = torch.randint(0, 500, (2, 30), generator=torch.Generator().manual_seed(0)).to(device)
    whole = model(
        tokens.flatten(), torch.arange(30, device=device).repeat(2), window_by_window([30, 30]), torch.float32
    )
    cache, rows = Cache(model, 2), torch.arange(2, device=device)
    cache.fill([tokens[0, :9].tolist(), []])
    for step in range(20):
        positions = torch.tensor([9 + step, step], device=device)
        cached = cache.logits(tokens[rows, positions], positions, 32)
        torch.testing.assert_close(cached, whole[positions + 30 * rows], rtol=1e-4, atol=1e-4)


def test_a_seed_gives_the_same_music_whatever_the_batch(generator):
    def music(n, seed):
        return [sample.tokens.tolist() for sample in generator.generate(Request(n=n, seed=seed, beats=4))]

    three = music(3, seed=1)
    assert music(3, seed=1) == three and music(1, seed=1) == three[:1] and music(3, seed=2) != three
    sample = generator.generate(Request(beats=4))[0]
    assert music(1, sample.record["seed"]) == [sample.tokens.tolist()]


def test_only_the_instruments_asked_for_sound_unless_the_mask_is_off(generator):
    def instruments(**options):
        samples = generator.generate(Request({"instrument": ("Violin",)}, n=4, seed=0, beats=8, **options))
        return {name for sample in samples for name in sample.score.instruments}

    assert instruments() == {"violin"} != instruments(mask_instruments=False)


def test_a_long_piece_slides_the_window(generator):
    score = generator.generate(Request(seed=0, beats=300, temperature=2))[0].score
    assert 230 * 12 < score.onset.max() < 300 * 12


def test_a_piece_too_dense_for_the_window_still_ends(generator):
    encoding, head = generator.run.encoding, generator.model.head
    eager_for_notes = torch.zeros(len(head.weight), device=generator.device)
    eager_for_notes[[encoding.first[kind] + 5 for kind in encoding.last_of_note]] = 50
    eager_for_notes[encoding.vocabulary.index("position_11")] = 40
    with head.register_forward_hook(lambda _, __, logits: logits + eager_for_notes):
        sample = generator.generate(Request(seed=0, beats=1, temperature=0))[0]
    assert 100 < len(sample.score) < 800


def test_a_continuation_keeps_its_prompt_and_goes_on_after_it(generator):
    encoding, prompt = generator.run.encoding, tune(2)
    kept = note_rows(encoding.decode(encoding.encode(prompt).tokens))
    sample = generator.generate(Request(seed=0, beats=40, prompt=prompt))[0]
    notes = note_rows(sample.score)
    assert notes[: len(kept)] == kept and notes[len(kept)][0] >= 3 * prompt.end_tick
    assert sample.record["prefix"]["instrument"] == ["violin"]


def test_guidance_and_missing_controls_depend_on_the_recipe(generator):
    def sample(**options):
        return generator.generate(Request({"genre": ("folk",)}, seed=0, beats=32, **options))[0]

    if generator.run.settings.drop_controls:
        assert sample().record["prefix"] == {"genre": ["folk"]}
        assert sample(guidance=20).tokens.tolist() != sample(guidance=1).tokens.tolist()
    else:
        assert sample().record["prefix"] == {"genre": ["folk"], "instrument": ["violin"]}
        with pytest.raises(StavemillError, match="--recipe fast"):
            sample(guidance=2)


def test_python_callers_may_name_a_run_by_path_and_get_clear_errors(generator):
    assert Generator(str(generator.run.path)).choices == generator.choices
    with pytest.raises(StavemillError, match="Choose from: auto, fp32"):
        Generator(generator.run, precision="half")
    with pytest.raises(StavemillError, match=r"formats\.read"):
        Request(prompt="song.mid")


def test_a_genre_that_the_model_never_saw_lists_the_choices(generator):
    with pytest.raises(StavemillError, match="folk; jazz"):
        generator.generate(Request({"genre": ("metal",)}))


@pytest.mark.parametrize(
    ("sampling", "shares"),
    [
        (Sampling(), [0.2, 0, 0.5, 0.3]),
        (Sampling(top_k=2), [0, 0, 0.625, 0.375]),
        (Sampling(top_p=0.6), [0, 0, 0.625, 0.375]),
        (Sampling(top_p=0), [0, 0, 1, 0]),
        (Sampling(temperature=0), [0, 0, 1, 0]),
        (Sampling(temperature=0.5), [4 / 38, 0, 25 / 38, 9 / 38]),
    ],
)
def test_tokens_are_drawn_with_the_right_chances(sampling, shares):
    logits = torch.tensor([0.2, 0, 0.5, 0.3]).log().expand(1000, -1)
    tokens = choose(logits, torch.arange(1000, dtype=torch.float64) / 1000, sampling)
    assert (tokens.bincount(minlength=4) / 1000).tolist() == pytest.approx(shares, abs=0.002)


def test_guidance_moves_towards_the_controls(generator):
    """The model is made to like one pitch a little, when told the genre, and another a lot when not."""
    if not generator.run.settings.drop_controls:
        pytest.skip("The paper's recipe has no guidance.")
    liked, other = (generator.run.encoding.vocabulary.index(f"pitch_{pitch}") for pitch in (67, 64))

    def bias(_, __, logits):
        told, untold = logits.zero_().chunk(2)
        told[:, [liked, other]] = torch.tensor([20.0, 21.0])
        untold[:, [liked, other]] = torch.tensor([10.0, 21.0])
        return logits

    with generator.model.head.register_forward_hook(bias):
        request = Request({"genre": ("folk",), "instrument": ("violin",)}, seed=0, beats=1, guidance=3)
        tokens = generator.generate(request)[0].tokens
    assert liked in tokens
