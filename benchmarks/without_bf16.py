"""`train` as on an x86 CPU that has AVX2 and no bf16: python -m benchmarks.without_bf16 COMMAND..."""

import os
import sys
from pathlib import Path

ONLY_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def add_bf16_option(parser):
    parser.add_argument("--no-bf16", action="store_true", help="Train and sample in fp32, with AVX2 only.")


def launcher(program, no_bf16=False):
    """The start of a command line for one of our programs."""
    if no_bf16 and program == "train":
        # -P keeps the other benchmarks from shadowing modules of the same name.
        return [sys.executable, "-P", __file__]
    return [Path(sys.executable).with_name(program)]


if __name__ == "__main__":
    os.environ.update(ONLY_AVX2)  # torch reads these as it loads.
    import torch

    capabilities = dict(torch.cpu.get_capabilities(), avx512_bf16=False)
    torch.cpu.get_capabilities = lambda: capabilities
    from stavemill.commands.main import main

    main()
