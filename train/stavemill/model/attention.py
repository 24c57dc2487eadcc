"""Causal attention over a packed batch, in which no window attends to another."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from stavemill.model.cpu.attention import MAX_TOKENS, attend_in_blocks
from stavemill.model.hardware import describe
from stavemill.model.transformer import Attend


def ragged(bounds: Tensor, longest: int) -> Attend:
    """Variable-length flash attention. `bounds` is [windows + 1], int32, on the GPU: the cumulative lengths."""
    from torch.nn.attention.varlen import varlen_attn

    def attend(_: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # Later releases of torch would prefer cuDNN's kernel, which has not been run with this model.
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            attended = varlen_attn(query, key, value, bounds, bounds, longest, longest, window_size=(-1, 0))
        assert isinstance(attended, Tensor)
        return attended

    return attend


def in_rows(row_tokens: int) -> Attend:
    """For windows that are all padded to one length."""

    def attend(_: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        rows = (part.unflatten(0, (-1, row_tokens)).transpose(1, 2) for part in (query, key, value))
        return _attend(*rows).transpose(1, 2).flatten(0, 1)

    return attend


def window_by_window(lengths: list[int]) -> Attend:
    """One attention call for each window, on a device with no variable-length kernel."""

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        windows = zip(lengths, *(part.split(lengths) for part in (query, key, value)), strict=True)
        return torch.cat([in_rows(length)(layer, *window) for length, *window in windows])

    return attend


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each is [rows, heads, tokens, head width]."""
    kind = describe(query.device).kind
    if kind == "cpu" and query.dtype == torch.bfloat16 and query.shape[2] <= MAX_TOKENS:
        return attend_in_blocks(query, key, value)
    if kind == "cuda" and len(query) > 1:
        # On recent cards cuDNN's kernel is 1.5 times as fast, but slow on each new shape, so single windows avoid it.
        kernels = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
        with sdpa_kernel([*kernels, SDPBackend.MATH], set_priority=True):
            return F.scaled_dot_product_attention(query, key, value, is_causal=True)
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)
