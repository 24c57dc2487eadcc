"""The chords, key, melody and beat of score files, as plain values."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from stavemill.analysis.harmony import Harmony, find_harmony
from stavemill.analysis.summary import summarise
from stavemill.common.parallel import map_on_cores
from stavemill.common.text import as_text
from stavemill.formats.errors import ScoreError
from stavemill.pipeline.building.shards.facts import describe
from stavemill.pipeline.score_inputs import ScoreInput, find_inputs
from stavemill.score import Score
from stavemill.score.bars import bar_edges, first_bar_number
from stavemill.score.ticks import SHIFTED_BEAT


def analyze(sources: Sequence[str | os.PathLike[str]], from_notes: bool = False) -> Iterator[dict[str, Any]]:
    """For each score, what `pipeline analyze --format json` prints. One that fails has only `path` and `error`.

    Args:
        sources: Files, and folders of scores.
        from_notes: Pass over the files' own chord symbols.
    """
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    return filter(None, map_on_cores(partial(_analyze, from_notes), find_inputs(listed)))


def _analyze(from_notes: bool, item: ScoreInput) -> dict[str, Any] | None:
    path = as_text(str(item.source)) + (f"#{item.tune}" if item.tune else "")
    try:
        score = item.read()
        if not len(score):
            raise ScoreError("no_notes", "it has no notes to play.", path)
    except ScoreError as error:
        return None if item.is_other_data(error) else {"path": path, "error": as_text(str(error))}
    if from_notes:
        score = replace(score, chords=())
    harmony, edges, first_number = find_harmony(score), bar_edges(score).tolist(), first_bar_number(score)
    summary = summarise(score, harmony)
    melody = summary["melody_track"]
    is_shifted = SHIFTED_BEAT in score.warnings and len(score.barlines) > 1
    return {
        "path": path,
        "key": summary["estimated_key"],
        "melody_track": melody,
        "melody_name": None
        if melody is None
        else score.tracks[melody].name or score.tracks[melody].instrument,
        "time_signature": describe(score)["time_signature"],
        "grid_fit": summary["grid_fit"],
        "is_performance": score.is_performance,
        "beat_shift": _quarters(score, score.barlines[1] % score.resolution) if is_shifted else 0.0,
        "warnings": list(score.warnings),
        "has_chord_symbols": bool(score.chords),
        "progression": summary["progression"],
        "keys": list(_keys(score, harmony, edges, first_number)),
        "chords": list(_chords(score, harmony, edges, first_number)),
    }


def _quarters(score: Score, ticks: int) -> float:
    return round(int(ticks) / score.resolution, 4)


def _keys(score: Score, harmony: Harmony, edges: list[int], first_number: int) -> Iterator[dict[str, Any]]:
    bar = 0
    for key, bars in groupby(harmony.bar_key_names):
        n_bars = len(list(bars))
        yield {"bar": first_number + bar, "bars": n_bars, "beat": _quarters(score, edges[bar]), "name": key}
        bar += n_bars


def _chords(score: Score, harmony: Harmony, edges: list[int], first_number: int) -> Iterator[dict[str, Any]]:
    """Where no chord is in force there is a gap."""
    symbols = score.chords or harmony.chord_symbols()
    ends = [*(symbol.tick for symbol in symbols[1:]), edges[-1]]
    for (tick, chord), end in zip(symbols, ends, strict=False):
        if chord.pitch_classes and end > tick:
            yield {
                "bar": first_number + bisect_right(edges, tick) - 1,
                "beat": _quarters(score, tick),
                "beats": _quarters(score, end - tick),
                "name": chord.name,
                "pitch_classes": list(chord.pitch_classes),
            }
