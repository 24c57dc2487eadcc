"""Join tied notes, after the repeats are unrolled."""

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.notation.written import Ints, Notes


def join_ties(
    notes: Notes, onset: Ints, end: Ints, played_bar: Ints, warnings: set[str]
) -> tuple[NDArray[np.bool_], Ints]:
    """Which notes are struck, and for each note the last one that it is tied to, or itself.

    A tie leads to the note of the same part and pitch that starts where it ends, in its own voice if
    there is a choice. `played_bar` is each note's bar, counted as played.
    """
    struck, last = np.ones(len(notes), np.bool_), np.arange(len(notes))
    starts = notes["tie_start"].nonzero()[0]
    if not len(starts):
        return struck, last
    # One number for a part, a pitch and a time, so that a tie's two ends have equal keys.
    line = (notes["part"].astype(np.int64) * 128 + notes["pitch"]) * (int(end.max()) + 1)
    heads, tails, voice = line + onset, line + end, notes["voice"]
    stops = notes["tie_stop"].nonzero()[0]

    links: dict[int, int] = {}
    starts, stops = _link_equal(links, starts, stops, tails, heads, voice)
    if len(starts):
        starts, stops = _link_equal(links, starts, stops, tails, heads, np.zeros_like(voice))
    if len(starts):
        _link_loose(links, starts, notes, heads, tails, line, played_bar, warnings)

    first = np.fromiter(links, np.int64, len(links))
    last[first] = np.fromiter(links.values(), np.int64, len(links))
    struck[last[first]] = False
    # Each round doubles how far along its chain a note points.
    while np.count_nonzero((further := last[last[first]]) != last[first]):
        last[first] = further
    return struck, last


def _link_equal(
    links: dict[int, int], starts: Ints, stops: Ints, tails: Ints, heads: Ints, voice: NDArray[np.int32]
) -> tuple[Ints, Ints]:
    """Link starts and stops that meet in one voice, and return those left over."""
    waiting: dict[tuple[int, int], list[int]] = {}
    stops = stops[::-1]  # so that unisons in one chord are linked in the order in which they are written
    for note, head, note_voice in zip(
        stops.tolist(), heads[stops].tolist(), voice[stops].tolist(), strict=True
    ):
        waiting.setdefault((head, note_voice), []).append(note)
    unlinked = []
    for note, tail, note_voice in zip(
        starts.tolist(), tails[starts].tolist(), voice[starts].tolist(), strict=True
    ):
        if candidates := waiting.get((tail, note_voice)):
            links[note] = candidates.pop()
        else:
            unlinked.append(note)
    unclaimed = [note for candidates in waiting.values() for note in candidates] if unlinked else []
    return np.array(unlinked, np.int64), np.array(unclaimed, np.int64)


def _link_loose(
    links: dict[int, int],
    starts: Ints,
    notes: Notes,
    heads: Ints,
    tails: Ints,
    line: Ints,
    played_bar: Ints,
    warnings: set[str],
) -> None:
    """Link a tie to the next note of its pitch, if only a gap or a missing stop is in the way."""
    # Among notes that start together, those that stop a tie come first.
    order = np.lexsort((notes["tie_stop"] == 0, heads))
    following = order[np.minimum(np.searchsorted(heads[order], heads[starts], "right"), len(order) - 1)]
    bars_played = played_bar[following] - played_bar[starts]
    near = (
        (line[following] == line[starts])
        & (heads[following] > heads[starts])
        & (bars_played <= 1)
        & (notes["bar"][following] - notes["bar"][starts] == bars_played)  # not across a jump
    )
    has_stop = notes["tie_stop"][following] != 0
    meets = (heads[following] == tails[starts]) & (notes["staff"][following] == notes["staff"][starts])
    usable = near & (has_stop | meets)
    claimed = set(links.values())
    for note, tied in zip(starts[usable].tolist(), following[usable].tolist(), strict=True):
        if tied not in claimed:
            claimed.add(tied)
            links[note] = tied
            warnings.add("loose_tie")
