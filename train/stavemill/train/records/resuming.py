"""Saving and restoring the training state: weights, optimisers and the loss scale."""

import json
from pathlib import Path

from torch import Tensor

from stavemill.model.checkpoints import Checkpoint, TrainingProgress, write_checkpoint
from stavemill.model.transformer import Transformer
from stavemill.train.stepping.stepper import Stepper


def finite_weights(model: Transformer) -> dict[str, Tensor]:
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise FloatingPointError
    return {f"model.{name}": weight for name, weight in model.state_dict().items()}


def _optimizer_state(stepper: Stepper) -> dict[str, Tensor]:
    return {
        f"optimizer{index}.{weight}.{kind}": tensor
        for index, optimizer in enumerate(stepper.optimizers)
        for weight, state in optimizer.state_dict()["state"].items()
        for kind, tensor in state.items()
    }


def save_weights(path: Path, model: Transformer, progress: TrainingProgress) -> None:
    write_checkpoint(path, finite_weights(model), progress)


def save_training(path: Path, stepper: Stepper, progress: TrainingProgress) -> None:
    scale = stepper.loss_scale
    scaler = {"scale": scale.scale, "_growth_tracker": scale.good_steps} if scale else {}
    tensors = finite_weights(stepper.model) | _optimizer_state(stepper)
    write_checkpoint(path, tensors, progress, scaler=json.dumps(scaler))


def restore_optimizers(checkpoint: Checkpoint, stepper: Stepper) -> None:
    for index, optimizer in enumerate(stepper.optimizers):
        state: dict[int, dict[str, Tensor]] = {}  # It stays empty for the checkpoint of step 0.
        for name, tensor in checkpoint.section(f"optimizer{index}").items():
            weight, kind = name.split(".")
            state.setdefault(int(weight), {})[kind] = tensor.clone()
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    if stepper.loss_scale and (scaler := json.loads(checkpoint.metadata.get("scaler", "{}"))):
        stepper.loss_scale.scale, stepper.loss_scale.good_steps = scaler["scale"], scaler["_growth_tracker"]
