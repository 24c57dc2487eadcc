"""Windows that teach a model to fill in missing notes, and to close a piece when told to.

    prefix  given notes  start-of-answer [its instruments]  missing notes

Both sections have the same bars, from the same start. A `gap` cue follows the bar line of each bar that lacks notes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.tokenize.barred import BarredEncoding, Bars
from stavemill.tokenize.encoding import END_OF_SONG, Kind
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import COUNTDOWN_BARS, Cues

NO_CUE = 0
N_DRAWS = 5
_MOST_GAP_BARS = 8


class Question(NamedTuple):
    given: Ints
    answer: Ints
    """Up to the token that closes the last bar with a gap."""
    parts: Ints
    """Those that play in the answer."""


def with_cues(encoding: BarredEncoding, music: Ints, cue_of_bar: Ints) -> Ints:
    """Put each bar's cue, unless it is `NO_CUE`, after its bar line."""
    after_barlines = (music == encoding.first[Kind.BAR]).nonzero()[0] + 1
    pieces, start = [], 0
    for bar in cue_of_bar[: len(after_barlines)].nonzero()[0].tolist():
        pieces += [music[start : after_barlines[bar]], cue_of_bar[bar : bar + 1]]
        start = after_barlines[bar]
    return np.concatenate((*pieces, music[start:]))


def countdown(cues: Cues, n_bars: int) -> Ints:
    """The cue of each of a piece's bars, which in the last few says how many are left."""
    return np.concatenate((np.full(n_bars, NO_CUE), cues.bars_left[::-1]))[COUNTDOWN_BARS:]


def with_countdown(encoding: BarredEncoding, cues: Cues, music: Ints) -> Ints:
    """A song's last window, counting down to the last bar in which a note starts."""
    last_note = encoding.after_last_note(music)
    n_bars = np.count_nonzero(music[:last_note] == encoding.first[Kind.BAR])
    return with_cues(encoding, music, countdown(cues, int(n_bars)))


def hide(
    encoding: BarredEncoding, cues: Cues, bars: Bars, hidden: NDArray[np.bool_], gap: range, ends_song: bool
) -> Question:
    """Move the `hidden` notes, which lie in the bars of the `gap`, to an answer."""
    barlines = (bars.heads == encoding.first[Kind.BAR]).nonzero()[0]
    order = np.concatenate((np.arange(len(bars.heads)), barlines[gap.start : gap.stop])).argsort(
        kind="stable"
    )
    bars = bars._replace(
        heads=np.concatenate((bars.heads, np.full(len(gap), cues.gap)))[order],
        head_bar=np.concatenate((bars.head_bar, np.arange(gap.start, gap.stop)))[order],
    )
    given, missing = encoding.write(bars.select(~hidden)), bars.select(hidden).before(gap.stop)
    closing = END_OF_SONG if ends_song and gap.stop == len(barlines) else encoding.first[Kind.BAR]
    return Question(
        np.concatenate((given, [END_OF_SONG])) if ends_song else given,
        np.concatenate((encoding.write(missing), [closing])),
        np.bincount(encoding.part_of_notes(missing.notes)).nonzero()[0],
    )


def draw_question(
    encoding: BarredEncoding, cues: Cues, music: Ints, draws: Sequence[float]
) -> Question | None:
    """Hide some parts, some bars, or some bars of some parts, by `N_DRAWS` uniform draws. None if nothing can be."""
    task, how_many, which, how_long, where = draws
    ends_song = bool(music[-1] == END_OF_SONG)
    bars = encoding.read(music[:-1] if ends_song else music)
    # A window may stop in the middle of its last bar.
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
    return hide(encoding, cues, bars, hidden, gap, ends_song)


def _draw_parts(parts: Ints, how_many: float, which: float) -> NDArray[np.bool_]:
    """By part: whether it is hidden. Often one is, as for a bass line, or all but one, as under a tune."""
    count = min(1 + int(max(2.5 * how_many - 1, 0) * (len(parts) - 1)), len(parts) - 1)
    chosen = np.zeros(parts[-1] + 1, np.bool_)
    chosen[parts.take(int(which * len(parts)) + np.arange(count), mode="wrap")] = True
    return chosen
