"""A plain song whose beat is clear, as a MIDI file that may state it wrongly."""

from stavemill.formats import read_midi, to_midi
from stavemill.score import Meter, Score, Tempo, Track

ROOTS = [48, 53, 55, 45, 50, 43]


def song_file(start, beats=4, claimed=None, n_bars=12, pickup=False):
    """Its first downbeat is at tick `start`, of 480 to a quarter note. `claimed` is the file's meter."""
    notes = [(start - 240, 200, 67, 0)] if pickup else []
    for bar in range(n_bars):
        at, root = start + 480 * beats * bar, ROOTS[bar % len(ROOTS)]
        notes += [
            (at, 480 * beats - 20, root - 12, 1),
            (at, 700, root + 24, 0),
            (at + 720, 200, root + 26, 0),
        ]
        notes += [(at + 480 * beat, 400, root + step, 1) for beat in range(1, beats) for step in (7, 12)]
    meters = (Meter(0, *(claimed or (beats, 4))),)
    columns = zip(*notes, strict=True)
    return to_midi(
        Score.from_notes(480, *columns, [Track(73), Track(0)], meters=meters, tempos=(Tempo(0, 96),))
    )


def shifted_song(start, **details):
    return read_midi(song_file(start, **details))
