"""Runs contenders in processes of their own. They warm up together, since compiling is slow, and are timed in turn."""

import multiprocessing
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager


class Turn:
    def __init__(self, all_warm, lock):
        self.all_warm, self.lock, self.has_waited = all_warm, lock, False

    def wait_for_others(self):
        if not self.has_waited:
            self.has_waited = True
            self.all_warm.wait()

    @contextmanager
    def alone(self):
        import torch

        torch.cuda.empty_cache()
        self.wait_for_others()
        with self.lock:
            yield
            torch.cuda.empty_cache()


def _contend(contender, turn):
    try:
        return contender(turn)
    except Exception:
        traceback.print_exc()  # The others' figures are still worth having.
        return None
    finally:
        turn.wait_for_others()


def side_by_side(contenders):
    """Call each `contender(turn)`, which times itself inside `with turn.alone():`. A failure gives None."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(contenders), context) as pool:
        turn = Turn(manager.Barrier(len(contenders)), manager.Lock())
        futures = {name: pool.submit(_contend, contender, turn) for name, contender in contenders.items()}
        return {name: future.result() for name, future in futures.items()}


def seconds_for(work):
    from time import perf_counter

    import torch

    def now():
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return perf_counter()

    began = now()
    work()
    return now() - began


def hardware():
    import torch

    from stavemill.model.hardware import pick_device, pick_dtype

    name = (
        torch.cuda.get_device_name()
        if torch.cuda.is_available()
        else f"{torch.get_num_threads()} CPU threads"
    )
    precision = str(pick_dtype(pick_device())).removeprefix("torch.")
    return f"{name}, {precision}, torch {torch.__version__}"
