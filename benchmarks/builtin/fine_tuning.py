"""100 steps from the pretrained run against 1,000 of a default run from scratch, on Lakh's artists N to Z.

    python -m benchmarks.builtin.fine_tuning --lakh DIR --out DIR [--pretraining DATASET] [--run RUN]

--pretraining is the dataset that `benchmarks.builtin.recipe` built, in which copies are looked for. Test songs that
are versions of its training songs are left out.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.builtin.common import new_parser, unseen_files
from benchmarks.experiment_data import linked, pipeline_build
from benchmarks.turns import hardware
from stavemill.common.tables import markdown_table
from stavemill.dataset import open_dataset
from stavemill.evaluate import Options
from stavemill.evaluate.distances import Distances
from stavemill.evaluate.estimates import format_estimate
from stavemill.evaluate.held_out import held_out_songs
from stavemill.evaluate.losses import common_span, same_windows
from stavemill.evaluate.pieces import describe_piece, describe_songs, tell_apart
from stavemill.evaluate.sampling import sample
from stavemill.evaluate.training_songs import measure_copying, training_songs_of
from stavemill.generate import Generator
from stavemill.train import open_run, run_training
from stavemill.train.scoring import score_examples


def baseline(lakh, out, n_files=4000, steps=1000):
    """The dataset and the run from scratch, which are kept for the next time."""
    data = out / f"unseen-{n_files}"
    if not (data / "manifests/full.json").exists():
        root, files = unseen_files(lakh)
        scores = linked(root, files[:n_files], out / "scores/unseen")
        pipeline_build(scores, "--labels-from", "{act}/{title}", "--split-by", "act", "--out", data)
    return data, run_training(f"{data}-scratch-{steps}", data=data, size="tiny", steps=steps)


def main():
    parser = new_parser(__doc__, "--lakh", "--out")
    parser.add_argument("--pretraining", type=Path)
    parser.add_argument("--samples", type=int, default=50)
    options = parser.parse_args()
    steps, n_samples, n_windows = (1, 1, 2) if options.small else (100, options.samples, 200)
    data, scratch = baseline(options.lakh, options.out, *((30, 2) if options.small else ()))
    base = open_run(options.run)
    with TemporaryDirectory() as folder:
        tuned = run_training(Path(folder, "tuned"), data=data, init=base.reference, steps=steps)
        runs = {
            "Pretrained": base,
            f"{steps:,} steps from it": tuned,
            f"{scratch.settings.steps:,} steps from scratch": scratch,
        }
        compare(runs, data, options.pretraining, n_samples, n_windows)


def compare(runs, data, pretraining, n_samples, n_windows):
    base, tuned, _ = opened = list(runs.values())
    held = held_out_songs(opened, data=data)
    dataset, songs = held.datasets[0], held.common[0]
    windows = same_windows(opened, held.datasets, held.common, common_span(opened, None), n_windows)
    real, distances = describe_songs(dataset, songs), Distances(run=base)

    rows, groups = [], []
    for name, run in runs.items():
        print(f"Sampling: {name}", file=sys.stderr)
        generator = Generator(run)
        losses = score_examples(generator.model, generator.dtype, run.encoding, windows.by_run[run.path])
        drawn = sample(generator, dataset, songs, {}, Options(n_samples=n_samples)).at_random
        groups.append(made := list(map(describe_piece, drawn.scores, drawn.borrowings)))
        distance = distances.between(made, real)
        rows.append(
            [
                name,
                f"{losses.bits_per_note:.3f}",
                format_estimate(tell_apart(made, real), 100),
                "-" if distance is None else f"{distance:.2f}",
            ]
        )
    rows.append(["Real test songs", *"---"])
    # Real songs are looked for among the same songs as the fine-tune's samples.
    training = [training_songs_of(run, []) for run in (*opened, tuned)]
    searched = [dataset, open_dataset(pretraining)] if pretraining else [dataset]
    copying = measure_copying([*groups, real], training, searched)
    for row, copied in zip(rows, copying, strict=True):
        row += [format_estimate(copied.share, 100), copied.n_songs_searched]
    print(f"\n{len(dataset.songs('train')):,} training songs, {len(songs)} test songs, {hardware()}\n")
    header = ["Run", "Bits a note", "Told apart (%)", "Fréchet", "Copied (%)", "Songs searched"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
