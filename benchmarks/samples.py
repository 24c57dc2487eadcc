"""Whether MuseScore and FluidSynth take a run's samples: python -m benchmarks.samples --run RUN"""

import argparse
import json
import os
import shutil
import subprocess
import wave
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import numpy as np

from stavemill.formats import read
from stavemill.generate import Generator, Request, save_samples
from stavemill.score.ticks import to_seconds

BANDS = (
    "violin", "piano", "violin viola cello", "violin violin viola cello", "voices voices voices voices",
    "voices piano", "piano electric-bass drums", "trumpet piano bass drums", "flute nylon-string-guitar",
    "electric-guitar electric-guitar electric-bass drums",
)  # fmt: skip


def make_samples(generator, count):
    """New pieces for the bands that the run knows, in its meters and keys. A few are then worked on."""
    choices, rng = generator.choices, np.random.default_rng(0)
    bands = [band.split() for band in BANDS if set(band.split()) <= set(choices["instrument"])]
    n_worked_on = count // 10
    controls = [
        {"instrument": bands[index % len(bands)]}
        | {
            name: [rng.choice(choices[name])]
            for name in ("key", "time_signature", "tempo")
            if name in choices
        }
        for index in range(count - 3 * n_worked_on)
    ]
    request = Request(seed=0, beats=32)
    samples = generator.generate_each(controls[::2], request)
    samples += generator.generate_each(controls[1::2], replace(request, ending=False))
    added = {"instrument": bands[0]}
    for score in [sample.score for sample in samples[:n_worked_on]]:
        samples += generator.generate(Request(added, seed=0, beats=16, prompt=score))
        samples += generator.generate(Request(added, seed=0, accompany=score))
        samples += generator.generate(Request(seed=0, rewrite=score, bars=(2, 2)))
    return samples


def open_in_musescore(sheets):
    """Save each as MuseScore's own file, as MIDI and as pages. It stops at one that it finds corrupt."""
    program = next(filter(None, map(shutil.which, ("mscore3", "mscore", "musescore"))))
    jobs = sheets[0].with_name("jobs.json")
    outputs = (".mscx", ".musescore.mid", ".pdf")
    jobs.write_text(
        json.dumps(
            [{"in": str(path), "out": [str(path.with_suffix(each)) for each in outputs]} for path in sheets]
        )
    )
    environment = {**os.environ, "QT_QPA_PLATFORM": "offscreen"}
    return subprocess.run([program, "-j", jobs], env=environment, capture_output=True, text=True).stderr


def checks(score, files):
    engraved = files["musicxml"].with_suffix(".mscx")
    yield "MuseScore opens it", engraved.exists()
    if engraved.exists():
        tree = ElementTree.parse(engraved)
        staves = [len(part.findall("Staff")) for part in tree.iter("Part")]
        yield "A staff or a grand staff for each part", len(staves) == len(score.tracks) and max(staves) <= 2
        yield (
            "The title is on the page",
            score.title in [text.text for text in tree.iterfind(".//VBox/Text/text")],
        )
        yield "MuseScore plays as many notes", len(read(engraved.with_suffix(".musescore.mid"))) == len(score)
    with wave.open(str(files["wav"])) as audio:
        seconds = audio.getnframes() / audio.getframerate()
        yield "The audio is as long as the piece", seconds >= to_seconds(score, score.end_tick)
        yield (
            "The audio is not silent",
            np.frombuffer(audio.readframes(audio.getnframes()), np.int16).max() > 200,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", required=True)
    parser.add_argument("--out", type=Path, help="Keep the files in this folder.")
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    generator = Generator(arguments.run)
    samples, passed = make_samples(generator, 2 if arguments.small else 50), Counter()
    with TemporaryDirectory() as scratch:
        saved = save_samples(samples, (arguments.out or Path(scratch)).absolute(), ["musicxml", "wav"])
        complaints = open_in_musescore([each.files["musicxml"] for each in saved])
        for sample, each in zip(samples, saved, strict=True):
            for check, holds in checks(sample.score, each.files):
                passed[check] += bool(holds)
                if not holds:
                    print(f"{each.record.name}: not so: {check}")
    print(f"| Check | Of {len(samples)} samples |\n|---|---|")
    for check, count in passed.items():
        print(f"| {check} | {count} |")
    print(*(line for line in complaints.splitlines() if "error" in line.lower()), sep="\n")


if __name__ == "__main__":
    main()
