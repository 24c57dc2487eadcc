"""An order is the JSON with which the page asks for a piece. Its limits bound the work."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from stavemill.common import StavemillError
from stavemill.formats.editing import first_bars
from stavemill.generate import Request, Sample
from stavemill.generate.planning.options import ALL_PARTS, parse_form
from stavemill.generate.request import bar_ticks
from stavemill.score import Score
from stavemill.score.bars import bar_edges, first_bar_number
from stavemill.score.excerpts import excerpt
from stavemill.studio.making.cards import part_names
from stavemill.studio.making.chords import with_typed_chords
from stavemill.studio.making.passages import sounding_in
from stavemill.studio.making.pieces import MAX_TAKES, StoredPiece
from stavemill.tokenize.vocabulary import loosely

MAX_BEATS = 128
MAX_VALUES_PER_CONTROL = 16


class Order(BaseModel, strict=True, extra="forbid"):
    model: str | None = None
    """A model's id. By default the first."""
    task: Literal["new", "continue", "accompany", "rewrite", "like"] = "new"
    piece: int | None = None
    """The number of the piece to continue, accompany, rewrite or be like."""
    controls: dict[str, Annotated[list[str], Field(max_length=MAX_VALUES_PER_CONTROL)]] = {}
    bars: tuple[int, int] | None = None
    parts: list[int] = []
    ending: bool | None = None
    beats: int | None = Field(None, ge=1, le=MAX_BEATS)
    """Of the whole piece, which the sections of a form share."""
    temperature: float | None = Field(None, ge=0.1, le=2)
    seed: int | None = Field(None, ge=0, lt=2**32)
    takes: int = Field(1, ge=1, le=MAX_TAKES)
    chords: str | None = None
    """A progression for new bars."""
    typed_chords: dict[int, str] = {}
    """What was typed over the piece's own bars."""
    density: dict[str, str] = {}
    """By instrument or, in a rewrite, by the part's name on the page. The empty name is every part."""
    ranges: dict[str, str] = {}
    form: str | None = Field(None, max_length=16)
    pickup: bool = False


def to_request(order: Order, piece: StoredPiece | None) -> Request:
    """`piece` is the one that the order names, if it names one."""
    if (order.task == "new") != (piece is None):
        raise StavemillError("task must be new, or else continue, accompany, rewrite or like with a piece.")
    shared = {"temperature", "seed", "ending", "chords", "density", "ranges", "form", "pickup"}
    settings: dict[str, Any] = order.model_dump(include=shared, exclude_none=True) | {"n": order.takes}
    settings["controls"] = {name: tuple(values) for name, values in order.controls.items() if values}
    if piece is None:
        n_sections = len(parse_form(order.form)) if order.form else 1
        beats = order.beats or (MAX_BEATS // 2 if order.form else None)
        return Request(**settings, beats=beats and max(beats // n_sections, 1))
    ticks = bar_ticks(piece.score, order.bars).tolist()  # It refuses bars that the piece lacks.
    if order.task == "continue":
        prompt = piece.score
        if order.bars:
            prompt = first_bars(prompt, order.bars[1] - first_bar_number(prompt) + 1)
        return Request(**settings, beats=order.beats, prompt=prompt)
    score = with_typed_chords(piece, order.typed_chords, order.bars)
    if order.task == "like":
        return Request(**settings, like=excerpt(score, *ticks) if order.bars else score)
    if order.task == "accompany":
        return Request(**settings, bars=order.bars, accompany=score)
    tracks = _tracks_to_rewrite(piece, order.parts, order.bars)
    settings |= {name: _by_track_name(piece, tracks, settings[name]) for name in ("density", "ranges")}
    return Request(**settings, bars=order.bars, rewrite=score, parts=tracks)


def as_version(sample: Sample, order: Order, parent: StoredPiece) -> Sample:
    """A sample that was made from a piece, with what it takes over from that."""
    record: dict[str, Any] = sample.record | {"parent": parent.number, "bars": order.bars}
    if sample.given is None:
        return replace(sample, record=record)
    record |= {name: parent.record.get(name) for name in ("opened_file", "marks")}
    typed, score, given = {**parent.typed_chords, **order.typed_chords}, sample.score, sample.given
    if order.task == "continue":
        record["first_new_bar"] = _bar_after(given)
        typed = {bar: text for bar, text in typed.items() if bar < record["first_new_bar"]}
    elif parent.score.chords:
        typed = {}  # They are among the score's symbols now.
    else:
        # Guessed chords must not get into the user's file.
        score, given = replace(score, chords=()), parent.score
    return replace(sample, score=score, given=given, record=record | {"typed_chords": typed})


def _bar_after(score: Score) -> int:
    return first_bar_number(score) + len(bar_edges(score)) - 1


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


def _by_track_name(piece: StoredPiece, rewritten: list[int], wishes: Mapping[str, str]) -> dict[str, str]:
    """A request knows a part by its track's name or its instrument, and two parts may share those."""
    shown, tracks = part_names(piece), piece.score.tracks
    parts = {index: shown[piece.part_of_track[index]] for index in rewritten}
    named = {name: value for name, value in wishes.items() if name not in parts.values()}
    for index, part in parts.items():
        if part not in wishes:
            continue
        name = tracks[index].name.strip() or tracks[index].instrument
        for other, its_part in parts.items():
            answers_to_it = loosely(name) in map(loosely, (tracks[other].name, tracks[other].instrument))
            if answers_to_it and wishes.get(its_part) != wishes[part]:
                raise StavemillError(f"{part} and {its_part} go by one name, so rewrite them one at a time.")
        named[ALL_PARTS if len(set(parts.values())) == 1 else name] = wishes[part]
    return named
