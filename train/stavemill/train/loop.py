"""Training a run, from its first step or its last checkpoint."""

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
from stavemill.model.checkpoints import BEST, LAST, Milestone, read_progress
from stavemill.model.hardware import join_team, pick_device
from stavemill.model.runs import RUN_FILE, Run
from stavemill.model.settings import read_options
from stavemill.train.batches import Example
from stavemill.train.claim import find_folder, lock_folder
from stavemill.train.labels import read_labels
from stavemill.train.monitor import Monitor, monitoring
from stavemill.train.optimizers import learning_rate
from stavemill.train.plan import Plan, plan_run
from stavemill.train.resuming import restore, save_checkpoint
from stavemill.train.scoring import held_out, score_examples
from stavemill.train.stepper import Stepper


class TrainingStopped(StavemillError):
    """Ctrl-C or SIGTERM arrived, and the run was saved."""


def run_training(
    out: str | Path | None = None, config: str | Path | None = None, quiet: bool = False, **settings: Any
) -> Run:
    """Train a model, or resume the run that the same arguments started. `settings` are fields of `Settings`."""
    options = read_options(Path(config) if config else None, settings)
    device = pick_device(options.get("device", "auto"))
    plan = plan_run(options, device)
    with join_team(device) as team, ExitStack() as stack:
        console = Console(stderr=True, highlight=False, quiet=quiet or not team.leads)
        run = plan.run
        if run.settings.batch_size < team.size:
            raise StavemillError(f"batch_size must be at least the number of processes, {team.size}.")
        if team.leads:
            run = find_folder(run, Path(out) if out else None)
            stack.enter_context(lock_folder(run))
            if not (run.path / RUN_FILE).exists():
                run.create(plan.trained_works())
        run = replace(run, path=Path(str(team.from_leader(str(run.path)))))
        plan = replace(plan, run=run)

        progress = read_progress(run.path / LAST)
        if team.from_leader(progress.step) != progress.step:
            raise StavemillError(
                f"{run.path} differs between the machines. Put it on storage that they share."
            )
        if progress.step >= run.settings.steps:
            console.out(f"{run.path} has already finished. For another run, change a setting or --out.")
            return run
        plan.dataset.map_shards()  # A rebuild may delete them later, but not from under a mapping.
        stepper = Stepper(plan.model, run.settings, device, team)
        if progress.step:
            restore(run.path / LAST, stepper)
        _announce(plan, stepper, progress, console)

        monitor, valid = None, []
        if team.leads:
            valid = _validation_windows(plan, console)
            monitor = stack.enter_context(monitoring(run.path, console, progress.step, run.settings.steps))
        try:
            _train(plan, stepper, progress, valid, monitor, stack.enter_context(_stop_requests()))
        except FloatingPointError:
            raise StavemillError(
                f"The loss of {run.path} stopped being finite by step {progress.step}. Its checkpoints are from "
                "before that. Start a run with a lower learning_rate; --init carries their weights over."
            ) from None
    console.out(f"Finished. The run is in {run.path}.")
    return run


def _train(
    plan: Plan,
    stepper: Stepper,
    progress: Milestone,
    valid: list[Example],
    monitor: Monitor | None,
    stop: threading.Event,
) -> None:
    run, settings, team = plan.run, plan.run.settings, stepper.team
    batches, share = plan.batches(), slice(team.rank, None, team.size)
    saved_at = perf_counter()
    while progress.step < settings.steps:
        # The device is only waited for between stretches, so cutting windows overlaps its work.
        first, began = progress.step, perf_counter()
        periods = (settings.log_every, settings.valid_every)
        last = min(settings.steps, *((first // period + 1) * period for period in periods))
        totals = torch.zeros(3, device=stepper.device)
        while progress.step < last:
            progress.step += 1
            totals += stepper.step(progress.step, batches.at(progress.step, share))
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
            monitor.record(progress.step, row, seconds / (progress.step - first))
            if is_milestone or stopping or perf_counter() - saved_at > settings.checkpoint_seconds:
                save_checkpoint(run.path / LAST, stepper, progress, resumable=True)
                saved_at = perf_counter()
        if stopping and progress.step < settings.steps:
            team.from_leader(None)  # torchrun ends every process once one exits, so wait for the checkpoint.
            raise TrainingStopped(
                f"Stopped at step {progress.step} of {run.path}. Run the same command to resume."
            )
    team.from_leader(None)


def _validate(run: Run, stepper: Stepper, progress: Milestone, windows: list[Example]) -> dict[str, float]:
    losses = score_examples(stepper.model, stepper.dtype, run.encoding, windows)
    if not isfinite(losses.loss):
        raise FloatingPointError
    if progress.best_loss is None or losses.loss < progress.best_loss:
        progress.best_loss = losses.loss
        save_checkpoint(run.path / BEST, stepper, progress, resumable=False)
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
        natural, drawn = labels.shares(np.ones(len(plan.songs))), labels.shares(plan.weights())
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
