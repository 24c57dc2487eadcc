"""Time to the same held-out bits per note as a stock stack: python -m benchmarks.time_to_quality --data DIR

The peer is Transformers' GPT-2, compiled and in our precision, with the paper's encoding and recipe. Its rate falls
over the whole run, and is halved or doubled until both neighbours are worse on the validation split. Its time is
that of compiling, from an empty cache, and of the best rate's run. Ours is the whole of `train run --steps N`.
"""

import argparse
import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.same_notes import SameNotes
from benchmarks.stock import StockTrainer
from benchmarks.timed_runs import add_clock_option, cost_of, timed_run
from benchmarks.turns import hardware, seconds_for
from stavemill.model.hardware import pick_device
from stavemill.train import open_run
from stavemill.train.setup import set_up_run

ON_GPU = torch.cuda.is_available()
LADDER = (30, 45, 60, 80, 110, 150, 200, 280, 400, 600)


def stock(arguments, notes):
    """Seconds of compiling and of training, and bits a note by split."""

    @cache
    def train(rate, steps=arguments.steps):
        schedule = {"warmup_steps": steps // 20, "decay_start": steps // 20, "decay_end": steps}
        options = {"data": str(arguments.data / "paper"), "recipe": "paper", "batch_size": arguments.batch}
        plan = set_up_run({**options, **schedule, "steps": steps, "learning_rate": rate}, pick_device())
        trainer = StockTrainer("gpt2", plan.run.settings, len(plan.run.vocabulary.tokens))
        batches = plan.batches()
        cost = cost_of(
            lambda: seconds_for(lambda: [trainer.step(n, batches.at(n)) for n in range(1, steps + 1)])
        )
        return getattr(cost, arguments.clock), trainer, plan.run

    @cache
    def bits(rate, split):
        _, trainer, run = train(rate)
        result = notes[split].bits_per_note(trainer.total_nats(notes[split].examples(run)))
        print(f"The peer at rate {rate:g}: {result:.2f} bits a note on {split}.", flush=True)
        return result

    rate = arguments.rate
    compiling = train(rate, 1)[0]
    while not arguments.small:
        best = min((rate, rate / 2, rate * 2), key=lambda each: bits(each, "valid"))
        if best == rate:
            break
        rate = best
    return compiling, train(rate)[0], {split: bits(rate, split) for split in notes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=1200 if ON_GPU else 600, help="The peer's steps.")
    parser.add_argument("--batch", type=int, default=32 if ON_GPU else 4, help="The peer's windows a step.")
    parser.add_argument("--rate", type=float, default=1e-3 if ON_GPU else 4e-3, help="The peer's first rate.")
    parser.add_argument("--ladder", type=int, nargs="+", default=LADDER, help="Our steps to try.")
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    add_clock_option(parser)
    arguments = parser.parse_args()
    if arguments.small:
        arguments.steps, arguments.ladder = 2, [10]
        torch.compiler.set_stance("force_eager")
    notes = {
        split: SameNotes(arguments.data, split, 4 if arguments.small else 200) for split in ("valid", "test")
    }
    with TemporaryDirectory() as scratch:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/peer"
        compiling, training, peer = stock(arguments, notes)
        print(f"\n{hardware()}, {arguments.clock} seconds\n")
        print(
            "| Stack | Steps | Seconds | Valid | Test | Times sooner | Without its compiling |\n"
            + "|---" * 7
            + "|"
        )
        cells = f"{compiling:.0f} + {training:.0f} | {peer['valid']:.2f} | {peer['test']:.2f}"
        print(f"| GPT-2 | {arguments.steps} | {cells} | | |")
        for steps in arguments.ladder:
            out, env = (
                Path(scratch, str(steps)),
                {**os.environ, "TORCHINDUCTOR_CACHE_DIR": f"{scratch}/{steps}.cache"},
            )
            cost = timed_run(out, "--data", arguments.data / "compact", "--steps", steps, env=env)
            seconds, own = (
                getattr(cost, arguments.clock),
                {split: each.score(open_run(out)) for split, each in notes.items()},
            )
            matches = all(own[split] <= peer[split] for split in notes)
            ratios = (
                f"{(compiling + training) / seconds:.1f} | {training / seconds:.1f}" if matches else " | "
            )
            print(
                f"| stavemill | {steps} | {seconds:.1f} | {own['valid']:.2f} | {own['test']:.2f} | {ratios} |",
                flush=True,
            )
            if matches:
                break


if __name__ == "__main__":
    main()
