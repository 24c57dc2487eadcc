"""The paper's experiment: one pretrained model, and three fine-tuned from it."""

from pathlib import Path
from typing import Any

from stavemill.common import StavemillError
from stavemill.dataset import open_dataset
from stavemill.dataset.layout import SUBSETS
from stavemill.model.hardware import pick_device
from stavemill.model.runs import RUNS, Run, RunPath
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
    with join_process_group(pick_device(options.get("device", "auto"))):
        pretraining = {**options, "subset": "full", "controls": "none"}
        runs = [run_training(local_folder(out) / "pretrained", quiet=quiet, callback=callback, **pretraining)]
        steps = finetune_steps or max(runs[0].settings.steps // 5, 1)
        for name, (subset, controls) in FINE_TUNED.items():
            tuning = {**options, "subset": subset, "controls": controls, "init": runs[0].path, "steps": steps}
            runs.append(run_training(local_folder(out) / name, quiet=quiet, callback=callback, **tuning))
    return runs
