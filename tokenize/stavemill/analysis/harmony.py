"""A score's chords and keys."""

import numpy as np

from stavemill.analysis.chroma import Chroma, Ints, count_beats, measure_beats
from stavemill.score import Score
from stavemill.score.bars import bar_edges, bar_meters


def chroma_of_score(score: Score) -> tuple[Chroma, Ints]:
    """What the pitched notes sound on each beat, and the edges of the beats in ticks."""
    bars = bar_edges(score)
    dotted = [meter.denominator == 8 and meter.numerator % 3 == 0 for meter in bar_meters(score, bars[:-1])]
    edges, first_beats = count_beats(bars, np.where(dotted, score.resolution * 3 // 2, score.resolution))
    pitched = ~score.is_drum
    measures = measure_beats(score.onset[pitched], score.duration[pitched], score.pitch[pitched], edges)
    return Chroma(*measures, first_beats), edges
