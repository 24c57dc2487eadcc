"""Saving samples, each under a number of its own and with a record of how it was made."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stavemill import formats
from stavemill.common import StavemillError, atomic_write, make_folder
from stavemill.common.parallel import count_cores
from stavemill.formats.audio import HOW_TO_GET_AUDIO, can_render_audio
from stavemill.formats.writing import to_bytes
from stavemill.score import Score

if TYPE_CHECKING:
    from stavemill.generate import Sample

FORMAT_VERSION = 1
RECORD_SUFFIX = ".record.json"
SUFFIX_OF_FORMAT = {"midi": ".mid", **formats.FORMAT_SUFFIX}
"""The first is the one that the command prints."""
_SUFFIXES = {"mxl": ".mxl", **SUFFIX_OF_FORMAT}
"""In the order of writing. Audio is last, so that if FluidSynth fails, no sample is lost with it."""
_SYNONYMS = {"mid": "midi", "xml": "musicxml", "json": "muspy", "piano-roll": "png", "audio": "wav"}
_NUMBERED = re.compile(r"sample-(\d+)\.", re.IGNORECASE)


@dataclass(frozen=True)
class SavedSample:
    record: Path
    files: dict[str, Path]
    """By format."""
    score: Score
    """The notes that the files hold."""
    remarks: tuple[str, ...] = ()
    """For a sample made from your file: what any of its files lacks, and where the edit went."""


@dataclass(frozen=True)
class _Contents:
    """What is saved of one sample. `own` holds the user's edited file, by format."""

    score: Score
    record: dict[str, Any]
    own: dict[str, bytes] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()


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


def _record_json(record: dict[str, Any]) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION, **record}, indent=2).encode() + b"\n"


def _contents(sample: Sample, chosen: Sequence[str], only_new: bool) -> _Contents:
    if sample.given is None:
        return _Contents(sample.score, sample.record)
    # Imported only here, since sampling as far as tokens must not need the XML parser.
    from stavemill.formats.editing import own_format, own_suffix, unzipped
    from stavemill.formats.losses import unread_marks
    from stavemill.generate import own_file

    if only_new:
        return _Contents(own_file.new_notes(sample), sample.record | {"only_new": True})
    score, own, remarks = sample.score, {}, []
    kept_in = own_format(score.source)
    # A later version is told the user's own marks, since its file also has those of the notes that were added.
    marks = (sample.record["marks"] or []) if "marks" in sample.record else unread_marks(score.source)
    record = sample.record | ({"marks": marks} if marks else {})
    try:
        score = own_file.with_own_file(sample) if kept_in else score
    except formats.ScoreError as error:
        if kept_in in chosen:
            detail = f"{error.detail} Or ask for the new notes alone, with --only-new."
            raise formats.ScoreError(error.reason, detail, error.name) from error
    else:
        remarks = own_file.where_it_went(sample, score.source) if kept_in and score.source else []
    if kept_in and kept_in in chosen and score.source:
        record["own_file"] = suffix = own_suffix(score.source)
        # The container may hold the score's pictures too.
        own = {kept_in: unzipped(score.source)} | ({"mxl": score.source.data} if suffix == ".mxl" else {})
    record |= {"remarks": remarks} if remarks else {}
    lacking = own_file.what_is_lacking(marks, kept_in, chosen)
    return _Contents(score, record, own, tuple(filter(None, [*remarks, lacking])))


def _write(contents: _Contents, name: str, path: Path) -> None:
    data = contents.own.get(name) or to_bytes(contents.score, path.suffix)
    with atomic_write(path) as partial:
        partial.write_bytes(data)


def save_samples(
    samples: Sequence[Sample],
    folder: str | os.PathLike[str] = "samples",
    format_names: Iterable[str] = (),
    only_new: bool = False,
) -> list[SavedSample]:
    """Write each sample as `sample-NNNN`, with a suffix for each format.

    A sample made from a MIDI or MusicXML file is, in that format, the file with the edit made in it.

    Args:
        samples: From `Generator.generate`.
        folder: Where they go. Their numbers follow those already there.
        format_names: Such as `midi` or `png`. By default, every format that can be written here.
        only_new: Leave out the notes that were given. The new ones stay at their times.
    """
    chosen = choose_formats(format_names)
    folder = samples_folder(folder)
    contents = [_contents(sample, chosen, only_new) for sample in samples]
    taken = (int(match[1]) for name in os.listdir(folder) if (match := _NUMBERED.match(name)))
    stems = (folder / f"sample-{number:04d}" for number in count(max(taken, default=0) + 1))
    saved: list[SavedSample] = []
    try:
        for each in contents:
            stem = next(stem for stem in stems if _claim(stem.with_suffix(RECORD_SUFFIX)))
            record = stem.with_suffix(RECORD_SUFFIX)
            files = {name: stem.with_suffix(_SUFFIXES[name]) for name in (*chosen, *each.own)}
            saved.append(SavedSample(record, files, each.score, each.remarks))
            with atomic_write(record) as partial:
                partial.write_bytes(_record_json(each.record))
        for name in _SUFFIXES:
            jobs = [
                (each, name, to.files[name])
                for each, to in zip(contents, saved, strict=True)
                if name in to.files
            ]
            # FluidSynth takes longer than all the rest, in processes of its own.
            with ThreadPoolExecutor(count_cores() if name == "wav" else 1) as pool:
                list(pool.map(lambda job: _write(*job), jobs))
    finally:
        for sample in saved:  # A failure, such as a full disk, leaves no record without its music.
            if not any(file.exists() for file in sample.files.values()):
                sample.record.unlink(missing_ok=True)
    return saved


def _claim(record: Path) -> bool:
    """Take a number by creating its record. Of two processes that try at once, only one succeeds."""
    try:
        record.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
