"""Ordinary groups of instruments, for people who do not know which ones go together."""

from collections.abc import Collection
from typing import NamedTuple


class Lineup(NamedTuple):
    name: str
    genre: str
    instruments: tuple[str, ...]


LINEUPS = (
    Lineup("Solo piano", "pop", ("piano",)),
    Lineup("String quartet", "classical", ("violin", "violin", "viola", "cello")),
    Lineup("Rock band", "rock", ("electric-guitar", "electric-bass", "drums")),
    Lineup("Jazz trio", "jazz", ("piano", "bass", "drums")),
    Lineup("Folk duo", "folk", ("violin", "steel-string-guitar")),
    Lineup("Brass band", "world music", ("trumpet", "trombone", "tuba")),
    Lineup("Voice and piano", "classical", ("piano", "voices")),
    Lineup("Woodwinds", "soundtrack", ("oboe", "bassoon", "clarinet", "flute")),
)


def playable_lineups(instruments: Collection[str], keeps_parts_apart: bool = True) -> list[Lineup]:
    """The lineups whose pitched instruments a run knows. The paper's encoding plays them without drums."""
    lineups = []
    for lineup in LINEUPS:
        names = lineup.instruments if keeps_parts_apart else dict.fromkeys(lineup.instruments)
        if all(name in instruments or name == "drums" for name in names):
            lineups.append(lineup._replace(instruments=tuple(name for name in names if name in instruments)))
    return lineups
