"""Deciding whether a command starts a run, resumes one or trains one further. It never takes over another's folder."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path, PurePath
from typing import Any

import torch

from stavemill.common import StavemillError, atomic_write
from stavemill.common.files import remove_stale_partials
from stavemill.common.locks import hold_lock
from stavemill.common.outputs import Outputs
from stavemill.dataset import Dataset
from stavemill.model.checkpoints import BEST, LAST, read_progress, weights_id
from stavemill.model.runs import RUN_FILE, RUNS, Run, open_run
from stavemill.model.settings import Settings, experiment_of
from stavemill.train.presets import prolonged
from stavemill.train.records.creating import NEW_FOLDER, create_run
from stavemill.train.setup import set_up_run

_LONGEST_NAME = 120


def claim_run(
    options: dict[str, Any], dataset: Dataset, device: torch.device, out: Path | None, stack: ExitStack
) -> Path:
    """The folder of the run that a command means, created if it is new, and locked until `stack` ends."""

    def first_candidate(matches: Callable[[Run], bool]) -> Run | None:
        runs = filter(matches, _candidates(options, dataset, out))
        return next((run for run in runs if out or not _is_outdated(run)), None)

    held = first_candidate(lambda run: _was_asked(run, options, out))
    setup = None
    if held is None:
        setup = set_up_run(options, device, dataset)
        settings = setup.run.settings
        held = first_candidate(lambda run: not run.settings.differences(settings))
    folder = Path(held.path) if held else out or _free_folder(setup.run)  # type: ignore[union-attr]
    if not (folder / RUN_FILE).exists() and _holds_other_files(folder):
        raise StavemillError(f"{folder} holds other files. {NEW_FOLDER}")

    busy = f"Another process is training {folder}. Wait for it, or choose another --out."
    stack.enter_context(hold_lock(folder / ".lock", busy))
    remove_stale_partials(folder)
    if setup is not None and not (folder / RUN_FILE).exists():
        create_run(setup, folder)
        return folder
    held = open_run(folder)  # Somebody may have trained here since the first look.
    _refuse_another(held, dataset, setup.run.settings if setup else held.settings)
    if _is_outdated(held):
        raise StavemillError(
            f"{held.path} was fine-tuned from weights that {held.settings.init} no longer has. Fine-tune the new "
            f"ones with another --out, or train on from this run with --init {held.path} and another --out."
        )
    steps = options.get("steps", held.settings.steps)
    if steps > held.steps_done and not (folder / LAST).exists():
        _refuse_to_start_again(held)
    if steps > held.settings.steps:
        further = replace(held, settings=prolonged(held.settings, steps), asked=experiment_of(options))
        with atomic_write(folder / RUN_FILE) as partial:
            partial.write_bytes(further.record())
    return folder


def base_has_changed(run: Run) -> bool:
    """Whether the run's `init` now holds other weights than it began with. A base that is gone has not changed."""
    if len(run.lineage) > 1 and (began_with := run.lineage[-2].weights):
        with suppress(StavemillError):
            return weights_id(open_run(run.settings.init).weights()) != began_with
    return False


def _is_outdated(run: Run) -> bool:
    """A finished fine-tune of a changed base is not the run that its command now means. An unfinished one resumes."""
    return run.is_finished and base_has_changed(run)


def _candidates(options: dict[str, Any], dataset: Dataset, out: Path | None) -> Iterator[Run]:
    """Runs that the command might resume: the one in `out` or, with no `out`, matching ones under `runs/`."""
    if out is not None:
        yield from [open_run(out)] if (out / RUN_FILE).exists() else []
        return
    for file in sorted(RUNS.glob(f"{dataset.subset}-*/{RUN_FILE}")):
        with suppress(StavemillError):  # Another run's damage is no reason to stop.
            run = open_run(file.parent)
            is_unfinished_here = run.settings.data == options.get("data", "dataset") and not run.is_finished
            if run.manifest_sha256 == dataset.manifest_sha256 or is_unfinished_here:
                yield run


def _was_asked(run: Run, options: dict[str, Any], out: Path | None) -> bool:
    """Whether these same options started the run. Changed defaults or a moved base do not matter."""
    asked, before = experiment_of(options), run.asked
    if before is None:  # Format version 1 kept only the resolved settings, so its folder must be named.
        if out is None:
            return False
        before = {name: value for name, value in experiment_of(asdict(run.settings)).items() if name in asked}
    if out is not None and asked.get("steps", 0) > run.settings.steps and run.is_finished:
        return asked == {**before, "steps": asked["steps"]}
    return asked == before


def _free_folder(run: Run) -> Path:
    """Named by what the user set, so that the runs of a sweep can be told apart."""
    settings, asked = run.settings, dict(run.asked or {})
    if settings.data != "dataset":
        asked["data"] = settings.data
    words = [settings.subset, settings.size, settings.recipe]
    for name, value in sorted(asked.items()):
        if name not in ("subset", "size", "recipe"):
            text = "+".join(value or ["none"]) if name == "controls" else PurePath(str(value)).name
            words.append(f"{name}={text.lower() if isinstance(value, bool) else text}")
    stem = re.sub(r"[^\w=+.-]", "_", "-".join(words), flags=re.ASCII)[:_LONGEST_NAME]
    folders = (RUNS / (stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(each for each in folders if not (each / RUN_FILE).exists() and not _holds_other_files(each))


def _holds_other_files(folder: Path) -> bool:
    """Whether the folder has a user's files or trained weights. Leftovers of a killed start do not count."""
    outputs = Outputs(folder)
    has_foreign_files = not all(outputs.is_ours(file.name) for file in folder.glob("[!.]*"))
    return has_foreign_files or read_progress(folder, LAST).step > 0


def _refuse_another(held: Run, dataset: Dataset, settings: Settings) -> None:
    if held.manifest_sha256 != dataset.manifest_sha256:
        reason = (
            f"it was trained on a dataset whose manifest has the hash {held.manifest_sha256[:12]}, "
            f"and that of {dataset.path} is now {dataset.manifest_sha256[:12]}"
        )
    elif differences := held.settings.differences(settings):
        # The first is the one that the user changed, and the others mostly follow from it.
        first, *others = differences
        reason = f"its {first} (and {len(others)} more of its settings differ)" if others else f"its {first}"
    else:
        return
    raise StavemillError(
        f"{held.path} cannot be resumed: {reason}. Start a new run with another --out, "
        f"or fine-tune this one with --init {held.path}."
    )


def _refuse_to_start_again(held: Run) -> None:
    has_best = held.folder.exists(BEST)
    other_way = f"train on from its best weights with --init {held.path} and" if has_best else "choose"
    raise StavemillError(
        f"{held.path} reached step {held.steps_done:,}, but cannot go on without its {LAST}, and starting again "
        f"would overwrite its results. Restore that file, or {other_way} another --out."
    )
