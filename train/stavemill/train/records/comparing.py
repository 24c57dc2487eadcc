"""Runs side by side: the settings that differ, and how each did."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.tables import Table
from stavemill.model.runs import RUN_FILE, RUNS, Run, RunPath, RunPaths, open_run, run_folders
from stavemill.model.settings import experiment_of

_ALWAYS_COMPARED = ("data", "encoding", "subset", "size", "recipe")


@dataclass(frozen=True)
class RunSummary:
    path: str
    differences: dict[str, Any] = field(default_factory=dict)
    """The settings that a user gave for any run and that differ between the runs."""
    step: int = 0
    steps: int = 0
    n_parameters: int = 0
    seconds: float = 0.0
    best_step: int | None = None
    valid_loss: float | None = None
    valid_bits_per_note: float | None = None
    validation: int | None = None
    """Runs with the same number were validated on the same notes."""
    problem: str | None = None
    """Why the run cannot be read."""


def compare_runs(paths: RunPaths = ()) -> list[RunSummary]:
    """Summarise runs. Among those that were validated on the same notes, the best comes first.

    Args:
        paths: Runs, or folders of runs. By default `runs/`.
    """
    named = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    found: list[RunPath] = [each for path in named for each in _runs_in(path)] if named else [*run_folders()]
    if not found:
        raise StavemillError(f"There is no run under {RUNS}/. Make one with `train run`, or name its folder.")
    runs, unreadable = [], []
    for path in found:
        try:
            run = open_run(path)
            runs.append((run, run.steps_done))
        except StavemillError as error:
            if path in named:
                raise
            unreadable.append(RunSummary(str(path), problem=str(error)))
    differences = _differences([run for run, _ in runs])
    validations = list(dict.fromkeys(_validation(run) for run, _ in runs))
    summaries = [
        _summarise(run, step, its, validations.index(_validation(run)) + 1)
        for (run, step), its in zip(runs, differences, strict=True)
    ]
    summaries.sort(key=lambda each: (each.validation, each.valid_bits_per_note or float("inf")))
    return summaries + unreadable


def _runs_in(path: RunPath) -> Sequence[RunPath]:
    folder = Folder(path)
    if folder.kind() != "directory" or folder.exists(RUN_FILE):
        return [path]
    if folder.is_local:
        return run_folders(Path(folder.given.removeprefix("file://"))) or [path]
    files = (PurePosixPath(name) for name in folder.stamps())
    return [folder.location(str(file.parent)) for file in files if file.name == RUN_FILE] or [path]


def _differences(runs: list[Run]) -> list[dict[str, Any]]:
    settings = [
        {"data": run.settings.data, "encoding": run.encoding.name, **experiment_of(asdict(run.settings))}
        for run in runs
    ]
    # Format version 1 did not record what was asked for.
    asked = {
        name for run in runs for name in (("controls", "init", "seed") if run.asked is None else run.asked)
    }
    names = [*_ALWAYS_COMPARED, *sorted(asked - {*_ALWAYS_COMPARED, "steps"})]
    differing = [name for name in names if any(each[name] != settings[0][name] for each in settings)]
    return [{name: each[name] for name in differing} for each in settings]


def _validation(run: Run) -> tuple[object, ...]:
    """Everything that decides a run's validation windows. A base that trained on other data removes some songs."""
    manifests = frozenset(each.manifest_sha256 for each in run.stored_lineage) - {run.manifest_sha256}
    settings = run.settings
    windows = settings.context, settings.context_beats, settings.valid_windows
    return run.manifest_sha256, manifests, bool(run.stored_lineage), windows


def _summarise(run: Run, step: int, differences: dict[str, Any], validation: int) -> RunSummary:
    rows = [row for row in run.metrics() if row["step"] <= step]
    best = min((row for row in rows if "valid_loss" in row), key=lambda row: row["valid_loss"], default={})
    return RunSummary(
        str(run.path),
        differences,
        step,
        run.settings.steps,
        run.n_parameters,
        rows[-1]["seconds"] if rows else 0.0,
        best.get("step"),
        best.get("valid_loss"),
        best.get("valid_bits_per_note"),
        validation,
    )


def runs_table(summaries: Sequence[RunSummary]) -> Table:
    readable = [each for each in summaries if not each.problem]
    several = len({each.validation for each in readable}) > 1
    header = [
        "Run",
        *(readable[0].differences if readable else ()),
        "Steps",
        "Parameters",
        "Time",
        "Best step",
    ]
    header += ["Validation loss", "Bits a note", *(["Validation"] if several else [])]
    rows = [
        [
            each.path.removeprefix(f"{RUNS}{os.sep}"),
            *map(_text, each.differences.values()),
            f"{each.steps:,}" if each.step >= each.steps else f"{each.step:,} of {each.steps:,}",
            f"{each.n_parameters / 1e6:.1f}M",
            str(timedelta(seconds=round(each.seconds))),
            "" if each.best_step is None else f"{each.best_step:,}",
            *(
                "" if value is None else f"{value:.3f}"
                for value in (each.valid_loss, each.valid_bits_per_note)
            ),
            *([str(each.validation)] if several else []),
        ]
        for each in readable
    ]
    notes = [f"Left out: {each.problem}" for each in summaries if each.problem]
    if several:
        notes.append(
            "Only runs with the same number under Validation were measured on the same notes. "
            "`train evaluate` measures any runs alike."
        )
    return Table("Runs", header, rows, " ".join(notes))


def _text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(value) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)
