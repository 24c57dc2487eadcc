"""The plan of a new piece: drawn from the run's sketches, or taken from a score that it is to be like."""

from itertools import cycle

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.planning.arrangement import Arrangement, Barring
from stavemill.generate.planning.drawing import roles_in
from stavemill.generate.planning.harmony import key_of_progression, looped, symbols_in_steps, transposed
from stavemill.generate.planning.planner import Planner
from stavemill.inputs.plan import NoteTable, commonest_key, read_plan, with_chords
from stavemill.inputs.sketches import SKETCH_BARS, Sketch
from stavemill.score import Score
from stavemill.score.ticks import with_lead_in
from stavemill.tokenize import Kind
from stavemill.tokenize.grid import METERS
from stavemill.tokenize.state import NONE

_MOST_UNASKED_PARTS = 24


def plan_new_piece(planner: Planner, random: np.random.Generator) -> Arrangement:
    request, asked, encoding = planner.request, planner.asked, planner.encoding
    key = asked.key_number
    if key is None and asked.progression and (suggested := key_of_progression(asked.progression)) != NONE:
        key = suggested
    heads = asked.head_tokens(encoding)
    meter = int(heads[Kind.METER][0]) if Kind.METER in heads else None
    sketch = planner.sketchbook.draw(planner.genres, asked.instruments, meter, key, request.beats, random)
    meter = (meter or sketch.meter) - encoding.first[Kind.METER]
    key = asked.key_near(sketch.key) if key is None else key

    form, bar_steps = asked.form or "A", int(encoding.meter_steps[meter])
    section = asked.bar_lengths(
        request.beats, bar_steps, encoding.steps_per_beat, SKETCH_BARS if asked.form else 0
    )
    pickup = [min(4 * encoding.steps_per_beat // METERS[meter][1], bar_steps)] if request.pickup else []
    barring = Barring.even([*pickup, *section * len(form)], meter, asked.tempo_near(encoding, sketch.tempo))
    arrangement = Arrangement(planner.layout, barring, range(len(barring.lengths)))
    bars, closes = arrangement.new_bars[len(pickup) :], request.ending is not False
    arrangement.bars["key"] = key
    planner.count_bars(arrangement, 1 - len(pickup), bars[-1] if closes else None)

    sections = [bars[start : start + len(section)] for start in range(0, len(bars), len(section))]
    _draw_band(planner, arrangement, sketch, sections, random)
    _draw_chords(planner, arrangement, sketch, form, sections, random)
    if pickup:
        _lead_in(arrangement)
    planner.finish(arrangement, closes, keeps_chords=bool(asked.progression))
    _bring_back(arrangement, form, sections)
    _set_apart(arrangement, form, sections)
    return arrangement


def _draw_band(
    planner: Planner,
    arrangement: Arrangement,
    sketch: Sketch,
    sections: list[range],
    random: np.random.Generator,
) -> None:
    instruments, bars = list(planner.asked.instruments), [bar for section in sections for bar in section]
    if instruments or not sketch.plan.playing["notes"].max() > 0:
        if not (instruments and planner.request.mask_instruments):
            instruments += planner.others_in(sketch, instruments, _MOST_UNASKED_PARTS)
        planner.seat(arrangement, instruments, planner.sketchbook.roles[sketch], bars, (), random)
        return
    # A band that nobody named keeps the sketch's rests too.
    playing = sketch.plan.playing[(sketch.plan.playing["notes"] > 0).any(axis=1)]
    scale = arrangement.beats[bars] * planner.encoding.steps_per_beat / planner.encoding.numbers[sketch.meter]
    for slot, part in enumerate(sketch.plan.parts.tolist()):
        cells = playing[np.arange(len(bars)) % len(playing), slot]
        cells["notes"] = np.ceil(cells["notes"] * scale)
        arrangement.cells(part)[bars] = cells


def _draw_chords(
    planner: Planner,
    arrangement: Arrangement,
    sketch: Sketch,
    form: str,
    sections: list[range],
    random: np.random.Generator,
) -> None:
    """Each letter of the form takes another sketch's chords, unless the user typed some."""
    key, edges, progression = int(arrangement.bars["key"][0]), arrangement.edges, planner.asked.progression
    if progression:
        is_whole_form = len(progression) > len(sections[0])
        for bars in [range(sections[0].start, sections[-1].stop)] if is_whole_form else sections:
            planner.lay_typed_chords(arrangement, bars)
        return
    meter, sketches = (
        planner.encoding.first[Kind.METER] + int(arrangement.barring.meters[0]),
        {form[0]: sketch},
    )
    for letter, bars in zip(form, sections, strict=True):
        if letter not in sketches:
            sketches[letter] = planner.sketchbook.draw(
                planner.genres, planner.asked.instruments, meter, key, None, random
            )
        its = sketches[letter]
        if its.meter == meter and its.key != NONE and its.key // 12 == key // 12:
            start, stop = int(edges[bars.start]), int(edges[bars.stop])
            period = len(its.plan.playing) * int(planner.encoding.numbers[meter])
            chords = looped(transposed(its.plan.chords, key - its.key), period, start, stop)
            arrangement.chords = with_chords(arrangement.chords, chords, start, stop)


def _lead_in(arrangement: Arrangement) -> None:
    """The highest part plays the pickup."""
    playing = [part for part, cells in arrangement.playing.items() if cells["notes"][1]]
    part = max(
        playing, key=lambda each: (not arrangement.is_drum(each), arrangement.playing[each]["register"][1])
    )
    cells = arrangement.playing[part]
    cells[0] = cells[1]
    cells["notes"][0] = 1


def _bring_back(arrangement: Arrangement, form: str, sections: list[range]) -> None:
    """A section repeats the first with its letter, in the bars whose chords are the same, and short of the close."""
    n_open = len(arrangement.bars) - (arrangement.last_chord is not None)
    for letter, bars in zip(form, sections, strict=True):
        for source, bar in zip(sections[form.index(letter)], bars, strict=True):
            if source < bar < n_open and np.array_equal(
                arrangement.chords_in(source), arrangement.chords_in(bar)
            ):
                arrangement.copies[bar] = source
                for cells in arrangement.playing.values():
                    cells[bar] = cells[source]


def _set_apart(arrangement: Arrangement, form: str, sections: list[range]) -> None:
    """A letter's first section contrasts with all that came before it."""
    for letter in set(form) - {form[0]}:
        for *earlier, bar in zip(*sections[: form.index(letter) + 1], strict=True):
            arrangement.contrasts[bar] = earlier


def plan_like(planner: Planner, model: Score, random: np.random.Generator) -> Arrangement:
    """That score's bars, keys, chords and parts, from its first note on. What the request says replaces them."""
    request, asked, encoding = planner.request, planner.asked, planner.encoding
    model = with_lead_in(model)
    table, _, signatures = encoding.tabulate(model)
    if not len(table.notes):
        raise StavemillError(f"The score to be like has no notes that the {encoding.name} encoding can hold.")
    notes = NoteTable.of(encoding, table)
    whole = Arrangement(
        planner.layout, Barring.of(encoding, table, signatures), range(notes.bar[0], notes.bar[-1] + 1)
    )
    plan = read_plan(encoding, notes, planner.layout.turns)
    whole.chords = plan.chords
    planner.enforce(whole, symbols_in_steps(encoding, model) if request.use_chords else [], whole.end)

    sources = _bars_within(whole, request.beats)
    barring = whole.barring.take(sources)
    if "tempo" in asked.controls:
        barring.tempos[:] = asked.tempo_near(encoding, encoding.first[Kind.TEMPO] + int(barring.tempos[0]))
    arrangement = Arrangement(planner.layout, barring, range(len(sources)))
    is_whole, own_key = sources == list(whole.new_bars), commonest_key(plan._replace(bars=plan.bars[sources]))
    key = asked.key_near(own_key) if asked.key_number is None else asked.key_number
    shift = 0 if own_key == NONE else (key + 3 * (key // 12)) - (own_key + 3 * (own_key // 12))
    arrangement.bars["key"] = key if "key" in asked.controls else plan.bars["key"][sources]
    first_chords = whole.plan().from_bar(0, whole.start).chords
    arrangement.chords = looped(transposed(first_chords, shift), whole.end - whole.start, 0, arrangement.end)
    arrangement.chords["is_enforced"] = arrangement.chords["root"] != NONE
    has_pickup = barring.lengths[0] < encoding.meter_steps[barring.meters[0]]
    planner.count_bars(arrangement, 1 - has_pickup, None if request.ending is False else len(sources) - 1)
    planner.lay_typed_chords(arrangement, arrangement.new_bars[int(has_pickup) :])

    if asked.instruments:
        roles = roles_in(encoding, plan, whole.beats)
        planner.seat(arrangement, asked.instruments, roles, list(arrangement.new_bars), (), random)
    else:
        for slot in np.flatnonzero(plan.playing["notes"][sources].any(axis=0)):
            arrangement.cells(int(plan.parts[slot]))[:] = plan.playing[sources, slot]
        _allow_own_ranges(planner, arrangement, notes)
    closes = not is_whole if request.ending is None else request.ending
    return planner.finish(arrangement, closes, keeps_chords=bool(asked.progression))


def _bars_within(whole: Arrangement, beats: int | None) -> list[int]:
    """The score's bars, round and round, as far as they fit into some beats. There is always one."""
    if beats is None:
        return list(whole.new_bars)
    bars, left = [], float(beats)
    for bar in cycle(whole.new_bars):
        if (left := left - whole.beats[bar]) < 0:
            break
        bars.append(bar)
    return bars or [whole.new_bars.start]


def _allow_own_ranges(planner: Planner, arrangement: Arrangement, notes: NoteTable) -> None:
    for part in arrangement.playing:
        limits, pitches = planner.limits_of(arrangement, part), notes.pitch[notes.part == part]
        lowest, highest = min(limits.lowest, int(pitches.min())), max(limits.highest, int(pitches.max()))
        arrangement.limits[part] = limits._replace(lowest=lowest, highest=highest)
