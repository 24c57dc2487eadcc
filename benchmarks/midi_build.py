"""The whole build from MIDI against MidiTok's tokenising alone, on the same files and cores.

    python -m benchmarks.midi_build --lakh DIR

The peer uses REMI with programs, tempos and meters, and saves each file's ids from a process pool as a NumPy array,
which is quicker than its own `save_tokens`. It runs with velocities, as we do, and without, which is its fastest.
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
def remi(use_velocities: bool):
    from miditok import REMI, TokenizerConfig

    return REMI(
        TokenizerConfig(
            use_programs=True, use_tempos=True, use_time_signatures=True, use_velocities=use_velocities
        )
    )


def tokenise(use_velocities: bool, file: Path) -> bool:
    try:
        tokens = remi(use_velocities).encode(file)
    except Exception:
        return False
    np.save(file.parents[1] / "peer" / file.stem, np.array(tokens.ids, np.uint16))
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lakh", type=Path, required=True, help="any folder of MIDI files")
    parser.add_argument("--scores", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0, help="chooses the files")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    originals = find_scores(options.lakh)
    originals = random.Random(options.seed).sample(
        originals, min(20 if options.small else options.scores, len(originals))
    )
    warnings.simplefilter("ignore")
    remi(True), remi(False)
    gc.freeze()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in ("scores", "peer"):
            (folder / name).mkdir()
        files = [Path(shutil.copy(file, folder / f"scores/{n:06}.mid")) for n, file in enumerate(originals)]
        tokenised = []

        def run_peer(use_velocities: bool) -> None:
            with get_context("fork").Pool(options.workers) as pool:
                tokenised[:] = pool.map(partial(tokenise, use_velocities), files, chunksize=8)
                pool.close()
                pool.join()

        run_build(folder, options.workers, str(files[0]), "--keep", "all", "--out", "warm")
        cost, _ = run_build(folder, options.workers, "scores", "--encoding", "ensemble")
        ways = {"with velocities": True, "without velocities": False}
        peers = {way: measure(partial(run_peer, option)) for way, option in ways.items()}
    print(
        f"{len(files):,} MIDI files on {options.workers} workers. MidiTok refused {tokenised.count(False):,}.\n"
    )
    for way, peer in peers.items():
        print_costs({f"MidiTok in a process pool, {way}": peer, "`pipeline build`": cost}, len(files))
        print()


if __name__ == "__main__":
    main()
