"""Linear probes on `train embed`'s vectors: genre with artists held out, and emotion with recordings held out.

    python -m benchmarks.builtin.probes --genres DIR --emopia DIR [--run RUN]

The five genres are rp-bot's Ultimate-MIDI-Scraper, and each song gives its middle 32 beats. EMOPIA is by Hung et al.
"""

from itertools import islice

import numpy as np

from benchmarks.builtin.common import new_parser, readable
from benchmarks.experiment_data import artist_of, spread_over_artists
from stavemill.common.tables import markdown_table
from stavemill.evaluate import embed_files
from stavemill.evaluate.excerpts import middle

N_FOLDS = 5
PENALTIES = (0.01, 0.1, 1, 10)


def ridge(known, labels, unknown, penalty):
    mean, spread = known.mean(0), known.std(0) + 1e-6
    known, unknown = (known - mean) / spread, (unknown - mean) / spread
    targets = np.eye(labels.max() + 1)[labels]
    covariance = known.T @ known / len(known) + penalty * np.eye(len(mean))
    return (unknown @ np.linalg.solve(covariance, known.T @ targets / len(known))).argmax(1)


def cross_predict(vectors, labels, folds, predict):
    predicted = np.empty_like(labels)
    for fold in np.unique(folds):
        known = folds != fold
        predicted[~known] = predict(vectors[known], labels[known], folds[known], vectors[~known])
    return predicted


def tuned_ridge(known, labels, folds, unknown):
    """The penalty is chosen within the training folds."""

    def accuracy(penalty):
        return np.mean(
            cross_predict(known, labels, folds, lambda x, y, _, new: ridge(x, y, new, penalty)) == labels
        )

    return ridge(known, labels, unknown, max(PENALTIES, key=accuracy))


def probe(name, run, scores, labels, groups):
    embeddings = embed_files(scores, run)
    assert not embeddings.failed, embeddings.failed
    (classes, labels), (names, groups) = (np.unique(each, return_inverse=True) for each in (labels, groups))
    folds = np.random.default_rng(0).permutation(len(names))[groups] % N_FOLDS
    is_right = cross_predict(embeddings.vectors.astype(np.float64), labels, folds, tuned_ridge) == labels
    accuracy = np.mean([is_right[labels == label].mean() for label in range(len(classes))])
    return name, len(labels), len(names), f"{accuracy:.3f}", f"{1 / len(classes):.2f}"


def main():
    options = new_parser(__doc__, "--genres", "--emopia").parse_args()
    root, songs = next(options.genres.rglob("country")).parent, []
    for folder in sorted(each for each in root.iterdir() if each.is_dir() and each.name != "chord_pack"):
        files = spread_over_artists(sorted(folder.glob("*.mid")), None)
        passages = ((file, middle(score, 32)) for file, score in readable(files))
        songs += islice((each for each in passages if len(each[1])), 4 if options.small else 200)
    files, scores = zip(*songs, strict=True)
    genres, artists = [file.parent.name for file in files], list(map(artist_of, files))
    rows = [probe("Five genres, by artist", options.run, scores, genres, artists)]

    # A name is QUADRANT_RECORDING_CLIP.mid, and a recording's id can hold underscores.
    clips = sorted(options.emopia.rglob("Q[1-4]_*.mid"))[:: 60 if options.small else 1]
    quadrants, recordings = (
        [clip.name[:2] for clip in clips],
        [clip.stem[3:].rpartition("_")[0] for clip in clips],
    )
    rows.append(probe("EMOPIA's quadrants, by recording", options.run, clips, quadrants, recordings))
    print(
        markdown_table(
            ["Labels, and what is held out", "Files", "Groups", "Balanced accuracy", "Chance"], rows
        )
    )


if __name__ == "__main__":
    main()
