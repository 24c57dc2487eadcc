"""Splice an edit into the user's own file, so that all else in it stays as it was."""

from collections.abc import Callable

from stavemill.formats.errors import ScoreError
from stavemill.formats.midi.splicing import splice_midi
from stavemill.formats.musicxml.splicing.splice import splice_musicxml
from stavemill.formats.reading import format_suffix
from stavemill.score import Score
from stavemill.score.edits import Edit

Splicer = Callable[[bytes, Score, Edit], bytes]
"""From a file's contents, the score that they hold and an edit, to the edited contents."""

_SPLICERS: dict[str, Splicer] = {".mid": splice_midi, ".musicxml": splice_musicxml, ".mxl": splice_musicxml}
"""By the suffix that chooses the file's reader."""


def splice(data: bytes, name: str, before: Score, edit: Edit) -> bytes:
    """The file with the edit made in it, or raise `ScoreError`."""
    try:
        splicer = _SPLICERS.get(format_suffix(data, name))
        if splicer is None:
            raise ScoreError("cannot_splice", "only MIDI and MusicXML files can be edited. Save it as one.")
        return splicer(data, before, edit)
    except ScoreError as error:
        raise ScoreError(error.reason, error.detail, name) from error.__cause__
