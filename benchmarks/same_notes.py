"""Held-out passages written in both encodings, so that any two models are scored on exactly the same notes."""

from math import log

import numpy as np

from benchmarks.timed_runs import bits_per_note
from stavemill.dataset import open_dataset
from stavemill.inputs.layout import Example
from stavemill.score import PAPER_INSTRUMENTS
from stavemill.score.instruments import INSTRUMENT_OF_SOUND
from stavemill.tokenize import get_encoding
from stavemill.tokenize.windows import place_window

PAPER, COMPACT = get_encoding("paper"), get_encoding("compact")


class SameNotes:
    """Up to two passages of each song, with only the notes that the paper's encoding can hold.

    No model is told any control. A compact model also pays for bars, meter, tempo and exact programs.
    """

    def __init__(self, data, split, most_songs):
        dataset = open_dataset(data / "compact", "full")
        assert set(open_dataset(data / "paper", "full").songs("train")["id"].to_pylist()).isdisjoint(
            dataset.songs(split)["id"].to_pylist()
        )
        self.music, self.n_notes = {"paper": [], "compact": []}, 0
        for song in dataset.songs(split)[:most_songs].to_pylist():
            score = COMPACT.decode(dataset.song_arrays(song["shard"], song["row"])[0])
            score = score.select(INSTRUMENT_OF_SOUND[score.sound] < len(PAPER_INSTRUMENTS))
            tokens = COMPACT.encode(score).tokens
            starts = {
                place_window(COMPACT, tokens, where, 700)[0]: where for where in (0.25, 0.75) if len(score)
            }
            for where in starts.values():
                self._add(tokens, where)

    def _add(self, tokens, where):
        for room in range(700, 0, -50):
            compact = COMPACT.excerpt(tokens, *place_window(COMPACT, tokens, where, room))
            paper = PAPER.encode(COMPACT.decode(compact))
            if len(paper.tokens) <= 1024:
                break
        self.music["compact"].append(compact)
        self.music["paper"].append(PAPER.excerpt(paper.tokens, 1, len(paper.tokens) - 1))
        self.n_notes += paper.n_notes

    def examples(self, run):
        return [
            Example(run.vocabulary.prefix({}), np.asarray(music)) for music in self.music[run.encoding.name]
        ]

    def bits_per_note(self, nats):
        return nats / log(2) / self.n_notes

    def score(self, run):
        return bits_per_note(run, self.examples(run))
