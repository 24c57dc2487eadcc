"""The runs that a studio offers, and what one request may ask of them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stavemill.common import StavemillError
from stavemill.generate import Generator, Request
from stavemill.model.runs import Run, RunPaths, open_runs
from stavemill.studio.bands import playable_bands

MAX_BEATS = 128
MAX_VALUES_PER_CONTROL = 16
_LIMITS = {"beats": (int, 1, MAX_BEATS), "temperature": (float, 0.1, 2), "seed": (int, 0, 2**32 - 1)}


@dataclass(frozen=True)
class Model:
    id: str
    run: Run
    generator: Generator

    def describe(self) -> dict[str, Any]:
        choices = self.generator.choices
        bands = {band.name: band.instruments for band in playable_bands(choices.get("instrument", ()))}
        return {"id": self.id, "name": self.run.name, "choices": choices, "bands": bands}


def _weights_id(run: Run) -> str:
    digest = hashlib.sha256()
    for _, weight in sorted(run.weights().items()):
        digest.update(weight.float().numpy().tobytes())
    return digest.hexdigest()[:16]


def load_models(paths: RunPaths) -> list[Model]:
    """The runs at `paths`, or else the newest. One that is named twice is loaded once."""
    runs = {_weights_id(run): run for run in open_runs(paths)}
    return [Model(key, run, Generator(run)) for key, run in runs.items()]


def bounded_request(asked: Mapping[str, Any]) -> Request:
    """A request for one sample of bounded length, from the JSON that a page sent."""
    if unknown := sorted(asked.keys() - {"model", "controls", *_LIMITS}):
        raise StavemillError(f"The studio has no setting {unknown[0]!r}. `train generate` has more.")
    numbers = {name: asked[name] for name in _LIMITS if asked.get(name) is not None}
    for name, number in numbers.items():
        kind, lowest, highest = _LIMITS[name]
        if type(number) not in (int, kind) or not lowest <= number <= highest:
            noun = "whole number" if kind is int else "number"
            raise StavemillError(f"{name} must be a {noun} from {lowest} to {highest}.")
    controls = asked.get("controls", {})
    if not isinstance(controls, dict) or not all(map(_is_names, controls.values())):
        raise StavemillError(f"Choose at most {MAX_VALUES_PER_CONTROL} of each kind, as a list of names.")
    return Request(controls={name: tuple(values) for name, values in controls.items() if values}, **numbers)


def _is_names(values: Any) -> bool:
    is_list = isinstance(values, list) and len(values) <= MAX_VALUES_PER_CONTROL
    return is_list and all(isinstance(value, str) and len(value) <= 300 for value in values)
