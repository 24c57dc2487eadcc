"""The sounds of a MuseScore instrument, and the capo that raises them."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stavemill.formats.notation.harmony import sounding_chord
from stavemill.formats.notation.places import by_place, times_of
from stavemill.formats.notation.programs import played_with, sound_or_piano, sung_sound
from stavemill.formats.notation.values import sounding_key
from stavemill.formats.notation.written import EPSILON, Change, Notes, Sound
from stavemill.formats.xml_tree import Node, bounded, fields_query, nodes_query, number, string_query

_MOST_FRETS = 36
_ORDINARY_PLAYING = ("normal", "natural", "open", "detache", "martele", "col_legno")
_instrument = fields_query(
    "useDrumset",
    "instrumentId",
    "trackName",
    "longName",
    "transposeDiatonic",
    "transposeChromatic, transposition",
)
_channels = nodes_query("Channel")
_channel = fields_query("@name", "program/@value")
_capo = fields_query("active", "fretPosition", "transposeMode")
_open_strings = nodes_query("string[apply='0']")
_string_number = string_query("normalize-space(@no)")
_note_string = string_query("normalize-space(string)")


@dataclass
class Instrument:
    sound: Sound = field(default_factory=Sound)
    channels: dict[str, Sound] = field(default_factory=dict)
    """Other ways of playing, such as "pizzicato" or "mute"."""
    interval: tuple[int, int] = (0, 0)
    """Diatonic and chromatic steps from written to sounding pitch."""

    def sound_for(self, technique: str) -> Sound | None:
        """None for a way of playing that changes nothing."""
        ordinary = self.sound if technique in _ORDINARY_PLAYING else None
        return self.channels.get(technique) or played_with(self.sound, technique) or ordinary


def read_instrument(
    node: Node, part_name: str, has_lyrics: Callable[[], bool], warnings: set[str]
) -> Instrument:
    is_drum, sound_id, *names, diatonic, chromatic = _instrument(node)
    if is_drum not in ("", "0"):
        return Instrument(Sound(0, True))
    programs = [(name, round(number(value, "program", -1))) for name, value in map(_channel, _channels(node))]
    channels = {name: Sound(program) for name, program in reversed(programs) if 0 <= program < 128}
    sound = channels.get(programs[0][0]) if programs else None
    sound = sound or sound_or_piano(warnings, sound_id, *names, part_name)
    interval = bounded(diatonic, "transposition", -127, 127), bounded(chromatic, "transposition", -127, 127)
    if voice := sung_sound(sound, sound_id, [*names, part_name], has_lyrics, warnings):
        return Instrument(voice, {}, interval)
    return Instrument(sound, channels, interval)


class Capo(NamedTuple):
    fret: int
    open_strings: tuple[str, ...] = ()
    """The strings that a partial capo leaves alone."""


def read_capo(node: Node) -> Capo:
    """A <Capo>, of MuseScore 4.1 or later. In its other modes, the stored pitches are already raised."""
    is_active, fret, mode = _capo(node)
    if is_active == "0" or mode not in ("", "0", "playback"):
        return Capo(0)
    return Capo(bounded(fret, "fret", 0, _MOST_FRETS, 1), tuple(map(_string_number, _open_strings(node))))


def text_capo(fret_id: str) -> Capo | None:
    """The capo in an older staff text, which counts from 1 for none. 0 leaves it as it is."""
    fret = bounded(fret_id, "fret", 0, _MOST_FRETS) - 1
    return Capo(fret) if fret >= 0 else None


def raise_by_capos(
    notes: Notes, note_nodes: list[Node], capos: list[Change], bar_starts: list[float]
) -> None:
    capos = sorted(capos, key=lambda change: change[:2])
    times = np.array(bar_starts)[notes["bar"]] + notes["offset"] + EPSILON
    in_force = np.searchsorted(times_of(capos, bar_starts), times).tolist()
    settings = [Capo(0), *(change.value for change in capos)]
    notes["pitch"] += np.array(
        [
            0 if string in settings[index].open_strings else settings[index].fret
            for index, string in zip(in_force, map(_note_string, note_nodes), strict=True)
        ],
        np.int32,
    )


def chords_under_capos(chords: list[Change], capos: list[Change]) -> list[Change]:
    """A guitarist's symbols name the shapes, which sound higher by the capo's fret."""
    capos = sorted(capos, key=by_place)
    frets = [0, *(capo.value.fret for capo in capos)]
    in_force = (frets[bisect_right(capos, by_place(symbol), key=by_place)] for symbol in chords)
    return [
        symbol._replace(value=sounding_chord(symbol.value, 0, fret))
        for symbol, fret in zip(chords, in_force, strict=True)
    ]


def keys_under_capos(keys: list[Change], capos: list[Change]) -> list[Change]:
    """The keys as they sound."""
    by_place = {}
    fifths, mode, fret = 0, None, 0
    for bar, offset, value, _ in sorted(keys + capos, key=lambda change: change[:2]):
        if isinstance(value, Capo):
            fret = value.fret
        else:
            fifths, mode = value
        by_place[bar, offset] = sounding_key(bar, offset, fifths, mode or "", 0, fret)
    return list(by_place.values())
