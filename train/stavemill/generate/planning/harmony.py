"""A plan's chords: from symbols, from a typed progression, or for a cadence."""

from collections.abc import Iterable, Sequence
from itertools import cycle

import numpy as np

from stavemill.analysis.keys import key_of_notes
from stavemill.generate.planning.arrangement import Arrangement
from stavemill.generate.planning.options import Progression
from stavemill.inputs.plan import CHORD, NoteTable, with_chords
from stavemill.score import DRUMS, Score
from stavemill.score.chords import Chord, ChordSymbol, parse_chord
from stavemill.tokenize import Encoding
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.keys import REAL_KEYS
from stavemill.tokenize.state import NONE, Records

_MAJOR, _MINOR, _SEVENTH = (0, 4, 7), (0, 3, 7), (0, 4, 7, 10)


def _tones(pitch_classes: Iterable[int]) -> int:
    return sum({1 << each % 12 for each in pitch_classes})


def enforced(symbols: Sequence[ChordSymbol]) -> Records:
    """The chords of symbols whose ticks are steps. Under N.C. the model plays what it likes."""
    rows = [
        (step, NONE, NONE, 0, False)
        if chord.root is None
        else (step, chord.root, chord.bass, _tones(chord.pitch_classes), True)
        for step, chord in dict(symbols).items()
    ]
    return np.array(rows, CHORD)


def transposed(chords: Records, semitones: int) -> Records:
    moved, shift = chords.copy(), semitones % 12
    for name in ("root", "bass"):
        moved[name] = np.where(chords["root"] == NONE, NONE, (chords[name] + shift) % 12)
    moved["tones"] = (chords["tones"] << shift | chords["tones"] >> 12 - shift) & 0xFFF
    return moved


def looped(chords: Records, period: int, start: int, stop: int) -> Records:
    """The chords of the first `period` steps, again and again from `start` up to `stop`."""
    once = chords[chords["start"] < period]
    repeats = np.arange(start, stop, period)
    tiled = np.tile(once, len(repeats))
    tiled["start"] = np.maximum(tiled["start"], 0) + repeats.repeat(len(once))
    return tiled[tiled["start"] < stop]


def symbols_in_steps(encoding: Encoding, score: Score) -> list[ChordSymbol]:
    steps = encoding.to_steps([symbol.tick for symbol in score.chords], score.resolution).tolist()
    return [symbol._replace(tick=step) for symbol, step in zip(score.chords, steps, strict=True)]


def has_harmony(encoding: Encoding, notes: NoteTable) -> bool:
    """Whether most of the pitched notes start while another sounds, as those of a tune alone do not."""
    pitched = notes.part < DRUMS * encoding.parts_per_sound
    onset, end = notes.onset[pitched], (notes.onset + notes.duration)[pitched]
    overlaps = np.maximum.accumulate(end)[:-1] - onset[1:] > encoding.steps_per_beat // 6
    return bool(2 * overlaps.sum() > len(overlaps))


def lay_over_bars(progression: Progression, edges: Ints, bars: range, beat_steps: int) -> list[ChordSymbol]:
    """A progression, repeated to fill some bars. Chords share a bar equally or, if they cannot, take whole beats."""
    symbols: list[ChordSymbol] = []
    for bar, chords in zip(bars, cycle(progression)):
        length = int(edges[bar + 1] - edges[bar])
        # Two chords in three quarter notes could be 3/4 or 6/8. Half the bar is a beat only in the second.
        for index, chord in enumerate(chords):
            offset = index * length // len(chords)
            is_even = length % len(chords) == 0 and (
                offset % beat_steps == 0 or len(chords) * beat_steps > length
            )
            if not is_even and len(chords) * beat_steps <= length:
                offset = -(-offset // beat_steps) * beat_steps
            if not symbols or symbols[-1].chord != chord:
                symbols.append(ChordSymbol(int(edges[bar]) + offset, chord))
    return symbols


def key_of_progression(progression: Progression) -> int:
    """The key that its chords suggest when they are played, or `NONE`."""
    chords: list[Chord] = [chord for bar in progression for chord in bar]
    # A progression usually starts at home, so its first chord is played again at the end.
    notes = [
        (4 * index, 4, pitch)
        for index, chord in enumerate([*chords, chords[0]])
        for pitch in (
            *(60 + each for each in chord.pitch_classes),
            *([] if chord.bass is None else [36 + chord.bass]),
        )
    ]
    if not notes:
        return NONE
    onset, duration, pitch = np.array(notes).T.copy()
    return key_of_notes(onset, duration, pitch, 4 * np.arange(len(chords) + 2), 1)


def _chord(start: int, root: int, intervals: Sequence[int]) -> tuple[int, ...]:
    return start, root % 12, root % 12, _tones(root + step for step in intervals), True


def _tonic_triad(key: int) -> tuple[int, ...]:
    return _MINOR if key >= 12 else _MAJOR


def add_cadence(arrangement: Arrangement, n_chords: int) -> None:
    """Close on the last bar line or, under the user's notes, with their last.

    Up to `n_chords` are replaced: the last by the tonic, and the one before it by the dominant.
    """
    edges, given = arrangement.edges, pitched_notes(arrangement)
    last = max(
        bar
        for bar in arrangement.new_bars
        if any(cells["notes"][bar] for cells in arrangement.playing.values())
    )
    key, closing = int(arrangement.bars["key"][last]), int(edges[last])
    if given is not None and (given.onset >= closing).any():
        key, chords = _cadence_under(given, key, arrangement.encoding.steps_per_beat)
        closing = int(given.onset.max())
    else:
        chords = [
            _chord(int(edges[max(last - 1, 0)]), key + 7, _MAJOR),
            _chord(closing, key, _tonic_triad(key)),
        ]
    chords = [chord for chord in chords if chord[0] >= arrangement.start][::-1][:n_chords][::-1]
    if chords:
        arrangement.bars["key"][max(last - 1, arrangement.new_bars.start) :] = key
        arrangement.chords = with_chords(
            arrangement.chords, np.array(chords, CHORD), chords[0][0], arrangement.end
        )
        arrangement.symbols = [symbol for symbol in arrangement.symbols if symbol.tick < chords[0][0]]
        if arrangement.symbols:
            arrangement.symbols.append(
                ChordSymbol(closing, parse_chord(REAL_KEYS[key].replace(" major", "").replace(" minor", "m")))
            )
    starts = arrangement.chords["start"][arrangement.chords["is_enforced"] == 1]
    arrangement.last_chord = int(starts[starts < edges[last + 1]].max(initial=closing))


def pitched_notes(arrangement: Arrangement) -> NoteTable | None:
    """Those of the user's that start before the new bars end."""
    given = arrangement.given
    if given is None:
        return None
    kept = (given.part < DRUMS * arrangement.encoding.parts_per_sound) & (given.onset < arrangement.end)
    return NoteTable(given.edges, *(column[kept] for column in given[1:]))


def _cadence_under(given: NoteTable, key: int, beat_steps: int) -> tuple[int, list[tuple[int, ...]]]:
    """The key in which a tune ends, and as much of a cadence as its last two notes allow."""

    def sounding(step: int) -> Ints:
        return given.pitch[(given.onset <= step) & (given.onset + given.duration > step)]

    def fits(chord: tuple[int, ...], step: int) -> bool:
        return _tones(sounding(step).tolist()) & ~chord[3] == 0

    last = int(given.onset.max())
    relative = (key + 3) % 12 if key >= 12 else 12 + (key + 9) % 12
    key = relative if sounding(last).min() % 12 == relative % 12 else key
    tonic, earlier = _chord(last, key, _tonic_triad(key)), given.onset[given.onset < last]
    if not fits(tonic, last):
        return key, []
    if not len(earlier):
        return key, [tonic]
    # A short note just before the last is an anticipation or a passing note, so the chord goes by the beat.
    on_beat = earlier[earlier <= last - beat_steps]
    step = int((on_beat if len(on_beat) else earlier).max())
    leading = (
        _chord(step, key + 7, _MAJOR),
        _chord(step, key + 7, _SEVENTH),
        _chord(step, key + 5, _tonic_triad(key)),
    )
    return key, [*[chord for chord in leading if fits(chord, step)][:1], tonic]
