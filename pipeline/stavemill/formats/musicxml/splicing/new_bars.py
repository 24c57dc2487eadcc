"""Add empty bars to the end of every part, for a continuation."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import TypeVar

from stavemill.formats.engraving.document import tempo_elements
from stavemill.formats.musicxml.splicing.document import remove, select
from stavemill.formats.musicxml.splicing.folding import WrittenBars
from stavemill.formats.musicxml.splicing.new_parts import key_element
from stavemill.formats.musicxml.splicing.parts import Part
from stavemill.formats.xml_tree import Node
from stavemill.score import Key, Meter, Score, Tempo
from stavemill.score.bars import full_bar_ticks
from stavemill.score.ticks import DEFAULT_TEMPO

Change = TypeVar("Change", Key, Meter, Tempo)
_FINAL_BARLINE = '<barline location="right"><bar-style>light-heavy</bar-style></barline>'


def add_bars(parts: Sequence[Part], before: Score, bars: WrittenBars, has_filler: bool) -> None:
    """Give each part the bars that it lacks, with their meters and keys, and move the final bar line.

    Args:
        parts: All of the document's.
        before: The score as it was, in the ticks of `bars`.
        bars: The old bars, then the new ones.
        has_filler: Whether the first new bar only completes a short last bar. It then has no number of its own.
    """
    score, n_old = bars.score, len(parts[0].measures)
    # After a da capo, what is in force on the page is not what was last played.
    page_end = int(bars.first_onsets[n_old - 1]) + bars.lengths[n_old - 1] - 1
    key, meter = _at(before.keys, page_end, Key(0, 0)), _at(before.meters, page_end, Meter(0, 4, 4))
    last_number = parts[0].measures[-1].attribute("number").value()
    number = int(last_number) if last_number.isdecimal() else n_old
    for part in parts:
        _remove_final_barline(part.measures[-1])

    for bar in range(n_old, len(bars.lengths)):
        onset, is_filler = int(bars.first_onsets[bar]), has_filler and bar == n_old
        new_key, new_meter = _at(score.keys, onset, key), _at(score.meters, onset, meter)
        number += not is_filler
        tag = f'number="X{number}"' if is_filler else f'number="{number}"'
        tag += ' implicit="yes"' if bars.lengths[bar] < full_bar_ticks(new_meter, score.resolution) else ""
        time = (
            f"<time><beats>{new_meter.numerator}</beats><beat-type>{new_meter.denominator}</beat-type></time>"
        )
        for part in parts:
            last = part.at(n_old - 1, inf)
            has_key = last.clef(1).sign != "percussion"
            changes = key_element(new_key, last.interval()) if has_key and new_key[1:] != key[1:] else ""
            changes += time if new_meter[1:] != meter[1:] else ""
            content = changes and f"<attributes>{changes}</attributes>"
            content += _FINAL_BARLINE if bar == len(bars.lengths) - 1 else ""
            part.node.append_move(part.document.parse(f"<measure {tag}>{content}</measure>"))
        key, meter = new_key, new_meter
    _add_tempos(parts[0], _at(before.tempos, page_end, Tempo(0, DEFAULT_TEMPO)), bars)


def _at(changes: Sequence[Change], tick: int, default: Change) -> Change:
    return next((change for change in reversed(changes) if change.tick <= tick), default)


def _remove_final_barline(measure: Node) -> None:
    for barline in select(measure, "barline[bar-style = 'light-heavy' and not(repeat)]"):
        remove([barline.child("bar-style") if len(select(barline, "*")) > 1 else barline])


def _add_tempos(part: Part, last: Tempo, bars: WrittenBars) -> None:
    score, n_old = bars.score, len(part.measures)
    start = int(bars.first_onsets[n_old])
    first = _at(score.tempos, start, last)._replace(tick=start)
    tempos = [first] * (first[1:] != last[1:]) + [tempo for tempo in score.tempos if tempo.tick > start]
    shift = int(bars.engraved.written[n_old]) - start
    on_page = replace(score, tempos=tuple(tempo._replace(tick=tempo.tick + shift) for tempo in tempos))
    measures, divisions = select(part.node, "measure"), part.at(n_old - 1, inf).divisions
    for bar, text in tempo_elements(on_page, bars.engraved).items():
        for direction in select(part.document.parse(f"<measure>{text}</measure>"), "*"):
            for offset in select(direction, "offset"):
                offset.text().set(f"{offset.text().as_int() * float(divisions) / score.resolution:.6f}")
            measures[bar].append_move(direction)


def join_filler(part: Part, filler: int, length: float) -> None:
    """Move the rests of a filler bar into the short bar before it, which is `length` quarter notes long."""
    last, source = part.measures[filler - 1 : filler + 1]
    timed = part.timed(filler - 1)
    music = [each for each in timed if each.name in ("note", "backup", "forward") and not each.in_chord]
    position = music[-1].offset + music[-1].length if music else 0.0
    for rest in select(last, "note/rest[@measure]"):
        rest.remove_attribute("measure")
    if distance := round((length - position) * part.before(filler).divisions):
        move = "forward" if distance > 0 else "backup"
        last.append_move(part.document.parse(f"<{move}><duration>{abs(distance)}</duration></{move}>"))
    for element in select(source, "*") + select(last, "barline[not(@location = 'left')]"):
        last.append_move(element)
    last.remove_attribute("implicit")
    remove([source])
