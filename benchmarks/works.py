"""How well other people's arrangements and performances are found, against the collections' own names.

    python -m benchmarks.works --lakh DIR --asap DIR --groove DIR --genres DIR [--small]

Lakh is Raffel's clean subset, as ARTIST/TITLE[.N].mid. ASAP is by Foscarin et al., and Groove by Gillick et
al. The five genres are rp-bot's Ultimate-MIDI-Scraper. The settings were chosen on the artists and composers
from A to M.
"""

import argparse
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from stavemill.common.tables import markdown_table
from stavemill.dataset.works import fingerprint, group_works
from stavemill.dataset.works.sketches import SKETCH_WIDTH
from stavemill.formats import ScoreError, read
from stavemill.pipeline import BuildSettings, build

FEWEST_NOTES = 16
"""A build leaves out shorter scores."""
SMALL = 120
N_LARGEST = 20
EXCERPTS = {"first 300 notes": slice(300), "last 300 notes": slice(-300, None)}


def lakh_song(path: Path) -> str:
    return f"{path.parent.name}/{re.sub(r'[.][0-9]+$', '', path.stem)}".lower()


def asap_piece(path: Path) -> str:
    """A piece that is played without its repeats, or its trio, has a folder of its own."""
    return re.sub(r"(_no(_[a-z0-9]+?)?)?_(repeat|trio)$", "", path.parent.as_posix())


def is_tuned_on(path: Path) -> bool:
    return "A" <= path.parts[0][0].upper() <= "M"


def midi_files(root: Path) -> list[Path]:
    return sorted(path.relative_to(root) for path in root.rglob("*.mid"))


def fingerprint_of(path: Path, notes: slice) -> np.ndarray | None:
    try:
        score = read(path)
    except ScoreError:
        return None
    is_kept = np.zeros(len(score), bool)
    is_kept[notes] = True
    return fingerprint(score.select(is_kept)) if len(score) >= FEWEST_NOTES else None


def fingerprints(root: Path, files: list[Path], notes: slice = slice(None)) -> dict[Path, np.ndarray]:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        rows = pool.map(partial(fingerprint_of, notes=notes), [root / file for file in files], chunksize=50)
        return {file: row for file, row in zip(files, rows, strict=True) if row is not None}


def count_pairs(*labels: object) -> int:
    sizes = pl.DataFrame(list(labels), orient="col").group_by(pl.all()).len()["len"].cast(pl.Int64)
    return int((sizes * (sizes - 1) // 2).sum())


def pair_rows(name: str, prints: dict[Path, np.ndarray], truth_of: Callable[[Path], str]) -> list[tuple]:
    """Each part is grouped alone. The sketch alone is what format version 1 compared."""
    others = [path for path in prints if not is_tuned_on(path)]
    parts = [
        ("not tuned on", others, None),
        ("not tuned on, by the sketch alone", others, SKETCH_WIDTH),
        ("A to M", list(filter(is_tuned_on, prints)), None),
        ("all", list(prints), None),
    ]
    rows = []
    for part, paths, width in parts:
        started = time.process_time()
        works = group_works(np.stack([prints[path][:width] for path in paths])).tolist()
        seconds, truth = time.process_time() - started, list(map(truth_of, paths))
        right, found, true = count_pairs(works, truth), count_pairs(works), count_pairs(truth)
        shares = right / max(found, 1), right / max(true, 1), 2 * right / max(found + true, 1)
        sizes = len(paths), *(f"{share:.3f}" for share in shares), int(np.bincount(works).max())
        rows.append((f"{name}, {part}", *sizes, f"{seconds:.1f}"))
    return rows


def largest_works(prints: dict[Path, np.ndarray]) -> list[tuple[int, str]]:
    """The size and the file names of each, for a reader to judge whether it is one song."""
    works = group_works(np.stack(list(prints.values())))
    names = np.array([lakh_song(path) for path in prints])
    return [
        (size, "; ".join(sorted(set(names[works == work]))))
        for work, size in Counter(works.tolist()).most_common(N_LARGEST)
    ]


def built(root: Path, files: list[Path], **settings: object) -> pl.DataFrame:
    """The catalog of a build from some of a folder's files."""
    with tempfile.TemporaryDirectory() as scratch:
        scores, out = Path(scratch, "scores"), Path(scratch, "dataset")
        for file in files:
            (scores / file).parent.mkdir(parents=True, exist_ok=True)
            (scores / file).symlink_to((root / file).resolve())
        build(BuildSettings([scores], out, **settings))
        return pl.read_parquet(out / "catalog.parquet")


def leaked(catalog: pl.DataFrame) -> str:
    songs = catalog.filter(status="ok").select("path", "split").rows()
    trained = {lakh_song(Path(path)) for path, split in songs if split == "train"}
    tested = [lakh_song(Path(path)) in trained for path, split in songs if split == "test"]
    return f"{sum(tested):,} of {len(tested):,} ({np.mean(tested):.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--lakh", "--asap", "--groove", "--genres"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--small", action="store_true", help="a smoke run")
    options = parser.parse_args()
    lakh = next(options.lakh.glob("clean_midi"), options.lakh)
    groove = next(options.groove.rglob("info.csv")).parent

    def sample(root: Path) -> list[Path]:
        files = midi_files(root)
        return files[:SMALL] + files[SMALL:][-SMALL:] if options.small else files

    lakh_prints = fingerprints(lakh, sample(lakh))
    rows = pair_rows("Lakh", lakh_prints, lakh_song)
    rows += pair_rows("ASAP", fingerprints(options.asap, sample(options.asap)), asap_piece)
    performances = [file for file in sample(options.asap) if file.stem != "midi_score"]
    for name, notes in EXCERPTS.items():
        rows += pair_rows(f"ASAP, {name}", fingerprints(options.asap, performances, notes), asap_piece)
    header = "Pairs of files", "Files", "Precision", "Recall", "F1", "Largest work", "CPU s to group"
    print(markdown_table(header, rows), end="\n\n", flush=True)

    mixed = lakh_prints | fingerprints(options.genres, sample(options.genres))
    print(markdown_table(("Files", "Lakh with the five genres"), largest_works(mixed)), end="\n\n")

    others = [file for file in sample(lakh) if not is_tuned_on(file)]
    builds = {"Notes alone": {}, "With artist and title": {"labels_from": "{artist}/{title}"}}
    rows = [(name, leaked(built(lakh, others, **settings))) for name, settings in builds.items()]
    print(markdown_table(("Lakh, not tuned on", "Test songs whose artist and title are in train"), rows))

    sizes = np.bincount(group_works(np.stack(list(fingerprints(groove, sample(groove)).values()))))
    print(
        f"\nGroove: {sizes.sum():,} files, {np.count_nonzero(sizes):,} works, the largest of {sizes.max()}."
    )


if __name__ == "__main__":
    main()
