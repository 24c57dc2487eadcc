import numpy as np
import pytest
import torch

from stavemill.generate.decoder import Decoder
from stavemill.inputs.packing import pack
from stavemill.model.attention import window_by_window
from tests.train.conftest import data, ensemble_data, paper_data  # noqa: F401
from tests.train.tiny_runs import MICRO, lively_model, plan_for


@pytest.mark.parametrize(
    ("dataset", "recipe"), [("data", "fast"), ("ensemble_data", "fast"), ("paper_data", "paper")]
)
def test_cached_sampling_gives_the_logits_of_a_full_pass(request, dataset, recipe):
    plan = plan_for(request.getfixturevalue(dataset), recipe=recipe, **{**MICRO, "layers": 2})
    model = lively_model(plan)
    examples = plan.batches().at(1)
    windows = [pack(model.reader, [each]).inputs.map(lambda tensor: tensor[:100]) for each in examples]
    with torch.no_grad():
        whole = [model(each, window_by_window([100]), torch.float32) for each in windows]

    decoder = Decoder(model, 5)
    for starts in ([25, 0, 9, 60], [0, 0, 3]):
        rows = {index: model.reader.open(100, examples[index].plan) for index in range(len(starts))}
        for index, start in enumerate(starts):
            rows[index].read(windows[index].tokens[: start + 1].long().numpy())
        decoder.prefill(list(rows.values()))
        for step in range(30):
            if step in (10, 20):
                decoder.keep(np.arange(1, len(rows)))
                del rows[min(rows)]
            expected = torch.stack([whole[index][row.length - 1] for index, row in rows.items()])
            torch.testing.assert_close(decoder.step(), expected, rtol=1e-4, atol=1e-4)
            for index, row in rows.items():
                row.read(windows[index].tokens[[row.length]].long().numpy())
