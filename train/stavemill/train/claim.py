"""Deciding whether a command starts a run or resumes one. It never takes over another's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.common.locks import hold_lock
from stavemill.model.runs import RUN_FILE, RUNS, VOCABULARY_FILE, WORKS_FILE, Run, open_run


def find_folder(wanted: Run, out: Path | None) -> Run:
    """`wanted` in its folder: `out`, or else the first default name that is free or holds this very run."""
    if out is not None:
        _refuse_another(replace(wanted, path=out))
        return replace(wanted, path=out)
    settings = wanted.settings
    stem = f"{settings.subset}-{settings.size}-{settings.recipe}"
    for number in count(1):
        run = replace(wanted, path=RUNS / (stem if number == 1 else f"{stem}-{number}"))
        if (run.path / RUN_FILE).exists():
            held = open_run(run.path)
            if held.settings.differences(settings):
                continue
            if held.is_finished and held.manifest_sha256 != run.manifest_sha256:
                continue
        elif _foreign_files(run.path):
            continue
        break
    _refuse_another(run)
    return run


@contextmanager
def lock_folder(run: Run) -> Iterator[None]:
    busy = f"Another process is training {run.path}. Wait for it, or choose another --out."
    with hold_lock(run.path / ".lock", busy):
        _refuse_another(run)  # Somebody may have finished here since the first look.
        for leftover in run.path.glob(".*.partial"):
            leftover.unlink()
        yield


def _foreign_files(folder: Path) -> bool:
    return any(file.name not in (VOCABULARY_FILE, WORKS_FILE) for file in folder.glob("[!.]*"))


def _refuse_another(run: Run) -> None:
    if not (run.path / RUN_FILE).exists():
        if _foreign_files(run.path):
            raise StavemillError(f"{run.path} holds other files. Choose an empty or new folder with --out.")
        return
    held = open_run(run.path)
    if held.manifest_sha256 != run.manifest_sha256:
        reason = (
            f"it was trained on a dataset whose manifest has the hash {held.manifest_sha256[:12]}, "
            f"and that of {run.settings.data} is now {run.manifest_sha256[:12]}"
        )
    elif differences := held.settings.differences(run.settings):
        # The first is the one that the user changed, and the others mostly follow from it.
        first, *others = differences
        reason = f"its {first} (and {len(others)} more of its settings differ)" if others else f"its {first}"
    elif held.vocabulary != run.vocabulary:
        reason = "its vocabulary differs from the one that this dataset gives"
    else:
        return
    raise StavemillError(
        f"{run.path} cannot be resumed: {reason}. Start a new run with another --out, "
        f"or fine-tune this one with --init {run.path}."
    )
