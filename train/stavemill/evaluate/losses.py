"""Held-out windows that hold the same notes for every run, whatever its controls, context or encoding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stavemill.dataset import Dataset
from stavemill.inputs.layout import Example
from stavemill.model.runs import Run, RunPath
from stavemill.score import Score
from stavemill.score.instruments import INSTRUMENT_OF_SOUND
from stavemill.tokenize import Encoding, Kind
from stavemill.tokenize.windows import WINDOW_BEATS, WINDOW_TOKENS, beats_for, window_at
from stavemill.train.batches import Windows

_WINDOWS_PER_SONG = 4


@dataclass(frozen=True)
class Span:
    """The most that a window holds."""

    tokens: int
    beats: int


@dataclass(frozen=True)
class SameWindows:
    by_run: dict[RunPath, list[Example]]
    song_of_window: list[int]

    @property
    def n_songs(self) -> int:
        return len(set(self.song_of_window))


def common_span(runs: Sequence[Run], context: int | None) -> Span:
    """The paper's window unless `context` gives another, and no more than every run can see."""
    tokens, beats = (context, beats_for(context)) if context else (WINDOW_TOKENS, WINDOW_BEATS)
    return Span(
        min(tokens, *(run.settings.context for run in runs)),
        min(beats, *(run.settings.context_beats for run in runs)),
    )


def same_windows(
    runs: Sequence[Run], datasets: Sequence[Dataset], songs: Sequence[pa.Table], span: Span, limit: int
) -> SameWindows:
    """At most `limit` windows. `songs` holds the same songs for each run, as rows of its dataset."""
    rows = np.random.default_rng(0).choice(len(songs[0]), min(limit, len(songs[0])), replace=False)
    count = min(limit, _WINDOWS_PER_SONG * len(rows))
    chosen = [its.take(rows) for its in songs]
    cutters = [
        Windows(dataset, its, run.layout, span.tokens, span.beats)
        for run, dataset, its in zip(runs, datasets, chosen, strict=True)
    ]
    by_run = [cutter.fixed(count) for cutter in cutters]
    music = {
        tuple(_sorted_pitches(run.encoding, each) for each in its)
        for run, its in zip(runs, by_run, strict=True)
    }
    if len(music) > 1 or any(run.encoding is not runs[0].encoding for run in runs):
        richest = max(range(len(runs)), key=lambda index: _detail(runs[index].encoding))
        passages = _passages(datasets[richest], chosen[richest], span, count)
        shared = [
            examples for song, passage in passages if (examples := _in_every_encoding(cutters, song, passage))
        ]
        by_run = [[examples[index] for examples in shared] for index in range(len(runs))]
    paths = [run.path for run in runs]
    return SameWindows(dict(zip(paths, by_run, strict=True)), [example.song for example in by_run[0]])


def _sorted_pitches(encoding: Encoding, example: Example) -> bytes:
    """What a window holds, in whatever order its run writes notes."""
    return np.sort(example.music[example.music >= encoding.first[Kind.PITCH]]).tobytes()


def _detail(encoding: Encoding) -> tuple[bool, int]:
    return encoding.keeps_bars, len(encoding.vocabulary)


def _passages(dataset: Dataset, songs: pa.Table, span: Span, count: int) -> Iterator[tuple[int, Score]]:
    """Each with its song's row. They are half a window long, as another encoding can take twice the tokens."""
    random = np.random.default_rng(0)
    places = songs.select(["shard", "row"]).to_pylist()
    for index in range(count):
        song = index * len(songs) // count
        window = window_at(
            dataset.tokenizer,
            *dataset.song_arrays(**places[song]),
            random.random(),
            span.tokens // 2,
            span.beats,
            whole_bars=True,
        )
        yield song, dataset.tokenizer.decode(window.tokens)


def _in_every_encoding(cutters: Sequence[Windows], song: int, passage: Score) -> list[Example]:
    """The passage, less the instruments that an encoding lacks. Empty if one would still lose a note."""
    for cutter in cutters:
        known = cutter.encoding.instrument_of_token
        passage = passage.select(np.isin(INSTRUMENT_OF_SOUND[passage.sound], known))
    if not len(passage):
        return []
    examples = [cutter.of_passage(song, passage) for cutter in cutters]
    is_whole = all(
        cutter.encoding.ends_note[example.music].sum() == len(passage) and example.n_inputs <= cutter.tokens
        for cutter, example in zip(cutters, examples, strict=True)
    )
    return examples if is_whole else []
