"""Tiny folders in the layouts of the real collections: python -m benchmarks.stand_ins DIR

They are made of the starter corpus and the tests' scores.
"""

import json
import shutil
import sys
import zipfile
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from string import ascii_uppercase
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.inputs import write_metadata
from stavemill.formats import read, write
from stavemill.pipeline.starter import write_starter_corpus
from stavemill.score.ticks import at_resolution

CASES = Path(__file__).parents[1] / "tests/formats/cases"
CONTAINER = '<container><rootfiles><rootfile full-path="score.xml"/></rootfiles></container>'
GENRES = ("country", "pop", "rap_hip_hop", "rnb_soul", "rock")


def place(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def transposed(score):
    return replace(score, pitch=score.pitch + 2)


def performed(score, seed):
    """Off the beat, at a speed that drifts."""
    fine, random = at_resolution(score, 480), np.random.default_rng(seed)
    drifting = 1.13 * fine.onset + 90 * np.sin(fine.onset / 1500)
    onset = np.sort(drifting + random.integers(0, 20, len(fine))).astype(np.int64)
    return replace(fine, onset=onset, meters=(), tempos=(), is_performance=True)


def corpus(folder, chorales, tunes, quartet):
    rows = []
    for name, files in {"lieder": chorales[:16], "pdmx": chorales[16:20], "quartets": [quartet]}.items():
        for file in files:
            shutil.copy(file, place(folder / "scores" / name / file.name))
            rows.append((f"{name}/{file.name}", "religious music" if name == "lieder" else "classical"))
    versions = {f"nottingham/{number}.mid": tune for number, tune in enumerate(tunes[:24])}
    for number, tune in enumerate(tunes[24:26]):
        versions |= {f"brass/a/{number}.mid": tune, f"brass/b/{number}.mid": transposed(tune)}
    for name, score in versions.items():
        write(score, place(folder / "scores" / name))
        rows.append((name, "folk"))
    write_metadata(folder / "scores", rows)
    for name in ("baseline", "dc_al_fine"):
        shutil.copy(CASES / f"{name}.mscx", place(folder / f"pairs/lieder/{name}.mscx"))
        with zipfile.ZipFile(folder / f"pairs/lieder/{name}.mxl", "w") as archive:
            archive.writestr("META-INF/container.xml", CONTAINER)
            archive.write(CASES / f"{name}.musicxml", "score.xml")
        shutil.copy(CASES / f"{name}.musicxml", place(folder / f"formats/{name}.musicxml"))


def jsb(file, chorales):
    def sixteenths(score):
        score, grid = at_resolution(score, 4), np.full((64, 4), -1)
        for onset, duration, pitch, voice in zip(
            score.onset, score.duration, score.pitch, score.track, strict=True
        ):
            grid[onset : onset + duration, voice] = pitch
        return grid.tolist()

    grids = [sixteenths(read(path)) for path in chorales[:9]]
    place(file).write_text(json.dumps({"train": grids[:3], "valid": grids[3:6], "test": grids[6:]}))


def write_stand_ins(out):
    with TemporaryDirectory() as scratch:
        starter = write_starter_corpus(Path(scratch))
        chorales, books = sorted(starter.glob("chorales/*")), sorted(starter.glob("fiddle/*"))
        tunes = [read(file) for file in books[:110]]
        quartet = min(starter.glob("classical/mozart/k80/*"), key=lambda file: file.stat().st_size)
        corpus(out / "corpus", chorales, tunes, quartet)
        jsb(out / "jsb/Jsb16thSeparated.json", chorales)
        for file in books[:3]:
            shutil.copy(file, place(out / "hymns" / file.name))
    for number, (letter, tune) in enumerate(zip(cycle(ascii_uppercase[6:]), tunes[30:70])):
        write(tune, place(out / f"lakh/clean_midi/{letter} Band/Song {number}.mid"))
        if number % 3 == 0:
            write(transposed(tune), out / f"lakh/clean_midi/{letter} Band/Song {number}.1.mid")
    for number, (genre, tune) in enumerate(zip(cycle(GENRES), tunes[70:])):
        write(tune, place(out / f"genres/{genre}/Act{number}_Song.mid"))
    for composer, tune in zip(("Bach", "Schubert"), tunes, strict=False):
        for seed in range(2):
            write(performed(tune, seed), place(out / f"asap/{composer}/Piece/Player{seed}.mid"))
    for number, tune in enumerate(tunes[:3]):
        drums = replace(tune, tracks=tuple(track._replace(is_drum=True) for track in tune.tracks))
        write(drums, place(out / f"groove/{number}.mid"))
    (out / "groove/info.csv").write_text("midi_filename,split\n0.mid,train\n1.mid,validation\n2.mid,test\n")


if __name__ == "__main__":
    write_stand_ins(Path(sys.argv[1]))
