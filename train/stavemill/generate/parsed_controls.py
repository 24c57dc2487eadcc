"""What a request asks for, exactly: a tempo to the beat, a key with its mode, and the lanes of a plan."""

from dataclasses import dataclass

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.planning.options import (
    VOICES,
    Progression,
    parse_densities,
    parse_form,
    parse_progression,
    parse_ranges,
)
from stavemill.generate.request import Request
from stavemill.model.runs import Run
from stavemill.score import Key
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.controls import as_number, paces
from stavemill.tokenize.grid import METER_NAMES, Ints, nearest
from stavemill.tokenize.keys import key_signature
from stavemill.tokenize.vocabulary import loosely, typed_values

_SLOWEST, _FASTEST = 10, 1000
_USUAL_BARS = 16


@dataclass(frozen=True)
class ParsedControls:
    typed: dict[str, list[str]]
    controls: dict[str, list[str]]
    """Spelt as the model knows them."""
    instruments: list[str]
    """One for each part. For rewriting they are as typed, since they name the user's own parts."""
    key: Key | None
    exact_tempo: float | None
    voices: list[str]
    """Which of `VOICES` the parts of the instrument `voices` are."""
    progression: Progression
    densities: dict[str, str]
    ranges: dict[str, tuple[int, int]]
    form: str

    @classmethod
    def of(cls, run: Run, request: Request) -> "ParsedControls":
        typed = {name: typed_values(values) for name, values in request.controls.items()}
        own_parts = typed.get("instrument", []) if request.task == "rewrite" else []
        instruments, voices = ([], []) if own_parts else _voices_in(typed.get("instrument", []))
        if not run.settings.lanes and (asked := [*request.planned, *voices]):
            raise StavemillError(
                f"{run.path} has no lanes, so it cannot be asked for {asked[0]}. Leave that out, or train a new "
                "run with the fast recipe, on an encoding with bars."
            )
        if (
            request.task == "accompany"
            and run.settings.lanes
            and not voices
            and 1 < instruments.count("voices") <= 3
        ):
            voices = list(VOICES)[-instruments.count("voices") :]
        checked = run.vocabulary.check(typed | {"instrument": instruments})
        tempo = as_number(typed["tempo"][0]) if "tempo" in checked else None
        if tempo is not None and not _SLOWEST <= tempo <= _FASTEST:
            raise StavemillError(
                f"A tempo is from {_SLOWEST} to {_FASTEST:,} quarter notes a minute, not {tempo:g}."
            )
        key = key_signature(typed["key"][0], checked["key"][0]) if "key" in checked else None
        return cls(
            typed,
            checked,
            own_parts or checked.get("instrument", []),
            key,
            tempo,
            voices,
            [] if request.chords is None else parse_progression(request.chords),
            parse_densities(request.density),
            parse_ranges(request.ranges),
            "" if request.form is None else parse_form(request.form),
        )

    @property
    def key_number(self) -> int | None:
        """As in a plan. None if no key was asked for, or only a signature."""
        return self.key_near(12 * (self.key.mode == "minor")) if self.key and self.key.mode else None

    def key_near(self, key: int) -> int:
        """The key of that one's mode which has the signature asked for, if any was."""
        if self.key is None:
            return max(key, 0)
        return 12 + (7 * self.key.fifths + 9) % 12 if key >= 12 else 7 * self.key.fifths % 12

    def tempo_near(self, encoding: Encoding, token: int) -> int:
        """The index of the tempo that is nearest to a token's, among those that would do."""
        tokens = self.head_tokens(encoding).get(Kind.TEMPO, np.array([token]))
        return int(tokens[np.abs(tokens - token).argmin()]) - encoding.first[Kind.TEMPO]

    def bar_lengths(
        self, beats: int | None, bar_steps: int, beat_steps: int, usual_bars: int = 0
    ) -> list[int]:
        """The whole bars that fit into some beats. By default there are about 16, so that a progression ends."""
        if beats is not None:
            return [bar_steps] * (beats * beat_steps // bar_steps) or [beats * beat_steps]
        period = len(self.progression) or 1
        return [bar_steps] * (usual_bars or max(round(_USUAL_BARS / period), 1) * period)

    def head_tokens(self, encoding: Encoding) -> dict[Kind, Ints]:
        """The meters and the tempos that would do, where any was asked for."""
        indices = {}
        if "time_signature" in self.controls:
            indices[Kind.METER] = np.array([METER_NAMES.index(self.controls["time_signature"][0])])
        if self.exact_tempo:
            indices[Kind.TEMPO] = nearest(encoding.tempos, [self.exact_tempo])
        elif "tempo" in self.controls:
            indices[Kind.TEMPO] = np.flatnonzero(np.isin(paces(encoding), self.controls["tempo"]))
        return {kind: encoding.first[kind] + each for kind, each in indices.items()}


def _voices_in(names: list[str]) -> tuple[list[str], list[str]]:
    """The instruments with `voices` for each named voice, and those names. Beside another voice, a bass is one too."""
    known = {tuple(loosely(name)): name for name in VOICES}
    if any(tuple(loosely(name)) in known for name in names):
        known["bass",] = "bass-voice"
    found = [known.get(tuple(loosely(name))) for name in names]
    return ["voices" if voice else name for name, voice in zip(names, found, strict=True)], list(
        filter(None, found)
    )
