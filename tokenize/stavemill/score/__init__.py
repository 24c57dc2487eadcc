"""Notes as arrays, and the names of instruments and genres."""

from stavemill.score.bars import regular_barlines
from stavemill.score.genres import GENRES, canonical_genre
from stavemill.score.instruments import DRUMS, INSTRUMENTS, PAPER_INSTRUMENTS
from stavemill.score.score import Key, Meter, Pedal, Score, Tempo, Track

__all__ = [
    "DRUMS",
    "GENRES",
    "INSTRUMENTS",
    "PAPER_INSTRUMENTS",
    "Key",
    "Meter",
    "Pedal",
    "Score",
    "Tempo",
    "Track",
    "canonical_genre",
    "regular_barlines",
]
