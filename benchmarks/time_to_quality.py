"""Time to the same held-out bits per note: python -m benchmarks.time_to_quality --data DIR

The peer is Transformers' GPT-2, compiled and in our precision, with the paper's encoding and recipe. Its
learning rate and schedule are first tuned on the validation split. Our side is `train run --steps N`, for the
shortest N that matches the peer there.
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.same_notes import SameNotes
from benchmarks.stock import StockTrainer
from benchmarks.turns import hardware, seconds_for, side_by_side
from stavemill.model.hardware import pick_device
from stavemill.train import run_training
from stavemill.train.plan import plan_run

SEEDS = (0, 1)
SPLITS = ("valid", "test")
ON_GPU = torch.cuda.is_available()


def peer_candidates(steps, rates):
    """The paper's schedule in proportion is at its floor after a tenth of the run, so a stretched one is tried too."""
    stretched = {"warmup_steps": steps // 20, "decay_start": steps // 20, "decay_end": steps}
    in_proportion = {"learning_rate": rates[len(rates) // 2]}
    return [in_proportion, *({"learning_rate": rate, **stretched} for rate in rates)]


def stock(arguments, turn):
    notes = {split: SameNotes(arguments.data, split) for split in SPLITS}
    common = {"data": str(arguments.data / "paper"), "recipe": "paper", "batch_size": arguments.batch}

    def train(seed, steps, **schedule):
        plan = plan_run({**common, "steps": steps, "seed": seed, **schedule}, pick_device())
        trainer = StockTrainer("gpt2", plan.run.settings, len(plan.run.vocabulary.tokens))
        ready = list(map(plan.batches().at, range(1, steps + 1)))
        seconds = seconds_for(lambda: [trainer.step(step, batch) for step, batch in enumerate(ready, 1)])
        bits = {
            split: each.bits_per_note(trainer.total_nats(each.examples(plan.run)))
            for split, each in notes.items()
        }
        print(f"peer, seed {seed}, {steps} steps, {schedule}: valid {bits['valid']:.3f}", flush=True)
        return {"steps": steps, "seconds": seconds, **bits}

    compiling = train(0, 1)["seconds"]
    candidates = peer_candidates(arguments.steps, arguments.rates)
    best = min(candidates, key=lambda schedule: train(0, arguments.steps, **schedule)["valid"])
    with turn.alone():
        return compiling, [train(seed, arguments.steps, **best) for seed in SEEDS]


def ours(arguments, turn):
    notes = {split: SameNotes(arguments.data, split) for split in SPLITS}

    def train(seed, steps):
        with TemporaryDirectory() as out:
            run = run_training(
                out, quiet=True, data=arguments.data / "compact", seed=seed, steps=steps, valid_every=steps
            )
            bits = {split: each.score(run) for split, each in notes.items()}
            return {"steps": steps, "seconds": run.metrics()[-1]["seconds"], **bits}

    compiling = train(0, 1)["seconds"]
    with turn.alone():
        return compiling, [[train(seed, steps) for steps in arguments.ladder] for seed in SEEDS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=1200 if ON_GPU else 400, help="The peer's steps.")
    parser.add_argument("--batch", type=int, default=32 if ON_GPU else 8, help="The peer's windows a step.")
    rates = [5e-4, 1e-3, 2e-3] if ON_GPU else [2e-3, 5e-3, 1e-2]
    parser.add_argument("--rates", type=float, nargs="+", default=rates, help="The peer's rates to try.")
    ladder = [150, 220, 300, 420] if ON_GPU else [40, 60, 90, 130]
    parser.add_argument("--ladder", type=int, nargs="+", default=ladder, help="Our steps to try.")
    arguments = parser.parse_args()
    results = side_by_side({"peer": partial(stock, arguments), "ours": partial(ours, arguments)})
    (peer_compiling, peer_runs), (our_compiling, ladders) = results["peer"], results["ours"]
    print(f"\n{hardware()}. Compiling: the peer {peer_compiling:.0f} s, stavemill {our_compiling:.0f} s.\n")
    print(
        "| Seed | Stack | Steps | Seconds | Valid | Test | Our ratio | With compiling |\n" + "|---" * 8 + "|"
    )
    for seed, peer, ladder in zip(SEEDS, peer_runs, ladders, strict=True):
        match = next((run for run in ladder if run["valid"] <= peer["valid"]), None)
        for run in (peer, *ladder):
            ratios = " | "
            if run is match:
                whole = (peer["seconds"] + peer_compiling) / (run["seconds"] + our_compiling)
                ratios = f"{peer['seconds'] / run['seconds']:.1f} | {whole:.1f}"
            name = "peer" if run is peer else "stavemill"
            print(
                f"| {seed} | {name} | {run['steps']} | {run['seconds']:.1f} "
                f"| {run['valid']:.3f} | {run['test']:.3f} | {ratios} |"
            )


if __name__ == "__main__":
    main()
