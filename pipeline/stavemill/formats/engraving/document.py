"""Write a score as MusicXML 3.1, at sounding pitch and with nothing left to repeat."""

import math
import re
from html import escape

import numpy as np

from stavemill.formats.engraving.measures import EngravedPart, engraved_parts, silent_part
from stavemill.formats.engraving.quantise import BASE_DIVISIONS, Bars, lay_bars
from stavemill.formats.engraving.spelling import bar_keys
from stavemill.formats.musicxml.harmony import harmony_content
from stavemill.score import Key, Score, Track
from stavemill.score.bars import full_bar_ticks
from stavemill.score.ticks import at_resolution, exact_resolution

_PROLOGUE = (
    '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<!DOCTYPE score-partwise PUBLIC "-//Recordare//DTD MusicXML 3.1 Partwise//EN"'
    ' "http://www.musicxml.org/dtds/partwise.dtd">\n'
    '<score-partwise version="3.1">\n'
)
_FINAL_BARLINE = '<barline location="right"><bar-style>light-heavy</bar-style></barline>\n'
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_SHORT_NAME = 12
_PAGE_MILLIMETRES = (210, 297, 15)
"""Width, height and margin."""
_MARKED_TEMPO_CHANGE = 0.1
"""Smaller changes are played but not printed, or a performance would have a mark on every beat."""


def to_musicxml(score: Score) -> bytes:
    """A readable score that reads back to the same notes.

    A time that notation cannot express is written at the nearest one that it can, with the difference in
    the note's `attack` and `release` attributes.

    Args:
        score: Any score.
    """
    score = at_resolution(score, math.lcm(exact_resolution(score), BASE_DIVISIONS))
    bars = lay_bars(score)
    keys = bar_keys(score, bars.played[:-1])
    parts = engraved_parts(score, bars, keys) or [silent_part(bars)]
    listed = [_score_part(part, is_named_on_every_line=len(parts) > 2) for part in parts]
    pieces = [
        _PROLOGUE,
        _heading(score),
        _page(sum(len(part.clefs) for part in parts)),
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


def _page(n_staves: int) -> str:
    """A4, with staves small enough for one line of all the parts to fit."""
    width, height, margin = _PAGE_MILLIMETRES
    # A staff takes three times its own height, with its ledger lines and marks, and the title takes two staves.
    staff_millimetres = max(2.0, min(7.0, (height - 2 * margin) / (3 * (n_staves + 2))))

    def tenths(tag: str, millimetres: float) -> str:
        return f"<{tag}>{40 * millimetres / staff_millimetres:.0f}</{tag}>"

    margins = "".join(tenths(f"{side}-margin", margin) for side in ("left", "right", "top", "bottom"))
    return (
        f"<defaults><scaling><millimeters>{staff_millimetres:.2f}</millimeters><tenths>40</tenths></scaling>"
        f"<page-layout>{tenths('page-height', height)}{tenths('page-width', width)}"
        f'<page-margins type="both">{margins}</page-margins></page-layout></defaults>\n'
    )


def _score_part(part: EngravedPart, is_named_on_every_line: bool) -> str:
    name, sound = part.track.name, _sound_name(part.track)
    short_name = _short_name(name, sound) if is_named_on_every_line else None
    listed = played = ""
    for number, track in part.instruments.items():
        text, midi = _sound_name(track), f"<midi-program>{track.program + 1}</midi-program>"
        if track.is_drum:
            text = f"Drum {number}"
            midi = f"<midi-channel>10</midi-channel>{midi}<midi-unpitched>{number + 1}</midi-unpitched>"
        listed += f'<score-instrument id="{part.id}-I{number}">{_element("instrument-name", text)}</score-instrument>'
        played += f'<midi-instrument id="{part.id}-I{number}">{midi}</midi-instrument>'
    names = _element("part-name", name or sound) + _element("part-abbreviation", short_name)
    return f'<score-part id="{part.id}">{names}{listed}{played}</score-part>\n'


def _sound_name(track: Track) -> str:
    return track.instrument.replace("-", " ").title()


def _short_name(name: str, sound: str) -> str:
    return next((text for text in (name, sound) if 0 < len(text) <= _LONGEST_SHORT_NAME), sound.split()[-1])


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
            changes = f"<divisions>{bars.divisions}</divisions>{changes}{_clef_elements(part)}"
        if changes:
            elements[bar] = f"<attributes>{changes}</attributes>\n"
    return elements


def _clef_elements(part: EngravedPart) -> str:
    elements = [f"<staves>{len(part.clefs)}</staves>"] if len(part.clefs) > 1 else []
    for number, (sign, line, octave) in enumerate(part.clefs, 1):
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
