"""A model's tokens: an encoding's, then those of its controls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stavemill.common import StavemillError
from stavemill.tokenize.controls import CONTROLS, Control, control_named
from stavemill.tokenize.encoding import START_OF_SONG

START_OF_NOTES = "start-of-notes"
MAX_PREFIX_TOKENS = 128
COUNTDOWN_BARS = 4
CUES = ("start-of-answer", "gap", *(f"bars-left_{count}" for count in range(1, COUNTDOWN_BARS + 1)))
"""Tokens that tell a model what to do with the music around them. It reads them, and never writes them."""

Controls = Mapping[str, Sequence[str]]
"""Values by the name of their control, such as `{"genre": ["folk"]}`."""


class Cues(NamedTuple):
    answer: int
    gap: int
    bars_left: tuple[int, ...]
    """For one bar left, two, and so on."""


@dataclass(frozen=True)
class Vocabulary:
    tokens: Sequence[str]
    choices: Controls
    """The model's controls, with the values that its training data had."""

    def with_controls(self, choices: Controls) -> Vocabulary:
        """New tokens go at the end, so that fine-tuning only appends rows."""
        names = [START_OF_NOTES] if choices else []
        for name, values in choices.items():
            control = control_named(name)
            names += [control.opener] if control.opener else []
            names += [f"{control.token_prefix}_{value}" for value in values]
        return Vocabulary(list(dict.fromkeys([*self.tokens, *names])), choices)

    def with_cues(self) -> Vocabulary:
        return Vocabulary(list(dict.fromkeys([*self.tokens, *CUES])), self.choices)

    @cached_property
    def controls(self) -> dict[str, Control]:
        return {name: control_named(name, values) for name, values in self.choices.items()}

    @cached_property
    def cues(self) -> Cues | None:
        if CUES[0] not in self._ids:
            return None
        answer, gap, *bars_left = (self._ids[name] for name in CUES)
        return Cues(answer, gap, tuple(bars_left))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def _prefix_parts(self) -> dict[str, tuple[list[int], dict[str, int]]]:
        """Each control's opener and values, in the order of the prefix."""
        parts = {}
        for name in [*(name for name in self.choices if name not in CONTROLS), *CONTROLS]:
            if control := self.controls.get(name):
                ids = {value: self._ids[f"{control.token_prefix}_{value}"] for value in self.choices[name]}
                parts[name] = [self._ids[control.opener]] if control.opener else [], ids
        return parts

    def token_of(self, control: str, value: str) -> int | None:
        return self._prefix_parts.get(control, ([], {}))[1].get(value)

    def prefix(self, controls: Controls, max_tokens: int = MAX_PREFIX_TOKENS) -> list[int]:
        """The tokens before the notes, as in the paper's Figure 2. Values without a token are left out."""
        if not self.choices:
            return [START_OF_SONG]
        tokens = [START_OF_SONG]
        for name, (opener, ids) in self._prefix_parts.items():
            if known := [ids[value] for value in controls.get(name, ()) if value in ids]:
                tokens += opener + sorted(known)
        return [*tokens[: max_tokens - 1], self._ids[START_OF_NOTES]]

    def answer_prefix(self, instruments: Sequence[str]) -> list[int]:
        """The tokens between the given notes and the missing ones, which those instruments play."""
        assert self.cues is not None
        tokens = (self.token_of("instrument", name) for name in instruments)
        return [self.cues.answer, *sorted(token for token in tokens if token is not None)]

    def in_order(self, name: str) -> list[str]:
        """A control's choices as a person would list them."""
        place = {value: index for index, value in enumerate(self.controls[name].order)}
        return sorted(self.choices[name], key=lambda value: place.get(value, 0))

    def check(self, controls: Controls) -> dict[str, list[str]]:
        """What a user asked for, spelt as the model knows it, or an error that lists the choices."""
        checked = {}
        for name, typed in controls.items():
            if not (values := typed_values(typed)):
                continue
            words, known = name.replace("_", " "), ", ".join(self.choices) or "none"
            if name not in self.choices and name not in CONTROLS:
                raise StavemillError(f"There is no control called {name!r}. This model's controls: {known}.")
            if name not in self.choices:
                raise StavemillError(
                    f"This model has no {words} control. Its controls: {known}. "
                    f"Leave it out, or train a model with --controls {name}."
                )
            spelt = [self._spell(name, value) for value in values]
            # An instrument named twice is two parts.
            checked[name] = spelt if name == "instrument" else list(dict.fromkeys(spelt))
            if len(checked[name]) > 1 and not self.controls[name].takes_several:
                raise StavemillError(f"Ask for one {words} at a time, not {' and '.join(values)}.")
        return checked

    def _spell(self, name: str, typed: str) -> str:
        spelt = self.controls[name].spell(typed.strip())
        if spelt in self.choices[name]:
            return spelt
        for choice in self.choices[name]:
            if loosely(choice) == loosely(spelt):
                return choice
        raise StavemillError(
            f"This model never saw the {name.replace('_', ' ')} {typed!r}. "
            f"Choose from: {'; '.join(self.in_order(name))}."
        )


def typed_values(typed: Iterable[object] | float | None) -> list[str]:
    """A control's values from Python, where one may stand alone and need not be text."""
    if typed is None or typed == "":
        return []
    return (
        list(map(str, typed)) if isinstance(typed, Iterable) and not isinstance(typed, str) else [str(typed)]
    )


def loosely(text: str) -> list[str]:
    return sorted(text.casefold().translate(str.maketrans("-_,", "   ")).split())
