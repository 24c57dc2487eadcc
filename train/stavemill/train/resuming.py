"""Saving all that a step depends on, and taking it up again."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from stavemill.common import StavemillError, atomic_write
from stavemill.model.checkpoints import Milestone, read_section
from stavemill.train.stepper import Stepper


def save_checkpoint(path: Path, stepper: Stepper, progress: Milestone, resumable: bool) -> None:
    tensors = {f"model.{name}": weight for name, weight in stepper.model.state_dict().items()}
    if not all(weight.isfinite().all() for weight in tensors.values()):
        raise FloatingPointError
    for index, optimizer in enumerate(stepper.optimizers if resumable else ()):
        for parameter, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{index}.{parameter}.{name}": value for name, value in state.items()}
    notes = {"progress": json.dumps(asdict(progress)), "scaler": json.dumps(stepper.scaler.state_dict())}
    try:
        with atomic_write(path) as partial:
            save_file(tensors, partial, notes)
    except SafetensorError as error:
        raise StavemillError(
            f"Could not write {path}: {error}. Free some space, then run again to resume."
        ) from None


def restore(path: Path, stepper: Stepper) -> None:
    weights, notes = read_section(path, "model")
    stepper.model.load_state_dict(weights)
    for index, optimizer in enumerate(stepper.optimizers):
        state: dict[int, dict[str, Tensor]] = {}
        for name, value in read_section(path, f"optimizer{index}")[0].items():
            parameter, key = name.split(".")
            state.setdefault(int(parameter), {})[key] = value.clone()
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    if scaler := json.loads(notes["scaler"]):
        stepper.scaler.load_state_dict(scaler)
