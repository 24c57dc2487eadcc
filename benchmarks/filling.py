"""Accompanying and rewriting held-out songs, and what training for it costs:

python -m benchmarks.filling --data DATASET --out DIR [--run RUN]
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from time import process_time

import numpy as np
import pyarrow.compute as pc

from stavemill.dataset import open_dataset
from stavemill.generate import Generator, Request, first_bar_number
from stavemill.inputs.layout import ANSWER_CUE, Infill
from stavemill.inputs.masking import mask
from stavemill.score import DRUMS, Score
from stavemill.tokenize.barred import Bars
from stavemill.train import open_run, run_training
from stavemill.train.batches import Windows
from stavemill.train.scoring import held_out, score_examples

TASKS = ("A part", "Four bars of a part", "Four bars")
GAP_BARS, FEWEST_NOTES = 4, 6
# Unisons, thirds, fourths, fifths and sixths, in any octave.
IS_CONSONANT = np.isin(np.arange(12), (0, 3, 4, 5, 7, 8, 9))


@dataclass(frozen=True)
class Case:
    """The whole bars of a window, a pitched part that plays in four of them, and those four."""

    bars: Bars
    score: Score
    part: int
    track: int
    gap: range


def draw_cases(run, dataset, songs, count):
    """At most one from each song."""
    encoding, rng, cases = run.encoding, np.random.default_rng(0), []
    windows = Windows(dataset, songs, run.layout, run.settings.context * 3 // 4, run.settings.context_beats)
    for song in range(len(songs)):
        music = windows.cut(song, rng.random()).music
        bars = encoding.read(music[:-1])
        n_bars = int(bars.head_bar[-1])
        if n_bars <= GAP_BARS or len(cases) == count:
            continue
        bars, first = bars.before(n_bars), int(rng.integers(1, max(n_bars - GAP_BARS, 2)))
        in_gap = (bars.note_bar >= first) & (bars.note_bar < first + GAP_BARS)
        parts, counts = np.unique(encoding.part_of_notes(bars.notes[in_gap]), return_counts=True)
        pitched = parts[(counts >= FEWEST_NOTES) & (parts // encoding.parts_per_sound != DRUMS)]
        if len(pitched) > 1:
            part, (score, tracks) = rng.choice(pitched), encoding.notes(encoding.write(bars))
            cases.append(Case(bars, score, part, tracks.tolist().index(part), range(first, first + GAP_BARS)))
    return cases


def examples(run, case, task):
    """The hidden notes after the given ones, after the given ones a bar early, and as a piece of their own."""
    encoding, layout, bars = run.encoding, run.layout, case.bars
    gap = range(bars.head_bar[-1] + 1) if task == "A part" else case.gap
    part = encoding.part_of_notes(bars.notes)
    hidden = np.isin(bars.note_bar, gap) & ((part == case.part) | (task == "Four bars"))
    masked = mask(encoding, bars, hidden, gap, False)
    given = bars.select(~hidden & (bars.note_bar > 0))
    given = given._replace(note_bar=given.note_bar - 1)
    early = encoding.write(given)
    missing = encoding.instruments_of(masked.parts)
    controls = {"instrument": encoding.instruments_of(np.unique(part))}

    def scoring_notes(example):
        # Bar lines and their heads are dictated, and only those that close a bar with notes say anything.
        music = example.music
        is_note = (music >= encoding.first[encoding.note_kinds[0]]) & (music < len(encoding.vocabulary))
        closes = np.append(False, encoding.ends_note[np.where(is_note, music, 0)][:-1])
        last_given = np.flatnonzero(music == layout.vocabulary.ids[ANSWER_CUE]).max(initial=-1)
        return example._replace(
            unscored=np.flatnonzero(~(is_note | closes) | (np.arange(len(music)) <= last_given))
        )

    def after(given):
        return scoring_notes(layout.window(controls, masked.missing, Infill(given, gap, missing)))

    plain = encoding.excerpt(masked.missing, encoding.cuts(masked.missing)[0][gap.start], len(masked.missing))
    return after(masked.given), after(early), scoring_notes(layout.window({"instrument": missing}, plain))


def fill(generator, case, task, request):
    """The ticks that were hidden, a sample, and its track of the case's part."""
    score = case.score
    edges = np.append(score.barlines, score.end_tick + 1)
    if task == "A part":
        others = score.select(score.track != case.track)
        instrument = score.select(score.track == case.track).instruments
        sample = generator.generate(replace(request, controls={"instrument": instrument}, accompany=others))[
            0
        ]
        return (0, edges[-1]), sample.score, len(score.tracks)
    bars = tuple(bar + first_bar_number(score) for bar in (case.gap[0], case.gap[-1]))
    parts = () if task == "Four bars" else [case.track]
    sample = generator.generate(replace(request, rewrite=score, bars=bars, parts=parts))[0]
    return edges[[case.gap.start, case.gap.stop]], sample.score, case.track


def between(score, ticks):
    return score.select((score.onset >= ticks[0]) & (score.onset < ticks[1]))


def note_f1(original, new):
    """A note is its track, its onset and its pitch."""
    true, found = (set(zip(each.track, each.onset, each.pitch, strict=True)) for each in (original, new))
    return 2 * len(true & found) / (len(true) + len(found))


def consonance(line, others):
    """Of the line's notes that start while other pitches sound: how many clash with none, and how many there are."""
    others = others.select(~others.is_drum)
    sounding = (others.onset <= line.onset[:, None]) & (line.onset[:, None] < others.onset + others.duration)
    clashes = sounding & ~IS_CONSONANT[(line.pitch[:, None] - others.pitch) % 12]
    return (sounding.any(axis=1) & ~clashes.any(axis=1)).sum(), sounding.any(axis=1).sum()


def line_of(score, track):
    return score.select(score.track == track)


def measure(generator, cases, task, request):
    run, f1, counts = generator.run, [], []
    bits = [
        score_examples(generator.model, generator.dtype, run.encoding, column).bits_per_note
        for column in zip(*(examples(run, case, task) for case in cases), strict=True)
    ]
    for index, case in enumerate(cases):
        ticks, score, track = fill(generator, case, task, replace(request, seed=index))
        original, line = between(case.score, ticks), between(line_of(score, track), ticks)
        if task == "Four bars":
            f1.append(note_f1(original, between(score, ticks)))
        else:
            f1.append(
                note_f1(line_of(original, case.track), replace(line, track=np.full(len(line), case.track)))
            )
        others, stranger = case.score.select(case.score.track != case.track), cases[index - 1]
        counts.append(
            [
                consonance(line, score.select(score.track != track)),
                consonance(line_of(original, case.track), others),
                consonance(between(line_of(stranger.score, stranger.track), ticks), others),
            ]
        )

    def shares(rows):
        consonant, heard = np.sum(rows, axis=0).T
        new, true, strange = consonant / np.maximum(heard, 1)
        return new, true, strange, (new - strange) / (true - strange)

    draws = np.random.default_rng(0).integers(0, len(cases), (1000, len(cases)))
    with np.errstate(all="ignore"):
        low, high = np.nanpercentile([shares(np.array(counts)[each])[3] for each in draws], (2.5, 97.5))
    cells = [*(f"{each:.2f}" for each in (*bits, np.mean(f1))), *(f"{each:.0%}" for each in shares(counts))]
    return f"| {task} | {len(cases)} | {' | '.join(cells)} ({low:.0%} to {high:.0%}) |"


def plain_bits(run, dataset, split):
    generator, size = Generator(run), (run.settings.context, run.settings.context_beats)
    windows = Windows(dataset, held_out(run, dataset, split), run.layout, *size).fixed(512)
    losses = score_examples(generator.model, generator.dtype, run.encoding, windows)
    return losses.bits_per_note


def cost(arguments, dataset):
    """Train by default, and then without filling for at least as long. Returns the first run."""

    def train(name, **settings):
        began = process_time()
        run = run_training(arguments.out / name, data=arguments.data, quiet=True, **settings)
        seconds, bits = process_time() - began, plain_bits(run, dataset, arguments.split)
        print(f"| {run.settings.fill:g} | {run.settings.steps:,} | {seconds:.0f} | {bits:.3f} |", flush=True)
        return run, seconds

    print("| `fill` | Steps | CPU seconds | Bits a note on plain windows |\n|---|---|---|---|")
    filling, seconds = train("filling", steps=10 if arguments.small else arguments.steps)
    _, plain_seconds = train("plain", steps=filling.settings.steps, fill=0.0)
    if plain_seconds < 0.97 * seconds and not arguments.small:
        train("plain-longer", steps=round(filling.settings.steps * seconds / plain_seconds), fill=0.0)
    return filling


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="A dataset in an encoding with bars.")
    parser.add_argument("--out", type=Path, help="Where the runs that measure the cost go.")
    parser.add_argument("--run", help="Measure this run, and train none.")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--split", default="test")
    parser.add_argument("--composer", default="", help="Only songs whose composer has this in the name.")
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--tasks", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--temperature", type=float, default=1.0)
    parser.add_argument("--guidance", type=float)
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    if not (arguments.run or arguments.out):
        parser.error("give --run or --out.")
    dataset = open_dataset(arguments.data)
    run = open_run(arguments.run) if arguments.run else cost(arguments, dataset)
    songs = held_out(run, dataset, arguments.split)
    songs = songs.filter(pc.match_substring(songs["composer"].fill_null(""), arguments.composer))
    cases = draw_cases(run, dataset, songs, 2 if arguments.small else arguments.cases)
    print(
        "\n| Hidden | Songs | Bits a note | Given notes a bar early | None given | Note F1 | Consonant "
        "| The original | Another song's | Gap closed |\n" + "|---" * 10 + "|"
    )
    generator, request = (
        Generator(run),
        Request(temperature=arguments.temperature, guidance=arguments.guidance),
    )
    for task in arguments.tasks if cases else ():
        print(measure(generator, cases, task, request), flush=True)


if __name__ == "__main__":
    main()
