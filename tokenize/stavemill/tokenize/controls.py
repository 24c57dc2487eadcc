"""What a model can be asked for. A control is one entry of `CONTROLS`; everything else reads that table."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stavemill.score import Score, canonical_genre
from stavemill.score.instruments import canonical_instrument
from stavemill.score.scales import pitch_counts
from stavemill.tokenize.encoding import Encoding, Kind
from stavemill.tokenize.grid import METER_NAMES, TEMPOS, UNKNOWN, nearest
from stavemill.tokenize.keys import KEY_NAMES, fits_best, key_name
from stavemill.tokenize.windows import Window

_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)"
_PITCH_NAME = re.compile(
    r"[a-h](?:[#b♯♭]|is|e?s|sharp|flat)?(?:major|minor|maj|min|dim|aug|sus|add|dur|moll|m)?(?![a-z])"
)
_MOST_NUMBERS_APART, _NUMBER_CLASSES = 8, 5


@dataclass(frozen=True)
class Control:
    title: str
    hint: str
    """What to type, for help texts and forms."""
    token_prefix: str
    column: str | None
    """The catalog column that gives a song's values, through `label`."""
    label: Callable[[Any], str | None] = str
    of_window: Callable[[Encoding, Window], Sequence[str]] | None = None
    """Replaces the song's values, where a cut or a transposition can change them."""
    agrees: Callable[[str, Score], bool] | None = None
    """Whether a score has a value from start to end, where that can be read off its notes."""
    spell: Callable[[str], str] = str
    """Turns what a user types into a value."""
    fixed_values: Sequence[str] = ()
    opener: str | None = None
    """The token before the control's values."""
    takes_several: bool = False
    order: Sequence[str] = ()
    """How to list the values, where not by the alphabet."""
    min_songs: int = 1
    needs_bars: bool = False
    names_pitches: bool = False
    """Whether its values are keys or chords, which would be wrong for a transposed window."""


def _classes(names: Sequence[str], bounds: Sequence[float]) -> Callable[[float], str | None]:
    """Names a number's class. Zero, which the catalog's sources use for unknown, has none."""
    return lambda number: names[bisect_right(bounds, number)] if number > 0 else None


_RATINGS = ("low", "good", "top")
_POPULARITIES = ("low", "medium", "high", "top")
_PACES = ("very-slow", "slow", "moderate", "fast", "very-fast")
_tempo_class = _classes(_PACES, (60, 84, 112, 144))


def _tempo_label(quarters_per_minute: float) -> str:
    return str(_tempo_class(TEMPOS[int(nearest(TEMPOS, quarters_per_minute))]))


@cache
def paces(encoding: Encoding) -> list[str]:
    """The class of each of an encoding's tempos."""
    return [_tempo_label(tempo) for tempo in encoding.tempos]


def as_number(text: str) -> float | None:
    return float(text) if re.fullmatch(_NUMBER, text.strip()) else None


def _spell_tempo(text: str) -> str:
    number = as_number(text)
    return text if number is None else _tempo_label(number)


def _window_instruments(encoding: Encoding, window: Window) -> list[str]:
    return encoding.instruments_of(encoding.parts_in(window.tokens))


def _window_key(encoding: Encoding, window: Window) -> list[str]:
    # Music modulates without a new signature, and MIDI files often claim C major.
    if window.key == UNKNOWN:
        return []
    lowest = encoding.first[Kind.PITCH]
    counts = np.bincount(window.tokens, minlength=lowest + 128)[lowest : lowest + 128]
    return [KEY_NAMES[window.key]] if fits_best(window.key, counts) else []


def _window_meter(_: Encoding, window: Window) -> list[str]:
    return [] if window.meter == UNKNOWN else [METER_NAMES[window.meter]]


def _window_tempo(encoding: Encoding, window: Window) -> list[str]:
    classes = {paces(encoding)[tempo] for tempo in window.tempos}
    return list(classes) if len(classes) == 1 and UNKNOWN not in window.tempos else []


def _has_key(value: str, score: Score) -> bool:
    return fits_best(KEY_NAMES.index(value), pitch_counts(score))


def _has_meter(value: str, score: Score) -> bool:
    return {f"{meter.numerator}/{meter.denominator}" for meter in score.meters} == {value}


def _has_tempo(value: str, score: Score) -> bool:
    return {_tempo_label(tempo.quarters_per_minute) for tempo in score.tempos} == {value}


# In the order of the prefix.
CONTROLS = {
    "genre": Control(
        "Genre",
        "Such as jazz.",
        "tag",
        "genres",
        spell=canonical_genre,
        opener="start-of-tags",
        takes_several=True,
    ),
    "composer": Control("Composer", "One that the run learned.", "composer", "composer", min_songs=5),
    "rating": Control(
        "Rating", "low, good or top.", "rating", "rating", _classes(_RATINGS, (4, 4.7)), order=_RATINGS
    ),
    "popularity": Control(
        "Popularity",
        "low, medium, high or top.",
        "popularity",
        "n_views",
        _classes(_POPULARITIES, (100, 1e3, 1e4)),
        order=_POPULARITIES,
    ),
    "key": Control(
        "Key",
        'Such as "D minor".',
        "key",
        None,
        of_window=_window_key,
        agrees=_has_key,
        spell=key_name,
        fixed_values=KEY_NAMES,
        order=KEY_NAMES,
    ),
    "time_signature": Control(
        "Time signature",
        "Such as 3/4, for a waltz.",
        "time",
        "time_signature",
        lambda name: name if name in METER_NAMES else None,
        _window_meter,
        _has_meter,
        order=METER_NAMES,
        needs_bars=True,
    ),
    "tempo": Control(
        "Tempo",
        "very-slow, slow, moderate, fast, very-fast, or quarter notes a minute.",
        "pace",
        "tempo",
        _tempo_label,
        _window_tempo,
        _has_tempo,
        spell=_spell_tempo,
        order=_PACES,
        needs_bars=True,
    ),
    "instrument": Control(
        "Instrument",
        "Such as piano. A name given twice is two parts.",
        "program",
        "instruments",
        of_window=_window_instruments,
        spell=canonical_instrument,
        opener="start-of-program",
        takes_several=True,
    ),
}


RESERVED_NAMES = ("genre", "composer", "rating", "popularity", "key", "time_signature", "tempo", "instrument")
"""A dataset renames an own column that has one of these names. The list never grows: users may have a column with
the name of any later control, and for them the name goes on meaning that column."""


def is_own_column(name: str, columns: Collection[str]) -> bool:
    """Whether a control's name means one of the user's columns, for songs that have these `columns`."""
    return name not in CONTROLS or (name in columns and name not in RESERVED_NAMES)


def control_named(name: str, choices: Sequence[str] = (), is_own: bool = False) -> Control:
    """One of `CONTROLS`, or else the control of the user's own column, of which a run knows the `choices`."""
    if name in CONTROLS and not is_own:
        return CONTROLS[name]
    title, prefix = name.replace("_", " ").capitalize(), f"own:{name}:"
    spans = [re.fullmatch(f"({_NUMBER})(?: to ({_NUMBER}))?", choice) for choice in choices]
    if not choices or not all(spans):
        names_pitches = 2 * sum(map(_names_pitch, choices)) > len(choices)
        return Control(
            title, "One that the run learned.", prefix, name, _plain, spell=_plain, takes_several=True,
            names_pitches=names_pitches,
        )  # fmt: skip

    classes = sorted((float(span[1]), float(span[2] or span[1]), span[0]) for span in spans if span)
    names = [each for _, _, each in classes]
    borders = [(below[1] + above[0]) / 2 for below, above in pairwise(classes)]

    def label(value: object) -> str | None:
        if not isinstance(value, int | float):
            return _plain(value)
        return names[bisect_right(borders, value)] if isfinite(value) else None

    def spell(text: str) -> str:
        number = as_number(text)
        is_known = number is not None and classes[0][0] <= number <= classes[-1][1]
        return str(label(number)) if is_known else text

    return Control(title, "A number, or one of its classes.", prefix, name, label, spell=spell, order=names)


def _names_pitch(value: str) -> bool:
    """Whether a value starts with a key or a chord, as `f# minor`, `d dorian`, `a:min7` and `c-g-am` do."""
    return bool(_PITCH_NAME.match(value))


def _plain(value: object) -> str:
    return " ".join(str(value).lower().split())


def number_classes(values: ArrayLike) -> list[str]:
    """Classes such as `60 to 89.5`, of about as many values each. Their names are all that a run need store."""
    numbers = np.sort(np.asarray(values, np.float64))
    numbers = numbers[np.isfinite(numbers)]
    lows = distinct = np.unique(numbers)
    if len(distinct) > _MOST_NUMBERS_APART:
        lows = np.unique(numbers[np.arange(_NUMBER_CLASSES) * len(numbers) // _NUMBER_CLASSES])
        # Where nearly all the songs have one number, it is a class apart from the rest.
        lows = lows if len(lows) > 1 else distinct[:2]
    highs = np.append(distinct[distinct.searchsorted(lows[1:]) - 1], distinct[-1:])
    return [
        " to ".join(np.format_float_positional(end, trim="-") for end in sorted({low, high}))
        for low, high in zip(lows, highs, strict=True)
    ]
