"""Read and write scores."""

from typing import TYPE_CHECKING

from stavemill.common.exports import lazy_exports

if TYPE_CHECKING:
    from stavemill.formats.abc.reader import read_abc as read_abc
    from stavemill.formats.abc.reader import split_tunes as split_tunes
    from stavemill.formats.audio import to_wav as to_wav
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

__all__, __getattr__ = lazy_exports(__name__)
