"""A score's chords and keys, by name."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.analysis.chords import QUALITIES, chords_of_chroma
from stavemill.analysis.chroma import Chroma, Ints, count_beats, measure_beats
from stavemill.analysis.keys import NO_KEY, home_key, keys_of_chroma
from stavemill.analysis.naming import KEY_NAMES, spelt_root
from stavemill.common.jit import jit
from stavemill.score import Chord, ChordSymbol, Score
from stavemill.score import chords as symbols
from stavemill.score.bars import bar_edges

_SUFFIXES = tuple(QUALITIES)
_MOST_BEATS = 20_000
"""A longer score is read in longer beats, which bounds the memory that a damaged file can take."""


class Harmony(NamedTuple):
    """What one pass over a score's notes finds."""

    beat_edges: Ints
    first_beats: Ints
    """Each bar's first beat, and then the number of beats."""
    beat_chords: Ints
    """The rows of `chords_by_beat`."""
    bar_keys: Ints
    is_single_line: bool
    """Whether few beats have two pitch classes at once, so that the chords are guesses."""

    @property
    def key(self) -> str | None:
        key = home_key(self.bar_keys)
        return None if key == NO_KEY else KEY_NAMES[key]

    @property
    def bar_key_names(self) -> list[str]:
        return [KEY_NAMES[key] for key in self.bar_keys.tolist() if key != NO_KEY]

    def chord_symbols(self) -> tuple[ChordSymbol, ...]:
        return tuple(map(ChordSymbol, *self.chord_changes()))

    def chord_changes(self) -> tuple[list[int], list[Chord]]:
        """The tick of each change, and its chord, spelt for the key of its bar."""
        beats, numbers = _changes(self.beat_chords, self.first_beats, self.bar_keys)
        return self.beat_edges[beats].tolist(), list(map(_chord, numbers.tolist()))


def find_key(score: Score) -> str | None:
    """The key of the whole score, such as "D minor", or None if it has no pitched notes.

    Args:
        score: Its notes and chord symbols count, and its key signatures do not.
    """
    return find_harmony(score).key


def find_bar_keys(score: Score) -> list[str]:
    """The key of each bar up to the last note's, or none if the score has no pitched notes.

    Args:
        score: As for `find_key`.
    """
    return find_harmony(score).bar_key_names


def find_chords(score: Score) -> tuple[ChordSymbol, ...]:
    """The chords that the notes make, as a symbol at each change. A silence after a chord is N.C.

    Args:
        score: Its own chord symbols are passed over.
    """
    return find_harmony(replace(score, chords=())).chord_symbols()


def with_chords(score: Score) -> Score:
    """The score with chord symbols, for a piano roll or sheet music: its own, or else those of `find_chords`.

    Args:
        score: Any score.
    """
    return score if score.chords else replace(score, chords=find_chords(score))


def find_harmony(score: Score) -> Harmony:
    chroma, edges = chroma_of_score(score)
    chords = chords_of_chroma(chroma)
    is_single_line = bool(chroma.on_beat.sum() < 1.2 * np.count_nonzero(chords[:, 0] >= 0))
    return Harmony(edges, chroma.first_beats, chords, keys_of_chroma(chroma, chords), is_single_line)


def chroma_of_score(score: Score) -> tuple[Chroma, Ints]:
    """What the pitched notes and chord symbols sound on each beat, and the edges of the beats in ticks."""
    bars = bar_edges(score)
    edges, first_beats = count_beats(bars, _beat_ticks(score, bars))
    is_pitched = np.array([not track.is_drum for track in score.tracks], np.bool_)
    notes = _pitched_notes(score.onset, score.duration, score.pitch, score.track, is_pitched)
    if score.chords:
        notes = tuple(np.hstack((notes, _accompaniment(score))))
    return Chroma(*measure_beats(notes[0], notes[1], notes[2], edges), first_beats), edges


@jit
def _pitched_notes(
    onset: Ints, duration: Ints, pitch: Ints, track: Ints, is_pitched: NDArray[np.bool_]
) -> tuple[Ints, ...]:
    kept, n_kept = np.empty((3, len(onset)), np.int64), 0
    for note in range(len(onset)):
        kept[0, n_kept], kept[1, n_kept], kept[2, n_kept] = onset[note], duration[note], pitch[note]
        n_kept += is_pitched[track[note]]
    return kept[0, :n_kept], kept[1, :n_kept], kept[2, :n_kept]


def _beat_ticks(score: Score, bars: Ints) -> Ints:
    """For each bar: a dotted note in a compound meter such as 6/8, and otherwise a quarter note."""
    by_meter = [score.resolution] + [
        12 * score.resolution // unit if unit >= 8 and count % 3 == 0 else score.resolution
        for _, count, unit in score.meters
    ]
    in_force = np.array([meter.tick for meter in score.meters], np.int64).searchsorted(bars[:-1], "right")
    return np.maximum(np.array(by_meter)[in_force], int(bars[-1]) // _MOST_BEATS + 1)


def _accompaniment(score: Score) -> Ints:
    """The onsets, durations and pitches of the chord symbols, as a pianist's left hand might hold them."""
    ends = [*(symbol.tick for symbol in score.chords[1:]), score.end_tick]
    notes = [
        (tick, end - tick, pitch)
        for (tick, chord), end in zip(score.chords, ends, strict=True)
        if chord.bass is not None and end > tick
        for pitch in (36 + chord.bass, *(48 + each for each in chord.pitch_classes))
    ]
    return np.ascontiguousarray(np.array(notes, np.int64).reshape(-1, 3).T)


@jit
def _changes(chords: Ints, first_beats: Ints, keys: Ints) -> tuple[Ints, Ints]:
    """The beats on which the chord changes, and a number for each new chord in its key. Silence is -1."""
    beats, numbers = np.empty(len(chords), np.int64), np.empty(len(chords), np.int64)
    n_changes, last = 0, -1
    for bar in range(len(keys)):
        for beat in range(first_beats[bar], first_beats[bar + 1]):
            root, quality, bass = chords[beat, 0], chords[beat, 1], chords[beat, 2]
            number = -1 if root < 0 else (quality * 12 + root) * 12 + bass
            if number != last:
                beats[n_changes], numbers[n_changes] = beat, max(number * 24 + keys[bar] * (root >= 0), -1)
                n_changes, last = n_changes + 1, number
    return beats[:n_changes], numbers[:n_changes]


@cache
def _chord(number: int) -> Chord:
    if number < 0:
        return symbols.NO_CHORD
    quality, root, bass, key = map(int, np.unravel_index(number, (len(_SUFFIXES), 12, 12, 24)))
    suffix = _SUFFIXES[quality]
    chord = Chord(spelt_root(root, 3 in QUALITIES[suffix], key), symbols.QUALITIES[suffix])
    return replace(chord, bass_fifths=chord.spelt_notes[chord.pitch_classes.index(bass)])
