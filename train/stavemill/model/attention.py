"""Causal attention within each of many windows that lie end to end."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from stavemill.model.hardware import describe
from stavemill.model.transformer import Attend

_BLOCK_TOKENS = 256
_LONGEST_IN_BLOCKS = 2048
"""Blocks keep every score for the backward pass, so their memory grows with the square of a window."""


def ragged(bounds: Tensor, longest: int) -> Attend:
    """One fused kernel for all windows. `bounds` is int32 on the GPU: where each starts, then the end."""
    from torch.nn.attention.varlen import varlen_attn

    def attend(_: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # Later releases of torch would prefer cuDNN's kernel, which has not been run with this model.
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            attended = varlen_attn(query, key, value, bounds, bounds, longest, longest, window_size=(-1, 0))
        assert isinstance(attended, Tensor)
        return attended

    return attend


def in_rows(row_tokens: int) -> Attend:
    """For windows that all have one length."""

    def attend(_: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        rows = (part.unflatten(0, (-1, row_tokens)).transpose(1, 2) for part in (query, key, value))
        return _attend(*rows).transpose(1, 2).flatten(0, 1)

    return attend


def window_by_window(lengths: list[int]) -> Attend:
    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        windows = zip(lengths, *(part.split(lengths) for part in (query, key, value)), strict=True)
        return torch.cat([in_rows(length)(layer, *window) for length, *window in windows])

    return attend


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each is [rows, heads, tokens, head width]."""
    kind = describe(query.device).kind
    if kind == "cpu" and query.shape[2] <= _LONGEST_IN_BLOCKS:
        return _attend_in_blocks(query, key, value)
    if kind == "cuda" and len(query) > 1:
        # On recent cards cuDNN's kernel is half as fast again, but it plans anew for each shape.
        kernels = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
        with sdpa_kernel([*kernels, SDPBackend.MATH], set_priority=True):
            return F.scaled_dot_product_attention(query, key, value, is_causal=True)
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)


def _attend_in_blocks(*parts: Tensor) -> Tensor:
    """Plain products, which on a CPU beat the fused kernel: by a fifth in fp32, and by half in bf16."""
    rows, heads, length, head_width = parts[0].shape
    # The matrix library prepares a kernel for each new shape, so lengths are rounded up.
    query, key, value = (F.pad(part.flatten(0, 1), (0, 0, 0, -length % 32)) for part in parts)
    attended, stop = [], 0
    for block in query.split(_BLOCK_TOKENS, dim=1):
        start, stop = stop, stop + block.shape[1]
        future = _future(query.dtype)[: stop - start, -_BLOCK_TOKENS - start :][:, :stop]
        scores = torch.baddbmm(future, block, key[:, :stop].mT, alpha=head_width**-0.5)
        attended.append(scores.softmax(dim=-1) @ value[:, :stop])
    return torch.cat(attended, dim=1)[:, :length].unflatten(0, (rows, heads))


@cache
def _future(dtype: torch.dtype) -> Tensor:
    """The mask of the last block of the longest window. Any other block's is a slice of it."""
    hidden = torch.full((_BLOCK_TOKENS, _LONGEST_IN_BLOCKS), -torch.inf, dtype=dtype)
    return hidden.triu(_LONGEST_IN_BLOCKS - _BLOCK_TOKENS + 1)
