"""Choosing the notes that an infilling window hides, and parting them from the given ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.tokenize.barred import BarredEncoding, Bars
from stavemill.tokenize.encoding import END_OF_SONG, Kind
from stavemill.tokenize.grid import Ints

N_MASK_DRAWS = 5
_MOST_GAP_BARS = 8


class Masked(NamedTuple):
    given: Ints
    missing: Ints
    """The hidden notes in the same bars, up to the token that closes the last bar of the gap."""
    gap: range
    parts: Ints
    """Those that play the hidden notes."""


def mask(
    encoding: BarredEncoding, bars: Bars, hidden: NDArray[np.bool_], gap: range, ends_song: bool
) -> Masked:
    """Part the `hidden` notes, which lie in the bars of the `gap`, from the others."""
    given, missing = encoding.write(bars.select(~hidden)), bars.select(hidden).before(gap.stop)
    closing = END_OF_SONG if ends_song and gap.stop == bars.head_bar[-1] + 1 else encoding.first[Kind.BAR]
    return Masked(
        np.append(given, END_OF_SONG) if ends_song else given,
        np.append(encoding.write(missing), closing),
        gap,
        np.bincount(encoding.part_of_notes(missing.notes)).nonzero()[0],
    )


def draw_mask(encoding: BarredEncoding, music: Ints, draws: Sequence[float]) -> Masked | None:
    """Hide some parts, some bars, or some bars of some parts, by uniform `draws`. None if nothing can be hidden."""
    task, how_many, which, how_long, where = draws
    ends_song = bool(music[-1] == END_OF_SONG)
    bars = encoding.read(music[:-1] if ends_song else music)
    # A window may stop in the middle of its last bar, so that one is left out.
    n_bars = int(bars.head_bar[-1]) + 1 if ends_song else int(bars.head_bar[-1])
    bars = bars.before(n_bars)
    part = encoding.part_of_notes(bars.notes)
    parts = np.bincount(part).nonzero()[0]
    by_parts, by_bars = len(parts) > 1 and task < 0.75, len(parts) == 1 or task >= 0.55

    hidden, gap = np.ones(len(part), np.bool_), range(n_bars)
    if by_parts:
        hidden = _draw_parts(parts, how_many, which)[part]
    if by_bars:
        length = 1 + int(how_long * min(n_bars - 1, _MOST_GAP_BARS))
        first = int(where * (n_bars - length + 1))
        gap = range(first, first + length)
        hidden &= (bars.note_bar >= gap.start) & (bars.note_bar < gap.stop)
    if hidden.all() or not hidden.any():
        return None
    return mask(encoding, bars, hidden, gap, ends_song)


def _draw_parts(parts: Ints, how_many: float, which: float) -> NDArray[np.bool_]:
    """By part: whether it is hidden. Often one is, as for a bass line, or all but one, as under a tune."""
    count = min(1 + int(max(2.5 * how_many - 1, 0) * (len(parts) - 1)), len(parts) - 1)
    chosen = np.zeros(parts[-1] + 1, np.bool_)
    chosen[parts.take(int(which * len(parts)) + np.arange(count), mode="wrap")] = True
    return chosen
