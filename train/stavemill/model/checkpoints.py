"""Weights and optimiser state as safetensors files, which hold no code, each replaced in one step."""

import json
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from stavemill.common import StavemillError

LAST, BEST = "last.safetensors", "best.safetensors"


@dataclass
class Milestone:
    step: int = 0
    seconds: float = 0.0
    best_loss: float | None = None


def read_section(path: Path, section: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            names = [name for name in file.keys() if name.startswith(f"{section}.")]  # noqa: SIM118
            return {name.partition(".")[2]: file.get_tensor(name) for name in names}, file.metadata()
    except SafetensorError as error:
        raise StavemillError(
            f"{path} is damaged ({error}). Restore it from a copy, or train again."
        ) from None


def read_weights(path: Path) -> dict[str, Tensor]:
    return read_section(path, "model")[0]


def read_progress(path: Path) -> Milestone:
    return Milestone(**json.loads(read_section(path, "")[1]["progress"])) if path.exists() else Milestone()
