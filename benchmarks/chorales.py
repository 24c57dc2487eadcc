"""JSB Chorales on its official split, in nats for each voice and sixteenth:

python -m benchmarks.chorales --jsb Jsb16thSeparated.json --out DIR [--minutes N]

The tokens hold the grid without loss. Every token of every chorale is scored once, its end included.
No control is given.
"""

from benchmarks.experiment_data import chorales
from benchmarks.experiment_size import experiment_options
from benchmarks.turns import hardware
from stavemill.dataset import open_dataset
from stavemill.model.hardware import pick_device, pick_dtype
from stavemill.train import run_training
from stavemill.train.batches import Windows
from stavemill.train.scoring import score_examples

SETTINGS = {
    "controls": "none",
    "fill": 0.5,
    "layers": 3,
    "dropout": 0.2,
    "learning_rate": 6e-3,
    "weight_decay": 0.6,
    "batch_size": 4,
    "first_window": 256,
    "valid_windows": 64,
}
"""Chosen on the validation split. Filling shows each chorale in many orders, so the model learns fewer by heart."""


def main():
    options = experiment_options(__doc__, "jsb")
    json_file = next(options.jsb.glob("Jsb16thSeparated.json"), options.jsb)
    path, cells = chorales(json_file, options.out, 9 if options.small else options.files)
    steps = options.steps
    run = run_training(
        f"{path}-{options.size}-{steps}",
        data=path,
        size=options.size,
        steps=steps,
        growth_steps=steps // 5,
        **SETTINGS,
    )
    print_losses(run, open_dataset(path), cells)


def print_losses(run, dataset, cells):
    device = pick_device()
    model = run.load_model(device, dtype := pick_dtype(device))
    print(f"{run.settings.steps:,} steps, {run.n_parameters / 1e6:.1f}M parameters, {hardware()}\n")
    print("| Split | Chorales | Voices x sixteenths | Nats for each |\n" + "|---" * 4 + "|")
    for split in ("valid", "test"):
        songs = dataset.songs(split)
        windows = Windows(dataset, songs, run.layout, run.settings.context, run.settings.context_beats)
        examples = [each for song in range(len(songs)) for each in windows.covering(song)]
        nats = score_examples(model, dtype, run.encoding, examples).window_nats.sum()
        print(f"| {split} | {len(songs)} | {cells[split]:,} | {nats / cells[split]:.3f} |")


if __name__ == "__main__":
    main()
