"""Share a track's notes among staves and voices."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stavemill.formats.engraving.quantise import Ints
from stavemill.score import Track

VOICES_PER_STAFF = 4
"""On one staff: all that notation programs have."""
_KEYBOARDS = {*range(9), *range(16, 22), 46, *range(48, 52), *range(88, 96)}
"""With the harp, and the strings and pads that a band plays from a keyboard."""
_MOST_HELD_NOTES, _THINNED_NOTES = 32, 8
_USUAL_VOICES = 3
_MIDDLE_C = 60
_MIDDLE_LINES = {"G": 71, "F": 50}
_READABLE_REACH = 22
"""Semitones from the middle line: about four ledger lines."""
_BASSES = {*range(32, 40), 43}
_BASS_CLEF_READERS = {42, 57, 58, 70}
"""Cello, trombone, tuba and bassoon."""
_SPLITS = np.arange(53, 68)


class Clef(NamedTuple):
    sign: str
    line: int
    octave: int = 0

    @property
    def middle_line(self) -> int:
        """The pitch on the staff's third line."""
        return _MIDDLE_LINES.get(self.sign, _MIDDLE_C) + 12 * self.octave


TREBLE, BASS, PERCUSSION = Clef("G", 2), Clef("F", 4), Clef("percussion", 2)


@dataclass(slots=True)
class Chord:
    start: int
    stop: int
    notes: list[int]
    """Indices into the track's notes."""
    pitches: list[int]


@dataclass(slots=True)
class ChordLine:
    chords: list[Chord] = field(default_factory=list)
    free_at: int = 0
    pitch_free_at: dict[int, int] = field(default_factory=dict)

    def add(self, chord: Chord) -> None:
        self.chords.append(chord)
        self.free_at = max(self.free_at, chord.stop)
        self.pitch_free_at.update(dict.fromkeys(chord.pitches, chord.stop))

    def has_room(self, chord: Chord) -> bool:
        return all(self.pitch_free_at.get(pitch, 0) <= chord.start for pitch in chord.pitches)


def choose_clefs(track: Track, pitch: Ints) -> list[Clef]:
    """One clef, or the two of a grand staff."""
    if track.is_drum:
        return [PERCUSSION]
    low, middle, high = np.sort(pitch)[[len(pitch) // 20, len(pitch) // 2, -1 - len(pitch) // 20]].tolist()
    if (track.program in _KEYBOARDS and low < 55 and high > 64) or (low < 48 and high > 76):
        return [TREBLE, BASS]
    if track.program == 41 and 50 <= middle <= 74:
        return [Clef("C", 3)]
    is_guitar, is_tenor = 24 <= track.program <= 31, 52 <= track.program <= 54 and middle >= 56
    if (is_guitar and 45 <= middle < 70) or (is_tenor and middle < 63):
        return [Clef("G", 2, -1)]
    if middle < (66 if track.program in _BASS_CLEF_READERS else _MIDDLE_C):
        return [Clef("F", 4, -1) if middle < (48 if track.program in _BASSES else 42) else BASS]
    return [Clef("G", 2, 1) if middle > 86 else TREBLE]


def clef_changes(home: Clef, bar: Ints, pitch: Ints) -> dict[int, Clef]:
    """By bar, the clefs that spare a single staff a pile of ledger lines. It returns to `home` once that fits."""
    changes, clef = {}, home
    lows, highs = _bar_ranges(bar, pitch)
    for number in np.unique(bar).tolist():
        reach = {
            each: max(highs[number] - each.middle_line, each.middle_line - lows[number])
            for each in (home, clef, TREBLE, BASS, Clef("G", 2, 1), Clef("F", 4, -1))
        }
        best = home if reach[home] <= min(reach[clef], _READABLE_REACH) else clef
        if reach[best] > _READABLE_REACH:
            best = next((each for each in reach if reach[each] <= _READABLE_REACH - 6), best)
        if best != clef:
            changes[number] = clef = best
    return changes


def _bar_ranges(bar: Ints, pitch: Ints) -> tuple[Ints, Ints]:
    low, high = np.full(bar.max() + 1, 127), np.zeros(bar.max() + 1, np.int64)
    np.minimum.at(low, bar, pitch)
    np.maximum.at(high, bar, pitch)
    return low, high


def split_hands(bar: Ints, pitch: Ints) -> Ints:
    """0 for the upper staff and 1 for the lower.

    In each bar the hands part at a gap near middle C. A bar that lies within an octave is for one hand.
    """
    costs = [
        np.bincount(bar, np.abs(pitch - split + 0.5) < 2) + 0.4 * abs(split - _MIDDLE_C) for split in _SPLITS
    ]
    low, high = _bar_ranges(bar, pitch)
    is_left = pitch < _SPLITS[np.argmin(costs, axis=0)][bar]
    return np.where((high - low <= 12)[bar], (low + high < 2 * _MIDDLE_C)[bar], is_left).astype(np.int64)


def gather_chords(notes: Ints, start: Ints, stop: Ints, pitch: Ints) -> list[Chord]:
    """Join `notes` that start and stop together, in order of time. A unison makes a second chord."""
    notes = notes[np.lexsort((pitch[notes], -stop[notes], start[notes]))]
    chords: list[Chord] = []
    rows = zip(
        start[notes].tolist(), stop[notes].tolist(), pitch[notes].tolist(), notes.tolist(), strict=True
    )
    for times, group in groupby(rows, key=lambda row: row[:2]):
        first, repeats, previous = len(chords), 0, None
        for _, _, key, note in group:
            repeats, previous = repeats + 1 if key == previous else 0, key
            if first + repeats == len(chords):
                chords.append(Chord(times[0], times[1], [], []))
            chords[first + repeats].notes.append(note)
            chords[first + repeats].pitches.append(key)
    return chords


def thin_out(start: Ints, stop: Ints, bar_end: Ints) -> Ints:
    """Shorter ends for a staff that holds more notes at once than anyone could read.

    Every held note is written again wherever another starts or stops, so such a staff would grow as the
    square of its notes.
    """
    starts = np.sort(start)
    held = np.arange(1, len(starts) + 1) - np.sort(stop).searchsorted(starts, "right")
    if held.max(initial=0) <= _MOST_HELD_NOTES:
        return stop
    chord_starts, chord, sizes = np.unique(start, return_inverse=True, return_counts=True)
    # Each chord lasts until a few more notes have started, but at least until the next chord.
    later = np.maximum(
        np.searchsorted(sizes.cumsum(), sizes.cumsum() - sizes + _THINNED_NOTES), np.arange(len(sizes)) + 1
    )
    stops = np.append(chord_starts, stop.max())[later]
    np.minimum.at(stops, chord, np.minimum(stop, bar_end))
    return stops[chord]


def assign_voices(chords: list[Chord]) -> list[list[Chord]]:
    """The chords of each voice, highest first.

    With no voice free, a chord shares one by means of ties. Unisons take further voices, and once there are none
    they share a chord.
    """
    result: list[list[Chord]] = [[]]
    passage: list[ChordLine] = []
    silent_at = 0
    for chord in chords:
        if chord.start >= silent_at:
            close_passage(passage, result)
            passage = []
        voice = next((voice for voice in passage if voice.free_at <= chord.start), None)
        if voice is None and len(passage) >= _USUAL_VOICES:
            voice = min((v for v in passage if v.has_room(chord)), key=lambda v: v.free_at, default=None)
        if voice is None and len(passage) == VOICES_PER_STAFF:
            voice = min(passage, key=lambda voice: voice.free_at)
        if voice is None:
            passage.append(voice := ChordLine())
        voice.add(chord)
        silent_at = max(voice.free_at for voice in passage)
    close_passage(passage, result)
    return result


def close_passage(passage: list[ChordLine], voices: list[list[Chord]]) -> None:
    """Add a run of overlapping chords to `voices`, with its highest line in the first, whose stems go up."""
    if len(passage) > 1:
        passage.sort(key=lambda voice: -sum(chord.pitches[-1] for chord in voice.chords) / len(voice.chords))
    for index, voice in enumerate(passage):
        if index == len(voices):
            voices.append([])
        voices[index] += voice.chords
