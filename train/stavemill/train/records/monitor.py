"""Showing a run's progress, and passing it to metrics.jsonl, TensorBoard and the user's own tracker."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from stavemill.common import atomic_write
from stavemill.model.runs import METRICS_FILE, Run

_SECONDS_BETWEEN_LINES = 30

Callback = Callable[[dict[str, float]], object]
"""Takes each row of metrics.jsonl, as it is written."""


class Monitor:
    def __init__(
        self, file: TextIO, board: SummaryWriter | None, bar: Progress, steps: int, callback: Callback | None
    ) -> None:
        self.file, self.board, self.bar, self.steps, self.callback = file, board, bar, steps, callback
        self.task = bar.add_task("starting", total=steps)
        self.printed_at = monotonic()

    def record(self, step: int, row: dict[str, float], seconds_left: float) -> None:
        self.file.write(json.dumps({"step": step, **row}) + "\n")
        self.file.flush()
        if self.board is not None:
            for name, value in row.items():
                self.board.add_scalar(name, value, step)
        if self.callback is not None:
            self.callback({"step": step, **row})
        left = timedelta(seconds=round(seconds_left))
        status = f"loss {row['train_loss']:.3f}, {row['tokens_per_second']:,.0f} tokens/s, {left} left"
        self.bar.update(self.task, completed=step, description=status)
        if "valid_loss" in row:
            status += (
                f"; validation loss {row['valid_loss']:.3f}, {row['valid_bits_per_note']:.2f} bits a note"
            )
        elif self.bar.console.is_terminal or monotonic() - self.printed_at < _SECONDS_BETWEEN_LINES:
            return
        self.bar.console.out(f"step {step:,}: {status}")
        self.printed_at = monotonic()


@contextmanager
def monitoring(run: Run, console: Console, done_steps: int, callback: Callback | None) -> Iterator[Monitor]:
    """Rows past `done_steps` come from work that was lost, and are about to be written again."""
    folder = Path(run.path)
    with atomic_write(folder / METRICS_FILE) as partial:
        partial.write_text(
            "".join(f"{json.dumps(row)}\n" for row in run.metrics() if row["step"] <= done_steps)
        )
    columns = (BarColumn(20), MofNCompleteColumn(), TextColumn("{task.description}"))
    with (
        (folder / METRICS_FILE).open("a") as file,
        _open_board(run, console, done_steps) as board,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        yield Monitor(file, board, bar, run.settings.steps, callback)


@contextmanager
def _open_board(run: Run, console: Console, done_steps: int) -> Iterator[SummaryWriter | None]:
    folder = f"{run.path}/tensorboard"
    if os.fsencode(folder).decode(errors="replace") != folder:
        console.out("TensorBoard needs a path in UTF-8, so this run's figures go only to its metrics.jsonl.")
        yield None
        return
    with SummaryWriter(folder, purge_step=done_steps + 1) as board:
        _record_settings(board, run)
        yield board


def _record_settings(board: SummaryWriter, run: Run) -> None:
    """For the HParams tab. `add_hparams` would put them in a second run, beside made-up metrics."""
    settings = {
        **asdict(run.settings),
        "controls": ",".join(run.settings.controls),
        "encoding": run.encoding.name,
    }
    experiment, start, _ = hparams(
        settings, dict.fromkeys(("valid_bits_per_note", "valid_loss", "train_loss"))
    )
    assert board.file_writer is not None
    for summary in (experiment, start):
        board.file_writer.add_summary(summary)
