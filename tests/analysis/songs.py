"""Small arrangements whose chords, key and melody are known."""

from stavemill.score import Meter, Score, Track, parse_chord, regular_barlines

POP = "C G Am F C G Am F C F G7 C"
MINOR = "Dm Gm A7 Dm Bb Gm A7 Dm"
TRACKS = (Track(0, name="Keys"), Track(33), Track(0, True), Track(73))
MELODY = 3


def arranged(names, meter=(4, 4), semitones=0):
    """A bar of each chord, for a piano, a bass, drums, and a flute with passing notes."""
    bar_ticks, notes = 48 * meter[0] // meter[1], []
    for bar, name in enumerate(names.split()):
        at, chord = bar * bar_ticks, parse_chord(name).transposed(semitones)
        notes += [(tick, 3, 42, 2) for tick in range(at, at + bar_ticks, 6)]
        if chord.root is not None:
            notes += [(at, bar_ticks, 55 + (each - 7) % 12, 0) for each in chord.pitch_classes]
            notes.append((at, bar_ticks, 36 + chord.bass, 1))
            top = 72 + chord.root
            notes += [(at, 15, top, MELODY), (at + 15, 3, top + 2, MELODY), (at + 18, 6, top, MELODY)]
    meters = (Meter(0, *meter),)
    barlines = regular_barlines(meters, bar_ticks * len(names.split()), 12)
    return Score.from_notes(12, *zip(*notes, strict=True), TRACKS, meters=meters, barlines=barlines)
