"""Reading the settings that a user gives, from a file, a command or keywords, with each one's limits."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from stavemill.common import StavemillError
from stavemill.dataset.layout import SUBSETS
from stavemill.model.settings import Settings, control_names
from stavemill.model.transformer import MAX_CONTEXT

_TYPES = {field.name: field.type for field in fields(Settings)}
_CHOICES = {
    "subset": SUBSETS,
    "size": ("tiny", "small", "paper"),
    "recipe": ("paper", "fast"),
    "order": ("time", "part"),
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
    name = _normalise_name(name)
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


def read_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The checked settings of texts such as `learning_rate=1e-3`."""
    options: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise StavemillError(f"--set takes NAME=VALUE, such as batch_size=4, not {assignment!r}.")
        value: object = text.strip("\"'")
        if _TYPES.get(_normalise_name(name)) in (int, float, bool):
            with suppress(ValueError):
                value = float(text)
                value = int(text)
            value = _TRUTHS.get(text.lower(), value) if _TYPES[_normalise_name(name)] is bool else value
        options.update([_checked(name, value)])
    return options


def _normalise_name(name: str) -> str:
    return name.lower().replace("-", "_")
