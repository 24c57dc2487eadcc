"""Saving samples, each under a number of its own and with a record of how it was made."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from stavemill import formats
from stavemill.common import StavemillError, atomic_write, make_folder
from stavemill.common.parallel import count_cores
from stavemill.formats.audio import HOW_TO_GET_AUDIO, can_render_audio

if TYPE_CHECKING:
    from stavemill.generate import Sample

FORMAT_VERSION = 1
RECORD_SUFFIX = ".record.json"
SUFFIX_OF_FORMAT = {"midi": ".mid", **formats.FORMAT_SUFFIX}
"""In the order of writing. The first is the one that the command prints."""
_SYNONYMS = {"mid": "midi", "xml": "musicxml", "json": "muspy", "piano-roll": "png", "audio": "wav"}
_NUMBERED = re.compile(r"sample-(\d+)\.", re.IGNORECASE)


@dataclass(frozen=True)
class SavedSample:
    record: Path
    files: dict[str, Path]
    """By format."""


def choose_formats(names: Iterable[str] = ()) -> list[str]:
    """The formats that `names` spell, or with none given every one that can be written here."""
    words = re.findall(r"[^\s,.]+", (names if isinstance(names, str) else ",".join(names)).lower())
    chosen = list(dict.fromkeys(_SYNONYMS.get(word, word) for word in words))
    if unknown := [name for name in chosen if name not in SUFFIX_OF_FORMAT]:
        raise StavemillError(
            f"There is no format {unknown[0]!r}. Choose from: {', '.join(SUFFIX_OF_FORMAT)}."
        )
    if "wav" in chosen and not can_render_audio():
        raise StavemillError(HOW_TO_GET_AUDIO)
    return chosen or [name for name in SUFFIX_OF_FORMAT if name != "wav" or can_render_audio()]


def samples_folder(path: str | os.PathLike[str]) -> Path:
    """Make the folder for samples."""
    folder = Path(path)
    if folder.suffix.lower() in SUFFIX_OF_FORMAT.values() and not folder.is_dir():
        raise StavemillError(f"{folder} is a file's name. Samples are numbered, so give --out a folder.")
    make_folder(folder)
    return folder


def _record_json(sample: Sample) -> bytes:
    """How the sample was made."""
    return json.dumps({"format_version": FORMAT_VERSION, **sample.record}, indent=2).encode() + b"\n"


def save_samples(
    samples: Sequence[Sample], folder: str | os.PathLike[str] = "samples", format_names: Iterable[str] = ()
) -> list[SavedSample]:
    """Write each sample as `sample-NNNN`, with a suffix for each format.

    Args:
        samples: From `Generator.generate`.
        folder: Where they go. Their numbers follow those already there.
        format_names: Such as `midi` or `png`. By default, every format that can be written here.
    """
    chosen = choose_formats(format_names)
    folder = samples_folder(folder)
    taken = (int(match[1]) for name in os.listdir(folder) if (match := _NUMBERED.match(name)))
    stems = (folder / f"sample-{number:04d}" for number in count(max(taken, default=0) + 1))
    saved: list[SavedSample] = []
    try:
        for sample in samples:
            stem = next(stem for stem in stems if _claim(stem.with_suffix(RECORD_SUFFIX)))
            files = {name: stem.with_suffix(SUFFIX_OF_FORMAT[name]) for name in chosen}
            saved.append(SavedSample(stem.with_suffix(RECORD_SUFFIX), files))
            with atomic_write(saved[-1].record) as partial:
                partial.write_bytes(_record_json(sample))
        # Format by format, audio last: if FluidSynth fails, no sample is lost with it.
        for name in sorted(chosen, key=list(SUFFIX_OF_FORMAT).index):
            scores, paths = [sample.score for sample in samples], [each.files[name] for each in saved]
            # FluidSynth takes longer than all the rest, in processes of its own.
            with ThreadPoolExecutor(count_cores() if name == "wav" else 1) as pool:
                list(pool.map(formats.write, scores, paths))
    finally:
        for each in saved:  # A failure, such as a full disk, leaves no record without its music.
            if not any(file.exists() for file in each.files.values()):
                each.record.unlink(missing_ok=True)
    return saved


def _claim(record: Path) -> bool:
    """Take a number by creating its record. Of two processes that try at once, only one succeeds."""
    try:
        record.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
