"""Read and write scores."""

from typing import TYPE_CHECKING

from stavemill.common.exports import lazy_exports

if TYPE_CHECKING:
    from stavemill.formats.abc.reader import read_abc as read_abc
    from stavemill.formats.abc.reader import split_tunes as split_tunes
    from stavemill.formats.engraving.document import to_musicxml as to_musicxml
    from stavemill.formats.errors import ScoreError as ScoreError
    from stavemill.formats.midi.reader import read_midi as read_midi
    from stavemill.formats.midi.writer import to_midi as to_midi
    from stavemill.formats.muspy_json import read_muspy_json as read_muspy_json
    from stavemill.formats.muspy_json import to_muspy_json as to_muspy_json
    from stavemill.formats.piano_roll import piano_roll_png as piano_roll_png
    from stavemill.formats.reading import SCORE_SUFFIXES as SCORE_SUFFIXES
    from stavemill.formats.reading import read as read
    from stavemill.formats.reading import read_bytes as read_bytes
    from stavemill.formats.writing import FORMAT_SUFFIX as FORMAT_SUFFIX
    from stavemill.formats.writing import write as write

_MODULE_OF = {
    "FORMAT_SUFFIX": ".writing",
    "SCORE_SUFFIXES": ".reading",
    "ScoreError": ".errors",
    "piano_roll_png": ".piano_roll",
    "read": ".reading",
    "read_abc": ".abc.reader",
    "read_bytes": ".reading",
    "read_midi": ".midi.reader",
    "read_muspy_json": ".muspy_json",
    "split_tunes": ".abc.reader",
    "to_midi": ".midi.writer",
    "to_musicxml": ".engraving.document",
    "to_muspy_json": ".muspy_json",
    "write": ".writing",
}
__all__, __getattr__ = lazy_exports(__name__, _MODULE_OF)
