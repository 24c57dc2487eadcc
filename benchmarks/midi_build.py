"""The whole build from MIDI against MidiTok's tokenising alone, on the same files and cores.

    python -m benchmarks.midi_build --lakh DIR

The peer uses REMI with programs, velocities, tempos and meters, and saves each file's ids from a process pool:
once with its own `save_tokens`, and once as a NumPy array.
Its imports are left out of its time, and a file that it refuses costs it almost nothing.
"""

import argparse
import gc
import os
import random
import shutil
import tempfile
import warnings
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.build import measure, print_costs, run_build
from stavemill.formats.finding import find_scores


@cache
def remi():
    from miditok import REMI, TokenizerConfig

    return REMI(TokenizerConfig(use_programs=True, use_tempos=True, use_time_signatures=True))


def save_own_way(tokens, stem: Path) -> None:
    remi().save_tokens(tokens, stem.with_suffix(".json"))


def save_array(tokens, stem: Path) -> None:
    np.save(stem, np.array(tokens.ids, np.uint16))


def tokenise(save, file: Path) -> bool:
    try:
        tokens = remi().encode(file)
    except Exception:
        return False
    save(tokens, file.parents[1] / "peer" / file.stem)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lakh", type=Path, required=True, help="any folder of MIDI files")
    parser.add_argument("--scores", type=int, default=3000)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    originals = find_scores(options.lakh)
    originals = random.Random(0).sample(
        originals, min(20 if options.small else options.scores, len(originals))
    )
    warnings.simplefilter("ignore")
    remi()
    gc.freeze()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in ("scores", "peer"):
            (folder / name).mkdir()
        files = [Path(shutil.copy(file, folder / f"scores/{n:06}.mid")) for n, file in enumerate(originals)]
        tokenised = []

        def run_peer(save) -> None:
            with get_context("fork").Pool(options.workers) as pool:
                tokenised[:] = pool.map(partial(tokenise, save), files, chunksize=8)
                pool.close()
                pool.join()

        run_build(folder, options.workers, str(files[0]), "--keep", "all", "--out", "warm")
        cost, _ = run_build(folder, options.workers, "scores", "--encoding", "ensemble")
        ways = {"`save_tokens`": save_own_way, "`np.save`": save_array}
        peers = {way: measure(partial(run_peer, save)) for way, save in ways.items()}
    print(
        f"{len(files):,} MIDI files on {options.workers} workers. MidiTok refused {tokenised.count(False):,}.\n"
    )
    for way, peer in peers.items():
        print_costs({f"MidiTok in a process pool, with {way}": peer, "`pipeline build`": cost}, len(files))
        print()


if __name__ == "__main__":
    main()
