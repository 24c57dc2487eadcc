"""Every setting of a run, and what a stored run that lacks one was trained under."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from stavemill.common import StavemillError
from stavemill.model.transformer import Shape
from stavemill.tokenize.controls import CONTROLS

MOST_DOUBLINGS = 8
"""Doublings needed to grow the smallest first window to the largest context."""


@dataclass(frozen=True)
class Settings(Shape):
    """docs/training.md describes each."""

    data: str
    subset: str
    size: str
    recipe: str
    controls: tuple[str, ...]
    init: str
    seed: int
    steps: int

    batch_size: int
    context_beats: int
    first_window: int
    growth_steps: int
    transpose: int
    fill: float
    drop_controls: bool
    balance: float
    length_weight: float

    optimizer: str
    learning_rate: float
    adam_beta2: float
    muon_momentum: float
    weight_decay: float
    clip: float
    warmup_start: int
    warmup_steps: int
    decay_start: int
    decay_end: int
    final_rate: float

    valid_every: int
    valid_windows: int
    log_every: int
    checkpoint_seconds: float
    device: str
    precision: str
    compile: bool
    micro_batch_tokens: int

    def __post_init__(self) -> None:
        if self.width % (2 * self.heads):
            raise StavemillError(
                f"width ({self.width}) must be a multiple of twice the heads ({self.heads})."
            )
        if self.decay_end < self.decay_start:
            raise StavemillError(
                f"decay_end ({self.decay_end}) must not come before decay_start ({self.decay_start}). Set both."
            )
        if self.clock and not self.rotary:
            raise StavemillError(
                "clock turns rotary angles, so it needs rotary = true. Set both, or neither."
            )
        if self.lanes and not (self.state and self.clock):
            raise StavemillError(
                "lanes are read through the state and the clock. Turn those on, or set lanes = false."
            )
        if self.order == "part" and not self.lanes:
            raise StavemillError(
                'order = "part" needs lanes, which say who plays. Turn those on, or leave it out.'
            )

    @property
    def shape(self) -> Shape:
        return Shape(**{field.name: getattr(self, field.name) for field in fields(Shape)})

    def window_tokens(self, step: int) -> int:
        """Windows start short, where a token teaches a young model most, and double every `growth_steps`."""
        if not self.growth_steps:
            return self.context
        return min(
            self.first_window * 2 ** min((step - 1) // self.growth_steps, MOST_DOUBLINGS), self.context
        )

    def differences(self, other: "Settings") -> list[str]:
        """The settings that make `other` another experiment, and not this one on other hardware."""
        theirs = asdict(other)
        return [
            f"{name} is {value!r}, not {theirs[name]!r}"
            for name, value in asdict(self).items()
            if value != theirs[name] and name not in FREE_TO_CHANGE
        ]


BEFORE_THEY_EXISTED = {
    "context": 1024,
    "context_beats": 64,
    "transpose": 6,
    "mlp_ratio": 4,
    "first_window": 1024,
    "state": False,
    "clock": False,
    "smear": False,
    "recall": False,
    "lanes": False,
    "order": "time",
    "growth_steps": 0,
    "fill": 0.0,
    "muon_momentum": 0.95,
    "warmup_start": 0,
}
"""What a stored run that lacks a setting was trained under. Every new setting needs an entry."""

FREE_TO_CHANGE = {
    "data",
    "log_every",
    "checkpoint_seconds",
    "device",
    "precision",
    "compile",
    "micro_batch_tokens",
}


def experiment_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that make an experiment what it is, as JSON holds them."""
    chosen = {name: value for name, value in options.items() if name not in FREE_TO_CHANGE}
    return {name: list(value) if name == "controls" else value for name, value in chosen.items()}


def control_names(value: Any) -> tuple[str, ...]:
    """The controls that a list or a text names: ours in the order of the prefix, then the user's own columns."""
    typed = value if isinstance(value, list | tuple) else str(value).split(",")
    names = {"_".join(str(name).lower().replace("-", " ").split()) for name in typed} - {"none", ""}
    return (*(name for name in CONTROLS if name in names), *sorted(names - CONTROLS.keys()))
