import numpy as np
import pytest
import torch

from stavemill.generate.cache import Cache
from stavemill.model.attention import window_by_window
from stavemill.train.batches import pack
from tests.train.conftest import data, ensemble_data, paper_data  # noqa: F401
from tests.train.tiny_runs import MICRO, lively_model, plan_for


@pytest.mark.parametrize(
    ("dataset", "recipe"), [("data", "fast"), ("ensemble_data", "fast"), ("paper_data", "paper")]
)
def test_cached_sampling_gives_the_logits_of_a_full_pass(request, dataset, recipe):
    plan = plan_for(request.getfixturevalue(dataset), recipe=recipe, **{**MICRO, "layers": 2})
    model = lively_model(plan)
    windows = [pack([each], states=model.states).columns[:, :100] for each in plan.batches().at(1)]
    with torch.no_grad():
        whole = [
            model(each[0], each[1], window_by_window([100]), torch.float32, state=each[3:])
            for each in windows
        ]
    columns = [np.delete(each.numpy(), (1, 2), axis=0) for each in windows]

    cache = Cache(model, 5)
    for starts in ([25, 0, 9, 60], [0, 0, 3]):
        rows, positions = np.arange(len(starts)), np.array(starts)
        cache.fill([columns[row][:, :start] for row, start in enumerate(starts)])
        for step in range(30):
            if step in (10, 20):
                kept = np.arange(1, len(rows))
                cache.keep(kept)
                rows, positions = rows[kept], positions[kept]
            places = list(zip(rows, positions, strict=True))
            cached = cache.logits(np.stack([columns[row][:, at] for row, at in places], axis=1), positions)
            expected = torch.stack([whole[row][at] for row, at in places])
            torch.testing.assert_close(cached, expected, rtol=1e-4, atol=1e-4)
            positions = positions + 1
