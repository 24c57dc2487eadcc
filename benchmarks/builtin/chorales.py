"""JSB Chorales from the pretrained run, measured as `benchmarks.chorales` measures a run from scratch.

    python -m benchmarks.builtin.chorales --jsb Jsb16thSeparated.json --out DIR [--run RUN] [--steps N]

The run has heard other music, hymns among it, so the figure does not compare with those of models that had only
the training split.
"""

from tempfile import TemporaryDirectory

from benchmarks.builtin.common import new_parser
from benchmarks.chorales import print_losses
from benchmarks.experiment_data import chorales
from stavemill.dataset import open_dataset
from stavemill.train import run_training
from stavemill.train.scoring import held_out


def main():
    parser = new_parser(__doc__, "--jsb", "--out")
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    json_file = next(options.jsb.glob("Jsb16thSeparated.json"), options.jsb)
    path, cells = chorales(json_file, options.out, 9 if options.small else None)
    steps = 1 if options.small else options.steps
    settings = {"controls": "none", "dropout": 0.1, "batch_size": 4, "valid_every": 100, "valid_windows": 64}
    dataset = open_dataset(path)
    with TemporaryDirectory() as folder:
        run = run_training(f"{folder}/tuned", data=path, init=options.run, steps=steps, **settings)
        print_losses(run, dataset, cells)
        n_seen = len(dataset.songs("test")) - len(held_out(run, dataset, "test"))
    print(f"\nTest chorales that are versions of a song that {options.run} trained on: {n_seen}.")


if __name__ == "__main__":
    main()
