"""Make the pretrained run `builtin`: gather its music, build the dataset and train.

    python -m benchmarks.builtin.recipe --lakh DIR --hymns DIR --scores DIR --out DIR

`--scores` holds the folders of notation, and the model card says where each comes from. The same command goes on
with a run that was stopped. `train publish DIR/runs/builtin` then writes the folder that the package ships.
"""

import argparse
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from benchmarks.experiment_data import linked, pipeline_build
from stavemill import formats
from stavemill.score import Track

NOTATION = ("leadsheets", "lieder", "orchestra", "pdmx", "quartets")
CHOIR = Track(52)


def gather_lakh(lakh: Path, folder: Path) -> None:
    """The artists from A to M. With one version of each song, a fifth of the windows are notation."""
    root, first_version = next(lakh.glob("clean_midi"), lakh), {}
    for file in sorted(root.glob("[A-Ma-m]*/*.mid"), key=lambda file: (len(file.name), file)):
        first_version.setdefault((file.parent, re.sub(r"\.\d+$", "", file.stem).lower()), file)
    linked(root, first_version.values(), folder)


def gather_hymns(hymnal: Path, folder: Path) -> None:
    """Those that are wholly in the public domain. The files name no instrument, and are written for a choir."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in sorted(hymnal.rglob("*.abc")):
        if b"C: copyright: public domain." in file.read_bytes():
            hymn = formats.read(file)
            formats.write(replace(hymn, tracks=(CHOIR,) * len(hymn.tracks)), folder / f"{file.stem}.musicxml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--lakh", "--hymns", "--scores", "--out"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--no-training", action="store_true", help="stop once the dataset is built")
    options = parser.parse_args()
    music, dataset = options.out / "music", options.out / "dataset"
    gather_lakh(options.lakh, music / "lakh")
    gather_hymns(options.hymns, music / "hymns")
    for name in NOTATION:
        linked(options.scores / name, (options.scores / name).rglob("*.mxl"), music / name)
    pipeline_build(music, "--no-metadata", "--out", dataset)
    if not options.no_training:
        settings, run = Path(__file__).with_name("settings.toml"), options.out / "runs/builtin"
        subprocess.run(["train", "run", "--config", settings, "--data", dataset, "--out", run], check=True)


if __name__ == "__main__":
    main()
