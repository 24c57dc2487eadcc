from itertools import pairwise

import numpy as np
import pytest
import torch

from stavemill.inputs.packing import pack
from tests.train.conftest import data, ensemble_data  # noqa: F401
from tests.train.tiny_runs import MICRO, plan_for


def by_hand(layout, tokens, fields):
    """Each token's lists, by looking at every earlier moment of its window."""
    n_music, back = len(layout.encoding.vocabulary), ("token", "one_before", "two_before", "three_before")
    moments = [
        dict(zip(layout.spec.fields, fields[at].tolist(), strict=False))
        | dict(zip(back, tokens[at::-1].tolist(), strict=False))
        for at in range(len(tokens))
    ]
    followers = np.where(tokens < n_music, tokens, 0)[1:].tolist()
    rows = [[] for _ in tokens]
    for same, reach in layout.spec.recall:
        seen = [[moment.get(name) for name in same] for moment in moments]
        for now, row in enumerate(rows):
            found = [followers[at] for at in range(now) if seen[at] == seen[now]][-reach:]
            row += [0] * (reach - len(found))
            row += [0 if token in found[place + 1 :] else token for place, token in enumerate(found)]
    return rows


@pytest.mark.parametrize("dataset", ["data", "ensemble_data"])
def test_recall_lists_what_followed_like_moments_of_the_window(request, dataset):
    plan = plan_for(request.getfixturevalue(dataset), **{**MICRO, "fill": 0.5, "context": 300})
    inputs, _, bounds = pack(plan.model.reader, plan.batches().at(1))
    assert inputs.recalled.index_select(1, plan.model.latest.places).any(0).all()
    for start, stop in pairwise(bounds.tolist()):
        tokens, fields = inputs.tokens[start:stop].numpy(), inputs.fields[start:stop]
        assert inputs.recalled[start:stop, : plan.model.reader.tables.list_bounds[-1]].tolist() == by_hand(
            plan.run.layout, tokens, fields
        )


def test_trust_goes_to_the_recalled_tokens_and_a_degree_moves_with_the_key(request):
    plan = plan_for(request.getfixturevalue("data"), **MICRO)
    x = torch.randn(1, MICRO["width"])

    def head(key, recalled, root=-1):
        return plan.model.head(x, None, torch.tensor([key]), torch.tensor([root]), recalled)[0]

    nothing = torch.zeros(1, plan.model.reader.n_recalled, dtype=torch.int16)
    recalled = nothing.index_fill(1, torch.tensor([3, 70]), 9)
    in_c, in_d = (head(key, nothing) for key in (0, 2))
    assert (head(0, recalled) - in_c).nonzero()[:, 0].tolist() == [9]

    over_c, over_e = (head(0, nothing, root) - in_c for root in (0, 4))
    plan.model.head.degrees = None
    plain = head(0, nothing)
    in_c, in_d, lowest = in_c - plain, in_d - plain, plan.run.encoding.vocabulary.index("pitch_0")
    assert in_c.nonzero()[:, 0].tolist() == list(range(lowest, lowest + 128))
    torch.testing.assert_close(in_d[lowest + 2 : lowest + 128], in_c[lowest : lowest + 126])
    assert over_c.any()
    torch.testing.assert_close(over_e[lowest + 4 : lowest + 128], over_c[lowest : lowest + 124])
