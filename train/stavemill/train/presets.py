"""Sizes and recipes, and the defaults that follow from the dataset and the device."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from stavemill.common import StavemillError
from stavemill.dataset import Dataset
from stavemill.model.hardware import describe
from stavemill.model.settings import FREE_TO_CHANGE, Settings, control_names
from stavemill.tokenize.controls import CONTROLS
from stavemill.tokenize.labels import control_choices
from stavemill.tokenize.windows import beats_for

SIZES = {
    "tiny": {"layers": 2, "width": 128, "heads": 2},
    "small": {"layers": 6, "width": 512, "heads": 8},
    "paper": {"layers": 12, "width": 768, "heads": 12},
}
_MOST_STEPS = {"tiny": 1_500, "small": 20_000, "paper": 200_000}
_MOST_EPOCHS = 10
"""The default length of a run. Validation loss stops falling at about this many."""
_FEWEST_STEPS_TO_VALIDATE = 25
"""A validation costs about five steps, so a short run would otherwise do little else."""
_OVERFITTING_EPOCHS = 1.5 * _MOST_EPOCHS
_VALIDATIONS_IF_OVERFITTING = 15
"""A fine-tune, or a run of many epochs, often has its best weights early, and only a validation can keep them."""
_FEWEST_VALID_WINDOWS = 32
_FINE_TUNING_SLOWDOWN = 3

_PAPER_CONTROLS = {"full": (), "metadata": ("instrument",), "genre": ("genre", "instrument")}


def resolve_settings(
    options: dict[str, Any], dataset: Dataset, songs: pa.Table, device: torch.device, base: Settings | None
) -> Settings:
    """Fill in whatever `options` leaves out. A fine-tuned model has the shape of its `base`."""
    inherited = {}
    if base is not None:
        inherited = {"size": base.size, **asdict(base.shape)}
        del inherited["dropout"], inherited["context"]
        if clashes := [
            f"{name} = {value}" for name, value in inherited.items() if options.get(name, value) != value
        ]:
            raise StavemillError(
                f"The run {options['init']} has {', '.join(clashes)}. Leave that out to fine-tune it."
            )
    chosen = {
        "subset": dataset.subset,
        "size": "small" if device.type == "cuda" else "tiny",
        "recipe": base.recipe if base else "fast",
        "init": "",
        "seed": 0,
        "context": base.context if base else 1024,
        **inherited,
        **options,
    }
    recipe = _paper_recipe if chosen["recipe"] == "paper" else _fast_recipe
    defaults = recipe(chosen, dataset, songs)
    if base is not None and chosen["recipe"] == "fast":
        defaults |= _fast_fine_tune(defaults, base)
    chosen = {**SIZES[chosen["size"]], **defaults, **chosen}
    if "valid_every" not in options and (base is not None or _epochs(chosen, songs) > _OVERFITTING_EPOCHS):
        chosen["valid_every"] = min(
            chosen["valid_every"], max(chosen["steps"] // _VALIDATIONS_IF_OVERFITTING, 1)
        )
    everywhere = {
        "context_beats": beats_for(chosen["context"]),
        "transpose": 6,
        "clip": 1.0,
        "valid_windows": 128 if chosen["size"] == "tiny" else 512,
        "gated_mlp": False,
        "balance": 0.0,
        "length_weight": 0.0,
        "warmup_start": 0,
        **_machine_defaults(chosen["steps"], device),
    }
    if base is not None and chosen["recipe"] == "fast":
        # Validating must not take longer than a short fine-tune itself.
        seen_between = max(chosen["valid_every"] * chosen["batch_size"], _FEWEST_VALID_WINDOWS)
        everywhere["valid_windows"] = min(everywhere["valid_windows"], seen_between)
    return Settings(**{**everywhere, **chosen})


def _fast_fine_tune(defaults: dict[str, Any], base: Settings) -> dict[str, Any]:
    """The base's controls beside the new songs', and a rate well below that of its pretraining."""
    most = base.learning_rate if base.init else base.learning_rate / _FINE_TUNING_SLOWDOWN
    rate = defaults["learning_rate"] / _FINE_TUNING_SLOWDOWN
    return {
        "controls": control_names([*base.controls, *defaults["controls"]]),
        "learning_rate": min(rate, most) if base.optimizer == defaults["optimizer"] else rate,
    }


def on_this_machine(stored: Settings, options: dict[str, Any], device: torch.device) -> Settings:
    """A run's own settings, with those that are free to change taken from this command."""
    given = {name: value for name, value in options.items() if name in FREE_TO_CHANGE}
    return replace(stored, **{**_machine_defaults(stored.steps, device), **given})


def prolonged(finished: Settings, steps: int) -> Settings:
    """A rate that fell until the last step rises and falls again. One that had reached its floor stays there."""
    done, more = finished.steps, steps - finished.steps
    longer = replace(
        finished,
        steps=steps,
        valid_every=max(finished.valid_every, min(more // _VALIDATIONS_IF_OVERFITTING, 5_000)),
    )
    return longer if finished.decay_end < done else replace(longer, **_rise_and_fall(done, more))


def _machine_defaults(steps: int, device: torch.device) -> dict[str, Any]:
    return {
        "data": "dataset",
        "log_every": min(max(steps // 100, 1), 100),
        "checkpoint_seconds": 300.0,
        "device": "auto",
        "precision": "auto",
        "compile": describe(device).has_triton,
        "micro_batch_tokens": 0,
    }


def _rise_and_fall(start: int, steps: int) -> dict[str, Any]:
    return {
        "warmup_start": start,
        "warmup_steps": min(steps // 20, 1_000),
        "decay_start": start + steps // 2,
        "decay_end": start + steps,
    }


def _valid_every(steps: int, fewest: int) -> int:
    return min(max(steps // 6, fewest), 5_000)


def _epochs(chosen: dict[str, Any], songs: pa.Table) -> float:
    """About how often the run sees each token."""
    tokens = songs["n_tokens"].to_numpy()
    window = chosen["first_window"] if chosen["steps"] <= chosen["growth_steps"] else chosen["context"]
    return chosen["steps"] * chosen["batch_size"] * np.minimum(tokens, window).mean() / tokens.sum()


def _default_steps(chosen: dict[str, Any], songs: pa.Table) -> int:
    tokens, window, steps = songs["n_tokens"].to_numpy(), chosen["first_window"], 0

    def step_tokens(window: int) -> float:
        return chosen["batch_size"] * np.minimum(tokens, window).mean()

    left = _MOST_EPOCHS * tokens.sum()
    while chosen["growth_steps"] and window < chosen["context"]:
        short_steps = min(chosen["growth_steps"], left / step_tokens(window))
        steps, left, window = steps + short_steps, left - short_steps * step_tokens(window), 2 * window
    steps += left / step_tokens(chosen["context"])
    return int(np.clip(round(steps, -2), 100, _MOST_STEPS[chosen["size"]]))


def _first_window(dataset: Dataset) -> int:
    """Long enough to hear a bar repeated: the power of two nearest to ten beats of the median song, or 128."""
    songs = dataset.listing(["n_tokens", "n_beats", "status"])
    songs = songs.filter(pc.equal(songs["status"], "ok"))
    tokens_a_beat = np.median(songs["n_tokens"].to_numpy() / np.maximum(songs["n_beats"].to_numpy(), 1))
    return 2 ** int(np.clip(round(np.log2(10 * tokens_a_beat)), 7, 10))


def _paper_recipe(chosen: dict[str, Any], dataset: Dataset, songs: pa.Table) -> dict[str, Any]:
    rate, batch_size, full_steps = (1e-4, 16, 200_000) if chosen["init"] else (5e-4, 32, 1_000_000)
    windows = {"batch_size": batch_size, "first_window": chosen["context"], "growth_steps": 0}
    steps = chosen.get("steps") or (
        full_steps if chosen["size"] == "paper" else _default_steps(windows | chosen, songs)
    )
    scale = min(steps / full_steps, 1)
    return {
        "controls": _PAPER_CONTROLS[dataset.subset],
        "steps": steps,
        "dropout": 0.1,
        "rotary": False,
        "qk_norm": False,
        "mlp_ratio": 4,
        **dict.fromkeys(("state", "clock", "smear", "recall", "lanes"), False),
        "order": "time",
        **windows,
        "fill": 0.0,
        "drop_controls": False,
        "muon_momentum": 0.95,
        "optimizer": "adamw",
        "learning_rate": rate,
        "adam_beta2": 0.999,
        "weight_decay": 0.01,
        "warmup_steps": round(5_000 * scale),
        "decay_start": round(5_000 * scale),
        "decay_end": round(100_000 * scale),
        "final_rate": 0.1,
        "valid_every": max(round(10_000 * scale), min(steps // 5, 200), _FEWEST_STEPS_TO_VALIDATE),
    }


def _fast_recipe(chosen: dict[str, Any], dataset: Dataset, songs: pa.Table) -> dict[str, Any]:
    size = chosen["size"]
    windows = {
        "batch_size": {"tiny": 6, "small": 16, "paper": 32}[size],
        "first_window": _first_window(dataset),
        "growth_steps": 300 if size == "tiny" and not chosen["init"] else 0,
    }
    steps = chosen.get("steps") or _default_steps(windows | chosen, songs)
    has_bars = dataset.tokenizer.keeps_bars
    # Without the clock a model cannot hear which given notes sound with the missing ones.
    has_clock = chosen.get("clock", has_bars and chosen.get("rotary", True))
    has_lanes = chosen.get("lanes", has_clock and chosen.get("state", has_bars))
    rate = {"tiny": 1e-2, "small": 2e-3, "paper": 1e-3}[size]
    return {
        "controls": chosen["controls"] if "controls" in chosen else _supported_controls(dataset, songs),
        "steps": steps,
        "dropout": 0.0 if size == "tiny" else 0.1,
        "rotary": True,
        "qk_norm": True,
        "mlp_ratio": 2 if size == "tiny" else 4,
        "state": has_bars,
        "clock": has_clock,
        "smear": True,
        "recall": has_bars,
        "lanes": has_lanes,
        "order": "part" if has_lanes else "time",
        **windows,
        "fill": 0.25 if has_clock else 0.0,
        "drop_controls": True,
        "muon_momentum": 0.85 if size == "tiny" else 0.95,
        "optimizer": "muon",
        "learning_rate": rate,
        "adam_beta2": 0.95,
        "weight_decay": 0.1,
        **_rise_and_fall(0, steps),
        "final_rate": 0.02,
        "valid_every": _valid_every(steps, 500 if size == "tiny" else _FEWEST_STEPS_TO_VALIDATE),
    }


def _supported_controls(dataset: Dataset, songs: pa.Table) -> tuple[str, ...]:
    keeps_bars = dataset.tokenizer.keeps_bars
    usable = [name for name, control in CONTROLS.items() if keeps_bars or not control.needs_bars]
    usable = [name for name in usable if name not in dataset.own_columns]
    return tuple(name for name, values in control_choices(usable, songs).items() if values)
