"""Which tokens may come next. It is all tensor operations on tables, so it runs inside a CUDA graph."""

import numpy as np
import torch
from torch import Tensor

from stavemill.tokenize import STEPS_PER_BEAT, Encoding, Kind
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import MAX_PREFIX_TOKENS

_UNIT_SHARE = 0.78
"""A bar or beat is closed after this share of a window. So time always advances, and the last one fits the window."""

# A row's state: its node in the encoding's grammar; the step at which its bar or beat began; that unit's
# length; the meter's length; the lowest position still open; the unit's tokens so far; the notes so far.
NODE, ORIGIN, LENGTH, METER, POSITION, TOKENS, NOTES = range(7)
_FAR = 2**40
_NEXT_BAR = {Kind.BAR: "bar", Kind.END: "bar"}
_BAR_BODY = {Kind.POSITION: "first position", **_NEXT_BAR}
_NEW_SOUND = {Kind.INSTRUMENT: "instrument", Kind.KIT: "kit"}
_PITCHED = {Kind.DURATION: "duration", Kind.PITCH: "note"}
_DRUMMED = {Kind.DURATION: "drum duration", Kind.DRUM: "drum note"}
_BARRED = {
    "start": {Kind.BAR: "opening bar"},
    "opening bar": {Kind.METER: "opening meter"},
    "opening meter": {Kind.LENGTH: "opening length", Kind.TEMPO: "opening tempo"},
    "opening length": {Kind.TEMPO: "opening tempo"},
    "opening tempo": {Kind.POSITION: "first position"},
    "bar": {Kind.METER: "meter", Kind.LENGTH: "length", Kind.TEMPO: "tempo", **_BAR_BODY},
    "meter": {Kind.LENGTH: "length", Kind.TEMPO: "tempo", **_BAR_BODY},
    "length": {Kind.TEMPO: "tempo", **_BAR_BODY},
    "tempo": _BAR_BODY,
    "first position": {Kind.INSTRUMENT: "first instrument", Kind.KIT: "first kit"},
    "first instrument": {Kind.DURATION: "duration"},
    "first kit": {Kind.DURATION: "drum duration"},
    "position": {**_NEW_SOUND, **_PITCHED},
    "instrument": _PITCHED,
    "duration": {Kind.PITCH: "note"},
    "note": {Kind.POSITION: "position", **_NEW_SOUND, **_PITCHED, **_NEXT_BAR},
    "drum position": {**_NEW_SOUND, **_DRUMMED},
    "kit": _DRUMMED,
    "drum duration": {Kind.DRUM: "drum note"},
    "drum note": {Kind.POSITION: "drum position", **_NEW_SOUND, **_DRUMMED, **_NEXT_BAR},
}
_PAPER = {
    "start": {Kind.BEAT: "beat"},
    "beat": {Kind.POSITION: "position"},
    "position": {Kind.INSTRUMENT: "instrument"},
    "instrument": {Kind.PITCH: "pitch"},
    "pitch": {Kind.DURATION: "note"},
    "note": {Kind.BEAT: "beat", Kind.POSITION: "position", Kind.END: "note"},
}


class Grammar:
    def __init__(self, encoding: Encoding, device: torch.device, context: int, beats: int) -> None:
        self.encoding, self.max_unit_tokens = encoding, int(_UNIT_SHARE * (context - MAX_PREFIX_TOKENS))
        kinds, numbers = encoding.kinds, encoding.numbers
        nodes = list(_BARRED if encoding.keeps_bars else _PAPER)
        following = np.full((len(nodes), len(kinds)), -1)
        for node, edges in (_BARRED if encoding.keeps_bars else _PAPER).items():
            for kind, target in edges.items():
                following[nodes.index(node), kinds == kind] = nodes.index(target)
        is_beat, is_position = kinds == Kind.BEAT, kinds == Kind.POSITION
        opens_unit = is_beat | (kinds == Kind.BAR)
        legal = (following >= 0) & ~(is_beat & (numbers >= beats))
        legal[0] &= ~is_beat | (numbers == 0)
        closing = legal & (opens_unit | (kinds == Kind.END))
        crowded = np.where(closing.any(axis=1, keepdims=True), closing, legal)

        # Each token is legal only while low <= state < high, column by column.
        low, high = np.full((len(kinds), 7), -_FAR), np.full((len(kinds), 7), _FAR)
        high[is_beat, ORIGIN] = numbers[is_beat] * STEPS_PER_BEAT
        high[is_position, POSITION] = numbers[is_position] + 1
        low[is_position, LENGTH] = numbers[is_position] + 1
        low[kinds == Kind.END, NOTES] = 1

        # And it changes the state to keep * state + add, before the two cases in `advance`.
        keep, add = np.ones((len(kinds), 7), np.int64), np.zeros((len(kinds), 7), np.int64)
        add[:, TOKENS], add[:, NOTES] = 1, encoding.ends_note
        for tokens, column, values in (
            (is_beat, ORIGIN, numbers * STEPS_PER_BEAT),
            ((kinds == Kind.METER) | (kinds == Kind.LENGTH), LENGTH, numbers),
            (kinds == Kind.METER, METER, numbers),
            # The paper's encoding repeats a chord's position, and the compact one never does.
            (is_position, POSITION, numbers + 1 if encoding.keeps_bars else numbers),
            (opens_unit, POSITION, 0 * numbers),
            (opens_unit, TOKENS, 0 * numbers),
        ):
            keep[tokens, column], add[tokens, column] = 0, values[tokens]

        tables = (following, np.stack((legal, crowded)), low.T, high.T, keep, add, kinds == Kind.BAR)
        self.following, self.legal, self.low, self.high, self.keep, self.add, self.is_bar = (
            torch.tensor(np.ascontiguousarray(table), device=device) for table in tables
        )

    def start(self, rows: int) -> Tensor:
        state = torch.zeros(rows, 7, dtype=torch.int64, device=self.keep.device)
        if not self.encoding.keeps_bars:
            state[:, ORIGIN], state[:, LENGTH] = -STEPS_PER_BEAT, STEPS_PER_BEAT
        return state

    def allowed(self, state: Tensor) -> Tensor:
        """[rows, tokens]"""
        in_order = self.legal[(state[:, TOKENS] >= self.max_unit_tokens).long(), state[:, NODE]]
        columns = state[:, :, None]
        return in_order & ((columns >= self.low) & (columns < self.high)).all(dim=1)

    def advance(self, state: Tensor, tokens: Tensor) -> Tensor:
        after = torch.addcmul(self.add[tokens], self.keep[tokens], state)
        after[:, NODE] = self.following[state[:, NODE], tokens]
        if self.encoding.keeps_bars:
            is_bar = self.is_bar[tokens]
            after[:, ORIGIN] += is_bar * state[:, LENGTH]
            after[:, LENGTH] = torch.where(is_bar, state[:, METER], after[:, LENGTH])
        return after

    def after(self, contexts: list[Ints]) -> Tensor:
        """The state at the end of each context. Their own notes do not count."""
        state = self.start(len(contexts))
        rows = [torch.as_tensor(context) for context in contexts]
        padded = torch.nn.utils.rnn.pad_sequence(rows, padding_value=-1).to(state.device)
        for tokens in padded:
            state = torch.where(tokens[:, None] >= 0, self.advance(state, tokens), state)
        state[:, NOTES] = 0
        return state
