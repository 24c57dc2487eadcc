"""An order is the JSON with which the page asks for one piece. Its limits bound the work."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from stavemill.common import StavemillError
from stavemill.formats.editing import first_bars
from stavemill.generate import Request
from stavemill.generate.request import bar_ticks
from stavemill.score.bars import first_bar_number
from stavemill.studio.making.passages import sounding_in
from stavemill.studio.making.pieces import StoredPiece

MAX_BEATS = 128
MAX_VALUES_PER_CONTROL = 16


class Order(BaseModel, strict=True, extra="forbid"):
    model: str | None = None
    """A model's id. By default the first."""
    task: Literal["new", "continue", "accompany", "rewrite"] = "new"
    piece: int | None = None
    """The number of the piece to continue, accompany or rewrite."""
    controls: dict[str, Annotated[list[str], Field(max_length=MAX_VALUES_PER_CONTROL)]] = {}
    bars: tuple[int, int] | None = None
    parts: list[int] = []
    ending: bool | None = None
    beats: int | None = Field(None, ge=1, le=MAX_BEATS)
    temperature: float | None = Field(None, ge=0.1, le=2)
    seed: int | None = Field(None, ge=0, lt=2**32)


def to_request(order: Order, piece: StoredPiece | None) -> Request:
    """`piece` is the one that the order names, if it names one."""
    if (order.task == "new") != (piece is None):
        raise StavemillError("task must be new, or else continue, accompany or rewrite with a piece.")
    settings = order.model_dump(include={"temperature", "seed"}, exclude_none=True)
    settings["controls"] = {name: tuple(values) for name, values in order.controls.items() if values}
    if piece is None or order.task == "continue":
        prompt = piece.score if piece else None
        if prompt is not None and order.bars:
            bar_ticks(prompt, order.bars)  # It refuses bars that the piece lacks.
            prompt = first_bars(prompt, order.bars[1] - first_bar_number(prompt) + 1)
        return Request(**settings, beats=order.beats, ending=bool(order.ending), prompt=prompt)
    if order.task == "accompany":
        return Request(**settings, bars=order.bars, accompany=piece.score)
    tracks = _tracks_to_rewrite(piece, order.parts, order.bars)
    return Request(**settings, bars=order.bars, rewrite=piece.score, parts=tracks)


def _tracks_to_rewrite(piece: StoredPiece, parts: list[int], bars: tuple[int, int] | None) -> list[int]:
    """Each part's tracks that sound in the bars, or else its first, so that a rewrite brings in no new sound."""
    passage = sounding_in(piece.score, *bars) if bars else piece.score
    chosen: list[int] = []
    for part in parts:
        tracks = np.flatnonzero(piece.part_of_track == part)
        if not len(tracks):
            raise StavemillError(f"Piece {piece.number} has no part {part}. Reload the page.")
        chosen += np.intersect1d(tracks, passage.track).tolist() or [int(tracks[0])]
    return chosen
