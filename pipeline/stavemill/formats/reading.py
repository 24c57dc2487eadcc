"""Read a score in any format."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath

from stavemill.formats.abc.reader import read_abc, split_tunes
from stavemill.formats.containers import unzip_score
from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_FILE_BYTES, check_limit
from stavemill.formats.midi.reader import read_midi
from stavemill.formats.musescore.reader import collect_musescore
from stavemill.formats.musicxml.reader import collect_musicxml
from stavemill.formats.muspy_json import read_muspy_json
from stavemill.formats.notation.perform import perform
from stavemill.formats.notation.written import WrittenScore
from stavemill.formats.xml_tree import parse_xml
from stavemill.score import Score

_NOTATION_SUFFIXES = (".musicxml", ".xml", ".mxl", ".mscz", ".mscx")
_OTHER_READERS = {
    ".mid": read_midi,
    ".midi": read_midi,
    ".kar": read_midi,
    ".json": read_muspy_json,
    ".abc": read_abc,
}
SCORE_SUFFIXES = frozenset([*_NOTATION_SUFFIXES, *_OTHER_READERS])


def read(path: str | os.PathLike[str]) -> Score:
    """Read a MusicXML, MuseScore, MIDI, MusPy JSON or ABC file, or raise `ScoreError`."""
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
    return read_bytes(data, name)


def score_readers(path: Path) -> list[Callable[[], Score]]:
    """A function that reads each score of a file. Only an ABC tune book holds several."""
    tunes = []
    with suppress(OSError):  # `read` then gives the reason.
        if path.suffix.lower() == ".abc" and path.stat().st_size <= MAX_FILE_BYTES:
            tunes = split_tunes(path.read_bytes())
    if len(tunes) < 2:
        return [partial(read, path)]
    return [partial(read_abc, tune, f"{path}#{number}") for number, tune in enumerate(tunes, 1)]


def read_bytes(data: bytes, name: str) -> Score:
    """Read a file's contents. The suffix of `name` gives the format, and errors quote the name."""
    suffix = PurePath(name).suffix.lower()
    try:
        if suffix not in SCORE_SUFFIXES:
            known = ", ".join(sorted(SCORE_SUFFIXES))
            raise ScoreError("unsupported_format", f"this kind of file is not read. Use one of {known}.")
        if not data:
            raise ScoreError("empty_file", "the file is empty. Export or download the score again.")
        check_limit(len(data), MAX_FILE_BYTES, "bytes")
        if suffix in _OTHER_READERS:
            return _OTHER_READERS[suffix](data, name)
        return perform(_collect_notation(data))
    except ScoreError as error:
        if error.name:
            raise
        raise ScoreError(error.reason, error.detail, name) from error.__cause__


def _collect_notation(data: bytes) -> WrittenScore:
    """The contents decide between the notation formats, since files are often renamed among them."""
    try:
        document = parse_xml(unzip_score(data) if data.startswith(b"PK") else data)
        root = document.document_element()
        if root.name() in ("score-partwise", "score-timewise"):
            return collect_musicxml(root)
        if root.name() == "museScore":
            return collect_musescore(root)
        raise ScoreError(
            "not_a_score", f"the XML holds <{root.name()[:40]}>, not a MusicXML or MuseScore score."
        )
    except UnicodeDecodeError as error:
        raise ScoreError(
            "malformed_xml", "the text is not in the encoding that the XML declares. Save it as UTF-8."
        ) from error
