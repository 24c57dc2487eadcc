"""Write a score as MusicXML 3.1, at sounding pitch and with nothing left to repeat."""

import math
import re
from html import escape
from itertools import cycle

import numpy as np

from stavemill.formats.engraving.measures import EngravedPart, engraved_parts, silent_part
from stavemill.formats.engraving.names import short_name, staff_names, usual_name
from stavemill.formats.engraving.page import page_defaults
from stavemill.formats.engraving.quantise import BASE_DIVISIONS, Bars, lay_bars
from stavemill.formats.engraving.spelling import bar_keys
from stavemill.formats.engraving.staves import Clef
from stavemill.formats.musicxml.harmony import harmony_content
from stavemill.score import Key, Score, Track
from stavemill.score.bars import full_bar_ticks
from stavemill.score.instruments import DRUM_NAMES
from stavemill.score.ticks import at_resolution, exact_resolution, with_lead_in

_PROLOGUE = (
    '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<!DOCTYPE score-partwise PUBLIC "-//Recordare//DTD MusicXML 3.1 Partwise//EN"'
    ' "http://www.musicxml.org/dtds/partwise.dtd">\n'
    '<score-partwise version="3.1">\n'
)
_FINAL_BARLINE = '<barline location="right"><bar-style>light-heavy</bar-style></barline>\n'
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DRUM_CHANNEL = 10
PITCHED_CHANNELS = [channel for channel in range(1, 17) if channel != _DRUM_CHANNEL]
_MARKED_TEMPO_CHANGE = 0.1
"""Smaller changes are played but not printed, or a performance would have a mark on every beat."""


def to_musicxml(score: Score) -> bytes:
    """A readable score that reads back to the same notes.

    A time that notation cannot express is written at the nearest one that it can, with the difference in
    the note's `attack` and `release` attributes.

    Args:
        score: Any score.
    """
    score = with_lead_in(score)
    score = at_resolution(score, math.lcm(exact_resolution(score), BASE_DIVISIONS))
    bars = lay_bars(score)
    keys = bar_keys(score, bars.played[:-1])
    parts = engraved_parts(score, bars, keys) or [silent_part(bars)]
    tracks = [part.track for part in parts]
    names = staff_names(tracks, is_sequenced=any(part.is_played for part in parts))
    listed = [
        _score_part(part, name, channel, is_named_on_every_line=len(parts) > 2)
        for part, name, channel in zip(parts, names, _channels(tracks), strict=True)
    ]
    pieces = [
        _PROLOGUE,
        _heading(score),
        page_defaults(sum(len(part.clefs) for part in parts)),
        "<part-list>\n",
        *listed,
        "</part-list>\n",
    ]
    tempos = tempo_elements(score, bars)
    harmonies = _harmony_elements(score, bars)
    measures = _measure_tags(bars)
    for part in parts:
        pieces.append(f'<part id="{part.id}">\n')
        attributes = _attribute_elements(part, bars, keys)
        for bar, notes in enumerate(part.bars):
            last = _FINAL_BARLINE if bar == len(part.bars) - 1 else ""
            pieces += (
                measures[bar],
                attributes.get(bar, ""),
                tempos.pop(bar, ""),
                harmonies.pop(bar, ""),
                notes,
                last,
                "</measure>\n",
            )
        pieces.append("</part>\n")
    pieces.append("</score-partwise>\n")
    return "".join(pieces).encode()


def _element(tag: str, text: str | None, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{escape(_NOT_XML.sub('', text), quote=False)}</{tag}>" if text else ""


def _heading(score: Score) -> str:
    title = " ".join((score.title or "").split()) or "Untitled"
    work = f"<work>{_element('work-title', title)}</work>\n"
    credits = _element("creator", score.composer, ' type="composer"') + _element("rights", score.copyright)
    encoding = "<encoding><software>stavemill</software></encoding>"
    return f"{work}<identification>{credits}{encoding}</identification>\n"


def _score_part(part: EngravedPart, name: str, channel: int, is_named_on_every_line: bool) -> str:
    listed = played = ""
    for number, track in part.instruments.items():
        text = DRUM_NAMES.get(number, f"Drum {number}") if track.is_drum else usual_name(track)
        midi = f"<midi-channel>{channel}</midi-channel><midi-program>{track.program + 1}</midi-program>"
        if track.is_drum:
            midi += f"<midi-unpitched>{number + 1}</midi-unpitched>"
        listed += f'<score-instrument id="{part.id}-I{number}">{_element("instrument-name", text)}</score-instrument>'
        played += f'<midi-instrument id="{part.id}-I{number}">{midi}</midi-instrument>'
    names = _element("part-name", name)
    if is_named_on_every_line:
        names += _element("part-abbreviation", short_name(name))
    if part.track.name not in ("", name):
        own = _element("miscellaneous-field", part.track.name, ' name="track-name"')
        names = f"<identification><miscellaneous>{own}</miscellaneous></identification>{names}"
    return f'<score-part id="{part.id}">{names}{listed}{played}</score-part>\n'


def _channels(tracks: list[Track]) -> list[int]:
    """A MIDI channel for each part, from 1. Where there are too few, parts with the same program share."""
    pitched = {index: track.program for index, track in enumerate(tracks) if not track.is_drum}
    users = pitched if len(pitched) > len(PITCHED_CHANNELS) else {index: index for index in pitched}
    channel_of = dict(zip(dict.fromkeys(users.values()), cycle(PITCHED_CHANNELS)))
    return [channel_of[users[index]] if index in users else _DRUM_CHANNEL for index in range(len(tracks))]


def _measure_tags(bars: Bars) -> list[str]:
    """A pickup is bar 0. A bar that is not as long as its meter is marked, so that no program pads it."""
    lengths = np.diff(bars.written).tolist()
    full = [full_bar_ticks(meter, bars.divisions) for meter in bars.meters]
    first_number = 0 if lengths[0] < full[0] else 1
    return [
        f'<measure number="{number}"' + (">\n" if length == expected else ' implicit="yes">\n')
        for number, (length, expected) in enumerate(zip(lengths, full, strict=True), first_number)
    ]


def _attribute_elements(part: EngravedPart, bars: Bars, keys: list[Key]) -> dict[int, str]:
    """The attributes element of each bar that needs one."""
    elements = {}
    for bar, (key, meter) in enumerate(zip(keys, bars.meters, strict=True)):
        changes = ""
        if not part.track.is_drum and (bar == 0 or key[1:] != keys[bar - 1][1:]):
            changes += f"<key><fifths>{key.fifths}</fifths>{_element('mode', key.mode)}</key>"
        if bar == 0 or meter[1:] != bars.meters[bar - 1][1:]:
            changes += (
                f"<time><beats>{meter.numerator}</beats><beat-type>{meter.denominator}</beat-type></time>"
            )
        if bar == 0:
            changes = f"<divisions>{bars.divisions}</divisions>{changes}{clef_elements(part.clefs)}"
        if bar in part.clef_changes:
            changes += clef_elements([part.clef_changes[bar]])
        if changes:
            elements[bar] = f"<attributes>{changes}</attributes>\n"
    return elements


def clef_elements(clefs: list[Clef]) -> str:
    elements = [f"<staves>{len(clefs)}</staves>"] if len(clefs) > 1 else []
    for number, (sign, line, octave) in enumerate(clefs, 1):
        shift = f"<clef-octave-change>{octave}</clef-octave-change>" if octave else ""
        elements.append(f'<clef number="{number}"><sign>{sign}</sign><line>{line}</line>{shift}</clef>')
    return "".join(elements)


def _harmony_elements(score: Score, bars: Bars) -> dict[int, str]:
    """The chord symbols of each bar that has any, each at the nearest twelfth of a quarter note."""
    symbols = [symbol for symbol in score.chords if symbol.tick < bars.played[-1]]
    in_bars, offsets = bars.place(np.array([symbol.tick for symbol in symbols], np.int64))
    step = bars.divisions // 12
    offsets = np.minimum(offsets + step // 2, np.diff(bars.written)[in_bars] - 1) // step * step
    elements: dict[int, str] = {}
    for (_, chord), bar, ticks in zip(symbols, in_bars.tolist(), offsets.tolist(), strict=True):
        offset = f'<offset sound="yes">{ticks}</offset>' if ticks else ""
        elements[bar] = elements.get(bar, "") + f"<harmony>{harmony_content(chord)}{offset}</harmony>\n"
    return elements


def tempo_elements(score: Score, bars: Bars) -> dict[int, str]:
    """The tempo changes of each bar that has any."""
    tempos = [tempo for tempo in score.tempos if tempo.tick < bars.played[-1]]
    places = bars.place(np.array([tempo.tick for tempo in tempos], np.int64))
    elements: dict[int, str] = {}
    marked_bar, marked = -1, 0.0
    for (_, qpm), bar, ticks in zip(tempos, *(place.tolist() for place in places), strict=True):
        offset = f'<offset sound="yes">{ticks}</offset>' if ticks else ""
        mark = "<words>\u00a0</words>"  # MuseScore prints a number in place of empty words
        if bar > marked_bar and abs(qpm - marked) > _MARKED_TEMPO_CHANGE * marked:
            marked_bar, marked = bar, qpm
            mark = f"<metronome><beat-unit>quarter</beat-unit><per-minute>{qpm:.0f}</per-minute></metronome>"
        elements[bar] = elements.get(bar, "") + (
            f'<direction placement="above"><direction-type>{mark}</direction-type>{offset}'
            f'<sound tempo="{np.format_float_positional(qpm, trim="-")}"/></direction>\n'
        )
    return elements
