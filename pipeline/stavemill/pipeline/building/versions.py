"""Hashes of the code behind each stage, so that results are reused only if the same code made them."""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import stavemill

_READING = (
    "common",
    "score",
    "formats",
    "dataset/works",
    "dataset/arrow_arrays.py",
    "dataset/arrow_copy.py",
    "dataset/muspy_files.py",
    "pipeline/building/inputs/hashing.py",
    "pipeline/building/inputs/packs.py",
    "pipeline/building/parquet_files.py",
    "pipeline/building/shards",
    "pipeline/building/workers",
)
_ENCODING = ("tokenize",)
_ASSEMBLING = ("scraper", "dataset", "pipeline/building")
_WRITERS = (
    "formats/engraving",
    "formats/midi/writer.py",
    "formats/audio.py",
    "formats/piano_roll.py",
    "formats/notebook.py",
    "formats/writing.py",
)
"""No build's result depends on these, so changing one keeps every cache."""

_READING_LIBRARIES = (
    "chardet",
    "deflate",
    "numpy",
    "orjson",
    "pugixml",
)
_ASSEMBLING_LIBRARIES = ("polars", "pyarrow")


class CodeVersions(NamedTuple):
    reading: str
    """From a file's bytes to its MusPy JSON, facts and fingerprint."""
    encoding: str
    everything: str


def _source_files(parts: Iterable[str]) -> dict[str, Path]:
    """The modules and data files at or below each of `parts`, by their paths within the package."""
    files: dict[str, Path] = {}
    for part in parts:
        package = part.partition("/")[0]
        root = next(Path(root) for root in stavemill.__path__ if Path(root, package).is_dir())
        below = (file for file in (root / part).rglob("[!.]*") if file.parent.name != "__pycache__")
        found = [file for file in (root / part, *below) if file.is_file()]
        if not found:
            raise LookupError(f"stavemill has no code at {part}, so stale results would be reused.")
        files |= {file.relative_to(root).as_posix(): file for file in found}
    return files


def _code_hash(parts: Iterable[str], libraries: Iterable[str]) -> str:
    files = _source_files(parts)
    digest = hashlib.sha256(ascii([sys.version_info[:2], *map(version, libraries)]).encode())
    for name in sorted(files.keys() - _source_files(_WRITERS).keys()):
        digest.update(name.encode() + files[name].read_bytes())
    return digest.hexdigest()[:12]


@cache
def code_versions() -> CodeVersions:
    reading, encoding = _code_hash(_READING, _READING_LIBRARIES), _code_hash(_ENCODING, ())
    return CodeVersions(
        reading, encoding, reading + encoding + _code_hash(_ASSEMBLING, _ASSEMBLING_LIBRARIES)
    )
