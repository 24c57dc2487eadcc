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
from stavemill.inputs.layout import Example
from stavemill.model.checkpoints import BEST, LAST, TrainingProgress, read_checkpoint, read_progress
from stavemill.model.hardware import describe, pick_device
from stavemill.model.runs import RUN_FILE, Run, RunPath, open_run
from stavemill.model.settings import MOST_DOUBLINGS, Settings
from stavemill.tokenize.labels import read_labels
from stavemill.train.options import read_options
from stavemill.train.presets import on_this_machine
from stavemill.train.records.claim import base_has_changed, claim_run
from stavemill.train.records.monitor import Callback, Monitor, monitoring
from stavemill.train.records.resuming import restore_optimizers, save_training, save_weights
from stavemill.train.scoring import held_out, score_examples
from stavemill.train.setup import Setup, open_training_data
from stavemill.train.stepping.optimizers import learning_rate
from stavemill.train.stepping.prefetch import LOADER_THREADS, prefetched
from stavemill.train.stepping.process_group import ProcessGroup, join_process_group
from stavemill.train.stepping.stepper import Stepper
from stavemill.train.stepping.threads import count_threads, open_threads


class TrainingStopped(StavemillError):
    """Ctrl-C or SIGTERM arrived, and the run was saved."""


def run_training(
    out: RunPath | None = None,
    config: str | Path | None = None,
    quiet: bool = False,
    callback: Callback | None = None,
    **settings: Any,
) -> Run:
    """Train a model, or resume the run that the same arguments started.

    Args:
        out: The run's folder. By default one under `runs/`, named by the settings. If it holds a finished run, a
            larger `steps` trains that run further.
        config: A TOML file of settings, which `settings` override.
        quiet: Print no progress.
        callback: Called with each row of `metrics.jsonl`, as a dict.
        **settings: Any of the settings in docs/training.md, such as `data`, `steps` or `init`.
    """
    options = read_options(Path(config) if config else None, settings)
    device, folder = pick_device(options.get("device", "auto")), local_folder(out) if out else None
    dataset = open_training_data(options)
    with join_process_group(device) as group, ExitStack() as stack:
        console = Console(stderr=True, highlight=False, quiet=quiet or group.rank > 0)
        if group.rank == 0:
            folder = claim_run(options, dataset, device, folder, stack)
        run = _shared_run(folder, group)
        run = replace(run, settings=on_this_machine(run.settings, options, device))
        if run.is_finished:
            console.out(
                f"{run.path} has already finished. To train it further, give it as --out with more --steps. "
                "For another run, change a setting or --out."
            )
            return run
        dataset.map_shards()  # Once mapped, they stay readable even if a rebuild deletes the files.
        setup = Setup(run, dataset)
        stepper, progress = _restore(run, device, group, stack)
        _announce(setup, stepper, progress, console)

        monitor, valid = None, []
        if group.rank == 0:
            valid = _validation_windows(setup, console)
            monitor = stack.enter_context(monitoring(run, console, progress.step, callback))
        try:
            _train(setup, stepper, progress, valid, monitor, stack.enter_context(_stop_requests()))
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


def _shared_run(folder: Path | None, group: ProcessGroup) -> Run:
    """Open the run that rank 0 has claimed, and check that this rank sees the same files."""
    folder = Path(str(group.broadcast(str(folder))))
    step = read_progress(folder, LAST).step
    if group.broadcast(step) != step or not (folder / RUN_FILE).exists():
        raise StavemillError(f"{folder} differs between the machines. Put it on storage that they share.")
    run = open_run(folder)
    if run.settings.batch_size < group.world_size:
        raise StavemillError(f"batch_size must be at least the number of processes, {group.world_size}.")
    return run


def _restore(
    run: Run, device: torch.device, group: ProcessGroup, stack: ExitStack
) -> tuple[Stepper, TrainingProgress]:
    settings, checkpoint = run.settings, read_checkpoint(run, LAST)
    is_plain_cpu = describe(device).kind == "cpu" and group.world_size == 1 and not settings.compile
    count = count_threads(torch.get_num_threads(), settings.width, settings.batch_size) if is_plain_cpu else 1
    threads = stack.enter_context(open_threads(count))
    stepper = Stepper(run.model_with(checkpoint.section("model")), settings, device, group, threads)
    stack.callback(stepper.close)
    restore_optimizers(checkpoint, stepper)
    # The best weights can be newer than the last checkpoint, and only better ones may replace them.
    best_loss = read_progress(run, BEST).best_loss
    return stepper, replace(read_progress(run, LAST), best_loss=best_loss)


def _train(
    setup: Setup,
    stepper: Stepper,
    progress: TrainingProgress,
    valid: list[Example],
    monitor: Monitor | None,
    stop: threading.Event,
) -> None:
    run, settings, group = setup.run, setup.run.settings, stepper.group
    batches_of, share = setup.growing_batches(), slice(group.rank, None, group.world_size)
    batches = prefetched(
        lambda step: stepper.load(batches_of(step).at(step, share)),
        range(progress.step + 1, settings.steps + 1),
        0 if stepper.device.type == "cpu" else LOADER_THREADS,  # A CPU's cores are all training.
    )
    saved_at = perf_counter()
    while progress.step < settings.steps:
        # Run up to the next log or validation without a host sync, so that loading overlaps the device's work.
        first, began = progress.step, perf_counter()
        periods = (settings.log_every, settings.valid_every)
        last = min(settings.steps, *((first // period + 1) * period for period in periods))
        totals = torch.zeros(3, device=stepper.device)
        while progress.step < last:
            progress.step += 1
            totals += stepper.step(progress.step, next(batches))
            if stop.is_set() and group.world_size == 1:
                break
        nats, scored_tokens, input_tokens = totals.tolist()
        seconds = perf_counter() - began
        progress.seconds += seconds
        if not isfinite(nats):
            raise FloatingPointError
        stopping = bool(group.all_reduce(torch.tensor(int(stop.is_set()), device=stepper.device)))

        if monitor is not None:
            row = {
                "train_loss": nats / scored_tokens,
                "learning_rate": learning_rate(settings, progress.step),
                "tokens_per_second": input_tokens / seconds,
                "seconds": progress.seconds,
            }
            validates = progress.step % settings.valid_every == 0 or progress.step == settings.steps
            if validates and valid:
                row |= _validate(run, stepper, progress, valid)
            work_left = _work(settings, progress.step, settings.steps) / _work(settings, first, progress.step)
            monitor.record(progress.step, row, seconds * work_left)
            if validates or stopping or perf_counter() - saved_at > settings.checkpoint_seconds:
                save_training(Path(run.path, LAST), stepper, progress)
                saved_at = perf_counter()
        if stopping and progress.step < settings.steps:
            group.wait_for_rank_zero()  # It must finish saving: torchrun kills all ranks once one exits.
            raise TrainingStopped(
                f"Stopped at step {progress.step} of {run.path}. Run the same command to resume."
            )
    group.wait_for_rank_zero()


def _work(settings: Settings, after_step: int, last_step: int) -> int:
    """The summed window lengths of some steps. Their time is about proportional to it."""
    growing = range(after_step + 1, min(last_step, MOST_DOUBLINGS * settings.growth_steps) + 1)
    grown_steps = last_step - after_step - len(growing)
    return sum(settings.window_tokens(step) for step in growing) + grown_steps * settings.context


def _validate(
    run: Run, stepper: Stepper, progress: TrainingProgress, windows: list[Example]
) -> dict[str, float]:
    losses = score_examples(stepper.model, stepper.dtype, run.encoding, windows, stepper.threads)
    if not isfinite(losses.loss):
        raise FloatingPointError
    if progress.best_loss is None or losses.loss < progress.best_loss:
        progress.best_loss = losses.loss
        save_weights(Path(run.path, BEST), stepper.model, progress)
    by_type = {f"valid_loss_{kind}": loss for kind, loss in losses.by_token_type.items()}
    return {"valid_loss": losses.loss, "valid_bits_per_note": losses.bits_per_note, **by_type}


def _validation_windows(setup: Setup, console: Console) -> list[Example]:
    songs = held_out(setup.run, setup.dataset, "valid")
    if seen := len(setup.dataset.songs("valid")) - len(songs):
        console.out(
            f"{seen:,} validation songs are left out, because {setup.run.settings.init} trained on them."
        )
    if not len(songs):
        console.out("There are no validation songs, so only the last checkpoint is kept.")
    return setup.windows(songs).fixed(setup.run.settings.valid_windows)


def _announce(setup: Setup, stepper: Stepper, progress: TrainingProgress, console: Console) -> None:
    run, settings = setup.run, setup.run.settings
    reach = setup.windows(setup.songs).reach(setup.weights)
    controls = [
        name if reach[name] == 1 else f"{name} (in {reach[name]:.0%} of windows)"
        for name in settings.controls
    ]
    console.out(
        f"{f'Resuming at step {progress.step:,}' if progress.step else 'Training'} in {run.path}: "
        f"{settings.size} ({run.n_parameters / 1e6:.1f}M parameters), {settings.recipe} recipe, "
        f"until step {settings.steps:,}, on {stepper.device.type} in {str(stepper.dtype).removeprefix('torch.')}.\n"
        f"Data: {run.n_training_songs:,} songs of the {settings.subset} subset, {run.encoding.name} encoding. "
        f"Controls: {', '.join(controls) or 'none'}."
    )
    if not console.quiet and progress.step and base_has_changed(run):
        console.out(
            f"{settings.init} has changed since this run began. The run goes on from the earlier weights."
        )
    for name in ("genre", "instrument") if settings.balance else ():
        labels = read_labels(name, setup.songs)
        natural, drawn = labels.shares(np.ones(len(setup.songs))), labels.shares(setup.weights)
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
