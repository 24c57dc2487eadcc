"""A piece being written. It can outgrow the model's window, which then slides along it."""

from dataclasses import replace

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.request import Request
from stavemill.generate.sampler import Row
from stavemill.model.runs import Run
from stavemill.score import INSTRUMENTS, Score
from stavemill.tokenize import STEPS_PER_BEAT, Encoding, Kind
from stavemill.tokenize.encoding import END_OF_SONG
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import Controls
from stavemill.tokenize.windows import WINDOW_BEATS, beats_for

# Shares of a window. No training window shows what follows its last bar, so it slides a little before that.
_SLIDE_AT, _KEPT = 7 / 8, 5 / 8


def opening_tokens(encoding: Encoding, prompt: Score | None) -> Ints:
    """A prompt's tokens, and a new bar or beat after them so that nothing is added to the prompt itself."""
    if prompt is None:
        return np.zeros(0, np.int64)
    song = encoding.encode(prompt)
    if not song.n_notes:
        raise StavemillError(
            f"The score to continue has no notes that the {encoding.name} encoding can hold."
        )
    tokens = song.tokens[1:-1].astype(np.int64)
    if encoding.keeps_bars:
        return np.append(tokens, encoding.first[Kind.BAR])
    end = max(
        encoding.cuts(tokens)[1][-1],
        encoding.to_steps(prompt.end_tick, prompt.resolution) + STEPS_PER_BEAT - 1,
    )
    return np.append(tokens, encoding.delay(np.array([encoding.first[Kind.BEAT]]), int(end)))


class Piece:
    def __init__(
        self,
        run: Run,
        prefix: list[int],
        opening: Ints,
        controls: Controls,
        request: Request,
        index: int,
    ) -> None:
        encoding = run.encoding
        self.encoding, self.prefix, self.tokens = encoding, prefix, opening
        self.context, self.window_steps = (
            run.settings.context,
            beats_for(run.settings.context) * STEPS_PER_BEAT,
        )
        self.random = np.random.default_rng([request.seed or 0, index])
        self.allowed = np.ones(len(encoding.vocabulary), np.bool_)
        self.allowed[END_OF_SONG] = request.beats is None
        if request.mask_instruments and controls.get("instrument"):
            asked = [INSTRUMENTS.index(name) for name in controls["instrument"]]
            self.allowed[encoding.instrument_tokens] = np.isin(encoding.instrument_of_token, asked)
        self.end_step = self._latest_cut_step() + (request.beats or WINDOW_BEATS) * STEPS_PER_BEAT
        self.window_step = 0

    def _latest_cut_step(self) -> int:
        return int(self.encoding.cuts(self.tokens)[1][-2]) if len(self.tokens) else 0

    @property
    def is_finished(self) -> bool:
        return END_OF_SONG in self.tokens[-1:] or self._latest_cut_step() >= self.end_step

    def next_row(self) -> Row:
        context = self.tokens
        if len(context):
            offsets, steps = self.encoding.cuts(context)
            recent = (steps[:-1] >= steps[-2] - _KEPT * self.window_steps) & (
                offsets[:-1] >= len(context) - _KEPT * (self.context - len(self.prefix))
            )
            can_open = recent & self.encoding.ends_note[context[offsets[1:] - 1]]
            can_open[-1] = True
            first = int(can_open.argmax())
            context, self.window_step = (
                self.encoding.excerpt(context, offsets[first], len(context)),
                int(steps[first]),
            )
        until = min(self.end_step - self.window_step, int(_SLIDE_AT * self.window_steps))
        return Row(self.prefix, context, self.allowed, until, self.random.random(self.context))

    def append(self, tokens: Ints) -> None:
        self.tokens = np.concatenate((self.tokens, self.encoding.delay(tokens, self.window_step)))

    def finish(self) -> tuple[Score, Ints]:
        """The music that starts before the time limit, and at least its first chord."""
        score = self.encoding.decode(self.tokens)
        end = max(self.end_step, int(score.onset[0]) + 1)
        score = score.select(score.onset < end)
        score = replace(score, barlines=score.barlines[score.barlines < min(end, score.end_tick)])
        tokens = self.encoding.encode(score).tokens.astype(np.int64)
        return self.encoding.decode(tokens), tokens
