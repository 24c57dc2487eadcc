"""What a model can be asked for. A control is one entry of `CONTROLS`; everything else reads that table."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from stavemill.common import StavemillError
from stavemill.score import INSTRUMENTS, Score, canonical_genre
from stavemill.score.scales import pitch_counts
from stavemill.tokenize.encoding import Encoding, Kind
from stavemill.tokenize.grid import METERS, TEMPOS, UNKNOWN, nearest
from stavemill.tokenize.keys import KEY_NAMES, fits_best, key_name
from stavemill.tokenize.windows import Window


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
    """The token that opens a list. A control without one takes a single value."""
    min_songs: int = 1
    needs_bars: bool = False

    @property
    def takes_several(self) -> bool:
        return self.opener is not None


def _classes(names: Sequence[str], bounds: Sequence[float]) -> Callable[[float], str | None]:
    """Names a number's class. Zero, which the catalog's sources use for unknown, has none."""
    return lambda number: names[bisect_right(bounds, number)] if number > 0 else None


_tempo_class = _classes(("very-slow", "slow", "moderate", "fast", "very-fast"), (60, 84, 112, 144))
_TEMPO_CLASSES = [str(_tempo_class(tempo)) for tempo in TEMPOS]
_METER_NAMES = [f"{top}/{bottom}" for top, bottom in METERS]


def _tempo_label(quarters_per_minute: float) -> str:
    return _TEMPO_CLASSES[int(nearest(TEMPOS, quarters_per_minute))]


def _window_instruments(encoding: Encoding, window: Window) -> list[str]:
    sounding = encoding.instrument_of_token[window.counts[encoding.instrument_tokens] > 0]
    return [INSTRUMENTS[index] for index in sorted(set(sounding.tolist()))]


def _window_key(encoding: Encoding, window: Window) -> list[str]:
    # Music modulates without a new signature, and MIDI files often claim C major.
    lowest = encoding.first[Kind.PITCH]
    is_true = window.key != UNKNOWN and fits_best(window.key, window.counts[lowest : lowest + 128])
    return [KEY_NAMES[window.key]] if is_true else []


def _window_meter(_: Encoding, window: Window) -> list[str]:
    return [] if window.meter == UNKNOWN else [_METER_NAMES[window.meter]]


def _window_tempo(_: Encoding, window: Window) -> list[str]:
    classes = {_TEMPO_CLASSES[tempo] for tempo in window.tempos}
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
        "Genre", "Such as jazz.", "tag", "genres", spell=canonical_genre, opener="start-of-tags"
    ),
    "composer": Control("Composer", "One that the run learned.", "composer", "composer", min_songs=5),
    "rating": Control(
        "Rating", "low, good or top.", "rating", "rating", _classes(("low", "good", "top"), (4, 4.7))
    ),
    "popularity": Control(
        "Popularity",
        "low, medium, high or top.",
        "popularity",
        "n_views",
        _classes(("low", "medium", "high", "top"), (100, 1e3, 1e4)),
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
    ),
    "time_signature": Control(
        "Time signature",
        "Such as 3/4, for a waltz.",
        "time",
        "time_signature",
        lambda name: name if name in _METER_NAMES else None,
        _window_meter,
        _has_meter,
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
        spell=lambda text: _tempo_label(float(text)) if text.replace(".", "", 1).isdecimal() else text,
        needs_bars=True,
    ),
    "instrument": Control(
        "Instrument",
        "Such as piano.",
        "program",
        "instruments",
        of_window=_window_instruments,
        opener="start-of-program",
    ),
}
CONTROL_COLUMNS = tuple(control.column for control in CONTROLS.values() if control.column)


def control_named(name: str) -> Control:
    if name not in CONTROLS:
        raise StavemillError(f"There is no control called {name!r}. Choose from: {', '.join(CONTROLS)}.")
    return CONTROLS[name]


def agrees(control: str, value: str, score: Score) -> bool:
    judge = CONTROLS[control].agrees
    return judge is not None and judge(value, score)
