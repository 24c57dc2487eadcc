"""Write down notes that were played or sequenced, as a copyist would: in plain lengths, and two voices at most."""

from bisect import bisect_left
from itertools import pairwise, takewhile

import numpy as np

from stavemill.formats.engraving.quantise import Bars, Ints
from stavemill.formats.engraving.staves import Chord, ChordLine, close_passage

_FADING_PROGRAMS = {*range(16), *range(24, 40), 45, 46, 47, *range(104, 109)}
"""Struck and plucked sounds, whose notes ring on without a tie to say so."""
_GUITARS = range(24, 32)
_MOST_PASSED_CHORDS = 32


def hits(notes: Ints, start: Ints, pitch: Ints, bars: Bars) -> list[Chord]:
    """Drums in one voice. Each hit is written up to the next one, or to the end of its beat."""
    times, chords = _struck_together(notes, start, pitch)
    bar, offset = _written_place(bars, times)
    beat = _beat_ticks(bars)[bar]
    beat_end = np.minimum(times + beat - offset % beat, bars.written[bar + 1])
    stops = np.minimum(np.append(times[1:], bars.written[-1]), beat_end)
    pitches = pitch.tolist()
    return [
        Chord(time, stop, members, [pitches[note] for note in members])
        for time, stop, members in zip(times.tolist(), stops.tolist(), chords, strict=True)
    ]


def played_voices(
    notes: Ints, start: Ints, release: Ints, pitch: Ints, program: int, bars: Bars
) -> list[list[Chord]]:
    """The voices of one staff, whose `notes` are written to `start` and were let go at `release`.

    A note ends by the next chord, with two exceptions. One that is held above or below a moving line takes a
    second voice. And a sound that does not fade is tied through chords that change slowly.
    """
    if not len(notes):
        return [[]]
    chord_times, chords = _struck_together(notes, start, pitch)
    ends = _plain_ends(chord_times, start, release, bars).tolist()
    times, pitches = [*chord_times.tolist(), int(bars.written[-1])], pitch.tolist()
    fades = program in _FADING_PROGRAMS
    bar, offset = _written_place(bars, chord_times)
    is_on_beat = (offset % _beat_ticks(bars)[bar] == 0).tolist()

    def chord(index: int, stop: int, members: list[int]) -> Chord:
        return Chord(times[index], stop, members, [pitches[note] for note in members])

    def held_apart(index: int, members: list[int], side: int) -> Chord | None:
        """The lowest (`side` 1) or highest (-1) notes, for as long as they sound outside all the others."""
        held = list(takewhile(lambda note: ends[note] > times[index + 1], members[::side]))
        if not held:
            return None
        stop = min(ends[note] for note in held)
        for later in range(index + 1, bisect_left(times, stop, index)):
            if side * (pitches[chords[later][0 if side > 0 else -1]] - pitches[held[-1]]) <= 0:
                stop = times[later]
                break
        is_worth_a_voice = stop > times[index + 1] and stop - times[index] >= 3 * bars.divisions // 2
        return chord(index, stop, held[::side]) if is_worth_a_voice else None

    def tied_end(index: int, note: int) -> int:
        for later in range(index + 1, min(index + _MOST_PASSED_CHORDS, len(chords))):
            is_struck_again = any(pitches[other] == pitches[note] for other in chords[later])
            is_quick = times[later] - times[later - 1] < bars.divisions
            if ends[note] <= times[later] or is_struck_again or is_quick or len(chords[later]) > 8:
                return min(ends[note], times[later])
        return min(ends[note], times[min(index + _MOST_PASSED_CHORDS, len(chords))])

    voices: list[list[Chord]] = [[]]
    moving, holding = ChordLine(), ChordLine()
    for index, members in enumerate(chords):
        now, following = times[index : index + 2]
        is_silent = now >= max(moving.free_at, holding.free_at)
        if is_silent:
            close_passage([line for line in (moving, holding) if line.chords], voices)
            moving, holding = ChordLine(), ChordLine()
        latest = max(map(ends.__getitem__, members))
        # A guitar or piano lets most notes of an arpeggio ring, so only those on a beat count as held.
        may_hold = is_silent and latest > following and (is_on_beat[index] or not fades)
        is_strum = program in _GUITARS and len(members) > 2
        if (
            may_hold
            and not is_strum
            and (held := held_apart(index, members, 1) or held_apart(index, members, -1))
        ):
            holding.add(held)
            members = sorted(set(members).difference(held.notes), key=pitches.__getitem__)
        stops = dict.fromkeys(members, min(latest, following))
        if latest > following and not fades:
            stops = {note: max(following, tied_end(index, note)) for note in members}
        for stop in sorted(set(stops.values())):
            moving.add(chord(index, stop, [note for note in members if stops[note] == stop]))
    close_passage([line for line in (moving, holding) if line.chords], voices)
    return voices


def _struck_together(notes: Ints, start: Ints, pitch: Ints) -> tuple[Ints, list[list[int]]]:
    """Each time at which some of `notes` start, and those notes from the lowest up."""
    notes = notes[np.lexsort((pitch[notes], start[notes]))]
    times, firsts = np.unique(start[notes], return_index=True)
    in_order, bounds = notes.tolist(), [*firsts.tolist(), len(notes)]
    return times, [in_order[low:high] for low, high in pairwise(bounds)]


def _plain_ends(times: Ints, start: Ints, release: Ints, bars: Bars) -> Ints:
    """Where each note would be written to end: at a chord near its release, or else on an eighth note or a beat."""
    quarter, length = bars.divisions, release - start
    edges = np.append(times, bars.written[-1])
    following = edges[np.minimum(np.searchsorted(edges, start, "right"), len(edges) - 1)]

    # A rest starts on an eighth note, but on a beat after a long note or among tuplets.
    bar, offset = _written_place(bars, release)
    time_offset = _written_place(bars, times)[1]
    tuplet_beats = (times - time_offset % quarter)[time_offset % (quarter // 32) > 0]
    is_in_tuplet = np.isin(release - offset % quarter, tuplet_beats)
    beat = _beat_ticks(bars)[bar]
    step = np.where(is_in_tuplet, quarter, np.where(length >= 2 * beat, beat, quarter // 2))
    rounded = bars.written[bar] + (offset + 2 * step // 3) // step * step
    rounded = np.minimum(np.where(rounded > start, rounded, rounded + step), bars.written[bar + 1])

    # A short gap before a chord is only the way of playing, and so is a short overlap.
    after = np.clip(np.searchsorted(edges, release), 1, len(edges) - 1)
    later, earlier = np.maximum(edges[after], following), edges[after - 1]
    slack = np.clip(length // 3, quarter // 3, quarter)
    overlaps_briefly = (earlier > start) & (release - earlier <= np.minimum(slack, later - release))
    reaches = (later - release <= slack) | (rounded >= later) | (later - start <= quarter // 2)
    reaches &= (later < edges[-1]) | (rounded >= later)
    return np.where(overlaps_briefly, earlier, np.where(reaches, later, rounded))


def _beat_ticks(bars: Bars) -> Ints:
    return np.array([bars.beamed_ticks(bar) for bar in range(len(bars.meters))])


def _written_place(bars: Bars, ticks: Ints) -> tuple[Ints, Ints]:
    bar = np.minimum(np.searchsorted(bars.written, ticks, "right"), len(bars.meters)) - 1
    return bar, ticks - bars.written[bar]
