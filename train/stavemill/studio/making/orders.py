"""From the JSON that the page sends to a request for one sample, of bounded work."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate import Request
from stavemill.studio.making.passages import cut_bars, sounding_in
from stavemill.studio.making.pieces import Piece

MAX_BEATS = 128
MAX_VALUES_PER_CONTROL = 16
_NUMBERS = {"beats": (int, 1, MAX_BEATS), "temperature": (float, 0.1, 2), "seed": (int, 0, 2**32 - 1)}
_SETTINGS = {"model", "task", "piece", "controls", "bars", "parts", "ending", *_NUMBERS}


def read_order(order: Mapping[str, Any], piece: Piece | None) -> Request:
    """`piece` is the one that the order names, if it names one."""
    if unknown := order.keys() - _SETTINGS:
        raise StavemillError(f"The studio has no setting {min(unknown)!r}. `train generate` has more.")
    task, bars, parts = order.get("task", "new"), order.get("bars"), order.get("parts") or []
    if not (bars is None or (_is_list(bars, int) and len(bars) == 2)) or not _is_list(parts, int):
        raise StavemillError(
            "bars must be the first and the last bar's numbers, and parts a list of numbers."
        )
    settings = {"controls": _controls(order), **_numbers(order)}
    ending = bool(order.get("ending"))
    if task == "new" and piece is None:
        return Request(**settings, ending=ending)
    if task == "continue" and piece:
        return Request(
            **settings, ending=ending, prompt=cut_bars(piece.score, *bars) if bars else piece.score
        )
    # Filling in has the length of its bars.
    settings |= {"beats": None, "bars": tuple(bars) if bars else None}
    if task == "accompany" and piece:
        return Request(**settings, accompany=piece.score)
    if task == "rewrite" and piece:
        return Request(**settings, rewrite=piece.score, parts=_tracks_to_rewrite(piece, parts, bars))
    raise StavemillError("task must be new, or else continue, accompany or rewrite with a piece.")


def _tracks_to_rewrite(piece: Piece, parts: list[int], bars: list[int] | None) -> list[int]:
    """Of each part, the sounds that it uses in those bars, or else its first: no pizzicato where there was none."""
    passage = sounding_in(piece.score, *bars) if bars else piece.score
    chosen: list[int] = []
    for part in parts:
        tracks = np.flatnonzero(piece.part_of_track == part)
        if not len(tracks):
            raise StavemillError(f"Piece {piece.number} has no part {part}. Reload the page.")
        chosen += np.intersect1d(tracks, passage.track).tolist() or [int(tracks[0])]
    return chosen


def _numbers(order: Mapping[str, Any]) -> dict[str, Any]:
    numbers = {name: order[name] for name in _NUMBERS if order.get(name) is not None}
    for name, number in numbers.items():
        kind, lowest, highest = _NUMBERS[name]
        if type(number) not in (int, kind) or not lowest <= number <= highest:
            noun = "whole number" if kind is int else "number"
            raise StavemillError(f"{name} must be a {noun} from {lowest} to {highest}.")
    return numbers


def _controls(order: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    controls = order.get("controls", {})
    if not isinstance(controls, dict) or not all(
        _is_list(values, str) and len(values) <= MAX_VALUES_PER_CONTROL for values in controls.values()
    ):
        raise StavemillError(f"Choose at most {MAX_VALUES_PER_CONTROL} of each kind, as a list of names.")
    return {name: tuple(values) for name, values in controls.items() if values}


def _is_list(values: Any, kind: type) -> bool:
    return isinstance(values, list) and all(type(value) is kind for value in values)
