"""Saving all that a step depends on, and taking it up again."""

import json
from pathlib import Path

from torch import Tensor

from stavemill.model.checkpoints import Checkpoint, Milestone, write_checkpoint
from stavemill.model.transformer import Transformer
from stavemill.train.stepping.stepper import Stepper


def finite_weights(model: Transformer) -> dict[str, Tensor]:
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise FloatingPointError
    return {f"model.{name}": weight for name, weight in model.state_dict().items()}


def _optimizer_state(stepper: Stepper) -> dict[str, Tensor]:
    return {
        f"optimizer{index}.{name}": tensor
        for index, optimizer in enumerate(stepper.optimizers)
        for name, tensor in optimizer.state.items()
    }


def save_weights(path: Path, model: Transformer, progress: Milestone) -> None:
    write_checkpoint(path, finite_weights(model), progress)


def save_training(path: Path, stepper: Stepper, progress: Milestone) -> None:
    scale = stepper.loss_scale
    scaler = {"scale": scale.scale, "_growth_tracker": scale.good_steps} if scale else {}
    tensors = finite_weights(stepper.model) | _optimizer_state(stepper)
    write_checkpoint(path, tensors, progress, scaler=json.dumps(scaler))


def restore_optimizers(checkpoint: Checkpoint, stepper: Stepper) -> None:
    """The checkpoint of step 0 has only weights."""
    for name, tensor in _optimizer_state(stepper).items():
        if name in checkpoint.tensors:
            tensor.copy_(checkpoint.tensors[name])
    if stepper.loss_scale and (scaler := json.loads(checkpoint.notes.get("scaler", "{}"))):
        stepper.loss_scale.scale, stepper.loss_scale.good_steps = scaler["scale"], scaler["_growth_tracker"]
