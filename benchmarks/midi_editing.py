"""Edits spliced into real MIDI files, judged by mido, FluidSynth and MuseScore.

python -m benchmarks.midi_editing --lakh DIR
"""

import argparse
import json
import os
import random
import shutil
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from benchmarks.agreement.fluidsynth import Player
from benchmarks.edits import EDITS, changes_outside, events, heard
from stavemill.common.tables import markdown_table
from stavemill.formats import ScoreError, read, read_midi
from stavemill.formats.audio import can_render_audio, find_soundfont
from stavemill.formats.splicing import splice
from stavemill.score.edits import difference


def readable(paths):
    """The files that both stavemill and mido read."""
    for path in paths:
        try:
            score = read(path)
            old = events(score.source.data)
        except Exception:  # mido raises errors of many kinds.
            continue
        if len(score):
            yield path, score, old


def plays(player, data, spliced, edit):
    """Whether FluidSynth strikes as many more notes as the edit adds."""
    return len(player.strikes(spliced)) - len(player.strikes(data)) == len(edit.added) - edit.removed.sum()


def open_in_musescore(files, suffix):
    """How many of them MuseScore imports and saves, or None if it is not installed."""
    program = next(filter(None, map(shutil.which, ("mscore3", "mscore", "musescore"))), None)
    if not program:
        return None
    with TemporaryDirectory() as folder:
        jobs = [{"in": f"{folder}/{n}{suffix}", "out": f"{folder}/{n}.mscx"} for n in range(len(files))]
        for job, data in zip(jobs, files, strict=True):
            Path(job["in"]).write_bytes(data)
        Path(folder, "jobs.json").write_text(json.dumps(jobs))
        environment = {**os.environ, "QT_QPA_PLATFORM": "offscreen"}
        subprocess.run([program, "-j", f"{folder}/jobs.json"], env=environment, capture_output=True)
        return sum(Path(job["out"]).exists() and len(read(job["out"])) > 0 for job in jobs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lakh", type=Path, required=True)
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--played", type=int, default=20, help="How many of them FluidSynth plays.")
    parser.add_argument("--opened", type=int, default=3, help="How many of them MuseScore opens.")
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    n_files, n_played, n_opened = (
        (2, 1, 0) if arguments.small else (arguments.files, arguments.played, arguments.opened)
    )
    paths = sorted(arguments.lakh.rglob("*.mid"))
    random.Random(0).shuffle(paths)
    player = Player(find_soundfont()) if n_played and can_render_audio() else None
    counts, seconds, to_open = defaultdict(Counter), defaultdict(list), []
    for index, (path, before, old) in zip(range(n_files), readable(paths), strict=False):
        for name, make in EDITS.items():
            after, count = make(np.random.default_rng(index), before), counts[name]
            count["Files"] += 1
            began = process_time()
            try:
                edit = difference(before, after)
                spliced = splice(before.source.data, path.name, before, edit)
            except ScoreError as error:
                print(f"{name}: {error}")
                continue
            seconds[name].append(process_time() - began)
            changes, back = changes_outside(old, events(spliced), before, edit), read_midi(spliced)
            wrong = heard(after, back.resolution) - heard(back, back.resolution)
            count["Spliced"] += 1
            count["Equal outside the edit"] += not changes
            count["Read back note for note"] += not wrong and len(back) == len(after)
            if changes or wrong or len(back) != len(after):
                extra = heard(back, back.resolution) - heard(after, back.resolution)
                print(
                    f"{name}: {index} {path}: {changes or ''} wanted {list(wrong)[:2]}, has {list(extra)[:2]}"
                )
            if player and index < n_played:
                count["Given to FluidSynth"] += 1
                count["It strikes the notes"] += plays(player, before.source.data, spliced, edit)
            if index < n_opened:
                to_open.append(spliced)
    header = list(counts["rewrite"])
    rows = [
        [
            name,
            *(str(count[each]) for each in header),
            f"{1000 * np.median(seconds[name]):.0f}",
            f"{1000 * max(seconds[name]):.0f}",
        ]
        for name, count in counts.items()
    ]
    print(markdown_table(["Edit", *header, "Median ms", "Longest ms"], rows))
    if to_open and (n_open := open_in_musescore(to_open, ".mid")) is not None:
        print(f"MuseScore opens {n_open} of {len(to_open)}.")


if __name__ == "__main__":
    main()
