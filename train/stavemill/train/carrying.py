"""Carrying a base's weights and sketches over to a run with other tokens: more controls, or another encoding."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from stavemill.inputs.fields import field_rows
from stavemill.inputs.layout import Layout
from stavemill.inputs.reader import Reader
from stavemill.inputs.sketches import Sketch
from stavemill.model.transformer import Transformer
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.grid import Ints, changes
from stavemill.tokenize.state import NONE

_IN_STEPS = (Kind.LENGTH, Kind.POSITION, Kind.DURATION)
_GRADED = (*_IN_STEPS, Kind.TEMPO, Kind.VELOCITY)


def counterparts(encoding: Encoding, other: Encoding) -> Ints:
    """By token of `encoding`: the token of `other` that means the same, or the nearest amount, or else `NONE`.

    Names will not do for times: `position_12` is the second beat in one encoding and a sixteenth in another.
    """
    ids = {token: index for index, token in enumerate(other.vocabulary)}
    found = np.array([ids.get(token, NONE) for token in encoding.vocabulary])
    for kind in (*_GRADED, Kind.INSTRUMENT):
        ours, theirs = (np.flatnonzero(each.kinds == kind) for each in (encoding, other))
        if len(ours) and len(theirs):
            scale = other.steps_per_beat / encoding.steps_per_beat if kind in _IN_STEPS else 1
            distances = np.abs(scale * encoding.numbers[ours, None] - other.numbers[theirs])
            is_near = (distances.min(axis=1) == 0) | (kind in _GRADED)
            found[ours] = np.where(is_near, theirs[distances.argmin(axis=1)], NONE)
    return found


def carry_weights(model: Transformer, base: Layout, weights: dict[str, Tensor]) -> None:
    """Give a new model its base's weights. A row that stands for something new keeps its random values."""
    layout = model.reader.layout
    music = counterparts(layout.encoding, base.encoding)
    added = [base.vocabulary.ids.get(token, NONE) for token in layout.vocabulary.tokens[len(music) :]]
    tokens, n_base_music = np.append(music, np.array(added, np.int64)), len(base.encoding.vocabulary)
    sources = {
        "embedding.weight": tokens,
        "head.weight": tokens,
        "fields.weight": _field_sources(model.reader, Reader(base), tokens),
        "latest.weight": np.ravel(
            [_moved(music, key * n_base_music) for key in range(len(base.spec.recall))]
        ),
    }
    for name, own in model.state_dict().items():
        source = sources.get(name, np.arange(min(len(own), len(weights[name]))))
        rows = np.flatnonzero(source != NONE)
        own[rows] = weights[name][source[rows]].to(own.dtype)


def _moved(rows: Ints, offset: int) -> Ints:
    return np.where(rows == NONE, NONE, rows + offset)


def _field_sources(reader: Reader, base: Reader, tokens: Ints) -> Ints:
    """By row of the fields' table: the base's row for the same value of the same field."""
    tables, base_rows = reader.tables, field_rows(base.layout)
    sources = np.full(tables.n_rows, NONE)
    for name, rows in field_rows(reader.layout).items():
        if name not in base_rows:
            continue
        values = np.arange(len(rows))
        if name in ("tokens", "planned"):
            values = tokens[values]
        elif name == "note_end":
            first, base_first = (each.layout.encoding.first[Kind.POSITION] for each in (reader, base))
            # 0 is no position, but says that the note outlasts the bar.
            values[1:] = np.maximum(tokens[first + values[1:]] - base_first, 1)
        sources[rows] = _moved(values, base_rows[name].start)
    if reader.layout.spec.lanes:
        offset = base.tables.first_control_row - base.tables.n_music
        sources[tables.first_control_row :] = _moved(tokens[tables.n_music :], offset)
    return sources


def carried_sketches(sketches: Sequence[Sketch], base: Encoding, encoding: Encoding) -> Iterator[Sketch]:
    """In the steps, tokens and parts of `encoding`, less those whose bars are too long for it."""
    assert isinstance(encoding, BarredEncoding)
    tokens = counterparts(base, encoding)
    for sketch in sketches:
        meter, tempo = tokens[[sketch.meter, sketch.tempo]].tolist()
        if encoding.numbers[meter] > encoding.max_bar_steps:
            continue
        sound, place = np.divmod(sketch.plan.parts, base.parts_per_sound)
        parts = sound * encoding.parts_per_sound + np.minimum(place, encoding.parts_per_sound - 1)
        is_apart = changes(parts)  # An encoding with one part for each sound takes the first.
        chords, playing = sketch.plan.chords.copy(), sketch.plan.playing[:, is_apart].copy()
        chords["start"] = chords["start"] * encoding.steps_per_beat // base.steps_per_beat
        if not len(encoding.velocities):
            playing["loudness"] = NONE
        plan = sketch.plan._replace(chords=chords, parts=parts[is_apart], playing=playing)
        yield replace(sketch, meter=meter, tempo=tempo, plan=plan)
