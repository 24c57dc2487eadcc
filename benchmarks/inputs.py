"""Samples of a collection, and longer and shorter forms of a score, for timing."""

import csv
import shutil
from random import Random

import numpy as np

from stavemill.formats.finding import find_scores
from stavemill.score import Score, regular_barlines


def genres_by_path(scores):
    with (scores / "metadata.csv").open(encoding="utf-8") as table:
        return {scores / row["path"]: row["genres"] for row in csv.DictReader(table)}


def write_metadata(folder, rows):
    with (folder / "metadata.csv").open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows(
            [("path", "genres", "license"), *((name, genres, "CC0-1.0") for name, genres in rows)]
        )


def ten_scores(scores, out):
    files, genres = find_scores(scores), genres_by_path(scores)
    chosen = files[:: len(files) // 10][:10]
    out.mkdir(parents=True)
    for file in chosen:
        shutil.copy(file, out)
    write_metadata(out, [(file.name, genres.get(file, "")) for file in chosen])


def sample_of(scores, count, out):
    """Links to `count` of a folder's scores, under their own paths."""
    files = find_scores(scores)
    for file in Random(0).sample(files, min(count, len(files))):
        link = out / file.relative_to(scores)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.resolve())
    return out


def varied(score, times, random):
    """Another work with this rhythm and these instruments: pitch classes shuffled, and cut or repeated."""
    copies = max(int(times), 1)
    span = int(score.barlines[-1]) + 4 * score.resolution if len(score.barlines) else score.end_tick
    kept = score.select(np.arange(len(score)) < max(times * len(score), 32))
    pitch = np.minimum(kept.pitch // 12 * 12 + random.permutation(12)[kept.pitch % 12], 127)
    onset = np.concatenate([kept.onset + copy * span for copy in range(copies)])
    columns = (kept.duration, np.where(kept.is_drum, kept.pitch, pitch), kept.track)
    return Score.from_notes(
        score.resolution,
        onset,
        *(np.tile(column, copies) for column in columns),
        score.tracks,
        barlines=regular_barlines(score.meters[:1], int(onset.max(initial=0)) + 1, score.resolution),
        meters=score.meters[:1],
        tempos=score.tempos[:1],
    )
