import numpy as np
import pytest
import torch

from stavemill.inputs.packing import NOT_SCORED, pack
from stavemill.inputs.reader import POSITION
from stavemill.model.attention import window_by_window
from stavemill.model.cpu.attention import attend_in_blocks
from stavemill.model.hardware import pick_device
from stavemill.train.stepping.optimizers import Muon, learning_rate, update_jobs
from stavemill.train.stepping.process_group import ProcessGroup
from stavemill.train.stepping.stepper import Stepper
from stavemill.train.stepping.threads import ONE_THREAD
from tests.train.tiny_runs import CPU, MICRO, make_run, plan_for


def outputs(model, examples, scored=True, **layout):
    inputs, targets, bounds = pack(model.reader, examples, **layout)
    with torch.no_grad():
        return model.eval()(
            inputs, window_by_window(bounds.diff().tolist()), torch.float32, targets if scored else None
        )


def test_the_paper_size_and_recipe_have_the_papers_values(paper_data):
    run = plan_for(paper_data, size="paper", recipe="paper").run
    assert run.n_parameters == pytest.approx(87.15e6, rel=0.01)
    settings = run.settings
    assert (settings.steps, settings.batch_size, settings.valid_every, settings.controls) == (
        10**6,
        32,
        10**4,
        (),
    )
    rates = [learning_rate(settings, step) for step in (2_500, 5_000, 52_500, 100_000, 900_000)]
    assert rates == pytest.approx([2.5e-4, 5e-4, 2.75e-4, 5e-5, 5e-5])
    short = plan_for(paper_data, recipe="paper", steps=10_000).run.settings
    assert (short.warmup_steps, short.decay_end) == (50, 1_000)


@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_packed_and_unpacked_losses_are_equal(data, recipe):
    plan = plan_for(data, recipe=recipe, gated_mlp=recipe == "fast", **{**MICRO, "layers": 2})
    examples = plan.batches().at(1)
    alone = torch.cat([outputs(plan.model, [example]) for example in examples])
    packed = outputs(plan.model, examples, multiple=128)
    torch.testing.assert_close(packed[: len(alone)], alone)
    assert not packed[len(alone) :].any()


def test_full_rows_have_the_same_losses(data):
    plan = plan_for(data, **MICRO)
    examples = plan.batches().at(1)
    in_rows = outputs(plan.model, examples, row_tokens=1024)
    assert len(in_rows) == 4 * 1024
    torch.testing.assert_close(in_rows.sum(), outputs(plan.model, examples).sum())


def test_targets_are_the_next_token_of_the_music_and_never_the_prefix(data):
    plan = plan_for(data, drop_controls=False, fill=0)
    example = plan.batches().at(1)[0]
    inputs, targets, _ = pack(plan.model.reader, [example])
    assert inputs.tokens.tolist() == [*example.prefix, *example.music[:-1]]
    assert inputs.positions.tolist() == list(range(example.n_inputs))
    assert targets.tolist() == [NOT_SCORED] * (len(example.prefix) - 1) + example.music.tolist()


def test_fine_tuning_starts_with_the_old_tokens_logits(paper_data, tmp_path):
    base = make_run(paper_data, tmp_path / "base", recipe="paper")
    tuned = plan_for(paper_data, init=base.path, subset="genre")
    assert (tuned.run.settings.learning_rate, tuned.run.settings.batch_size) == (1e-4, 16)
    old = len(base.vocabulary.tokens)
    assert tuned.run.vocabulary.tokens[old:] == [
        "start-of-notes", "start-of-tags", "tag_folk", "tag_jazz",
        "start-of-program", "program_piano", "program_violin",
    ]  # fmt: skip
    examples = plan_for(paper_data, recipe="paper").batches().at(1)[:3]
    before = outputs(base.load_model(CPU, torch.float32), examples, scored=False)
    torch.testing.assert_close(outputs(tuned.model, examples, scored=False)[:, :old], before)
    assert tuned.model.embedding.weight[old:].std() > 0.01 and tuned.model.head.weight[old:].std() > 0.01


def gradients(data, device=CPU, **settings):
    plan = plan_for(data, **{**MICRO, "width": 128, "clip": 1000, "dropout": 0, **settings})
    stepper = Stepper(plan.model, plan.run.settings, device, ProcessGroup())
    stepper.step(1, stepper.load(plan.batches().at(1)))
    return stepper.gradients.cpu()


def test_accumulation_gives_the_whole_batchs_gradient(data):
    torch.testing.assert_close(gradients(data, micro_batch_tokens=1), gradients(data))


@pytest.mark.parametrize(("precision", "compile"), [("fp16", False), ("bf16", False), ("auto", True)])
def test_mixed_precision_gives_the_full_precision_gradient(data, precision, compile):
    device = pick_device()
    if compile and device.type != "cuda":
        pytest.skip("compiled layers and graph replay are the CUDA path")
    exact = gradients(data)
    mixed = gradients(data, device, precision=precision, compile=compile)
    assert (mixed - exact).norm() < 0.03 * exact.norm()


def test_the_gradient_is_clipped_only_when_it_is_too_long(data):
    whole = gradients(data)
    assert 0.1 < whole.norm() < 100
    torch.testing.assert_close(gradients(data, clip=0.1), whole * 0.1 / whole.norm())


@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_a_model_hears_where_its_tokens_are(data, recipe):
    plan = plan_for(data, recipe=recipe, smear=False, **MICRO)
    inputs = pack(plan.model.reader, plan.batches().at(1)).inputs.map(lambda tensor: tensor[:20])

    def logits(positions):
        inputs.columns[:, POSITION] = positions
        return plan.model.eval()(inputs, window_by_window([20]), torch.float32)

    assert not torch.allclose(logits(torch.arange(20)), logits(2 * torch.arange(20)), atol=1e-3)
    is_relative = torch.allclose(logits(torch.arange(20)), logits(torch.arange(20) + 7), atol=1e-4)
    assert is_relative == (recipe == "fast")


@pytest.mark.parametrize("lengths", [[1], [31, 256, 257], [1500]])
def test_attention_is_causal_within_each_window(lengths):
    query, key, value = torch.randn(3, sum(lengths), 2, 8)
    window = torch.repeat_interleave(torch.tensor(lengths))
    seen = (window[:, None] == window).tril()
    heads_first = (part.transpose(0, 1) for part in (query, key, value))
    expected = torch.nn.functional.scaled_dot_product_attention(*heads_first, seen).transpose(0, 1)
    torch.testing.assert_close(window_by_window(lengths)(0, query, key, value), expected)


@pytest.mark.parametrize("length", [1, 31, 257, 1500])
def test_attention_in_blocks_is_causal_attention(length):
    parts = torch.randn(3, 2, 2, length, 8)
    expected = torch.nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
    torch.testing.assert_close(attend_in_blocks(*parts), expected)


def test_muon_agrees_with_torchs():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((16, 48), (16, 48), (48, 16))]
    ours, theirs = ([matrix.clone().requires_grad_() for matrix in start] for _ in range(2))
    muon, torchs = (
        Muon(ours, 0.95, 0.1, torch.float32),
        torch.optim.Muon(theirs, 0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        ONE_THREAD.run(update_jobs([muon], 0.1))
        torchs.step()
    for own, other, first in zip(ours, theirs, start, strict=True):
        assert (own - other).norm() < 0.05 * (other - first).norm()


def test_dropped_controls_cover_all_none_and_some(data):
    plan = plan_for(data, controls="genre,instrument", batch_size=200, lanes=False)
    names = plan.run.vocabulary.tokens
    kinds = {
        tuple(names[t] for t in each.prefix if "start-of" in names[t])[1:-1] for each in plan.batches().at(1)
    }
    assert kinds == {(), ("start-of-tags",), ("start-of-program",), ("start-of-tags", "start-of-program")}


def test_a_batch_follows_from_the_seed_and_the_step(data):
    def tokens(step, seed=0):
        return np.concatenate([each.tokens for each in plan_for(data, seed=seed).batches().at(step)])

    assert np.array_equal(tokens(5), tokens(5))
    assert not np.array_equal(tokens(5), tokens(6)) and not np.array_equal(tokens(5), tokens(5, seed=1))
