"""A MIDI file's bar lines: its own, others that fit its notes where those plainly do not, or none."""

import math
import re
from dataclasses import replace

import numpy as np

from stavemill.analysis.beat import (
    EXACT,
    GRID,
    PLACES,
    Floats,
    grid_fit,
    grid_shift,
    near,
    onset_shares,
    shares_of,
    shifted_fits,
)
from stavemill.analysis.downbeat import STEPS, Accents, beats_in_bar, downbeat_odds, find_accents
from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import check_bar_count
from stavemill.formats.midi.events import Ints
from stavemill.formats.midi.performances import follows_beat
from stavemill.score import Meter, Score, Tempo, regular_barlines
from stavemill.score.bars import bar_edges, bar_meters, full_bar_ticks
from stavemill.score.ticks import DEFAULT_TEMPO, SHIFTED_BEAT

GUESSED_METER = "guessed_meter"
_DEFAULT_METERS, _DEFAULT_TEMPOS = (Meter(0, 4, 4),), (Tempo(0, DEFAULT_TEMPO),)
_METER = re.compile(r"([1-9][0-9]?) ?/ ?(2|4|8|16)")
_FEWEST_NOTES = 24
_AT_BEAT = near(1, PLACES // 24)
"""What rounding to twelfths of a quarter note puts on the beat."""
_SLIGHT_LEAD, _CLEAR_LEAD = 1.5, 2.5
"""How many times more onsets another place has than the file's beat."""
_LEAST_FIT, _LEAST_FIT_AFTERWARDS = 0.78, 0.7
_LEAST_FIT_FOR_SMALL_SHIFT = 0.9
"""Players drag or rush by up to a 32nd note, but less evenly than this."""
_ODDS_FOR_OWN_LINE = 2.0
"""In doubt, the file's own beat or the nearest bar line is the likelier."""


def parse_bar_lines(text: str, name: str = "") -> str:
    """A user's word on a file's bar lines, as `with_beat` takes it."""
    word = text.strip().lower()
    if word in ("keep", "find", "none") or _METER.fullmatch(word):
        return word.replace(" ", "")
    detail = f"bar_lines is {text!r}. Write keep, find, none, or a meter such as 3/4."
    raise ScoreError("invalid_bar_lines", detail, name)


def with_beat(score: Score, bar_lines: str | None = None) -> Score:
    """The score with the bar lines that its notes have, or as a performance. No note moves."""
    asked = parse_bar_lines(bar_lines) if bar_lines else None
    if asked == "none":
        return _as_performance(score)
    if asked == "keep" or len(score) < (1 if asked else _FEWEST_NOTES):
        return score
    if asked:
        given = _METER.fullmatch(asked)
        return _barred_afresh(score, Meter(0, int(given[1]), int(given[2])) if given else None)

    shares = onset_shares(score)
    has_default_beat = score.meters in ((), _DEFAULT_METERS) and score.tempos in ((), _DEFAULT_TEMPOS)
    if not follows_beat(score, shares, has_default_beat):
        # A meter that changes at odd ticks scatters notes that do follow the file's quarter notes.
        if not follows_beat(score, shares_of(score.onset, score.resolution), has_default_beat):
            return _as_performance(score)
        return score
    if _has_no_bars(score):
        return _barred_afresh(score)
    if _misses_beat(score, shares):
        moved = _shifted(score, shares) if score.meters else _barred_afresh(score)
        # Parts that are late by different amounts fit no one grid.
        return moved if grid_fit(moved) >= _LEAST_FIT_AFTERWARDS else score
    return _marked_if_shifted(score, shares)


def _as_performance(score: Score) -> Score:
    meters = () if score.meters == _DEFAULT_METERS else score.meters
    return replace(
        score,
        meters=meters,
        tempos=() if score.tempos == _DEFAULT_TEMPOS else score.tempos,
        is_performance=True,
    )


def _has_no_bars(score: Score) -> bool:
    """Programs that know the beats and not the bars write 1/4."""
    return [meter[1:] for meter in score.meters] == [(1, 4)]


def _misses_beat(score: Score, shares: Floats) -> bool:
    """Whether the notes fit a grid whose beat is not the file's."""
    at_beat = shifted_fits(shares, _AT_BEAT)
    if at_beat.max() < _SLIGHT_LEAD * at_beat[0]:
        return False
    if at_beat.max() < _SLIGHT_LEAD * at_beat[PLACES // 2]:
        # Accents on the file's own half beat are syncopation. Just beside it, they were made on another grid.
        if near(STEPS, 2 * EXACT)[grid_shift(shares) % PLACES]:
            return False
    elif at_beat.max() < _CLEAR_LEAD * at_beat[0]:
        return False
    least_fit = _LEAST_FIT_FOR_SMALL_SHIFT if near(2, PLACES // 8)[at_beat.argmax()] else _LEAST_FIT
    by_chance = 1 / math.sqrt(len(score))
    return bool(shifted_fits(shares, GRID).max() >= min(least_fit + by_chance, 0.98))


def _ticks_to_grid(shares: Floats, resolution: int) -> int:
    """Where a line of the notes' grid lies. If that is one of the file's own but for rounding, it is that."""
    places = grid_shift(shares)
    twelfth = PLACES // STEPS
    is_on_own_grid = abs((places + twelfth // 2) % twelfth - twelfth // 2) <= EXACT
    return round((round(places / twelfth) * twelfth if is_on_own_grid else places) * resolution / PLACES)


def _barred_afresh(score: Score, given: Meter | None = None) -> Score:
    """Bars of one meter throughout: the one given, or else 3/4 or 4/4."""
    to_grid = _ticks_to_grid(shares_of(score.onset, score.resolution), score.resolution)
    accents = find_accents(score, score.onset - to_grid)
    meter = given or Meter(0, beats_in_bar(accents), 4)
    shifts, odds = _downbeats(accents, meter, score.resolution)
    shifts = (shifts + to_grid) % full_bar_ticks(meter, score.resolution)
    first = int(shifts[(odds + _ODDS_FOR_OWN_LINE * (shifts % score.resolution == 0)).argmax()])
    check_bar_count([meter], score.end_tick, score.resolution)
    barlines = first + regular_barlines([meter], score.end_tick - first, score.resolution)
    warnings = [SHIFTED_BEAT] if first % score.resolution else []
    return _rebarred(score, barlines, (meter,), warnings if given else [*warnings, GUESSED_METER])


def _shifted(score: Score, shares: Floats) -> Score:
    """The file's own meters, with every bar line moved alike, by up to half a bar."""
    edges = bar_edges(score)
    bar = edges.searchsorted(score.onset, "right") - 1
    (meter,) = bar_meters(score, score.onset[[len(score) // 2]])
    bar_ticks = full_bar_ticks(meter, score.resolution)
    # Setting the bars a whole bar apart makes up for any of another length.
    ticks, to_grid = score.onset - edges[bar] + bar * bar_ticks, _ticks_to_grid(shares, score.resolution)
    shifts, odds = _downbeats(find_accents(score, ticks - to_grid), meter, score.resolution)
    shifts = (shifts + to_grid + bar_ticks // 2) % bar_ticks - bar_ticks // 2
    shift = int(shifts[(odds + _ODDS_FOR_OWN_LINE * (np.abs(shifts) < score.resolution / 5)).argmax()])
    if abs(shift) <= score.resolution / (2 * STEPS):  # Rounding puts such notes on the beat as it is.
        return score
    moved = [each._replace(tick=max(each.tick + shift, 0)) for each in score.meters[1:]]
    meters = {each.tick: each for each in (score.meters[0]._replace(tick=0), *moved)}
    return _rebarred(score, edges + shift, tuple(meters.values()), [SHIFTED_BEAT])


def _marked_if_shifted(score: Score, shares: Floats) -> Score:
    """A file may have shifted its bar lines itself, with a first bar of no written length. stavemill's do."""
    odd_ticks = score.barlines[1:] % score.resolution
    is_written = not len(odd_ticks) or (odd_ticks[0] * 24 % score.resolution == 0)
    if is_written or (odd_ticks != odd_ticks[0]).any() or shares @ GRID < _LEAST_FIT:
        return score
    if _CLEAR_LEAD * (shares_of(score.onset, score.resolution) @ _AT_BEAT) > shares @ _AT_BEAT:
        return score
    (meter,) = bar_meters(score, score.barlines[1:2])
    later = [each for each in score.meters if each.tick > score.barlines[1]]
    return _rebarred(score, score.barlines, (meter._replace(tick=0), *later), [SHIFTED_BEAT])


def _downbeats(accents: Accents, meter: Meter, resolution: int) -> tuple[Ints, Floats]:
    """The tick of each step of a bar, and the log odds that it is the downbeat."""
    odds = downbeat_odds(accents, meter)
    return np.rint(np.arange(len(odds)) * resolution / STEPS).astype(np.int64), odds


def _rebarred(score: Score, barlines: Ints, meters: tuple[Meter, ...], warnings: list[str]) -> Score:
    return replace(
        score,
        barlines=np.append(0, barlines[(barlines > 0) & (barlines < score.end_tick)]),
        meters=meters,
        warnings=tuple(sorted({*score.warnings, *warnings})),
    )
