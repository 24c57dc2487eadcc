"""Making glibc reuse the memory of activations."""

import torch


def raise_mmap_threshold() -> None:
    """glibc maps fresh pages for each large allocation, and the page faults take a quarter of a training step.

    Freeing a block of up to 32 MiB makes it serve all smaller ones from the heap (see M_MMAP_THRESHOLD in mallopt(3)).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
