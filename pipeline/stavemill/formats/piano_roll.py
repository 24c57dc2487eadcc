"""Draw a score as a piano roll."""

import colorsys
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from stavemill.common import StavemillError
from stavemill.score import INSTRUMENTS, ChordSymbol, Score
from stavemill.score.bars import bar_edges, first_bar_number
from stavemill.score.instruments import INSTRUMENT_OF_SOUND

_LEFT, _RIGHT = 48, 16
_NARROWEST, _WIDEST = 200, 20_000
_PLOT_HEIGHT, _LINE_HEIGHT, _FONT_SIZE = 400, 24, 14
_DIGIT_WIDTH, _TEXT_GAP = 8, 3
_CHORD_LINE_HEIGHT, _MOST_CHORD_LINES = 18, 4
_MIN_PITCHES = 25
_BLACK_KEYS = (1, 3, 6, 8, 10)
_PAPER, _BLACK_KEY, _OCTAVE_LINE, _BAR_LINE, _INK = "#ffffff", "#f2f3f6", "#dcdfe5", "#c3c7d0", "#3c4150"
_COLOURS = (
    "#2f6fde", "#e8792b", "#1f9e74", "#cf3f5b", "#8659c9", "#c9a100",
    "#17a5c4", "#d667b5", "#7a9a22", "#8c6240",
)  # fmt: skip
_DRUM_COLOUR = "#8a8f9c"


@dataclass(frozen=True)
class _Frame:
    """Where ticks and pitches fall in the picture."""

    end_tick: float
    pitches: range
    top: int
    width: int

    @property
    def row(self) -> int:
        return max(4, _PLOT_HEIGHT // len(self.pitches))

    @property
    def right(self) -> int:
        return self.width - _RIGHT

    @property
    def bottom(self) -> int:
        return self.top + self.row * len(self.pitches)

    def x(self, ticks: ArrayLike) -> NDArray[np.int64]:
        share = np.minimum(np.asarray(ticks) / self.end_tick, 1)
        return _LEFT + np.rint(share * (self.right - _LEFT)).astype(np.int64)

    def y(self, pitch: int) -> int:
        """The top of a pitch's row."""
        return self.top + self.row * (self.pitches[-1] - pitch)


def piano_roll_png(score: Score, beats: float | None = None, width: int = 1400, chords: bool = True) -> bytes:
    """A piano roll as a PNG, with a colour for each instrument.

    Args:
        score: Any score.
        beats: Draw only this many quarter notes from the start. By default all.
        width: In pixels.
        chords: Name the chords above the notes.
    """
    if beats is not None and not 0 < beats < math.inf:
        raise StavemillError(f"A piano roll needs a positive number of beats, not {beats}.")
    if not _NARROWEST <= width <= _WIDEST:
        raise StavemillError(f"A piano roll is {_NARROWEST} to {_WIDEST:,} pixels wide, not {width}.")
    edges = bar_edges(score)
    end_tick = float(edges[-1] if beats is None else beats * score.resolution)
    shown = score.select(score.onset < end_tick)
    colours = _instrument_colours(shown.instruments)
    legend = _legend_places(list(colours), width)
    legend_lines = max((line for _, line in legend), default=0) + 1
    frame = _Frame(end_tick, _pitch_range(shown), top=legend_lines * _LINE_HEIGHT + 12, width=width)
    labels = _chord_labels(frame, score.chords if chords else ())
    chord_lines = max((line + 1 for _, line, _ in labels), default=0)
    frame = replace(frame, top=frame.top + chord_lines * _CHORD_LINE_HEIGHT)

    image = Image.new("RGB", (width, frame.bottom + _LINE_HEIGHT + 4), _PAPER)
    draw = ImageDraw.Draw(image)
    _draw_keys(draw, frame)
    _draw_bars(draw, frame, edges[edges < end_tick], first_bar_number(score))
    _draw_notes(draw, frame, shown, colours)
    _draw_chords(draw, frame, labels)
    for (name, colour), (x, line) in zip(colours.items(), legend, strict=True):
        y = line * _LINE_HEIGHT + 18
        draw.rounded_rectangle((x, y - 5, x + 18, y + 5), 3, colour)
        draw.text((x + 25, y), name, _INK, _font(), anchor="lm")
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(_FONT_SIZE)


def _instrument_colours(names: list[str]) -> dict[str, str]:
    colours = {}
    for index, name in enumerate(names):
        # Past the palette, steps of the golden ratio keep hues apart.
        spare = "#" + bytes(round(255 * c) for c in colorsys.hls_to_rgb(index * 0.618 % 1, 0.33, 0.7)).hex()
        colours[name] = (
            _DRUM_COLOUR if name == "drums" else _COLOURS[index] if index < len(_COLOURS) else spare
        )
    return colours


def _legend_places(names: list[str], line_width: int) -> list[tuple[int, int]]:
    """Each entry's left edge and line."""
    places, x, line = [], _LEFT, 0
    for name in names:
        width = round(_font().getlength(name)) + 48
        if x + width > line_width:
            x, line = _LEFT, line + 1
        places.append((x, line))
        x += width
    return places


def _chord_labels(frame: _Frame, symbols: Sequence[ChordSymbol]) -> list[tuple[int, int, str]]:
    """Each change of chord's left edge, line and name. It takes the lowest line with room, or else is left out."""
    labels, free_from = [], [0.0] * _MOST_CHORD_LINES
    for chord, same in groupby(symbols, key=lambda symbol: symbol.chord):
        tick = next(same).tick
        if tick >= frame.end_tick:
            break
        x = int(frame.x(tick))
        line = next((line for line, free in enumerate(free_from) if free <= x), None)
        if line is not None and (right := x + _font().getlength(chord.name) + 3 * _TEXT_GAP) <= frame.width:
            free_from[line] = right
            labels.append((x, line, chord.name))
    return labels


def _draw_chords(draw: ImageDraw.ImageDraw, frame: _Frame, labels: list[tuple[int, int, str]]) -> None:
    for x, line, name in labels:
        bottom = frame.top - 2 - line * _CHORD_LINE_HEIGHT
        draw.line((x, bottom - _FONT_SIZE, x, bottom), _DRUM_COLOUR)
        draw.text((x + _TEXT_GAP, bottom), name, _INK, _font(), anchor="ld")


def _pitch_range(score: Score) -> range:
    low, high = (int(score.pitch.min()), int(score.pitch.max())) if len(score) else (60, 72)
    margin = max(2, (_MIN_PITCHES - (high - low)) // 2)
    return range(max(0, low - margin), min(127, high + margin) + 1)


def _draw_keys(draw: ImageDraw.ImageDraw, frame: _Frame) -> None:
    for pitch in frame.pitches:
        top, bottom = frame.y(pitch), frame.y(pitch) + frame.row - 1
        if pitch % 12 in _BLACK_KEYS:
            draw.rectangle((_LEFT, top, frame.right, bottom), _BLACK_KEY)
        elif pitch % 12 == 0:
            draw.line((_LEFT - 4, bottom, frame.right, bottom), _OCTAVE_LINE)
            draw.text((_LEFT - 9, (top + bottom) / 2), f"C{pitch // 12 - 1}", _INK, _font(), anchor="rm")
    draw.rectangle((_LEFT, frame.top - 1, frame.right, frame.bottom), outline=_BAR_LINE)


def _draw_bars(
    draw: ImageDraw.ImageDraw, frame: _Frame, starts: NDArray[np.int64], first_number: int
) -> None:
    """Bar lines and numbers, thinned to every second, fourth... bar from bar 1 where they would crowd."""
    bar_pixels = (frame.right - _LEFT) / len(starts)
    line_step, number_step = (2 ** max(0, math.ceil(math.log2(gap / bar_pixels))) for gap in (16, 56))
    lefts = dict(enumerate(frame.x(starts).tolist(), first_number))
    free_from = -math.inf
    for number, x in lefts.items():
        half_width = _DIGIT_WIDTH * len(str(number)) / 2 + _TEXT_GAP
        # A pickup's number gives way to that of bar 1, and any other to the one before it.
        is_due = (
            lefts.get(1, math.inf) - x >= 2 * half_width if number == 0 else (number - 1) % number_step == 0
        )
        if is_due and x - half_width >= free_from:
            free_from = x + half_width
            draw.line((x, frame.top, x, frame.bottom + 4), _BAR_LINE)
            draw.text((x, frame.bottom + 8), str(number), _INK, _font(), anchor="mt")
        elif (number - 1) % line_step == 0:
            draw.line((x, frame.top, x, frame.bottom), _OCTAVE_LINE)


def _draw_notes(draw: ImageDraw.ImageDraw, frame: _Frame, score: Score, colours: dict[str, str]) -> None:
    left, right = frame.x(score.onset), frame.x(score.onset + score.duration)
    # Drums go underneath, and short notes on top of long ones.
    order = np.lexsort((-score.duration, ~score.is_drum))
    columns = (left, right, score.pitch, INSTRUMENT_OF_SOUND[score.sound])
    height = frame.row - 1 if frame.row > 5 else frame.row
    for x0, x1, pitch, instrument in zip(*(column[order].tolist() for column in columns), strict=True):
        colour, top = colours[INSTRUMENTS[instrument]], frame.y(pitch)
        # The pixel left free at the end tells repeated notes apart.
        box = (x0, top, x1 - 2 if x1 - x0 > 2 else max(x0, x1 - 1), top + height - 1)
        if x1 - x0 > 8 and frame.row > 6:
            draw.rounded_rectangle(box, 2, colour)
        else:
            draw.rectangle(box, colour)
