from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from stavemill.common import StavemillError
from stavemill.generate import Generator, Request
from stavemill.generate.constraints import PartConstraints
from stavemill.generate.decoder import Decoder
from stavemill.generate.grammar import HEAD_KINDS, Grammar, Timing
from stavemill.generate.sampler import Sampler, Sampling, choose, sharpen
from stavemill.generate.tasks import task_for
from stavemill.inputs.fields import token_table
from stavemill.inputs.layout import Example, Layout
from stavemill.inputs.packing import pack
from stavemill.inputs.reader import TOKEN
from stavemill.inputs.spec import RELEASED
from stavemill.model.attention import window_by_window
from stavemill.tokenize import ENCODINGS, Kind, get_encoding
from stavemill.tokenize.state import last_state
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.tokenize.windows import cut_window, place_window
from tests.generate.bands import played_duet
from tests.tokenize.strategies import scores

ORDERS = [*((name, "time") for name in ENCODINGS), ("ensemble", "part"), ("compact", "part")]


def layout_of(name, order):
    encoding = get_encoding(name)
    return Layout(replace(RELEASED, order=order), encoding, Vocabulary(encoding.vocabulary, {}))


def free_grammar(layout):
    encoding = layout.encoding
    stated = {
        kind: np.flatnonzero(encoding.kinds == kind)
        for kind in (Kind.METER, Kind.TEMPO)
        if kind in encoding.first
    }
    timing = Timing(
        0, 10**6, first_head=stated, changing=HEAD_KINDS, must_open_with_note=True, may_end_early=True
    )
    grammar = Grammar(layout, timing, PartConstraints(encoding), 64, 700)
    grammar.state = last_state(encoding.table, [2])
    return grammar


@pytest.mark.parametrize(("name", "order"), ORDERS)
@settings(max_examples=15)
@given(score=scores(), where=st.floats(0, 0.999))
def test_the_grammar_allows_every_real_window(name, order, score, where):
    layout = layout_of(name, order)
    encoding, table = layout.encoding, token_table(layout)
    grammar, song = free_grammar(layout), encoding.encode(score)
    window = cut_window(
        encoding, song.tokens, song.signatures, *place_window(encoding, song.tokens, where, 200), 0
    )
    tokens = layout.arranged(window.tokens)
    for offset, token in enumerate(tokens[1:].tolist(), 1):
        assert grammar.allowed()[token], encoding.vocabulary[token]
        grammar.advance(last_state(table, tokens[: offset + 1]))
    assert grammar.n_notes == len(encoding.decode(window.tokens))


@pytest.mark.parametrize(("name", "order"), ORDERS)
def test_whatever_the_grammar_allows_decodes_to_the_notes_that_it_followed(name, order):
    layout, rng = layout_of(name, order), np.random.default_rng(0)
    encoding, table = layout.encoding, token_table(layout)
    for _ in range(10):
        grammar, tokens, notes = free_grammar(layout), [2], []
        while len(tokens) < 200 and grammar.bar_start < 60 * encoding.steps_per_beat:
            allowed = np.flatnonzero(grammar.allowed()[2:]) + 2
            kinds = encoding.kinds[allowed]
            tokens.append(grammar.accept(rng.choice(allowed[kinds == rng.choice(np.unique(kinds))])))
            grammar.advance(state := last_state(table, tokens))
            if grammar.n_notes > len(notes):
                notes.append((grammar.now, state.duration_steps, state.part_pitch % 128, state.part))
        score, parts = encoding.notes(tokens)
        assert sorted(
            zip(score.onset, score.duration, score.pitch, parts[score.track], strict=True)
        ) == sorted(notes)
        assert order == "part" or score.onset.tolist() == [onset for onset, *_ in notes]


@pytest.mark.parametrize("options", [{"beats": 40, "ending": True}, {"accompany": played_duet()}])
def test_each_step_gives_the_logits_of_reading_its_whole_window_afresh(ensemble, monkeypatch, options):
    model, piece = (
        ensemble.model,
        task_for(ensemble.run, Request(**options), {}).piece({}, np.random.default_rng(0)),
    )
    steps, step = [], Decoder.step
    monkeypatch.setattr(
        Decoder,
        "step",
        lambda self: steps.append((self.rows[0], self.positions[0], step(self))) or steps[-1][2],
    )
    Sampler(model, 1, Sampling()).extend([piece])
    row, position, logits = steps[-1]
    inputs = pack(model.reader, [Example([0], np.append(row.columns[1 : position + 1, TOKEN], 0))]).inputs
    whole = model(inputs, window_by_window([position + 1]), ensemble.dtype)
    assert len(steps) > 20
    torch.testing.assert_close(whole[-1], logits[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["prefixed", "ensemble"])
def test_every_window_of_a_long_piece_states_the_controls(untrained, kind, monkeypatch):
    ensemble = untrained(kind)
    windows, prefill = [], Decoder.prefill

    def record(decoder, rows):
        windows.append([{*row.columns[: row.length, TOKEN], *row.plan.controls} for row in rows])
        prefill(decoder, rows)

    monkeypatch.setattr(Decoder, "prefill", record)
    ensemble.generate(Request({"genre": "folk"}, seed=0, beats=150, guidance=2))
    tag = ensemble.run.vocabulary.ids["tag_folk"]
    assert len(windows) > 2 and all(tag in told and tag not in untold for told, untold in windows)


def test_rows_that_have_finished_are_not_computed(ensemble):
    rows = []
    with ensemble.model.head.register_forward_hook(lambda _, __, logits: rows.append(len(logits))):
        ensemble.generate(Request(n=6, seed=0, beats=8))
    assert max(rows) >= 6 and rows[-1] == 1


def test_a_seed_gives_the_same_music_whatever_the_batch(generator):
    def music(n, seed):
        return [sample.tokens.tolist() for sample in generator.generate(Request(n=n, seed=seed, beats=4))]

    three = music(3, seed=1)
    assert music(3, seed=1) == three and music(1, seed=1) == three[:1] and music(3, seed=2) != three
    sample = generator.generate(Request(beats=4))[0]
    assert music(1, sample.record["seed"]) == [sample.tokens.tolist()]


def test_progress_rises_to_the_whole_and_an_exception_cancels(ensemble):
    shares = []
    ensemble.generate(Request(n=2, seed=0, beats=50), shares.append)
    assert shares == sorted(shares) and shares[0] < 0.2 and shares[-1] == 1
    with pytest.raises(ZeroDivisionError):
        ensemble.generate(Request(beats=100_000), lambda _: 1 / 0)


def test_a_long_piece_slides_the_window(generator):
    score = generator.generate(Request(seed=0, beats=300, temperature=2))[0].score
    assert 230 < score.onset.max() / score.resolution < 300


@pytest.mark.parametrize("aids", [True, False])
def test_a_model_that_never_moves_on_still_ends(generator, aids):
    encoding, head = generator.run.encoding, generator.model.head
    reluctance = torch.zeros(len(head.weight))
    reluctance[np.flatnonzero(np.isin(encoding.kinds, (Kind.BAR, Kind.BEAT)))] = 90
    if encoding.keeps_bars:
        reluctance[np.flatnonzero(encoding.kinds == Kind.POSITION)] = 40
    else:
        reluctance[encoding.vocabulary.index("position_11")] = -40
    with head.register_forward_hook(lambda _, __, logits: logits - reluctance):
        score = generator.generate(Request(seed=0, beats=3, aids=aids))[0].score
    assert len(score) > (0 if aids else 30)


def test_guidance_and_missing_controls_depend_on_the_recipe(generator):
    def sample(**options):
        return generator.generate(Request({"genre": ("folk",)}, seed=0, beats=32, **options))[0]

    if generator.run.settings.drop_controls:
        assert sample().record["prefix"] == {"genre": ["folk"]}
        run = generator.run
        piece = task_for(run, Request(), generator.sketchbook).piece(
            {"genre": ["folk"]}, np.random.default_rng(0)
        )
        told, untold = (
            [run.vocabulary.tokens[token] for token in (*each.tokens, *each.plan.controls)]
            for each in piece.next_windows()
        )
        assert told == (
            [*untold, "tag_folk"]
            if run.settings.lanes
            else [untold[0], "start-of-tags", "tag_folk", *untold[1:]]
        )
    else:
        assert sample().record["prefix"] == {"genre": ["folk"], "instrument": ["violin"]}
        with pytest.raises(StavemillError, match="--recipe fast"):
            sample(guidance=2)


def test_guidance_moves_towards_the_controls(ensemble):
    """The model is made to like one pitch a little, when told the genre, and another a lot when not."""
    liked, other = (ensemble.run.encoding.vocabulary.index(f"pitch_{pitch}") for pitch in (67, 64))

    def bias(_, __, logits):
        if len(logits) > 2:
            return logits
        told, untold = logits.zero_().chunk(2)
        told[:, [liked, other]] = torch.tensor([20.0, 21.0])
        untold[:, [liked, other]] = torch.tensor([10.0, 21.0])
        return logits

    with ensemble.model.head.register_forward_hook(bias):
        request = Request(
            {"genre": ("folk",), "instrument": ("violin",)}, seed=0, beats=1, guidance=3, ending=False
        )
        pitches = ensemble.generate(request)[0].score.pitch
    assert set(pitches) == {67}


def test_python_callers_may_name_a_run_by_path_and_get_clear_errors(ensemble):
    assert Generator(str(ensemble.run.path)).choices == ensemble.choices
    with pytest.raises(StavemillError, match="Choose from: auto, fp32"):
        Generator(ensemble.run, precision="half")
    with pytest.raises(StavemillError, match=r"formats\.read"):
        Request(prompt="song.mid")


def test_a_genre_that_the_model_never_saw_lists_the_choices(ensemble):
    with pytest.raises(StavemillError, match="folk; jazz"):
        ensemble.generate(Request({"genre": ("metal",)}))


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
    logits = np.log(np.tile([0.2, 9, 0.5, 0.3], (1000, 1)))
    tokens = choose(logits, np.array([True, False, True, True]), np.arange(1000) / 1000, sampling)
    assert np.bincount(tokens, minlength=4) / 1000 == pytest.approx(shares, abs=0.002)


def test_sharpening_favours_the_likelier_of_some_tokens_and_keeps_their_total():
    logits = np.log([[0.5, 0.1, 0.4]])
    sharpen(logits[:, 1:])
    other, rare, common = np.exp(logits[0])
    assert (other, rare + common, common / rare) == pytest.approx((0.5, 0.5, 4**2.5))
