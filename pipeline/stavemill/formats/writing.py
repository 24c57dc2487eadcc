"""Write a score to a file, in the format that its suffix names."""

import os
from pathlib import Path

from stavemill.common import StavemillError, atomic_write
from stavemill.formats.audio import check_can_render_audio, to_wav
from stavemill.formats.midi.writer import to_midi
from stavemill.score import Score

FORMAT_SUFFIX = {"muspy": ".json", "midi": ".mid", "musicxml": ".musicxml", "png": ".png", "wav": ".wav"}
"""The suffix of each format that can be written."""
_SUFFIXES = (*FORMAT_SUFFIX.values(), ".midi", ".xml")
_OWN_SUFFIXES: dict[str | None, tuple[str, str]] = {
    "midi": (".mid", ".midi"),
    "musicxml": (".musicxml", ".xml"),
}


def check_can_write(suffix: str) -> None:
    """Refuse, before any work is done, a format that needs a program which is not installed."""
    if suffix.lower() == ".wav":
        check_can_render_audio()


def to_bytes(score: Score, suffix: str) -> bytes:
    """The contents of a file with this suffix."""
    # Some writers are imported only when they are used, so that MIDI needs nothing but NumPy.
    match suffix.lower():
        case ".mid" | ".midi":
            return to_midi(score)
        case ".wav":
            return to_wav(score)
        case ".json":
            from stavemill.formats.muspy_json import to_muspy_json

            return to_muspy_json(score)
        case ".musicxml" | ".xml":
            from stavemill.formats.engraving.document import to_musicxml

            return to_musicxml(score)
        case ".png":
            from stavemill.formats.piano_roll import piano_roll_png

            return piano_roll_png(score)
    raise ValueError(f"No format has the suffix {suffix!r}.")


def _edited_file(score: Score, suffix: str) -> bytes | None:
    if not (score.source and score.source.is_edited):
        return None
    from stavemill.formats.editing import own_format, spliced, unzipped

    is_own = suffix.lower() in _OWN_SUFFIXES.get(own_format(score.source), ())
    return unzipped(spliced(score)) if is_own else None


def write(score: Score, path: str | os.PathLike[str]) -> None:
    """Write MusPy JSON, MIDI, MusicXML, a piano roll or audio. The file is whole or absent, never half written.

    A sample that was made from a MIDI or MusicXML file is, in that format, the file with the edit made in it.

    Args:
        score: Any score.
        path: The file to write or replace. Its suffix gives the format.
    """
    path = Path(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise StavemillError(f"{path}: cannot write this kind of file. Use {', '.join(_SUFFIXES)}.")
    data = _edited_file(score, path.suffix) or to_bytes(score, path.suffix)
    with atomic_write(path) as partial:
        partial.write_bytes(data)
