"""`train score` against the model's bare forward pass, and how well it finds a wrong note.

    python -m benchmarks.builtin.scoring --lakh DIR [--run RUN]

Times are CPU seconds, so set OMP_NUM_THREADS=1. Scoring counts loading the run, reading the files and all else.
"""

from itertools import islice
from time import process_time

import numpy as np
import torch

from benchmarks.builtin.common import new_parser, readable, unseen_files, unseen_scores, with_wrong_notes
from benchmarks.turns import hardware
from stavemill.common.tables import markdown_table
from stavemill.evaluate import score_files
from stavemill.evaluate.excerpts import middle
from stavemill.evaluate.files.scoring import OVERLAP
from stavemill.evaluate.song_model import SongModel
from stavemill.score.bars import bar_edges, first_bar_number
from stavemill.score.ticks import with_lead_in
from stavemill.train import open_run
from stavemill.train.scoring import scoring_groups


def cpu_seconds(work):
    began = process_time()
    work()
    return process_time() - began


def print_speed(run, files):
    model = SongModel(run)
    songs = [run.encoding.encode(score) for _, score in files]

    def bare(overlap):
        """The logits alone, of batches that are ready."""
        windows = ([each for _, each in model.covering(song, overlap)] for song in songs)
        runner = model.runner
        batches = [runner.pack(group) for its in windows for group in scoring_groups(runner, its)]
        with torch.no_grad():
            return cpu_seconds(
                lambda: all(
                    runner.model(each.inputs, runner.attend(each), runner.dtype) is not None
                    for each in batches
                )
            )

    def scoring():
        return cpu_seconds(lambda: score_files([path for path, _ in files], run, bars=True, progress=False))

    scoring()  # Compiles and warms up.
    whole, same, once = np.min([(scoring(), bare(OVERLAP), bare(0)) for _ in range(2)], axis=0)
    print(f"{len(files)} files, {sum(song.n_notes for song in songs):,} notes, {hardware()}\n")
    rows = [
        ("train score --bars", f"{whole:.2f}", ""),
        ("Forward pass over the same windows", f"{same:.2f}", f"{whole / same:.2f}"),
        ("Forward pass over each token once", f"{once:.2f}", f"{whole / once:.2f}"),
    ]
    print(markdown_table(["Work", "CPU seconds", "Scoring takes, times that"], rows), end="\n\n")


def print_wrong_notes(run, scores):
    """One pitched note is changed in 64 beats of each song. Bars are ranked with no sight of the original."""
    draw, spoilt, truths = np.random.default_rng(0), [], []
    for score in map(with_lead_in, map(middle, scores)):
        if len(pitched := np.flatnonzero(~score.is_drum)):
            note = draw.choice(pitched)
            spoilt.append(with_wrong_notes(score, [note], draw))
            truths.append(
                first_bar_number(score) + bar_edges(score).searchsorted(score.onset[note], "right") - 1
            )
    results, rows = score_files(spoilt, run, bars=True, progress=False), []
    for measure in ("bits_per_note", "worst_pitch_bits"):
        ranked = [sorted(each.bars, key=lambda bar: -getattr(bar, measure)) for each in results]
        found = [
            [truth in [bar.bar for bar in bars[:top]] for truth, bars in zip(truths, ranked, strict=True)]
            for top in (1, 3)
        ]
        rows.append((measure, *(f"{np.mean(each):.0%}" for each in found)))
    rows.append(
        ("chance", *(f"{np.mean([min(top / len(each.bars), 1) for each in results]):.0%}" for top in (1, 3)))
    )
    print(f"One wrong note in each of {len(results)} passages\n")
    print(markdown_table(["Bars ranked by", "Its bar is first", "In the first three"], rows))


def main():
    options = new_parser(__doc__, "--lakh").parse_args()
    run = open_run(options.run)
    print_speed(run, list(islice(readable(unseen_files(options.lakh)[1]), 1 if options.small else 5)))
    print_wrong_notes(run, unseen_scores(options.lakh, 3 if options.small else 100))


if __name__ == "__main__":
    main()
