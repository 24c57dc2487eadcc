"""The specification of a model's inputs, which each run stores so that later defaults cannot change its meaning."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from stavemill.tokenize import Encoding, Kind


class RecallKey(NamedTuple):
    """One list of recall, the model's n-gram cache: the tokens that followed earlier moments with this key."""

    same: tuple[str, ...]
    """The fields that must be equal at two moments."""
    reach: int
    """How many of the latest such moments the list holds."""


@dataclass(frozen=True)
class InputSpec:
    cues: tuple[str, ...]
    """Tokens that tell the model what to do with the music around them. It reads them, and never writes them."""
    fields: tuple[str, ...]
    """The fields of the state that are embedded and added to each token. Their rows lie in this order."""
    recall: tuple[RecallKey, ...]
    clock_beats: tuple[float, ...]
    """The periods, in quarter notes, of the rotary angles that follow musical time."""
    order: str = "time"
    """Of the notes in a bar: `time`, or `part` for one part after another."""
    lanes: tuple[str, ...] = ()
    """The fields that read the plan. With any, the controls are lanes too, and there is no prefix."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> InputSpec:
        values: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in stored.items()
        }
        values["recall"] = tuple(RecallKey(tuple(same), reach) for same, reach in stored["recall"])
        return cls(**values)

    def narrowed(
        self, encoding: Encoding, state: bool, recall: bool, clock: bool, order: str = "time"
    ) -> InputSpec:
        """Without what a run's settings turn off, and without the fields that its encoding has no tokens for."""
        unused = {"place": Kind.PART not in encoding.kinds, "velocity": Kind.VELOCITY not in encoding.kinds}
        return replace(
            self,
            fields=tuple(name for name in self.fields if state and not unused.get(name)),
            recall=self.recall if recall else (),
            clock_beats=self.clock_beats if clock else (),
            order=order,
        )


SPEC_ENTRIES = {field.name for field in fields(InputSpec)}

_PART = ("instrument", "place")
RELEASED = InputSpec(
    cues=("start-of-answer", "gap", "bars-left_1", "bars-left_2", "bars-left_3", "bars-left_4"),
    fields=(
        *("position", "instrument", "duration", "meter", "note", "cue", "section", "place", "part_pitch"),
        *(
            "velocity",
            "key",
            "note_degree",
            "part_degree",
            "sounding_low",
            "sounding_middle",
            "sounding_high",
        ),
        "note_end",
    ),
    recall=(
        RecallKey((), 64),
        RecallKey(_PART, 64),
        RecallKey((*_PART, "position"), 32),
        RecallKey((*_PART, "part_pitch"), 32),
        RecallKey((*_PART, "position", "part_pitch", "token"), 4),
        RecallKey(("token", "one_before", "two_before", "three_before"), 4),
    ),
    clock_beats=(0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 1024),
)
"""That of runs of format versions 1 and 2, which store none. It must never change."""

WITH_LANES = replace(
    RELEASED,
    cues=("start-of-answer", "gap"),
    fields=("tempo", *RELEASED.fields),
    lanes=(
        *("mode", "from_start", "to_end"),
        *(
            "chord_root",
            "chord_third",
            "chord_fifth",
            "chord_seventh",
            "chord_bass",
            "chord_left",
            "next_root",
        ),
        *("density", "notes_left", "pace", "bar_notes_left", "register", "loudness", "planned"),
    ),
)
"""That of a new run. One with `lanes = false` takes the released one, in which a prefix states the controls."""
