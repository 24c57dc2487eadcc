"""Every training setting, with its limits. `presets.py` fills in those that the user leaves out."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from stavemill.common import StavemillError
from stavemill.dataset.layout import SUBSETS
from stavemill.model.transformer import MAX_CONTEXT, Shape
from stavemill.tokenize.controls import CONTROLS

MOST_DOUBLINGS = 8
"""They take the shortest first window to the longest context."""


@dataclass(frozen=True)
class Settings:
    """docs/training.md describes each."""

    data: str
    subset: str
    size: str
    recipe: str
    controls: tuple[str, ...]
    init: str
    seed: int
    steps: int

    layers: int
    width: int
    heads: int
    context: int
    dropout: float
    rotary: bool
    qk_norm: bool
    sharpness: float
    gated_mlp: bool
    mlp_ratio: int
    state: bool
    clock: bool
    smear: bool
    intervals: bool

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
    "sharpness": 1.0,
    "mlp_ratio": 4,
    "first_window": 1024,
    "state": False,
    "clock": False,
    "smear": False,
    "intervals": False,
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
_TYPES = {field.name: field.type for field in fields(Settings)}
_CHOICES = {
    "subset": SUBSETS,
    "size": ("tiny", "small", "paper"),
    "recipe": ("paper", "fast"),
    "optimizer": ("adamw", "muon"),
    "precision": ("auto", "fp32", "bf16", "fp16"),
}
_COUNTS = (
    "steps",
    "layers",
    "width",
    "heads",
    "mlp_ratio",
    "batch_size",
    "valid_every",
    "valid_windows",
    "log_every",
)
_FRACTIONS = ("balance", "length_weight", "fill", "final_rate")
_LARGEST = 2**63 - 1
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(_COUNTS, (1, _LARGEST)),
    **dict.fromkeys(_FRACTIONS, (0, 1)),
    "context": (256, MAX_CONTEXT),
    "context_beats": (16, 1024),
    "first_window": (64, MAX_CONTEXT),
    "transpose": (0, 6),
    "dropout": (0, 0.9),
    "adam_beta2": (0, 0.99999),
    "muon_momentum": (0, 0.999),
    "clip": (1e-6, _LARGEST),
}
_TRUTHS = dict.fromkeys(("true", "on", "yes", "1"), True) | dict.fromkeys(("false", "off", "no", "0"), False)
_TYPE_IN_WORDS: dict[object, str] = {
    int: "a whole number without quotes",
    float: "a number without quotes",
    bool: "true or false without quotes",
    str: "text in quotes",
}


def experiment_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that make an experiment what it is, as JSON holds them."""
    chosen = {name: value for name, value in options.items() if name not in FREE_TO_CHANGE}
    return {name: list(value) if name == "controls" else value for name, value in chosen.items()}


def read_options(config: Path | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The checked settings of a TOML file, overridden by those of `given` that are not None."""
    options = {}
    if config is not None:
        try:
            stored = tomllib.loads(config.read_text(encoding="utf-8-sig"))
            options = dict(_checked(name, value) for name, value in stored.items())
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise StavemillError(
                f"{config} is not TOML in UTF-8: {error}. Write lines like: steps = 500"
            ) from None
        except StavemillError as error:
            raise StavemillError(f"{config}: {error}") from None
    return options | dict(_checked(name, value) for name, value in given.items() if value is not None)


def _checked(name: str, value: Any) -> tuple[str, Any]:
    name = _spelt(name)
    if name not in _TYPES:
        close = get_close_matches(name, _TYPES) or _TYPES
        raise StavemillError(f"There is no setting called {name!r}. Did you mean: {', '.join(close)}?")
    if name == "controls":
        return name, control_names(value)
    wanted = _TYPES[name]
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, np.generic):
        value = value.item()
    if wanted is float and type(value) is int:
        value = float(value)
    if wanted is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is not wanted:
        raise StavemillError(f"{name} must be {_TYPE_IN_WORDS[wanted]}, not {value!r}.")
    if name in _CHOICES and (value := str(value).lower()) not in _CHOICES[name]:
        raise StavemillError(f"{name} cannot be {value!r}. Choose from: {', '.join(_CHOICES[name])}.")
    low, high = _RANGES.get(name, (0, _LARGEST))
    if wanted in (int, float) and not low <= value <= high:
        bound = f"at most {high:,}" if value > high else f"at least {low}"
        raise StavemillError(f"{name} must be {bound}, not {value}.")
    return name, value


def control_names(value: Any) -> tuple[str, ...]:
    """The controls that a list or a text names: ours in the order of the prefix, then the user's own columns."""
    typed = value if isinstance(value, list | tuple) else str(value).split(",")
    names = {"_".join(str(name).lower().replace("-", " ").split()) for name in typed} - {"none", ""}
    return (*(name for name in CONTROLS if name in names), *sorted(names - CONTROLS.keys()))


def read_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The checked settings of texts such as `learning_rate=1e-3`."""
    options: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise StavemillError(f"--set takes NAME=VALUE, such as batch_size=4, not {assignment!r}.")
        value: object = text.strip("\"'")
        if _TYPES.get(_spelt(name)) in (int, float, bool):
            with suppress(ValueError):
                value = float(text)
                value = int(text)
            value = _TRUTHS.get(text.lower(), value) if _TYPES[_spelt(name)] is bool else value
        options.update([_checked(name, value)])
    return options


def _spelt(name: str) -> str:
    return name.lower().replace("-", "_")
