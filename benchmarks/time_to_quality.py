"""Time to the same held-out loss as the usual stack: python -m benchmarks.time_to_quality --dataset DIR

The peer is Transformers' GPT-2 of our depth and width, compiled and in our precision, on MidiTok's REMI tokens. Its
rate is halved or doubled, in runs of a fifteenth of its time, until both neighbours are worse on the validation split.
Only its last run's steps are timed. Our time is the whole of `train run --steps N`. Neither is told any control.
After our first run that matches, the ladder's last is measured too, since an equal loss may still be a poor one.
"""

import argparse
from dataclasses import replace
from functools import cache
from math import log
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.remi import Remi
from benchmarks.stock import StockTrainer
from benchmarks.timed_runs import add_clock_option, bits_per_note, cost_of, timed_run
from benchmarks.turns import hardware, seconds_for
from stavemill.dataset import open_dataset
from stavemill.evaluate.estimates import format_estimate
from stavemill.evaluate.pieces import describe_piece, describe_songs, tell_apart
from stavemill.generate import Generator, Request
from stavemill.model.hardware import pick_device
from stavemill.score.excerpts import excerpt
from stavemill.tokenize.windows import WINDOW_TOKENS
from stavemill.train import open_run
from stavemill.train.batches import Windows
from stavemill.train.setup import set_up_run

LADDER = (50, 100, 200, 350, 600, 1000, 1500)
SAMPLE_BEATS = 16
_SPARE_TIME = 1.15


class Peer:
    def __init__(self, arguments, dataset):
        self.arguments, self.remi, random = arguments, Remi(), np.random.default_rng(0)
        self.songs = [
            song for song in map(self.remi.encode, dataset.decoded(dataset.songs("train"))) if len(song)
        ]
        self.passages = {
            split: [
                passage
                for score in dataset.decoded(dataset.songs(split)[: arguments.songs])
                if (passage := self.remi.passage(score, random))
            ]
            for split in ("valid", "test")
        }
        options = {
            "data": str(arguments.dataset),
            "recipe": "paper",
            "controls": (),
            "batch_size": arguments.batch,
        }
        self.settings = replace(set_up_run(options, pick_device()).run.settings, dropout=0.0)

    def train(self, rate, steps):
        """The seconds that it takes, and the trainer."""
        schedule = {
            "warmup_steps": steps // 20,
            "decay_start": steps // 2,
            "decay_end": steps,
            "final_rate": 0.02,
        }
        settings, random = replace(self.settings, learning_rate=rate, **schedule), np.random.default_rng(0)
        trainer = StockTrainer("gpt2", settings, len(self.remi.is_note))

        def work():
            for step in range(1, steps + 1):
                songs = random.integers(len(self.songs), size=settings.batch_size)
                trainer.step(step, [self.remi.window(self.songs[song], random) for song in songs])

        return getattr(cost_of(lambda: seconds_for(work)), self.arguments.clock), trainer

    def bits(self, trainer, split):
        scores, examples = zip(*self.passages[split], strict=True)
        return trainer.total_nats(examples) / log(2) / sum(map(len, scores))

    def best_run(self):
        self.train(self.arguments.rate, 1)  # This compiles it.

        def steps_in(seconds, trial_steps, trial_seconds):
            return int(seconds * trial_steps / trial_seconds) + 1

        short_steps = steps_in(4 * self.arguments.minutes, 20, self.train(self.arguments.rate, 20)[0])

        @cache
        def trial(rate):
            seconds, trainer = self.train(rate, short_steps)
            print(
                f"The peer at rate {rate:g}: {(bits := self.bits(trainer, 'valid')):.2f} bits a note.",
                flush=True,
            )
            return bits, seconds

        rate = self.arguments.rate
        while not self.arguments.small and (best := min((rate, rate / 2, rate * 2), key=trial)) != rate:
            rate = best
        # Its speed varies, and it must not get less than its time.
        steps = steps_in(60 * self.arguments.minutes * _SPARE_TIME, short_steps, trial(rate)[1])
        return steps, *self.train(rate, steps)

    def samples(self, trainer):
        start = torch.tensor(
            [[self.remi.start, self.remi.bar]] * self.arguments.samples, device=trainer.device
        )
        unused = list(range(len(self.remi.is_note), trainer.model.config.vocab_size))
        options = {
            "do_sample": True,
            "top_k": 0,
            "top_p": 0.95,
            "suppress_tokens": [0, *unused],
            "pad_token_id": 0,
        }
        rows = trainer.model.eval().generate(start, max_length=WINDOW_TOKENS, **options)
        return [self.remi.decode(row[1:]) for row in rows.tolist()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", type=Path, required=True, help="In the `ensemble` encoding.")
    parser.add_argument("--minutes", type=float, default=15, help="Of the peer's training.")
    parser.add_argument(
        "--batch", type=int, default=32 if torch.cuda.is_available() else 4, help="The peer's."
    )
    parser.add_argument("--rate", type=float, default=2e-3, help="The peer's first rate.")
    parser.add_argument("--ladder", type=int, nargs="+", default=LADDER, help="Our steps to try.")
    parser.add_argument(
        "--songs", type=int, default=150, help="Of each held-out split, with a passage from each."
    )
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    add_clock_option(parser)
    arguments = parser.parse_args()
    if arguments.small:
        arguments.minutes, arguments.ladder, arguments.songs, arguments.samples, arguments.batch = (
            0,
            [2],
            2,
            1,
            1,
        )
        torch.compiler.set_stance("force_eager")
    dataset = open_dataset(arguments.dataset)
    peer, encoding, real = (
        Peer(arguments, dataset),
        dataset.tokenizer,
        describe_songs(dataset, dataset.songs("test")),
    )

    def told_apart(scores):
        openings = (excerpt(score, 0, SAMPLE_BEATS * score.resolution) for score in scores)
        made = [describe_piece(encoding.decode(encoding.encode(score).tokens)) for score in openings]
        return format_estimate(tell_apart(made, real), 100, 0)

    def own_bits(run, split):
        windows = Windows(dataset, dataset.songs(split), run.layout)
        return bits_per_note(run, [windows.of_passage(0, score) for score, _ in peer.passages[split]])

    steps, peer_seconds, trainer = peer.best_run()
    targets = {split: peer.bits(trainer, split) for split in peer.passages}
    print(f"\n{hardware()}, {arguments.clock} seconds, {len(peer.passages['test'])} test passages\n")
    print("| Stack | Steps | Seconds | Valid | Test | Told apart (%) | Times sooner |\n" + "|---" * 7 + "|")
    cells = f"{peer_seconds:.0f} | {targets['valid']:.2f} | {targets['test']:.2f} | {told_apart(peer.samples(trainer))}"
    print(f"| GPT-2 | {steps} | {cells} | |", flush=True)
    with TemporaryDirectory() as scratch:
        has_matched = False
        for steps in arguments.ladder:
            if has_matched and steps != arguments.ladder[-1]:
                continue
            out = Path(scratch, str(steps))
            cost = timed_run(out, "--data", arguments.dataset, "--controls", "none", "--steps", steps)
            run, seconds = open_run(out), getattr(cost, arguments.clock)
            bits, ending = {split: own_bits(run, split) for split in targets}, " | "
            if has_matched := all(bits[split] <= targets[split] for split in targets):
                request = Request(n=arguments.samples, seed=0, beats=SAMPLE_BEATS, ending=False)
                scores = [sample.score for sample in Generator(run).generate(request)]
                ending = f"{told_apart(scores)} | {peer_seconds / seconds:.1f}"
            print(
                f"| stavemill | {steps} | {seconds:.0f} | {bits['valid']:.2f} | {bits['test']:.2f} | {ending} |"
            )


if __name__ == "__main__":
    main()
