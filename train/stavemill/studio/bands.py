"""Ordinary groups of instruments, for people who do not know which ones go together."""

from collections.abc import Collection
from typing import NamedTuple


class Band(NamedTuple):
    name: str
    genre: str
    instruments: tuple[str, ...]


BANDS = (
    Band("Solo piano", "pop", ("piano",)),
    Band("String quartet", "classical", ("violin", "violin", "viola", "cello")),
    Band("Rock band", "rock", ("electric-guitar", "electric-bass", "drums")),
    Band("Jazz trio", "jazz", ("piano", "bass", "drums")),
    Band("Folk duo", "folk", ("violin", "steel-string-guitar")),
    Band("Brass band", "world music", ("trumpet", "trombone", "tuba")),
    Band("Voice and piano", "classical", ("piano", "voices")),
    Band("Woodwinds", "soundtrack", ("oboe", "bassoon", "clarinet", "flute")),
)


def playable_bands(instruments: Collection[str], keeps_parts_apart: bool = True) -> list[Band]:
    """The bands whose pitched instruments a run knows. The paper's encoding plays them without drums."""
    bands = []
    for band in BANDS:
        names = band.instruments if keeps_parts_apart else dict.fromkeys(band.instruments)
        if all(name in instruments or name == "drums" for name in names):
            bands.append(band._replace(instruments=tuple(name for name in names if name in instruments)))
    return bands
