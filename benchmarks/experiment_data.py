"""Build the experiments' datasets from the public collections, with `pipeline build` and a sheet each.

    python -m benchmarks.experiment_data --out DIR [--lakh DIR] [--genres DIR] [--jsb FILE] [--small]

| Dataset | From | Split |
|---|---|---|
| lakh-by-work | --lakh | by work, from the notes, artists and titles |
| lakh-by-file | --lakh | by file, as most papers do |
| genres | --genres | like numbers of each genre, split by artist |
| jsb | --jsb | the official one |
"""

import argparse
import json
import random
import shutil
import subprocess
import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from stavemill.dataset import open_dataset
from stavemill.dataset.layout import SPLITS
from stavemill.formats import to_midi
from stavemill.score import Meter, Score, Track, regular_barlines

GENRE_OF_FOLDER = {"rap_hip_hop": "hip hop", "rnb_soul": "r&b"}
VOICES = (Track(40), Track(41), Track(42), Track(43))
"""An instrument each, so that every encoding keeps soprano, alto, tenor and bass apart."""
LONGEST_NOTE = 32
"""In sixteenths. Past it, `ensemble` lacks some lengths."""
SMALL = 150
SONGS_A_GENRE = 420


def pipeline_build(*arguments: object) -> None:
    subprocess.run(["pipeline", "build", *map(str, arguments)], check=True)


def linked(root: Path, files: Iterable[Path], folder: Path) -> Path:
    """A folder of links to some of `root`'s files."""
    links = {folder / file.relative_to(root): file.resolve() for file in files}
    for stale in set(folder.rglob("*.mid")) - links.keys():
        stale.unlink()
    for link, file in links.items():
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
    return folder


def lakh_scores(lakh: Path, out: Path, limit: int | None) -> Path:
    """All of Lakh, or whole artists at random: a sample of single files would hold few versions."""
    root = next(lakh.glob("clean_midi"), lakh)
    if limit is None:
        return root
    artists = sorted(folder for folder in root.iterdir() if folder.is_dir())
    random.Random(0).shuffle(artists)
    files = [file for artist in artists for file in sorted(artist.glob("*.mid"))]
    return linked(root, files[:limit], out / "scores/lakh")


def two_splits(lakh: Path, out: Path, limit: int | None = None) -> tuple[Path, Path]:
    """Lakh split by file, each being called a work of its own, and by work. Exact copies are used once."""
    scores, sheet = lakh_scores(lakh, out, limit), out / "lakh-by-file.csv"
    by_file, by_work = out / "lakh-by-file", out / "lakh-by-work"
    paths = sorted(file.relative_to(scores).as_posix() for file in scores.rglob("*.mid"))
    out.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"path": paths, "work": paths}).write_csv(sheet)
    pipeline_build(scores, "--metadata", sheet, "--out", by_file)
    pipeline_build(scores, "--labels-from", "{artist}/{title}", "--out", by_work)
    return by_file, by_work


def artist_of(file: Path) -> str:
    """A name is Artist_Title.mid, with no mark between the two, so artists go by their first word."""
    return file.stem.lower().removeprefix("the_").partition("_")[0]


def spread_over_artists(files: list[Path], limit: int) -> list[Path]:
    """One song of each artist, then a second, and so on."""
    files, n_taken = random.Random(0).sample(files, len(files)), Counter()
    turns = {}
    for file in files:
        turns[file] = n_taken[artist_of(file)]
        n_taken[artist_of(file)] += 1
    return sorted(files, key=turns.get)[:limit]


def five_genres(genres: Path, out: Path, limit: int | None = None) -> Path:
    """Like numbers of each genre, split by artist, with a test split that is large enough to judge each genre on."""
    root, dataset = next(genres.rglob("country")).parent, out / "genres"
    folders = sorted(folder for folder in root.iterdir() if folder.is_dir() and folder.name != "chord_pack")
    n_each = limit // len(folders) if limit else SONGS_A_GENRE
    files = [file for folder in folders for file in spread_over_artists(sorted(folder.glob("*.mid")), n_each)]

    def row(file: Path) -> tuple[str, str, str]:
        percentile = zlib.crc32(artist_of(file).encode()) % 100
        split = "test" if percentile < 16 else "valid" if percentile < 24 else "train"
        return (
            file.relative_to(root).as_posix(),
            GENRE_OF_FOLDER.get(file.parent.name, file.parent.name),
            split,
        )

    scores = linked(root, files, out / "scores/genres")
    pl.DataFrame(map(row, files), ["path", "genre", "split"], orient="row").write_csv(scores / "metadata.csv")
    pipeline_build(scores, "--subset", "genre", "--out", dataset)
    return dataset


def chorale(sixteenths: list[list[int]]) -> Score:
    """The collection does not say where a pitch is struck again, so every voice is, whenever any moves.

    A note's length then needs no foresight of the other voices, which a model finds far easier.
    """
    notes = []
    for chord, run in groupby(range(len(sixteenths)), sixteenths.__getitem__):
        steps = list(run)
        for start in range(0, len(steps), LONGEST_NOTE):
            length = min(len(steps) - start, LONGEST_NOTE)
            notes += [(steps[start], length, pitch, voice) for voice, pitch in enumerate(chord) if pitch >= 0]
    meters = (Meter(0, 4, 4),)
    barlines = regular_barlines(meters, len(sixteenths), 4)
    return Score.from_notes(4, *zip(*notes, strict=True), VOICES, meters=meters, barlines=barlines)


def grid_of(score: Score, n_sixteenths: int) -> list[list[int]]:
    grid, programs = np.full((n_sixteenths, len(VOICES)), -1), [voice.program for voice in VOICES]
    starts, stops = (4 * ticks // score.resolution for ticks in (score.onset, score.onset + score.duration))
    for start, stop, pitch, program in zip(starts, stops, score.pitch, score.program, strict=True):
        grid[start:stop, programs.index(program)] = pitch
    return grid.tolist()


def chorales(json_file: Path, out: Path, limit: int | None = None) -> tuple[Path, dict[str, int]]:
    """JSB Chorales on its official split, and how many cells, voices times sixteenths, each split has."""
    scores, dataset = out / "scores/jsb", out / "jsb"
    splits = json.loads(json_file.read_text())
    grids = {
        f"{split}/{number:03}.mid": grid
        for split in SPLITS
        for number, grid in enumerate(splits[split][: limit and max(limit // 3, 1)])
    }
    shutil.rmtree(scores, ignore_errors=True)
    for path, grid in grids.items():
        (scores / path).parent.mkdir(parents=True, exist_ok=True)
        (scores / path).write_bytes(to_midi(chorale(grid)))
    pipeline_build(scores, "--labels-from", "{split}/{number}", "--encoding", "ensemble", "--out", dataset)

    built, cells = open_dataset(dataset, "full"), Counter()
    for song in built.listing(["id", "path", "split"]).to_pylist():
        grid = grids[song["path"]]
        if grid_of(built.tokenizer.decode(built.tokens(song["id"])), len(grid)) != grid:
            raise SystemExit(f"The tokens of {song['path']} do not give the chorale back.")
        cells[song["split"]] += len(VOICES) * len(grid)
    return dataset, dict(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--lakh", "--genres", "--jsb"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--files", type=int, help="use about this many of each collection")
    parser.add_argument("--small", dest="files", action="store_const", const=SMALL, help="a smoke run")
    options = parser.parse_args()
    if options.lakh:
        two_splits(options.lakh, options.out, options.files)
    if options.genres:
        five_genres(options.genres, options.out, options.files)
    if options.jsb:
        json_file = next(options.jsb.glob("Jsb16thSeparated.json"), options.jsb)
        print("Cells:", chorales(json_file, options.out, options.files)[1])


if __name__ == "__main__":
    main()
