"""A dataset's songs as MidiTok's REMI tokens, so that a peer learns and is scored on the same notes."""

import numpy as np
from miditok import REMI, TokenizerConfig, TokSequence
from symusic import Score as SymusicScore

from stavemill.formats import read_midi, to_midi
from stavemill.inputs.layout import Example
from stavemill.score.bars import bar_edges
from stavemill.score.excerpts import excerpt
from stavemill.tokenize.windows import WINDOW_TOKENS


class Remi:
    def __init__(self):
        # Programs are written only where they change, which is REMI's shortest form.
        config = TokenizerConfig(
            pitch_range=(0, 127), beat_res={(0, 4): 12, (4, 16): 4}, num_velocities=8, drums_pitch_range=(0, 127),
            use_programs=True, program_changes=True, use_tempos=True, use_time_signatures=True,
            remove_duplicated_notes=False,
        )  # fmt: skip
        self.tokenizer = REMI(config)
        vocabulary = self.tokenizer.vocab
        self.start, self.bar = vocabulary["BOS_None"], vocabulary["Bar_None"]
        self.pitches = np.array([vocabulary[f"Pitch_{pitch}"] for pitch in range(128)])
        self.is_note = np.array([name.startswith("Pitch") for name in vocabulary])

    def encode(self, score):
        """No tokens for a score that it cannot hold, as in an odd meter."""
        try:
            return np.array(self.tokenizer.encode(SymusicScore.from_midi(to_midi(score))).ids, np.int64)
        except (KeyError, ValueError):
            return np.zeros(0, np.int64)

    def decode(self, tokens):
        return read_midi(self.tokenizer.decode(TokSequence(ids=list(map(int, tokens)))).dumps_midi())

    def window(self, song, random):
        """From a random bar, in a random key, as our own training windows are."""
        start = random.choice(np.flatnonzero(song == self.bar))
        moved = np.arange(len(self.is_note))
        moved[self.pitches] = self.pitches[(np.arange(128) + random.integers(-5, 7)).clip(0, 127)]
        return Example([self.start], moved[song[start : start + WINDOW_TOKENS - 1]])

    def passage(self, score, random):
        """As many whole bars as fit into a window, as a score and as an example. None if no bar does."""
        edges, found = bar_edges(score), None
        first = random.integers(max(len(edges) - 8, 1))
        for stop in edges[first + 1 : first + 17]:
            bars = excerpt(score, int(edges[first]), int(stop))
            tokens = self.encode(bars)
            if len(tokens) >= WINDOW_TOKENS:
                break
            if len(bars) and self.is_note[tokens].sum() == len(bars):
                found = bars, Example([self.start], tokens)
        return found
