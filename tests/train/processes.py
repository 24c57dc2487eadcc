"""The `train` command in processes of its own. They fork from one server, so torch is imported only once."""

import multiprocessing
import os
import sys
from functools import partial

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["stavemill.commands.main", "stavemill.train.loop", "torch._dynamo"])


def start_train(arguments, log, prepare=None, **environment):
    """The started process. Its standard error goes to the file `log`, and it first calls `prepare`."""
    process = _context.Process(target=_main, args=(arguments, log, prepare, environment), daemon=True)
    process.start()
    return process


def compile_on_rank_zero_only():
    """Rank 0 compiles with `aot_eager`, which needs no C compiler. Any other rank's compiler is broken."""
    import torch

    def broken(*_):
        raise RuntimeError("no C compiler")

    torch.compile = partial(torch.compile, backend="aot_eager" if os.environ["RANK"] == "0" else broken)


def _main(arguments, log, prepare, environment):
    from stavemill.commands.main import main

    os.environ.update(environment)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    if prepare:
        prepare()
    sys.argv = ["train", *arguments]
    main()
