"""The `train` command in processes of its own. They fork from one server, so torch is imported only once."""

import multiprocessing
import os
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["stavemill.commands.main", "stavemill.train.loop", "torch._dynamo"])


def start_train(arguments, log, **environment):
    """The started process. Its standard error goes to the file `log`."""
    process = _context.Process(target=_main, args=(arguments, log, environment), daemon=True)
    process.start()
    return process


def _main(arguments, log, environment):
    from stavemill.commands.main import main

    os.environ.update(environment)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    sys.argv = ["train", *arguments]
    main()
