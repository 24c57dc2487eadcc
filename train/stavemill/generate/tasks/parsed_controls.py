"""What a request's controls ask for, exactly: a tempo to the beat, and a key with its mode."""

from dataclasses import dataclass

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.request import Request
from stavemill.model.runs import Run
from stavemill.score import Key
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.controls import as_number, paces
from stavemill.tokenize.grid import METER_NAMES, Ints, nearest
from stavemill.tokenize.keys import key_signature
from stavemill.tokenize.vocabulary import Controls, typed_values

_SLOWEST, _FASTEST = 10, 1000


@dataclass(frozen=True)
class ParsedControls:
    typed: dict[str, list[str]]
    controls: dict[str, list[str]]
    """Spelt as the model knows them."""
    instruments: list[str]
    """One for each part. For rewriting they are as typed, since they name the user's own parts."""
    key: Key | None
    exact_tempo: float | None

    @classmethod
    def of(cls, run: Run, request: Request, controls: Controls) -> "ParsedControls":
        typed = {name: typed_values(values) for name, values in controls.items()}
        own_parts = typed.get("instrument", []) if request.task == "rewrite" else []
        checked = run.vocabulary.check(typed | {"instrument": []} if own_parts else typed)
        tempo = as_number(typed["tempo"][0]) if "tempo" in checked else None
        if tempo is not None and not _SLOWEST <= tempo <= _FASTEST:
            raise StavemillError(
                f"A tempo is from {_SLOWEST} to {_FASTEST:,} quarter notes a minute, not {tempo:g}."
            )
        key = key_signature(typed["key"][0], checked["key"][0]) if "key" in checked else None
        return cls(typed, checked, own_parts or checked.get("instrument", []), key, tempo)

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
