import numpy as np
import pytest
import torch

from stavemill.model.recall import LIKENESSES, Recollections
from stavemill.train.batches import pack
from tests.train.tiny_runs import MICRO, plan_for


def by_hand(states, tokens, state):
    """Each token's lists, by looking at every earlier moment of its window."""
    n_music, back = len(states.encoding.vocabulary), ("token", "one before", "two before", "three before")
    moments = [
        dict(zip(states.fields, state[1:, at].tolist(), strict=True))
        | dict(zip(back, tokens[at::-1].tolist(), strict=False))
        for at in range(len(tokens))
    ]
    followers = np.where(tokens < n_music, tokens, 0)[1:].tolist()
    rows = [[] for _ in tokens]
    for same, reach in LIKENESSES:
        seen = [[moment.get(name) for name in same] for moment in moments]
        for now, row in enumerate(rows):
            found = [followers[at] for at in range(now) if seen[at] == seen[now]][-reach:]
            row += [0] * (reach - len(found))
            row += [0 if token in found[place + 1 :] else token for place, token in enumerate(found)]
    return rows


@pytest.mark.parametrize("dataset", ["data", "ensemble_data"])
def test_both_forms_list_what_followed_like_moments_of_the_window(request, dataset):
    plan = plan_for(request.getfixturevalue(dataset), **{**MICRO, "fill": 0.5, "context": 300})
    recall, states = plan.model.recall, plan.model.states
    columns, bounds = pack(plan.batches().at(1), states=states)
    recalled = recall(columns[0], columns[1] > 0, columns[3:])
    assert recalled.index_select(1, recall.last_places).any(0).all()
    together = recalled.split(bounds.diff().tolist())
    for window, found in zip(columns.split(bounds.diff().tolist(), 1), together, strict=True):
        window = np.delete(window.numpy(), (1, 2), axis=0)
        expected = by_hand(states, window[0], window[1:])
        assert found.tolist() == expected
        one_by_one = Recollections(recall, [window[:, :20]])
        for at in range(20, window.shape[1]):
            assert one_by_one.read(window[:, [at]])[:, 0].tolist() == expected[at]


def test_trust_goes_to_the_recalled_tokens_and_a_degree_moves_with_the_key(data):
    plan = plan_for(data, **MICRO)
    head, x = plan.model.head, torch.randn(1, MICRO["width"])
    nothing = torch.zeros(1, sum(each.reach for each in LIKENESSES), dtype=torch.int16)
    recalled = nothing.index_fill(1, torch.tensor([3, 70]), 9)
    plain = head(x, None, None, nothing)
    assert (head(x, None, None, recalled) - plain).nonzero()[:, 1].tolist() == [9]

    in_c, in_d = (head(x, None, torch.tensor([key]), nothing)[0] - plain[0] for key in (0, 2))
    lowest = plan.run.encoding.vocabulary.index("pitch_0")
    assert in_c.nonzero()[:, 0].tolist() == list(range(lowest, lowest + 128))
    torch.testing.assert_close(in_d[lowest + 2 : lowest + 128], in_c[lowest : lowest + 126])
