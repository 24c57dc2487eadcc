"""Scores made up for the tests of the writers, and ways to compare them."""

import random
from fractions import Fraction

from hypothesis import strategies as st

from stavemill.score import ChordSymbol, Key, Meter, Pedal, Score, Tempo, Track, parse_chord, regular_barlines

METERS = [(4, 4), (3, 4), (2, 2), (6, 8), (9, 8), (5, 4), (7, 8), (3, 8), (12, 16), (1, 4)]
TRACKS = [Track(0, False, "Piano"), Track(40, False, "Víolin & <co>"), Track(0, True, "Kit"), Track(33)]


def notes_of(score):
    """Sorted (onset, duration, pitch, sound), with times in quarter notes."""
    columns = (score.onset, score.duration, score.pitch, score.sound)
    return sorted(
        (Fraction(onset, score.resolution), Fraction(duration, score.resolution), pitch, sound)
        for onset, duration, pitch, sound in zip(*(column.tolist() for column in columns), strict=True)
    )


def melody(resolution, durations, pitches=None, **details):
    onsets = [sum(durations[:index]) for index in range(len(durations))]
    return Score.from_notes(resolution, onsets, durations, pitches or 72, **details)


def full_score():
    """One with something in every field."""
    return Score.from_notes(
        12,
        onset=[0, 12, 12, 24, 48, 48],
        duration=[12, 36, 4, 6, 24, 1],
        pitch=[62, 66, 50, 38, 69, 42],
        track=[1, 1, 0, 2, 1, 2],
        tracks=TRACKS,
        velocity=[1, 64, 127, 90, 30, 100],
        barlines=regular_barlines([Meter(0, 1, 4), Meter(12, 3, 4), Meter(48, 6, 8)], 72, 12),
        meters=(Meter(0, 3, 4), Meter(48, 6, 8)),
        keys=(Key(0, 2, "major"), Key(48, -3, "minor")),
        tempos=(Tempo(0, 90.0), Tempo(30, 132.5)),
        pedals=(Pedal(0, 6, 24), Pedal(0, 24, 60), Pedal(1, 0, 12)),
        chords=(ChordSymbol(12, parse_chord("Dmaj7/F#")), ChordSymbol(54, parse_chord("N.C."))),
        title='Für "Elise" <&> "notes":[] %d',
        composer="Dvořák",
        copyright="© nobody",
        warnings=("overfull_bar",),
    )


@st.composite
def scores(draw, resolutions=(1, 4, 12, 35, 96, 220, 480)):
    """Any rhythm, with overlaps, unisons, drums, changes of meter and bars of odd lengths."""
    resolution = draw(st.sampled_from(resolutions))
    chance = random.Random(draw(st.integers(0, 2**32)))
    n_notes = draw(st.integers(1, 60))
    span = resolution * draw(st.sampled_from([2, 8, 24]))
    low, high = draw(st.sampled_from([(60, 62), (36, 96), (12, 127)]))
    # Mostly on a grid, as notated music with a few oddities is, or wholly off it.
    step = draw(st.sampled_from([1, max(1, resolution // 4)]))

    def tick(start, stop):
        value = chance.randint(start, stop)
        return value if chance.random() < 0.02 else max(start, value // step * step)

    meters = [Meter(0, *chance.choice(METERS))]
    barlines = [0]
    if draw(st.booleans()):
        barlines = sorted({0, *(tick(1, span) for _ in range(3))})
        meters.append(Meter(barlines[-1], *chance.choice(METERS)))
    return Score.from_notes(
        resolution,
        [tick(0, span) for _ in range(n_notes)],
        [tick(1, resolution * chance.choice([1, 1, 6])) for _ in range(n_notes)],
        [chance.randint(low, high) for _ in range(n_notes)],
        [chance.randrange(len(TRACKS)) for _ in range(n_notes)],
        TRACKS,
        [chance.randint(1, 127) for _ in range(n_notes)],
        barlines=regular_barlines([Meter(start, 99, 1) for start in barlines], barlines[-1] + 1, resolution),
        meters=tuple(meters),
        keys=draw(st.sampled_from([(), (Key(0, -7, "minor"),), (Key(0, 7, "minor"), Key(span // 2, -2))])),
    )


def mutations(data, count, alphabet=None):
    """Seeded copies of a file with a few bytes changed, added or removed, or with its end cut off."""
    chance = random.Random(0)
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(copy))
            new = bytes(chance.choices(alphabet or range(256), k=chance.choice([0, 1, 1, 1, 1, 1, 3])))
            copy[at : at + chance.choice([0, 1, 1, 1, 1, 1])] = new
        yield bytes(copy[: chance.randrange(len(copy))] if chance.random() < 0.05 else copy)
