"""An edit is the difference between a score as it was read and as it came back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import lcm
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.score.bars import bar_edges
from stavemill.score.score import NOTE_COLUMNS, Key, Meter, Score, Tempo
from stavemill.score.ticks import at_resolution

Change = TypeVar("Change", Meter, Key, Tempo)


@dataclass(frozen=True, eq=False)
class Edit:
    """Notes removed and notes added. All its times are in the ticks of `added`.

    Attributes:
        removed: For each note of the score that was read, whether it goes.
        added: The score that came back, with only its new notes. Its tracks are those that were read, then any new
            ones, and it has the bar lines, meters, keys and tempos of the whole piece.
        scale: How many of its ticks make one of the score that was read.
        new_tracks: The indices of the tracks that are new.
        new_bars: The start of each bar that is appended, then the end of the last. Empty if none is.
        meters, keys, tempos: The changes that are new, as when a continuation has its own tempo.
        bars: The played bars that were rewritten or accompanied, as indices into `bar_edges`. None if not known.
        parts: The tracks that were rewritten, if known. One may have come back with some of the same notes.
    """

    removed: NDArray[np.bool_]
    added: Score
    scale: int
    new_tracks: range
    new_bars: NDArray[np.int64]
    meters: tuple[Meter, ...]
    keys: tuple[Key, ...]
    tempos: tuple[Tempo, ...]
    bars: range | None = None
    parts: tuple[int, ...] = ()


def difference(before: Score, after: Score, bars: range | None = None, parts: Iterable[int] = ()) -> Edit:
    """The edit that turns one score into the other. A note that is in both, exactly, is kept.

    Args:
        before: The score that was read.
        after: The same with notes removed or added, and perhaps with more tracks and bars or a finer resolution.
        bars: The played bars that were rewritten or accompanied, counted from 0.
        parts: The tracks that were rewritten.
    """
    n_tracks = len(before.tracks)
    if [track[:2] for track in after.tracks[:n_tracks]] != [track[:2] for track in before.tracks]:
        raise StavemillError("An edit keeps a score's tracks in their order, and adds new ones after them.")
    resolution = lcm(before.resolution, after.resolution)
    old, new = at_resolution(before, resolution), at_resolution(after, resolution)
    removed, added = _unmatched(old, new)
    old_end, edges = bar_edges(old)[-1], bar_edges(new)
    new_bars = np.append(old_end, edges[edges > old_end])
    return Edit(
        removed,
        new.select(added),
        resolution // before.resolution,
        range(n_tracks, len(after.tracks)),
        new_bars if (new.onset >= old_end).any() else new_bars[:0],
        _new_changes(old.meters, new.meters),
        _new_changes(old.keys, new.keys),
        _new_changes(old.tempos, new.tempos),
        bars,
        tuple(parts),
    )


def _unmatched(old: Score, new: Score) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The notes of each score that have no equal in the other. Equal notes pair off one to one."""
    columns = np.array([np.append(getattr(old, name), getattr(new, name)) for name in NOTE_COLUMNS])
    order = np.lexsort(columns)
    starts_group = np.diff(columns[:, order], prepend=-1).any(axis=0)
    group, is_old = starts_group.cumsum() - 1, order < len(old)
    n_old, n_new = np.bincount(group, is_old)[group], np.bincount(group, ~is_old)[group]
    # The sort is stable, so within a group of equal notes the old ones come first.
    place = np.arange(len(order)) - np.flatnonzero(starts_group)[group]
    is_unmatched = np.empty(len(order), np.bool_)
    is_unmatched[order] = np.where(is_old, place >= n_new, place - n_old >= n_old)
    return is_unmatched[: len(old)], is_unmatched[len(old) :]


def _new_changes(old: Sequence[Change], new: Sequence[Change]) -> tuple[Change, ...]:
    """Those of `new` that `old` lacks, unless they only restate what is in force."""
    known = set(old)
    return tuple(
        change
        for index, change in enumerate(new)
        if change not in known and (index == 0 or change[1:] != new[index - 1][1:])
    )
