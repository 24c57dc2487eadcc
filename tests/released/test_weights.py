"""Weights that version 1 trained still mean what they meant."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from stavemill.train import open_run
from tests.released.make import HERE


def attend(layer, *query_key_value):
    heads_first = (tensor.transpose(0, 1) for tensor in query_key_value)
    return F.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(0, 1)


@pytest.mark.parametrize("name", ["fast", "fast-gated", "paper"])
def test_a_stored_run_gives_its_stored_logits(name):
    """The logits are those after every fourth token, as commit 4bc2d06 gave them."""
    folder = HERE / "weights1" / name
    stored = np.load(folder / "logits.npz")
    model = open_run(folder).load_model(torch.device("cpu"), torch.float32)
    tokens = torch.from_numpy(stored["tokens"])
    logits = model(tokens, torch.arange(len(tokens)), attend, torch.float32)
    np.testing.assert_allclose(logits[3::4], stored["logits"], atol=1e-4)
