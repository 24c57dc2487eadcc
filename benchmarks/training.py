"""Training speed in real tokens a second, beside stock stacks: python -m benchmarks.training --data DIR

DIR comes from benchmarks.datasets. For the paper's lineage, install x-transformers 0.25.9 with
`pip install --no-deps --target OLD x-transformers==0.25.9 entmax` and pass --lineage OLD.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import harmonic_mean
from tempfile import TemporaryDirectory

import torch

from benchmarks.stock import StockTrainer
from benchmarks.turns import hardware, seconds_for, side_by_side
from stavemill.model.hardware import pick_device
from stavemill.train import run_training
from stavemill.train.setup import set_up_run

ON_GPU = torch.cuda.is_available()
DATASETS = {"full rows": "dense", "mixed lengths": "paper"} if ON_GPU else {"mixed lengths": "paper"}
SETTINGS = {"size": "paper" if ON_GPU else "tiny", "recipe": "paper", "controls": ()}
WARM_STEPS, TIMED_STEPS = (120, 80) if ON_GPU else (10, 30)


def ours(data, warm_steps, timed_steps, turn):
    def rate(name, steps):
        with TemporaryDirectory() as out:
            options = {"steps": steps, "log_every": 10, "valid_every": steps, "valid_windows": 1, **SETTINGS}
            rows = run_training(out, quiet=True, data=data / name, **options).metrics()
        return harmonic_mean(row["tokens_per_second"] for row in rows[-max(timed_steps // 10, 1) :])

    rate("paper", 2)
    with turn.alone():
        return {label: rate(name, warm_steps + timed_steps) for label, name in DATASETS.items()}


def plan_for(data):
    return set_up_run({"data": str(data), **SETTINGS}, pick_device())


def stock(stack, data, library, warm_steps, timed_steps, turn):
    if library:
        sys.path.insert(0, str(library))
    plans = {label: plan_for(data / name) for label, name in DATASETS.items()}
    run = plans["mixed lengths"].run
    trainer = StockTrainer(stack, run.settings, len(run.vocabulary.tokens))

    def rate(plan, steps):
        # The peers get their windows ready-made; `train run` pays for cutting its own.
        batches = list(map(plan.batches().at, range(warm_steps + 1, warm_steps + 1 + steps)))
        seconds = seconds_for(lambda: [trainer.step(1, batch) for batch in batches])
        return sum(example.n_inputs for batch in batches for example in batch) / seconds

    if stack != "lineage":
        rate(plans["mixed lengths"], 2)
    with turn.alone():
        rate(plans["mixed lengths"], 2 if stack == "lineage" else min(warm_steps, 5))
        return {label: rate(plan, 6 if stack == "lineage" else timed_steps) for label, plan in plans.items()}


def share_of_matrix_rate(data, tokens_a_second):
    """Model operations on full rows, with causal attention counted as half, over one large product's rate."""
    model, square = (
        plan_for(data / "dense").model,
        torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16),
    )
    weights = sum(
        p.numel() for module in (model.before, model.after, model.head) for p in module.parameters()
    )
    operations = 6 * weights + 6 * model.shape.layers * model.shape.width * 1024
    peak = max(10 * 2 * 8192**3 / seconds_for(lambda: [square @ square for _ in range(10)]) for _ in range(3))
    return f"{operations * tokens_a_second / peak:.0%} of the card's {peak / 1e12:.0f} TFLOP/s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--lineage", type=Path)
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    arguments = parser.parse_args()
    steps = (1, 1) if arguments.small else (WARM_STEPS, TIMED_STEPS)
    contenders = {
        "stavemill": partial(ours, arguments.data),
        "Transformers GPT-2, compiled": partial(stock, "gpt2", arguments.data, None),
        "x-transformers, compiled": partial(stock, "x-transformers", arguments.data, None),
    }
    if arguments.lineage:
        contenders["x-transformers 0.25.9, fp32"] = partial(
            stock, "lineage", arguments.data, arguments.lineage
        )
    rates = side_by_side({name: partial(each, *steps) for name, each in contenders.items()})
    print(
        f"{SETTINGS['size']} size, {hardware()}\n\n| Stack | Windows | Tokens a second | Our ratio |\n|---|---|---|---|"
    )
    for name, by_label in rates.items():
        for label, rate in (by_label or {}).items():
            print(f"| {name} | {label} | {rate:,.0f} | {rates['stavemill'][label] / rate:.2f} |")
    if None in rates.values():
        sys.exit("A contender failed.")
    if ON_GPU:
        print(f"\nOn full rows, {share_of_matrix_rate(arguments.data, rates['stavemill']['full rows'])}.")


if __name__ == "__main__":
    main()
