import numpy as np
from hypothesis import strategies as st

from stavemill.score import Key, Meter, Score, Tempo, Track, regular_barlines


@st.composite
def scores(draw):
    """Scores with odd resolutions, meters and pickups, drums, extreme pitches and very long silences."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    resolution = draw(st.sampled_from([1, 4, 12, 35, 480]))
    beats = draw(st.sampled_from([1, 20, 150, 5000]))
    count = draw(st.sampled_from([1, 3, 40, 900]))
    tracks = [
        Track(),
        Track(0, True),
        *(Track(int(program)) for program in rng.choice([0, 40, *rng.integers(0, 128, 2)], 4)),
    ]
    end = beats * resolution
    meters = [(4, 4), (3, 4), (6, 8), (7, 16), (25, 4), (5, 32)]
    changes = sorted({0, *(rng.integers(0, beats, draw(st.integers(0, 3))) * resolution).tolist()})
    details = {
        "meters": tuple(Meter(tick, *meters[rng.integers(len(meters))]) for tick in changes),
        "keys": tuple(Key(tick, int(rng.integers(-7, 8))) for tick in changes),
        "tempos": tuple(Tempo(tick, float(rng.uniform(5, 500))) for tick in changes),
    }
    details["barlines"] = regular_barlines(details["meters"], end, resolution)
    track = rng.integers(0, len(tracks), count)
    track[0] = 0
    return Score.from_notes(
        resolution,
        rng.integers(0, end, count),
        rng.integers(1, draw(st.sampled_from([2, 40])) * resolution, count),
        rng.integers(0, 128, count),
        track,
        tracks,
        rng.choice([1, 64, 65, 100, 127], count, p=[0.02, 0.9, 0.02, 0.02, 0.04]),
        **(details if draw(st.booleans()) else {}),
    )


def note_rows(score):
    columns = (score.onset, score.duration, score.pitch, score.sound)
    return sorted(zip(*(column.tolist() for column in columns), strict=True))
