"""Training a run, from its first step or its last checkpoint."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import isfinite
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from rich.console import Console

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.model.checkpoints import BEST, LAST, Milestone, read_checkpoint, read_progress
from stavemill.model.hardware import Team, describe, join_team, pick_device
from stavemill.model.runs import RUN_FILE, Run, RunPath, open_run
from stavemill.model.settings import MOST_DOUBLINGS, Settings
from stavemill.tokenize.labels import read_labels
from stavemill.train.batches import Example
from stavemill.train.options import read_options
from stavemill.train.plan import Plan, open_training_data
from stavemill.train.presets import on_this_machine
from stavemill.train.records.claim import claim_run
from stavemill.train.records.monitor import Callback, Monitor, monitoring
from stavemill.train.records.resuming import restore_optimizers, save_training, save_weights
from stavemill.train.scoring import held_out, score_examples
from stavemill.train.stepping.lanes import count_lanes, open_lanes
from stavemill.train.stepping.optimizers import learning_rate
from stavemill.train.stepping.stepper import Stepper


class TrainingStopped(StavemillError):
    """Ctrl-C or SIGTERM arrived, and the run was saved."""


def run_training(
    out: RunPath | None = None,
    config: str | Path | None = None,
    quiet: bool = False,
    callback: Callback | None = None,
    **settings: Any,
) -> Run:
    """Train a model, or resume the run that the same arguments started. `settings` are fields of `Settings`.

    With `out`, more `steps` than a finished run has had train it further. `callback` takes each row of metrics.
    """
    options = read_options(Path(config) if config else None, settings)
    device, folder = pick_device(options.get("device", "auto")), local_folder(out) if out else None
    dataset = open_training_data(options)
    with join_team(device) as team, ExitStack() as stack:
        console = Console(stderr=True, highlight=False, quiet=quiet or not team.leads)
        if team.leads:
            folder = claim_run(options, dataset, device, folder, stack)
        run = _shared_run(folder, team)
        run = replace(run, settings=on_this_machine(run.settings, options, device))
        if run.is_finished:
            console.out(
                f"{run.path} has already finished. To train it further, give it as --out with more --steps. "
                "For another run, change a setting or --out."
            )
            return run
        dataset.map_shards()  # A rebuild may delete them later, but not from under a mapping.
        plan = Plan(run, dataset)
        stepper, progress = _take_up(run, device, team, stack)
        _announce(plan, stepper, progress, console)

        monitor, valid = None, []
        if team.leads:
            valid = _validation_windows(plan, console)
            monitor = stack.enter_context(monitoring(run, console, progress.step, callback))
        try:
            _train(plan, stepper, progress, valid, monitor, stack.enter_context(_stop_requests()))
        except FloatingPointError:
            raise StavemillError(
                f"The loss of {run.path} stopped being finite by step {progress.step}. Its checkpoints are from "
                "before that. Start a run with a lower learning_rate; --init carries their weights over."
            ) from None
    console.out(f"Finished. The run is in {run.path}.")
    return run


def local_folder(out: RunPath) -> Path:
    if not Folder(out).is_local:
        raise StavemillError(
            f"A run trains in a folder, not at {out}. Copy it there afterwards, and it opens."
        )
    return Path(os.fspath(out).removeprefix("file://")).expanduser()


def _shared_run(folder: Path | None, team: Team) -> Run:
    """The run that the leader has claimed, as this process finds it."""
    folder = Path(str(team.from_leader(str(folder))))
    step = read_progress(folder, LAST).step
    if team.from_leader(step) != step or not (folder / RUN_FILE).exists():
        raise StavemillError(f"{folder} differs between the machines. Put it on storage that they share.")
    run = open_run(folder)
    if run.settings.batch_size < team.size:
        raise StavemillError(f"batch_size must be at least the number of processes, {team.size}.")
    return run


def _take_up(run: Run, device: torch.device, team: Team, stack: ExitStack) -> tuple[Stepper, Milestone]:
    settings, checkpoint = run.settings, read_checkpoint(run, LAST)
    is_plain_cpu = describe(device).kind == "cpu" and team.size == 1 and not settings.compile
    count = count_lanes(torch.get_num_threads(), settings.width, settings.batch_size) if is_plain_cpu else 1
    lanes = stack.enter_context(open_lanes(count))
    stepper = Stepper(run.model_with(checkpoint.section("model")), settings, device, team, lanes)
    restore_optimizers(checkpoint, stepper)
    # The best weights can be newer than the last checkpoint, and only better ones may replace them.
    best_loss = read_progress(run, BEST).best_loss
    return stepper, replace(read_progress(run, LAST), best_loss=best_loss)


def _train(
    plan: Plan,
    stepper: Stepper,
    progress: Milestone,
    valid: list[Example],
    monitor: Monitor | None,
    stop: threading.Event,
) -> None:
    run, settings, team = plan.run, plan.run.settings, stepper.team
    batches, share = plan.growing_batches(), slice(team.rank, None, team.size)
    saved_at = perf_counter()
    while progress.step < settings.steps:
        # The device is only waited for between stretches, so cutting windows overlaps its work.
        first, began = progress.step, perf_counter()
        periods = (settings.log_every, settings.valid_every)
        last = min(settings.steps, *((first // period + 1) * period for period in periods))
        totals = torch.zeros(3, device=stepper.device)
        while progress.step < last:
            progress.step += 1
            totals += stepper.step(progress.step, batches(progress.step).at(progress.step, share))
            if stop.is_set() and team.size == 1:
                break
        nats, scored_tokens, input_tokens = totals.tolist()
        seconds = perf_counter() - began
        progress.seconds += seconds
        if not isfinite(nats):
            raise FloatingPointError
        stopping = bool(team.total(torch.tensor(int(stop.is_set()), device=stepper.device)))

        if monitor is not None:
            row = {
                "train_loss": nats / scored_tokens,
                "learning_rate": learning_rate(settings, progress.step),
                "tokens_per_second": input_tokens / seconds,
                "seconds": progress.seconds,
            }
            is_milestone = progress.step % settings.valid_every == 0 or progress.step == settings.steps
            if is_milestone and valid:
                row |= _validate(run, stepper, progress, valid)
            work_left = _work(settings, progress.step, settings.steps) / _work(settings, first, progress.step)
            monitor.record(progress.step, row, seconds * work_left)
            if is_milestone or stopping or perf_counter() - saved_at > settings.checkpoint_seconds:
                save_training(Path(run.path, LAST), stepper, progress)
                saved_at = perf_counter()
        if stopping and progress.step < settings.steps:
            team.from_leader(None)  # torchrun ends every process once one exits, so wait for the checkpoint.
            raise TrainingStopped(
                f"Stopped at step {progress.step} of {run.path}. Run the same command to resume."
            )
    team.from_leader(None)


def _work(settings: Settings, after_step: int, last_step: int) -> int:
    """The window lengths of some steps, summed, which their time follows."""
    growing = range(after_step + 1, min(last_step, MOST_DOUBLINGS * settings.growth_steps) + 1)
    grown_steps = last_step - after_step - len(growing)
    return sum(settings.window_tokens(step) for step in growing) + grown_steps * settings.context


def _validate(run: Run, stepper: Stepper, progress: Milestone, windows: list[Example]) -> dict[str, float]:
    losses = score_examples(stepper.model, stepper.dtype, run.encoding, windows, stepper.lanes)
    if not isfinite(losses.loss):
        raise FloatingPointError
    if progress.best_loss is None or losses.loss < progress.best_loss:
        progress.best_loss = losses.loss
        save_weights(Path(run.path, BEST), stepper.model, progress)
    by_type = {f"valid_loss_{kind}": loss for kind, loss in losses.by_token_type.items()}
    return {"valid_loss": losses.loss, "valid_bits_per_note": losses.bits_per_note, **by_type}


def _validation_windows(plan: Plan, console: Console) -> list[Example]:
    songs = held_out(plan.run, plan.dataset, "valid")
    if seen := len(plan.dataset.songs("valid")) - len(songs):
        console.out(
            f"{seen:,} validation songs are left out, because {plan.run.settings.init} trained on them."
        )
    if not len(songs):
        console.out("There are no validation songs, so only the last checkpoint is kept.")
    return plan.windows(songs).fixed(plan.run.settings.valid_windows)


def _announce(plan: Plan, stepper: Stepper, progress: Milestone, console: Console) -> None:
    run, settings = plan.run, plan.run.settings
    console.out(
        f"{f'Resuming at step {progress.step:,}' if progress.step else 'Training'} in {run.path}: "
        f"{settings.size} ({run.n_parameters / 1e6:.1f}M parameters), {settings.recipe} recipe, "
        f"until step {settings.steps:,}, on {stepper.device.type} in {str(stepper.dtype).removeprefix('torch.')}.\n"
        f"Data: {run.n_training_songs:,} songs of the {settings.subset} subset, {run.encoding.name} encoding. "
        f"Controls: {', '.join(settings.controls) or 'none'}."
    )
    for name in ("genre", "instrument") if settings.balance else ():
        labels = read_labels(name, plan.songs)
        natural, drawn = labels.shares(np.ones(len(plan.songs))), labels.shares(plan.weights)
        mix = [f"{value} {share:.1%} -> {drawn[value]:.1%}" for value, share in natural.items()]
        if mix:
            shown = mix if len(mix) <= 20 else [*mix[:8], "...", *mix[-4:]]
            console.out(f"Share of songs -> of windows, by {name}: {'; '.join(shown)}")


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a request, so that the step finishes and is saved."""
    stop = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
