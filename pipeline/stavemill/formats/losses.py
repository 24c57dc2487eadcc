"""What a file holds that a `Score` does not, and that is therefore missing from a file in another format."""

import re
from collections.abc import Sequence

import numpy as np

from stavemill.formats.containers import unzip_score
from stavemill.formats.midi import chunks
from stavemill.formats.midi.events import read_events
from stavemill.formats.midi.synthesiser import WHEEL_CENTRE
from stavemill.formats.reading import format_suffix
from stavemill.score.score import SourceFile

# The elements of MusicXML, of MuseScore and of MEI.
_ELEMENTS = {
    "lyrics": "lyric Lyrics syl",
    "slurs": "slur Slur",
    "hairpins": "wedge HairPin hairpin",
    "articulations": "articulations fermata technical Articulation Fermata Fingering artic",
    "ornaments": "ornaments arpeggiate Ornament Trill Arpeggio trill mordent",
    "grace notes": "grace acciaccatura appoggiatura grace4 grace16 grace32 grace8after grace16after grace32after",
    "words": "words rehearsal StaffText SystemText RehearsalMark dir",
    "repeat signs": "repeat segno startRepeat endRepeat Jump",
    "transpositions": "transpose transposeChromatic",
    "tablature": "fret",
}
_NAME_OF_ELEMENT = {tag.encode(): name for name, tags in _ELEMENTS.items() for tag in tags.split()}
# MuseScore also uses these names for its settings, each of which has a name or holds text of its own.
_OPENING_TAG = re.compile(rb"<(%s)(?! name=)[\s/>]" % b"|".join(_NAME_OF_ELEMENT))

_ABC_FIELD = re.compile(rb"(?m)^\s*[A-Za-z+]:.*|%.*|\[[A-Za-z]:[^]\n]*]")
_ABC_LYRICS = re.compile(rb"(?m)^\s*[wW]:")
_ABC_QUOTED = re.compile(rb'"[^"\n]*"')
_ABC_SIGNS = {
    "slurs": re.compile(rb"\((?!\d)"),
    "ornaments": re.compile(rb"~|!(trill|turn|roll|\w*mordent|pralltriller)!"),
    "articulations": re.compile(rb"\.[_=^A-Ga-g\[]|!(accent|>|tenuto|fermata|upbow|downbow)!"),
    "grace notes": re.compile(rb"\{"),
    "repeat signs": re.compile(rb":[|:]"),
}

_KERN_NOT_MUSIC = re.compile(rb"(?m)^[!*=].*")
_KERN_SIGNS = {"slurs": rb"\(\d", "articulations": rb"[a-gA-G#-]['^~;]", "grace notes": rb"[a-gA-G#-]q"}

_MIX_CONTROLLERS = (chunks.VOLUME, 10, chunks.EXPRESSION, 91, 93)
_BANK_CONTROLLERS = (0, 32)
_MODULATION = 1
# A meta event's kind and length, then the start of its text. Karaoke files put their words in plain text events.
_MIDI_LYRIC = re.compile(rb"\xff\x05[\x01-\x7f] ?[^\0- ]|\xff\x01.@KMIDI", re.DOTALL)
_MIDI_MARKER = re.compile(rb"\xff\x06[\x01-\x7f][^\0- ]")


def unread_marks(source: SourceFile | None) -> list[str]:
    """The kinds of thing, such as "lyrics", that the file has and its `Score` lacks."""
    if source is None:
        return []
    match format_suffix(source.data, source.name):
        case ".mid":
            found = _of_midi(source.data)
        case ".abc":
            found = _of_abc(source.data)
        case ".krn":
            found = _of_kern(source.data)
        case ".json":
            found = {"lyrics": re.search(rb'"lyric"\s*:', source.data)}
        case _:
            xml = unzip_score(source.data) if source.data.startswith(b"PK") else source.data
            # Without its zero bytes, UTF-16 spells markup as ASCII does.
            names = {
                _NAME_OF_ELEMENT[tag] for tag in set(_OPENING_TAG.findall(bytes(xml).replace(b"\0", b"")))
            }
            found = {name: name in names for name in _ELEMENTS}
    return [name for name, is_there in found.items() if is_there]


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def _of_midi(data: bytes) -> dict[str, object]:
    events = read_events(chunks.split_file(data, set()).tracks, set())
    is_control = events.kind == chunks.CONTROL
    sent, not_zero = events.first[is_control], events.first[is_control & (events.second > 0)]
    return {
        "lyrics": _MIDI_LYRIC.search(data),
        "markers": _MIDI_MARKER.search(data),
        "mix": np.isin(sent, _MIX_CONTROLLERS).any(),
        "pitch bends": (events.second[events.kind == chunks.PITCH_BEND] != WHEEL_CENTRE >> 7).any(),
        "modulation": _MODULATION in not_zero,
        "sound banks": np.isin(not_zero, _BANK_CONTROLLERS).any(),
    }


def _of_abc(tune: bytes) -> dict[str, object]:
    music = _ABC_FIELD.sub(b"", tune)
    signs = _ABC_QUOTED.sub(b"", music)
    return {
        "lyrics": _ABC_LYRICS.search(tune),
        **{name: pattern.search(signs) for name, pattern in _ABC_SIGNS.items()},
        "words": any(quoted[1:2] in (b"_", b"^", b"<", b">", b"@") for quoted in _ABC_QUOTED.findall(music)),
    }


def _of_kern(data: bytes) -> dict[str, object]:
    has_lyrics = b"**text" in data or b"**silbe" in data
    music = _KERN_NOT_MUSIC.sub(b"", data)
    return {
        "lyrics": has_lyrics,
        **{name: re.search(pattern, music) for name, pattern in _KERN_SIGNS.items()},
        "repeat signs": b":|" in data,
    }
