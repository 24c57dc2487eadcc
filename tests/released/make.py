"""Write an example of today's stored formats: `python -m tests.released.make`.

Run it when a format's version rises. An example that a release has shipped is never made again.
"""

import argparse
import json
import shutil
import struct
import tempfile
from contextlib import chdir
from pathlib import Path

from stavemill.dataset import layout
from stavemill.formats import to_midi
from stavemill.model import runs
from stavemill.pipeline import BuildSettings, build, publish
from stavemill.scraper.collection import store
from stavemill.scraper.saved_pages import gather_pages
from stavemill.train import run_training
from tests.scraper.musescore import page, page_data, write_files
from tests.train.tiny_runs import MICRO, tune

HERE = Path(__file__).parent
TODAY = HERE / f"collection{store.FORMAT_VERSION}-dataset{layout.FORMAT_VERSION}-run{runs.FORMAT_VERSION}"
"""A manifest has its dataset's version."""
HEADER_SUFFIX = ".header.json"

CASES = (
    "dc_al_fine.musicxml",
    "drum_kit.musicxml",
    "meter_changes.musicxml",
    "tuplets.musicxml",
    "mxl_utf16.mxl",
)
# Caches and locks are no part of a format, and some of them name the machine or its paths.
LEFT_OUT = shutil.ignore_patterns("build-state", "cache", "tensorboard", ".*", "*.safetensors")


def write_collection():
    scores = [(Path(name).suffix, (HERE.parent / "formats/cases" / name).read_bytes()) for name in CASES]
    scores += [(".mid", to_midi(tune(number))) for number in range(7)]
    for number, (suffix, content) in enumerate(scores, 101):
        genres = (["folk"], ["jazz"], [])[number % 3]
        write_files(
            Path("saved"), {f"{number}.html": page(page_data(number, genres)), f"{number}{suffix}": content}
        )
    gather_pages([Path("saved")], Path("example/collection"))


def write_header(checkpoint):
    """A checkpoint's names, shapes, types and notes. The repository holds no weights."""
    content = checkpoint.read_bytes()
    header = json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]])
    lines = (f"{json.dumps(name)}: {json.dumps(header[name], sort_keys=True)}" for name in sorted(header))
    checkpoint.with_suffix(HEADER_SUFFIX).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_example():
    write_collection()
    with chdir("example"):
        for encoding, out, recipe in (("compact", "dataset", "fast"), ("paper", "../paper", "paper")):
            build(BuildSettings("collection", out, encoding=encoding, keep="all", workers=0))
            run = run_training(
                f"runs/{recipe}",
                quiet=True,
                data=out,
                subset="genre",
                recipe=recipe,
                steps=2,
                device="cpu",
                **MICRO,
            )
            for checkpoint in run.path.glob("*.safetensors"):
                write_header(checkpoint)
        publish(out="release", data="dataset", subset="full", name="example")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true", help="only for formats that no release has shipped")
    if not parser.parse_args().replace and TODAY.exists():
        parser.error(f"{TODAY} exists. Raise the format's version, or use --replace if it is unreleased.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_example()
        shutil.rmtree(TODAY, ignore_errors=True)
        shutil.copytree("example", TODAY, ignore=LEFT_OUT)
    print(f"Wrote {TODAY}")


if __name__ == "__main__":
    main()
