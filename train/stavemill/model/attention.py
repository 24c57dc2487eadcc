"""Causal attention within each of many windows that lie end to end."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from stavemill.model.transformer import MAX_CONTEXT, Attend

_BLOCK_TOKENS = 256


def has_ragged_kernel(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cuda" and dtype == torch.bfloat16


def ragged_attention(bounds: Tensor, context: int) -> Attend:
    """One fused kernel for all windows. `bounds` is int32 on the GPU: where each starts, then the end."""
    from torch.nn.attention.varlen import varlen_attn

    def attend(_: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if len(query) == (len(bounds) - 1) * context:
            return _attend_in_rows(context, query, key, value)
        attended = varlen_attn(query, key, value, bounds, bounds, context, context, window_size=(-1, 0))
        assert isinstance(attended, Tensor)
        return attended

    return attend


def _attend_in_rows(context: int, *parts: Tensor) -> Tensor:
    """Windows of full length can use cuDNN's kernel, which on recent cards is half as fast again."""
    query, key, value = (part.unflatten(0, (-1, context)).transpose(1, 2) for part in parts)
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION], set_priority=True):
        return F.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(0, 1)


def window_by_window(lengths: list[int]) -> Attend:
    """One window at a time, on any device."""

    def attend(_: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        attend_to = _attend_in_blocks if query.is_cpu else _attend_fused
        windows = zip(*(part.split(lengths) for part in (query, key, value)), strict=True)
        return torch.cat([attend_to(*window) for window in windows])

    return attend


def _attend_fused(*parts: Tensor) -> Tensor:
    query, key, value = (part.transpose(0, 1)[None] for part in parts)
    return F.scaled_dot_product_attention(query, key, value, is_causal=True).squeeze(0).transpose(0, 1)


def _attend_in_blocks(*parts: Tensor) -> Tensor:
    """Plain products, which on a CPU beat the fused kernel: by a fifth in fp32, and by half in bf16."""
    length, _, head_width = parts[0].shape
    # The matrix library prepares a kernel for each new shape, so lengths are rounded up.
    query, key, value = (F.pad(part.transpose(0, 1), (0, 0, 0, -length % 32)) for part in parts)
    attended, stop = [], 0
    for block in query.split(_BLOCK_TOKENS, dim=1):
        start, stop = stop, stop + block.shape[1]
        future = _future(query.dtype)[: stop - start, -_BLOCK_TOKENS - start :][:, :stop]
        scores = torch.baddbmm(future, block, key[:, :stop].mT, alpha=head_width**-0.5)
        attended.append(scores.softmax(dim=-1) @ value[:, :stop])
    return torch.cat(attended, dim=1)[:, :length].transpose(0, 1)


@cache
def _future(dtype: torch.dtype) -> Tensor:
    """The mask of the last block of the longest window. Any other block's is a slice of it."""
    hidden = torch.full((_BLOCK_TOKENS, MAX_CONTEXT), -torch.inf, dtype=dtype)
    return hidden.triu(MAX_CONTEXT - _BLOCK_TOKENS + 1)


def packed_attention(bounds: Tensor, context: int, device: torch.device, dtype: torch.dtype) -> Attend:
    if has_ragged_kernel(device, dtype):
        return ragged_attention(bounds.to(device, non_blocking=True), context)
    return window_by_window(bounds.diff().tolist())
