"""Scores of several parts, and what the tests of sampling ask of any score."""

import numpy as np

from stavemill.score import Key, Meter, Pedal, Score, Tempo, Track, regular_barlines

RANGES = {"violin": (55, 90), "viola": (48, 75), "cello": (36, 60), "bass": (28, 50)}
QUARTET = ["violin", "violin", "viola", "cello"]


def quintet(number):
    """Five lines of single notes, each in its range."""
    rng = np.random.default_rng(number)
    names, meters = [*QUARTET, "bass"], (Meter(0, *[(4, 4), (6, 8), (5, 4)][number % 3]),)
    pitch = np.concatenate([rng.integers(RANGES[name][0], RANGES[name][1] + 1, 40) for name in names])
    return Score.from_notes(
        2,
        np.tile(np.arange(40), 5),
        1,
        pitch,
        np.repeat(np.arange(5), 40),
        [Track(program) for program in (40, 40, 41, 42, 32)],
        meters=meters,
        barlines=regular_barlines(meters, 40, 2),
        tempos=(Tempo(0, [50, 100][number % 2]),),
    )


def played_duet(n_bars=12, seed=0):
    """A user's own: off the grid, with a pickup, a change of meter, touch, pedal and names."""
    rng, resolution = np.random.default_rng(seed), 500
    meters = (Meter(0, 3, 4), Meter(500 + 1500 * 5, 4, 4))
    barlines = np.r_[0, 500 + 1500 * np.arange(5), 8000 + 2000 * np.arange(n_bars - 5)]
    beats = np.arange(0, barlines[-1] + 2000, resolution)
    onset = np.tile(beats, 2) + rng.integers(0, 30, 2 * len(beats))
    return Score.from_notes(
        resolution,
        onset,
        rng.integers(200, 465, len(onset)),
        np.r_[rng.integers(60, 80, len(beats)), rng.integers(40, 60, len(beats))],
        np.repeat([0, 1], len(beats)),
        [Track(40, name="Solo fiddle"), Track(0, name="Left hand")],
        rng.integers(20, 120, len(onset)),
        meters=meters,
        barlines=barlines,
        keys=(Key(0, -3, "minor"),),
        tempos=(Tempo(0, 97.5), Tempo(1234, 101)),
        pedals=(Pedal(1, 100, 400),),
        title="Étude & co",
        composer="Me",
    )


def exact_notes(score):
    """As a set, with times in quarter notes."""
    times = (np.round(ticks / score.resolution, 9).tolist() for ticks in (score.onset, score.duration))
    return set(zip(*times, score.pitch.tolist(), score.velocity.tolist(), score.track.tolist(), strict=True))


def marks(score):
    timed = [(mark[0] / score.resolution, *mark[1:]) for mark in (*score.meters, *score.keys, *score.tempos)]
    pedals = [(track, down / score.resolution, up / score.resolution) for track, down, up in score.pedals]
    return timed, pedals, score.title, score.composer


def instrument_of(score, track):
    return score.select(score.track == track).instruments[0]


def assert_within_limits(score, limits, is_new=None):
    """Each new note is in its part's range, doubles none of its part's, and is not one too many."""
    end = score.onset + score.duration
    for note in np.flatnonzero(np.ones(len(score), bool) if is_new is None else is_new):
        track, onset = score.track[note], score.onset[note]
        sounding = score.pitch[(score.track == track) & (score.onset <= onset) & (end > onset)]
        limit = limits[instrument_of(score, track)]
        assert limit["lowest"] <= score.pitch[note] <= limit["highest"]
        assert len(sounding) <= limit["at_once"] and (sounding == score.pitch[note]).sum() == 1


def choir(number):
    """Four voices in block chords, with a piano, a bass and drums."""
    rng, meters = np.random.default_rng(number), (Meter(0, 3 + number % 2, 4),)
    roots = rng.choice([0, 5, 7], 12).repeat(2)
    chord = [72, 67, 64 - number % 2, 48, 60, 64 - number % 2, 67, 72, 36]
    pitch = np.r_[(roots + np.array(chord)[:, None]).ravel(), np.tile([36, 38], 12)]
    tracks = [*[Track(52)] * 4, Track(0), Track(32), Track(0, True)]
    track = np.repeat([0, 1, 2, 3, 4, 4, 4, 4, 5, 6], 24)
    barlines = regular_barlines(meters, 24, 1)
    return Score.from_notes(
        1, np.tile(np.arange(24), 10), 1, pitch, track, tracks, meters=meters, barlines=barlines
    )


def sounding(score, beat):
    """The notes that sound at a time in quarter notes."""
    tick = beat * score.resolution
    return score.select((score.onset <= tick) & (score.onset + score.duration > tick))
