"""Notes as arrays, chord symbols, and the names of instruments and genres."""

from stavemill.score.bars import regular_barlines
from stavemill.score.chords import Chord, ChordSymbol, parse_chord
from stavemill.score.genres import GENRES, canonical_genre
from stavemill.score.instruments import DRUMS, INSTRUMENTS, PAPER_INSTRUMENTS
from stavemill.score.score import Key, Meter, Pedal, Score, Tempo, Track

__all__ = [
    "DRUMS",
    "GENRES",
    "INSTRUMENTS",
    "PAPER_INSTRUMENTS",
    "Chord",
    "ChordSymbol",
    "Key",
    "Meter",
    "Pedal",
    "Score",
    "Tempo",
    "Track",
    "canonical_genre",
    "parse_chord",
    "regular_barlines",
]
