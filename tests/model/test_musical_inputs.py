"""State, clock, smeared keys and recall."""

import numpy as np
import pytest
import torch

from stavemill.common import StavemillError
from stavemill.inputs.layout import ANSWER_CUE, Example
from stavemill.inputs.packing import pack
from stavemill.inputs.reader import CLOCK
from stavemill.model.attention import window_by_window
from tests.train.tiny_runs import MICRO, lively_model, plan_for

PARTS = ("state", "clock", "smear", "recall")


@torch.no_grad()
def logits(model, inputs, lengths=None):
    attend = window_by_window(lengths or [len(inputs.tokens)])
    return model(inputs, attend, torch.float32)


def only(data, part):
    plan = plan_for(data, fill=0, **{name: name == part for name in PARTS}, **MICRO)
    model = lively_model(plan)
    return model, pack(model.reader, plan.batches().at(1)[:1]).inputs.map(lambda tensor: tensor[:80])


@pytest.mark.parametrize("dataset", ["data", "ensemble_data"])
def test_no_logit_depends_on_a_later_token_or_another_window(request, dataset):
    plan = plan_for(request.getfixturevalue(dataset), **{**MICRO, "layers": 2, "fill": 0.5, "batch_size": 6})
    model, examples = lively_model(plan), plan.batches().at(1)
    inputs, _, bounds = pack(model.reader, examples)
    together = logits(model, inputs, bounds.diff().tolist()).split(bounds.diff().tolist())
    assert any(plan.run.vocabulary.ids[ANSWER_CUE] in example.music for example in examples)
    for example, whole in zip(examples, together, strict=True):
        for kept in np.random.default_rng(0).integers(1, len(example.music), 5):
            shorter = pack(
                model.reader, [Example(example.prefix, example.music[:kept], plan=example.plan)]
            ).inputs
            torch.testing.assert_close(
                logits(model, shorter), whole[: len(shorter.tokens)], atol=1e-4, rtol=1e-4
            )


def test_the_fast_recipe_has_every_part_that_its_encoding_allows_and_the_papers_has_none(data, paper_data):
    def parts(dataset, **settings):
        chosen = plan_for(dataset, **settings).run.settings
        return [name for name in (*PARTS, "fill") if getattr(chosen, name)]

    assert parts(data) == parts(data, size="small", layers=1) == [*PARTS, "fill"]
    assert (parts(paper_data), parts(data, recipe="paper")) == (["smear"], [])
    with pytest.raises(StavemillError, match="clock needs bars"):
        plan_for(paper_data, clock=True)


def test_the_state_is_read(data):
    model, inputs = only(data, "state")
    for field in range(inputs.fields.shape[1]):
        changed = inputs.map(torch.clone)
        changed.fields[-1, field] += 1
        assert not torch.allclose(logits(model, changed)[-1], logits(model, inputs)[-1], atol=1e-3)


def test_the_clock_hears_how_long_ago_and_not_when(data):
    model, inputs = only(data, "clock")
    later, slower = inputs.map(torch.clone), inputs.map(torch.clone)
    later.columns[:, CLOCK] += 1_000
    slower.columns[:, CLOCK] *= 2
    torch.testing.assert_close(logits(model, later), logits(model, inputs), atol=1e-3, rtol=1e-3)
    assert not torch.allclose(logits(model, slower), logits(model, inputs), atol=1e-2)


def test_a_fully_smeared_key_is_the_last_tokens(data):
    model, _ = only(data, "smear")
    layer, x = model.before[0], torch.randn(9, MICRO["width"])
    follows = torch.arange(9)[:, None, None] % 5 > 0
    keys = {}
    for share in (0, 1):
        layer.smear.data[:] = share
        keys[share] = layer(x, None, follows, None)[1]
    torch.testing.assert_close(keys[1], keys[0][[0, 0, 1, 2, 3, 5, 5, 6, 7]])
