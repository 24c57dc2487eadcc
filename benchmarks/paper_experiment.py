"""The paper's claim, that pretraining helps a model learn controls from few labels:

python -m benchmarks.paper_experiment --lakh DIR --genres DIR --out DIR [--minutes N]

One model is pretrained with no controls. MMT-I, MMT-G and MMT-GI are fine-tuned from it on the labelled part, for a
fifth of its steps as in the paper, and the same three are trained from scratch on about as many tokens: twice the
steps, on windows that grow.
"""

from benchmarks.experiment_data import paper_claim
from benchmarks.experiment_size import experiment_options
from benchmarks.turns import hardware
from stavemill.evaluate import Options, evaluate_runs, to_markdown
from stavemill.train import run_training

CONTROLS = {"mmt-i": "instrument", "mmt-g": "genre", "mmt-gi": "genre,instrument"}


def main():
    options = experiment_options(__doc__, "lakh", "genres")
    unlabelled, labelled = paper_claim(options.lakh, options.genres, options.out, options.files)
    folder = options.out / f"paper-claim-{options.size}-{options.steps}"
    common = {"size": options.size, "fill": 0, "valid_windows": 2 if options.small else 64}
    base = run_training(
        folder / "pretrained", data=unlabelled, subset="full", controls="none", steps=options.steps, **common
    )
    common |= {"data": labelled, "subset": "genre", "steps": options.steps // 5}
    scratch = common | {"steps": 2 * common["steps"], "growth_steps": max(2 * common["steps"] // 3, 1)}
    runs = [
        base,
        *(run_training(folder / name, init=base, controls=each, **common) for name, each in CONTROLS.items()),
        *(
            run_training(folder / f"{name}-scratch", controls=each, **scratch)
            for name, each in CONTROLS.items()
        ),
    ]
    sizes = {"n_samples": 1, "n_per_genre": 1, "max_songs": 4} if options.small else {"max_songs": 300}
    evaluation = evaluate_runs(runs, Options(data=labelled, subset="genre", copying=False, **sizes))
    print(f"{options.steps:,} steps of pretraining, {hardware()}\n\n{to_markdown(evaluation)}")


if __name__ == "__main__":
    main()
