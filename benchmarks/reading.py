"""Time `stavemill.formats.read` beside lytk and MusPy, on songs, quartets and orchestral scores.

python -m benchmarks.reading --corpus DIR
"""

import argparse
import gc
import random
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import lytk
import muspy

from stavemill.formats import read
from stavemill.formats.musescore.elements import ELEMENTS, NOTES
from stavemill.formats.musicxml.directions import DIRECTIONS
from stavemill.formats.musicxml.elements import elements_at

Reader = Callable[[str], object]
MUSICXML_PEERS: dict[str, Reader] = {
    "lytk": lambda path: lytk.to_note_array(lytk.from_musicxml(path).to_music_document()),
    "MusPy": muspy.read_musicxml,
}
MUSESCORE_PEERS: dict[str, Reader] = {"MusPy": muspy.read_musescore}
# Label, where the files are, and the most to take. The MuseScore sets are nearly all of versions 2
# and 3, because MusPy cannot open version 4.
SETS = (
    ("All kinds, .mxl", "scores/**/*.mxl", 120),
    ("Songs, .mxl", "scores/lieder/**/*.mxl", 120),
    ("Quartets, .mxl", "scores/quartets/**/*.mxl", 10),
    ("Orchestral, .mxl", "scores/orchestra/**/*.mxl", 6),
    ("PDMX, .mxl", "scores/pdmx/**/*.mxl", 60),
    ("Lead sheets, .mxl", "scores/leadsheets/**/*.mxl", 120),
    ("Brass band, .mscz", "scores/brass/**/*.mscz", 40),
    ("Jazz, .mscz", "scores/jazz/**/*.mscz", 40),
    ("Songs, .mscx", "pairs/lieder/*.mscx", 40),
)


def cpu_seconds(reader: Reader, paths: list[str]) -> dict[str, float]:
    """The time for each file that the reader can open. No round gains from the caches of the one before."""
    elements_at.cache_clear()
    ELEMENTS.clear()
    NOTES.clear()
    DIRECTIONS.clear()
    seconds = {}
    for path in paths:
        start = time.process_time()
        try:
            reader(path)
        except Exception:
            if reader is read:
                raise
            continue
        seconds[path] = time.process_time() - start
    return seconds


def compare(label: str, paths: list[str], n_rounds: int) -> None:
    peers = MUSICXML_PEERS if paths[0].endswith(".mxl") else MUSESCORE_PEERS
    readers = {"stavemill": read, **peers}
    rounds = [{name: cpu_seconds(reader, paths) for name, reader in readers.items()} for _ in range(n_rounds)]
    for peer in peers:
        opened = list(rounds[0][peer])
        if not opened:
            print(f"| {label} | {peer} | 0 of {len(paths)} | | | |")
            continue
        ours, theirs = (
            1000 * sum(min(times[name][path] for times in rounds) for path in opened) / len(opened)
            for name in ("stavemill", peer)
        )
        files = f"{len(opened)} of {len(paths)}"
        print(f"| {label} | {peer} | {files} | {theirs:.1f} | {ours:.2f} | {theirs / ours:.1f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True, help="a folder that holds scores/ and pairs/")
    parser.add_argument("--rounds", type=int, default=3, help="each file's quickest round counts")
    parser.add_argument("--small", action="store_true", help="one file of each kind")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    gc.freeze()  # so that no reader pays for collecting the others' imports
    print("| Scores | Peer | Files it opens | Peer, CPU ms a score | stavemill, on those files | Speed-up |")
    print("|---|---|---|---|---|---|")
    for label, pattern, most in SETS:
        if paths := sorted(map(str, options.corpus.glob(pattern))):
            compare(
                label,
                random.Random(0).sample(paths, min(1 if options.small else most, len(paths))),
                options.rounds,
            )


if __name__ == "__main__":
    main()
