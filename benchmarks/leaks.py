"""How well scores are grouped into works: recall on copies, false merges, and what a split by file leaks.

python -m benchmarks.leaks --corpus DIR [--list]
"""

import argparse
import io
import re
import time
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks import copies
from stavemill.dataset.works import fingerprint, group_works, notes_hash
from stavemill.formats import SCORE_SUFFIXES, ScoreError, read, read_bytes
from stavemill.score import Score

FEWEST_NOTES = 16
"""A build leaves out shorter scores."""
N_ACCOMPANIED = 100
N_DRAWS = 200
RUN_NOTES = 20

Scores = dict[Path, Score]
Row = tuple[str, str, str]


def everything_at_once(score: Score, rng: Generator) -> Score:
    for change in (
        copies.transposed,
        copies.retimed,
        copies.reorchestrated,
        partial(copies.edited, share=0.02),
    ):
        score = change(score, rng)
    return score


CHANGES: dict[str, Callable[[Score, Generator], Score]] = {
    "Transposed": copies.transposed,
    "Another tempo, note values halved or doubled": copies.retimed,
    "Other instruments and octaves, a part doubled": copies.reorchestrated,
    "All parts on one piano": copies.reduced,
    "The opening repeated": copies.repeated,
    "30% cut off the ends": copies.shortened,
    "2% of notes changed or deleted": partial(copies.edited, share=0.02),
    "5% of notes changed or deleted": copies.edited,
    "10% of notes changed or deleted": partial(copies.edited, share=0.1),
    "Transposed, re-timed, re-orchestrated and 2% edited": everything_at_once,
}


def read_all(folder: Path) -> Scores:
    scores = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in SCORE_SUFFIXES:
            try:
                scores[path] = read(path)
            except ScoreError as error:
                print(f"Not read: {error}")
    return scores


def prints(scores: Iterable[Score]) -> NDArray[np.uint8]:
    return np.stack([fingerprint(score) for score in scores])


def row(name: str, by_work: Iterable[bool], by_hash: Iterable[bool]) -> Row:
    def share(found: list[bool]) -> str:
        return f"{sum(found):,} of {len(found):,} ({np.mean(found):.1%})"

    return name, share(list(by_work)), share(list(by_hash))


def pair_recall(name: str, scores: Scores, key: Callable[[Path], object]) -> Row:
    """Over all pairs of files with the same key."""
    works, hashes = group_works(prints(scores.values())), [notes_hash(score) for score in scores.values()]
    members = defaultdict(list)
    for index, path in enumerate(scores):
        members[key(path)].append(index)
    pairs = [pair for group in members.values() for pair in combinations(group, 2)]
    return row(name, (works[i] == works[j] for i, j in pairs), (hashes[i] == hashes[j] for i, j in pairs))


def copy_recall(name: str, scores: Scores, originals: NDArray[np.uint8], changed: Scores) -> Row:
    """The copies are grouped together with the whole corpus, as a build would."""
    works = group_works(np.concatenate((originals, prints(changed.values()))))
    work_of = dict(zip(scores, works, strict=False))
    found = (work_of[path] == work for path, work in zip(changed, works[len(scores) :], strict=True))
    return row(name, found, (notes_hash(scores[path]) == notes_hash(copy) for path, copy in changed.items()))


def without_repeats(scores: Scores) -> Scores:
    """The .mxl files that get shorter when their repeat signs, endings and jumps are removed."""
    marks = re.compile(
        rb'<repeat\b[^>]*>|<ending\b[^>]*/>|<ending\b.*?</ending>|</repeat>|\s(?:dacapo|dalsegno|tocoda|fine)="[^"]*"'
    )
    changed = {}
    for path in (path for path in scores if path.suffix == ".mxl"):
        with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
            document = archive.read(max(archive.infolist(), key=lambda member: member.file_size))
        plain, n_marks = marks.subn(b"", document)
        if n_marks and len(score := read_bytes(plain, "plain.musicxml")) < len(scores[path]):
            changed[path] = score
    return changed


def title(path: Path) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", path.stem).casefold()))


def shared_figures(scores: Scores, works: NDArray[np.int64]) -> Iterator[Row]:
    """Real one-part tunes of different works, all given the same accompaniment."""
    is_alone = np.bincount(works)[works] == 1
    tunes = [
        score
        for score, alone in zip(scores.values(), is_alone, strict=True)
        if alone and len(np.unique(score.onset)) == len(score) and not score.is_drum.any()
    ][:N_ACCOMPANIED]
    for place, lowest_pitch in (("under", 36), ("among", 60), ("over", 84)):
        merged, equal = [], []
        for figure in copies.FIGURES:
            pieces = [copies.accompanied(tune, figure, lowest_pitch) for tune in tunes]
            merged += shares_label(group_works(prints(pieces)))
            equal += shares_label(map(notes_hash, pieces))
        yield row(f"Different tunes, one figure {place} their notes", merged, equal)


def long_runs(score: Score) -> set[bytes]:
    """The intervals of every `RUN_NOTES` successive top notes of each part. It uses no fingerprint."""
    runs = set()
    for track in np.unique(score.track[~score.is_drum]):
        part = score.select(score.track == track)
        tops = part.pitch[np.append(np.diff(part.onset) > 0, True)]
        leaps = np.diff(tops).astype(np.int8).tobytes()
        runs |= {leaps[at : at + RUN_NOTES - 1] for at in range(len(tops) - RUN_NOTES + 1)}
    return {run for run in runs if len(set(run)) > 3}


def unsupported(scores: Scores, labels: Iterable[object]) -> Iterator[bool]:
    """Whether each score is grouped with others, of which none has its name or a long run of its notes."""
    groups = defaultdict(list)
    for path, label in zip(scores, labels, strict=True):
        groups[label].append(path)
    for paths in groups.values():
        runs = {path: long_runs(scores[path]) for path in paths if len(paths) > 1}
        for path in paths:
            others = [other for other in paths if other != path]
            yield bool(others) and not any(
                title(path) == title(each) or runs[path] & runs[each] for each in others
            )


def shares_label(labels: Iterable[object]) -> list[bool]:
    labels = list(labels)
    counts = Counter(labels)
    return [counts[label] > 1 for label in labels]


def leaked_by_file(works: NDArray[np.int64], kept: NDArray[np.int64], rng: Generator) -> str:
    """The test songs with a version in train, averaged over random 90/5/5 splits of the `kept` files."""
    n_test = round(len(kept) * 0.05)
    draws = (works[rng.permutation(kept)] for _ in range(N_DRAWS))
    leaked = np.mean([np.isin(drawn[:n_test], drawn[2 * n_test :]).sum() for drawn in draws])
    return f"{leaked:.1f} of {n_test} ({leaked / n_test:.1%})"


def print_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    names = list(header)
    for cells in (names, ["---"] * len(names), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True, help="holds scores/ and pairs/")
    parser.add_argument("--list", action="store_true", help="print each work whose files differ in name")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    root = options.corpus / "scores"
    scores = {path: score for path, score in read_all(root).items() if len(score) >= FEWEST_NOTES}
    started = time.process_time()
    originals = prints(scores.values())
    ms_per_note = (time.process_time() - started) * 1000 / sum(map(len, scores.values()))
    works = group_works(originals)
    brass = {path: score for path, score in scores.items() if path.is_relative_to(root / "brass")}

    found = [
        pair_recall(
            "Another format (`pairs/`)", read_all(options.corpus / "pairs"), lambda path: path.with_suffix("")
        ),
        copy_recall("Repeats and jumps removed from the file", scores, originals, without_repeats(scores)),
    ]
    for name, change in CHANGES.items():
        found.append(
            copy_recall(name, scores, originals, {path: change(score, rng) for path, score in scores.items()})
        )
    found.append(pair_recall("Same title in `brass/`", brass, title))
    print_table(["Copies found", "stavemill", "Hash of the notes"], found)

    names = defaultdict(set)
    for path, work in zip(scores, works, strict=True):
        names[work].add(title(path))
    hashes = [notes_hash(score) for score in scores.values()]
    strangers = f"Scores that share no name and no {RUN_NOTES} notes with the rest of their work"
    wrong = [
        row(strangers, unsupported(scores, works), unsupported(scores, hashes)),
        *shared_figures(scores, works),
    ]
    print_table(["Pieces wrongly merged", "stavemill", "Hash of the notes"], wrong)

    distinct = np.unique(hashes, return_index=True)[1]
    in_brass = np.flatnonzero([path in brass for path in scores])
    print_table(
        ["Split by file", "Test songs with a version in train"],
        [
            ("All scores", leaked_by_file(works, np.arange(len(scores)), rng)),
            ("All scores, less exact copies", leaked_by_file(works, distinct, rng)),
            ("`brass/`", leaked_by_file(works, in_brass, rng)),
        ],
    )
    mixed = [work for work, titles in names.items() if len(titles) > 1]
    print(
        f"{len(scores):,} scores, {len(distinct):,} distinct, {len(names):,} works; "
        f"the largest has {np.bincount(works).max()}."
    )
    print(f"{len(mixed)} works, with {np.isin(works, mixed).sum()} scores, hold files of different names.")
    print(
        f"brass/: {len(brass)} scores, {len({hashes[index] for index in in_brass})} distinct, "
        f"{len(set(map(title, brass)))} titles, {len(set(works[in_brass]))} works."
    )
    for work in mixed if options.list else ():
        print("-", " | ".join(str(path.relative_to(root)) for path in np.array(list(scores))[works == work]))
    print(f"Fingerprints: {ms_per_note * 1500:.2f} ms of CPU for 1,500 notes.")


if __name__ == "__main__":
    main()
