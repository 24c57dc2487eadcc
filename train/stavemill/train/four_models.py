"""The paper's experiment: one pretrained model, and three fine-tuned from it."""

import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.locks import hold_lock
from stavemill.dataset import open_dataset
from stavemill.dataset.layout import SUBSETS
from stavemill.model.checkpoints import weights_id
from stavemill.model.hardware import pick_device
from stavemill.model.runs import RUN_FILE, RUNS, Run, RunPath, open_run
from stavemill.train.loop import local_folder, run_training
from stavemill.train.options import read_options
from stavemill.train.records.monitor import Callback
from stavemill.train.stepping.process_group import join_process_group

FINE_TUNED = {
    "mmt-i": ("metadata", "instrument"),
    "mmt-g": ("genre", "genre"),
    "mmt-gi": ("genre", "genre,instrument"),
}


def train_four_models(
    out: RunPath = RUNS,
    config: str | Path | None = None,
    finetune_steps: int | None = None,
    quiet: bool = False,
    callback: Callback | None = None,
    **settings: Any,
) -> list[Run]:
    """Train `pretrained`, `mmt-i`, `mmt-g` and `mmt-gi` under `out`. Called again, it goes on where it stopped.

    Args:
        out: The folder that holds the four runs.
        config: A TOML file of settings, which `settings` override.
        finetune_steps: The steps of each fine-tune. By default a fifth of the pretraining `steps`, as in the paper.
        quiet: Print no progress.
        callback: Called with each row of each run's metrics, as a dict.
        **settings: As for `run_training`, without `subset`, `controls` and `init`.
    """
    options = {"recipe": "paper", **read_options(Path(config) if config else None, settings)}
    # Check the fine-tunes' arguments now, since pretraining can take days.
    if finetune_steps is not None and finetune_steps < 1:
        raise StavemillError(f"--finetune-steps must be at least 1, not {finetune_steps}.")
    if fixed := sorted(options.keys() & {"subset", "controls", "init"}):
        raise StavemillError(f"Each of the four models has its own {fixed[0]}. Leave that setting out.")
    for subset in SUBSETS:
        open_dataset(options.get("data", "dataset"), subset)
    with join_process_group(pick_device(options.get("device", "auto"))) as group:
        base_folder = local_folder(out) / "pretrained"
        earlier_base = _weights_in(base_folder)
        pretraining = {**options, "subset": "full", "controls": "none"}
        runs = [run_training(base_folder, quiet=quiet, callback=callback, **pretraining)]
        if group.rank == 0:
            _set_aside_outdated(local_folder(out), _weights_in(base_folder), earlier_base)
        group.wait_for_rank_zero()
        steps = finetune_steps or max(runs[0].settings.steps // 5, 1)
        for name, (subset, controls) in FINE_TUNED.items():
            tuning = {**options, "subset": subset, "controls": controls, "init": runs[0].path, "steps": steps}
            runs.append(run_training(local_folder(out) / name, quiet=quiet, callback=callback, **tuning))
    return runs


def _weights_in(folder: Path) -> str | None:
    with suppress(StavemillError):
        return weights_id(open_run(folder.absolute()).weights())
    return None


def _set_aside_outdated(out: Path, base: str | None, earlier_base: str | None) -> None:
    """Rename the fine-tunes of other weights than `base`, so that they are trained again and nothing is lost."""
    for name in FINE_TUNED:
        if not (out / name / RUN_FILE).exists():
            continue
        lineage = open_run(out / name).lineage
        # A run of an older format does not record its base's weights. It had those from before this call.
        if (
            len(lineage) > 1
            and lineage[-2].run == "pretrained"
            and (lineage[-2].weights or earlier_base) != base
        ):
            with hold_lock(out / name / ".lock", f"Another process is training {out / name}. Wait for it."):
                aside = next(path for n in count(1) if not (path := out / f"{name}-old-{n}").exists())
            (out / name).rename(aside)
            print(f"The pretrained model has changed, so the earlier {name} is now {aside}.", file=sys.stderr)
