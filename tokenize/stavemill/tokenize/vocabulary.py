"""A model's tokens: an encoding's, then those of its controls."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from stavemill.common import StavemillError
from stavemill.tokenize.controls import CONTROLS, Control, control_named, is_own_column
from stavemill.tokenize.encoding import START_OF_SONG

START_OF_NOTES = "start-of-notes"
MAX_PREFIX_TOKENS = 128

Controls = Mapping[str, Sequence[str]]
"""Values by the name of their control, such as `{"genre": ["folk"]}`."""


@dataclass(frozen=True)
class Vocabulary:
    tokens: Sequence[str]
    choices: Controls
    """The model's controls, with the values that its training data had."""
    own: Sequence[str] = ()
    """Those of the controls that are columns of the user's own."""

    def with_controls(self, choices: Controls, columns: Collection[str] = ()) -> Vocabulary:
        """For songs that have these `columns`. New tokens go at the end, so that fine-tuning only appends rows."""
        own = [name for name in choices if is_own_column(name, columns)]
        tokens = [START_OF_NOTES] if choices else []
        for name, values in choices.items():
            control = control_named(name, is_own=name in own)
            tokens += [control.opener] if control.opener else []
            tokens += [f"{control.token_prefix}_{value}" for value in values]
        return replace(self.with_tokens(tokens), choices=choices, own=own)

    def with_tokens(self, tokens: Iterable[str]) -> Vocabulary:
        return replace(self, tokens=list(dict.fromkeys([*self.tokens, *tokens])))

    @cached_property
    def controls(self) -> dict[str, Control]:
        return {name: control_named(name, values, name in self.own) for name, values in self.choices.items()}

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def _prefix_parts(self) -> dict[str, tuple[list[int], dict[str, int]]]:
        """Each control's opener and values, in the order of the prefix."""
        parts = {}
        for name in [*self.own, *CONTROLS]:
            if control := self.controls.get(name):
                ids = {value: self.ids[f"{control.token_prefix}_{value}"] for value in self.choices[name]}
                parts[name] = [self.ids[control.opener]] if control.opener else [], ids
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
        return [*tokens[: max_tokens - 1], self.ids[START_OF_NOTES]]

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
