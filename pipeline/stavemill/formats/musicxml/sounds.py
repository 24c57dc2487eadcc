"""Give each note of a MusicXML part its General MIDI sound, and each drum its key."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stavemill.formats.limits import MAX_PARTS, check_limit
from stavemill.formats.musicxml.elements import PLUCKED, UNPITCHED, instrument_code
from stavemill.formats.notation.programs import (
    guess_drum_key,
    guess_sound,
    kit_key,
    played_with,
    sound_or_piano,
    sung_sound,
)
from stavemill.formats.notation.written import Change, Sound, WrittenPart
from stavemill.formats.xml_tree import Node, boolean_query, fields_query, nodes_query, number

_DRUM_CHANNEL = "10"
_DRUM_KIT = Sound(0, True)
_score_instruments = nodes_query("score-instrument")
_midi_instruments = nodes_query("midi-instrument")
_instrument_changes = nodes_query("instrument-change")
_has_lyrics = boolean_query("measure/note/lyric")
_names = fields_query("@id", "instrument-sound", "instrument-name")
_midi = fields_query("@id", "midi-channel", "midi-program", "midi-unpitched")


@dataclass
class _ListedInstrument:
    names: tuple[str, ...]
    sound_id: str = ""
    channel: str = ""
    program: int | None = None
    drum_key: int | None = None


def _from_one(text: str, what: str) -> int | None:
    """MusicXML counts programs and keys from 1. Some exporters write 0 for none."""
    value = round(number(text, what))
    return value - 1 if 1 <= value <= 128 else None


def program_changes(sound: Node) -> dict[str, tuple[Sound, str]]:
    """The new sound of each instrument that a <sound> element changes, and its new sound id if any."""
    changes = {}
    sound_ids = {}
    for instrument_id, sound_id, _ in map(_names, _instrument_changes(sound)):
        sound_ids[instrument_id] = sound_id
        if guessed := guess_sound(sound_id):
            changes[instrument_id] = guessed, sound_id
    for instrument_id, channel, program_text, _ in map(_midi, _midi_instruments(sound)):
        program = _from_one(program_text, "program")
        if program is not None and channel != _DRUM_CHANNEL:
            changes[instrument_id] = Sound(program), sound_ids.get(instrument_id, "")
    return changes


def assign_sounds(
    part: WrittenPart, node: Node, score_part: Node | None, changes: list[Change], warnings: set[str]
) -> None:
    """Replace the instrument codes in the part's notes by indices into its sounds.

    Each of `changes` has the result of `program_changes` as its value.
    """
    instruments = _instruments(score_part, part.name)
    default_code = next(iter(instruments))
    notes = part.notes
    codes = notes["sound"].copy()
    used = sorted(set(codes.tolist())) if np.count_nonzero(codes) else [0]
    check_limit(len(used), MAX_PARTS, "instruments in one part")
    if len(used) > 1:
        places = {code: place for place, code in enumerate(instruments)}
        used.sort(key=lambda code: places.get(code & ~(UNPITCHED | PLUCKED), 0))
    part.sounds = []
    has_lyrics = partial(_has_lyrics, node)
    slots: dict[int, list[int]] = {}
    for slot, code in enumerate(used):
        own_code = code & ~(UNPITCHED | PLUCKED)
        own_code = own_code if own_code in instruments else default_code
        instrument = instruments[own_code]
        sound = _sound(instrument, bool(code & UNPITCHED), warnings if len(notes) else set())
        sound = sung_sound(sound, instrument.sound_id, instrument.names, has_lyrics, warnings) or sound
        if code & PLUCKED:
            sound = played_with(sound, "pizzicato") or sound
        part.sounds.append(sound)
        chosen = codes == code if len(used) > 1 else slice(None)
        notes["sound"][chosen] = slot
        if not sound.is_drum:
            slots.setdefault(own_code, []).append(slot)
        elif instrument.drum_key is not None:
            notes["pitch"][chosen] = instrument.drum_key
        elif code & UNPITCHED:
            warnings.add("guessed_drum")
            key = guess_drum_key(*instrument.names)
            notes["pitch"][chosen] = key or [kit_key(pitch) for pitch in notes["pitch"][chosen].tolist()]
    if all(sound.is_drum for sound in part.sounds):
        part.transpositions.clear()

    for bar, offset, new_sounds, _ in changes:
        for instrument_id, (sound, sound_id) in new_sounds.items():
            code = instrument_code(instrument_id)
            code = code if code in instruments else default_code
            instrument = instruments[code]
            instrument.sound_id = sound_id or instrument.sound_id
            sound = sung_sound(sound, instrument.sound_id, instrument.names, has_lyrics, warnings) or sound
            for slot in slots.get(code, ()):
                part.sound_changes.append(Change(bar, offset, part.sound_index(sound), slot))


def _instruments(score_part: Node | None, part_name: str) -> dict[int, _ListedInstrument]:
    instruments = {}
    if score_part is not None:
        for instrument_id, *names in map(_names, _score_instruments(score_part)):
            instruments[instrument_code(instrument_id)] = _ListedInstrument((*names, part_name), names[0])
        midi = list(map(_midi, _midi_instruments(score_part)))
        for instrument_id, channel, program, key in midi:
            code = instrument_code(instrument_id)
            if len(instruments) == len(midi) == 1:  # they belong together, even if their ids differ
                code = next(iter(instruments))
            instrument = instruments.setdefault(code, _ListedInstrument((part_name,)))
            instrument.channel = channel
            instrument.program = _from_one(program, "program")
            instrument.drum_key = _from_one(key, "drum key")
    return instruments or {0: _ListedInstrument((part_name,))}


def _sound(instrument: _ListedInstrument, is_unpitched: bool, warnings: set[str]) -> Sound:
    if instrument.drum_key is not None and (is_unpitched or instrument.channel == _DRUM_CHANNEL):
        return _DRUM_KIT
    if instrument.channel == _DRUM_CHANNEL:
        # Some exporters count channels straight through, and put the tenth flute among the drums.
        named = guess_sound(*instrument.names)
        if is_unpitched or named is None or named.is_drum:
            return _DRUM_KIT
    if is_unpitched and not instrument.program:
        return _DRUM_KIT
    if instrument.program is not None:
        return Sound(instrument.program)
    return sound_or_piano(warnings, *instrument.names)
