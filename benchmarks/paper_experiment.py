"""The paper's experiment, with the controls as lanes and as the paper's prefix:

python -m benchmarks.paper_experiment --unlabelled DATASET --genres DIR --out DIR [--minutes N]

For each, one model is pretrained with no controls, and is then equipped with genre and instrument on the labelled
songs, for a third of the steps. Works that the base trained on are left out of the test split.
"""

from benchmarks.experiment_data import five_genres
from benchmarks.experiment_size import experiment_options
from benchmarks.turns import hardware
from stavemill.evaluate import Options, evaluate_runs, to_markdown
from stavemill.train import run_training


def main():
    options = experiment_options(__doc__, "unlabelled", "genres")
    labelled = five_genres(options.genres, options.out, options.files)
    folder, runs = options.out / f"paper-claim-{options.size}-{options.steps}", []
    common = {"size": options.size, "fill": 0, "valid_windows": 2 if options.small else 32}
    for name, lanes in (("lanes", True), ("prefix", False)):
        pretraining = {
            "data": options.unlabelled,
            "subset": "full",
            "controls": "none",
            "steps": options.steps,
        }
        base = run_training(folder / f"{name}-pretrained", lanes=lanes, **pretraining, **common)
        tuning = {
            "data": labelled,
            "subset": "genre",
            "controls": "genre,instrument",
            "steps": options.steps // 3,
        }
        runs.append(run_training(folder / name, init=base, valid_every=tuning["steps"], **tuning, **common))
    sizes = (
        {"n_samples": 1, "n_per_genre": 1, "max_songs": 4}
        if options.small
        else {"n_per_genre": 100, "max_songs": 300}
    )
    evaluation = evaluate_runs(
        runs, Options(data=labelled, subset="genre", copying=False, guidance=1, **sizes)
    )
    print(f"{options.steps:,} steps of pretraining, {hardware()}\n\n{to_markdown(evaluation)}")


if __name__ == "__main__":
    main()
