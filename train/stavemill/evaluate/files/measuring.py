"""Measuring many files on every core: processes read them, and threads share the model."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch
from rich.console import Console
from rich.progress import track

from stavemill.evaluate.files.encoded import Encoded, Failed, Sources, encode_all, find_sources
from stavemill.evaluate.song_model import SongModel
from stavemill.train.stepping.threads import count_threads, open_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

_FILES_AHEAD = 4
"""For each thread, so that one long file leaves none of them idle."""


def measure_files(
    model: SongModel, sources: Sources, measure: Callable[[Encoded], Result], progress: bool
) -> list[Result | Failed]:
    """In order. A score's windows share batches with no other's, so its result does not depend on the others."""

    def measure_score(score: Encoded | Failed) -> Result | Failed:
        try:
            return score if isinstance(score, Failed) else measure(score)
        except Exception as error:
            return Failed.because(score.path, error)

    def measure_file(scores: list[Encoded | Failed]) -> list[Result | Failed]:
        return list(map(measure_score, scores))

    found, console = find_sources(sources), Console(stderr=True)
    cores = torch.get_num_threads() if model.runner.device.type == "cpu" else 1
    count = count_threads(cores, model.run.settings.width, max(len(found), 1))
    with open_threads(count) as threads:
        files, pool = encode_all(found, model.run.encoding), threads.pool
        results = _map_ahead(pool, measure_file, files, count) if pool else map(measure_file, files)
        is_hidden = not (progress and (console.is_terminal or console.is_jupyter))
        shown = track(results, "Files", len(found), console=console, transient=True, disable=is_hidden)
        return [each for of_file in shown for each in of_file]


def _map_ahead(
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterator[Item], n_threads: int
) -> Iterator[Result]:
    """`pool.map`, which would hold every file's tokens at once."""
    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(pool.submit(function, item))
        if len(running) > _FILES_AHEAD * n_threads:
            yield running.popleft().result()
    yield from (future.result() for future in running)
