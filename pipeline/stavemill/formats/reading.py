"""Read a score in any format."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath

from stavemill.formats.abc.reader import read_abc, split_tunes
from stavemill.formats.converted import read_kern, read_mei
from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_FILE_BYTES, check_limit
from stavemill.formats.midi.reader import read_midi
from stavemill.formats.muspy_json import read_muspy_json
from stavemill.formats.sniffing import likely_suffix, sniff
from stavemill.formats.unread import describe_unread
from stavemill.formats.xml_scores import read_xml_score
from stavemill.score import Score
from stavemill.score.score import SourceFile

_NOTATION_SUFFIXES = (".musicxml", ".xml", ".mxl", ".mscz", ".mscx")
_OTHER_READERS = {
    ".mid": read_midi,
    ".midi": read_midi,
    ".kar": read_midi,
    ".rmi": read_midi,
    ".json": read_muspy_json,
    ".abc": read_abc,
    ".krn": read_kern,
    ".mei": read_mei,
}
SCORE_SUFFIXES = frozenset([*_NOTATION_SUFFIXES, *_OTHER_READERS])
"""The suffixes of the files that can be read."""


def read(path: str | os.PathLike[str]) -> Score:
    """Read a MusicXML, MuseScore, MIDI, MusPy JSON, ABC, **kern or MEI file, or raise `ScoreError`.

    Args:
        path: A local file. Its contents give the format, whatever its suffix.
    """
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            check_limit(size, MAX_FILE_BYTES, "bytes")
            data = file.read(size or MAX_FILE_BYTES + 1)  # a pipe has no size
    except OSError as error:
        raise ScoreError("unreadable_file", f"{error.strerror}. Check the path.", name) from error
    except ScoreError as error:
        raise ScoreError(error.reason, error.detail, name) from None
    return read_bytes(data, name).with_source(SourceFile(name, data))


def score_readers(path: Path) -> list[Callable[[], Score]]:
    """A function that reads each score of a file. Only an ABC tune book holds several."""
    tunes = []
    with suppress(OSError):  # `read` then gives the reason.
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            data = path.read_bytes()
            tunes = split_tunes(data) if format_suffix(data, path.name) == ".abc" else []
    if len(tunes) < 2:
        return [partial(read, path)]
    return [partial(_read_tune, tune, f"{path}#{number}") for number, tune in enumerate(tunes, 1)]


def _read_tune(tune: bytes, name: str) -> Score:
    return read_abc(tune, name).with_source(SourceFile(name, tune))


def format_suffix(data: bytes, name: str) -> str:
    """The suffix that chooses a file's reader: that of its contents, or its own if they do not say."""
    return likely_suffix(data) or PurePath(name).suffix.lower()


def read_bytes(data: bytes, name: str) -> Score:
    """Read a score from memory, or raise `ScoreError`.

    Args:
        data: A file's contents, which give the format.
        name: The file's name, which errors quote. Its suffix counts only if the contents are unclear.
    """
    suffix = format_suffix(data, name)
    try:
        # Several of these are zip or XML files, which would pass for MusicXML.
        if (unread := describe_unread([name])) and not sniff(data):
            raise ScoreError("unsupported_format", unread[0])
        if suffix not in SCORE_SUFFIXES:
            known = ", ".join(sorted(SCORE_SUFFIXES))
            raise ScoreError("unsupported_format", f"this kind of file is not read. Use one of {known}.")
        if not data:
            raise ScoreError("empty_file", "the file is empty. Export or download the score again.")
        check_limit(len(data), MAX_FILE_BYTES, "bytes")
        if suffix in _OTHER_READERS:
            return _OTHER_READERS[suffix](data, name)
        return read_xml_score(data)
    except ScoreError as error:
        if error.name:
            raise
        raise ScoreError(error.reason, error.detail, name) from error.__cause__
