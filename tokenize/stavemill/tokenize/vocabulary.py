"""A model's tokens: an encoding's, then those of its controls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from stavemill.common import StavemillError
from stavemill.tokenize.controls import CONTROLS, control_named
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

    def with_controls(self, choices: Controls) -> Vocabulary:
        """New tokens go at the end, so that fine-tuning only appends rows."""
        names = [START_OF_NOTES] if choices else []
        for name, values in choices.items():
            control = CONTROLS[name]
            names += [control.opener] if control.opener else []
            names += [f"{control.token_prefix}_{value}" for value in values]
        return Vocabulary(list(dict.fromkeys([*self.tokens, *names])), choices)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def _prefix_parts(self) -> list[tuple[str, list[int], dict[str, int]]]:
        return [
            (
                name,
                [self._ids[control.opener]] if control.opener else [],
                {value: self._ids[f"{control.token_prefix}_{value}"] for value in self.choices[name]},
            )
            for name, control in CONTROLS.items()
            if name in self.choices
        ]

    def prefix(self, controls: Controls, max_tokens: int = MAX_PREFIX_TOKENS) -> list[int]:
        """The tokens before the notes, as in the paper's Figure 2. Values without a token are left out."""
        if not self.choices:
            return [START_OF_SONG]
        tokens = [START_OF_SONG]
        for name, opener, ids in self._prefix_parts:
            if known := [ids[value] for value in controls.get(name, ()) if value in ids]:
                tokens += opener + sorted(known)
        return [*tokens[: max_tokens - 1], self._ids[START_OF_NOTES]]

    def check(self, controls: Controls) -> dict[str, list[str]]:
        """What a user asked for, spelt as the model knows it, or an error that lists the choices."""
        checked = {}
        for name, typed in controls.items():
            if not typed:
                continue
            control = control_named(name)
            words = name.replace("_", " ")
            if name not in self.choices:
                raise StavemillError(
                    f"This model has no {words} control. Its controls: {', '.join(self.choices) or 'none'}. "
                    f"Leave it out, or train a model with --controls {name}."
                )
            values = [str(typed)] if isinstance(typed, str | int | float) else list(map(str, typed))
            checked[name] = list(dict.fromkeys(self._spell(name, value) for value in values))
            if len(checked[name]) > 1 and not control.takes_several:
                raise StavemillError(f"Ask for one {words} at a time, not {' and '.join(values)}.")
        return checked

    def _spell(self, name: str, typed: str) -> str:
        spelt = CONTROLS[name].spell(typed.strip())
        if spelt in self.choices[name]:
            return spelt
        for choice in self.choices[name]:
            if _loosely(choice) == _loosely(spelt):
                return choice
        raise StavemillError(
            f"This model never saw the {name.replace('_', ' ')} {typed!r}. "
            f"Choose from: {'; '.join(self.choices[name])}."
        )


def _loosely(text: str) -> list[str]:
    return sorted(text.casefold().translate(str.maketrans("-_,", "   ")).split())
