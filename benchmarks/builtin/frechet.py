"""Whether `train evaluate`'s Fréchet distance rises as real music is spoilt.

    python -m benchmarks.builtin.frechet --lakh DIR

The spoilt songs and the reference are different songs of Lakh's artists N to Z.
"""

from dataclasses import replace

import numpy as np

from benchmarks.builtin.common import new_parser, unseen_scores, with_wrong_notes
from stavemill.common.tables import markdown_table
from stavemill.evaluate.distances import Distances
from stavemill.evaluate.excerpts import middle
from stavemill.evaluate.pieces import describe_piece
from stavemill.score import Score
from stavemill.score.bars import bar_edges
from stavemill.train import open_run


def wrong_notes(score, share, draw):
    return with_wrong_notes(score, np.flatnonzero(~score.is_drum & (draw.random(len(score)) < share)), draw)


def random_velocities(score, share, draw):
    is_changed = draw.random(len(score)) < share
    return replace(score, velocity=np.where(is_changed, draw.integers(1, 128, len(score)), score.velocity))


def looped(score, n_bars, _):
    """Its first bars with notes, over and over."""
    edges = bar_edges(score)
    first = edges.searchsorted(score.onset[0], "right") - 1
    start, stop = edges[first], edges[min(first + n_bars, len(edges) - 1)]
    loop = score.select(score.onset < stop)
    shifts = np.arange(0, edges[-1] - start, stop - start)
    duration, pitch, track, velocity = (
        np.tile(column, len(shifts)) for column in (loop.duration, loop.pitch, loop.track, loop.velocity)
    )
    return Score.from_notes(
        score.resolution, (shifts[:, None] + loop.onset).ravel(), duration, pitch, track, score.tracks, velocity,
        meters=score.meters, barlines=score.barlines, tempos=score.tempos,
    )  # fmt: skip


SPOILINGS = [
    *((f"{share:.0%} wrong notes", wrong_notes, share) for share in (0.05, 0.2, 0.5)),
    *((f"{share:.0%} random velocities", random_velocities, share) for share in (0.05, 0.2, 1)),
    *((f"A loop of {n_bars} bar{'s' * (n_bars > 1)}", looped, n_bars) for n_bars in (4, 2, 1)),
]


def main():
    options = new_parser(__doc__, "--lakh").parse_args()
    n_made, n_real = (10, 10) if options.small else (50, 200)
    scores = [middle(score) for score in unseen_scores(options.lakh, n_made + n_real)]
    songs, real = scores[:n_made], [describe_piece(score) for score in scores[n_made:]]
    distances, rows = Distances(run=open_run(options.run)), []
    for name, spoil, amount in [
        ("Unspoilt", lambda score, *_: score, 0),
        *SPOILINGS[:: 4 if options.small else 1],
    ]:
        draw = np.random.default_rng(0)
        made = [describe_piece(spoil(score, amount, draw)) for score in songs]
        rows.append((name, f"{distances.between(made, real):.2f}"))
    print(markdown_table([f"{n_made} songs against {n_real} others", "Fréchet distance"], rows))


if __name__ == "__main__":
    main()
