"""Notes to tokens and back."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any

from stavemill.common import StavemillError
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.encoding import Encoding, Kind, Options, Song
from stavemill.tokenize.grid import STEPS_PER_BEAT
from stavemill.tokenize.paper import PaperEncoding

__all__ = ["DEFAULT_ENCODING", "ENCODINGS", "STEPS_PER_BEAT", "Encoding", "Kind", "Song", "get_encoding"]

_TODAYS_OPTIONS = {
    "ensemble": Options(durations="notated", parts_per_sound=16, velocity_levels=8),
    "performance": Options(
        steps_per_beat=48,
        durations="played",
        max_bar_beats=8,
        parts_per_sound=16,
        velocity_levels=32,
        whole_tempos=True,
        sustains=True,
    ),
    "compact": Options(),
    "paper": Options(),
}
ENCODINGS = tuple(_TODAYS_OPTIONS)
DEFAULT_ENCODING = "ensemble"


def get_encoding(name: str, options: Mapping[str, Any] | None = None) -> Encoding:
    """An encoding by its name.

    Args:
        name: One of `ENCODINGS`.
        options: Those that a dataset or a run has stored. By default, what the name means today.
    """
    if name not in ENCODINGS:
        raise StavemillError(f"There is no encoding called {name!r}. Choose from: {', '.join(ENCODINGS)}.")
    if options is None:
        return _make(name, _TODAYS_OPTIONS[name])
    if unknown := options.keys() - {field.name for field in fields(Options)}:
        raise StavemillError(
            f"This {name} encoding has the option {min(unknown)!r}, of a newer stavemill. Upgrade to use it."
        )
    return _make(name, Options(**options))


@cache
def _make(name: str, options: Options) -> Encoding:
    return PaperEncoding(name, options) if name == "paper" else BarredEncoding(name, options)
