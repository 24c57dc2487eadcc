"""Sampling speed at the paper's size, beside Transformers' `generate`: python -m benchmarks.sampling

Our side is `Generator.generate` on an untrained run of the default design, so it also pays for the grammar and the
state. With --run, it instead prints the loss that rounding that run's weights costs.
"""

import argparse
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.stock import gpt2
from benchmarks.timed_runs import add_clock_option, cost_of, held_out_windows
from benchmarks.turns import hardware, seconds_for, side_by_side
from stavemill.generate import Generator, Request
from stavemill.model.hardware import pick_device, pick_dtype
from stavemill.train import open_run, run_training
from stavemill.train.scoring import score_examples


class Enough(Exception):
    pass


def ours(run, batch, arguments, turn):
    generator = Generator(run)

    def sample(count):
        shares = []

        def stop_in_time(share):
            shares.append(share)
            if len(shares) == count:
                raise Enough

        with suppress(Enough):
            generator.generate(Request(n=batch, seed=0, beats=4 * arguments.tokens), stop_in_time)
        assert len(shares) == count

    return _rate(sample, batch, arguments, turn)


def transformers(static, run, batch, arguments, turn):
    from transformers import CompileConfig

    run, device, tokens = open_run(run), pick_device(), arguments.tokens
    torch.backends.cuda.enable_cudnn_sdp(False)  # It plans again for each new length.
    model = gpt2(run.settings, len(run.vocabulary.tokens)).to(
        device, pick_dtype(device, arguments.peer_precision)
    )
    start = torch.zeros(batch, 1, dtype=torch.int64, device=device)
    options = {"do_sample": True, "top_k": 0, "attention_mask": torch.ones_like(start), "pad_token_id": 1}
    if static:
        compiling = CompileConfig()
        compiling._compile_all_devices = True
        options |= {"cache_implementation": "static", "compile_config": compiling}

    def sample(count):
        # A warm-up stops early, but sizes the static cache as the timed call does.
        early = [lambda ids, _: ids.new_full((batch,), ids.shape[1] > count).bool()] if count < tokens else []
        written = model.eval().generate(start, max_new_tokens=tokens, stopping_criteria=early, **options)
        assert written.shape == (batch, 1 + count)

    return _rate(sample, batch, arguments, turn)


def _rate(sample, batch, arguments, turn):
    sample(arguments.tokens if torch.cuda.is_available() else 4)
    with turn.alone():
        cost = cost_of(lambda: seconds_for(lambda: sample(arguments.tokens)))
    return batch * arguments.tokens / getattr(cost, arguments.clock)


def print_cost_of_rounding(run):
    examples = held_out_windows(run, "valid").fixed(32)
    for precision in ("fp32", "auto"):
        generator = Generator(run, precision=precision)
        bits = score_examples(generator.model, generator.dtype, run.encoding, examples).bits_per_note
        print(f"{precision}, {type(generator.model.after[0].up).__name__}: {bits:.4f} bits a note")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--dataset", type=Path, help="Any: it only gives the vocabulary.")
    source.add_argument("--run", type=Path)
    parser.add_argument("--tokens", type=int, default=1000 if torch.cuda.is_available() else 200)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 50])
    parser.add_argument("--peer-precision", default="auto")
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    add_clock_option(parser)
    arguments = parser.parse_args()
    if arguments.run:
        print_cost_of_rounding(open_run(arguments.run))
        return
    stacks = {"stavemill": ours, "Transformers, default": partial(transformers, False)}
    if arguments.small:
        arguments.tokens, arguments.batch = 8, [2]
    else:
        stacks["Transformers, static cache, compiled"] = partial(transformers, True)
    with TemporaryDirectory() as run:
        size = "tiny" if arguments.small else "paper"
        barely = {"steps": 1, "batch_size": 1, "growth_steps": 1, "valid_windows": 1, "optimizer": "adamw"}
        run_training(run, quiet=True, data=arguments.dataset, size=size, compile=False, **barely)
        print(f"{arguments.tokens:,} tokens, {hardware()}, {arguments.clock} seconds\n")
        print("| Stack | Batch | Tokens a second | Our ratio |\n" + "|---" * 4 + "|")
        for batch in arguments.batch:
            rates = side_by_side(
                {name: partial(each, run, batch, arguments) for name, each in stacks.items()}
            )
            if None in rates.values():
                raise SystemExit("A contender failed.")
            for name, rate in rates.items():
                print(f"| {name} | {batch} | {rate:,.0f} | {rates['stavemill'] / rate:.1f} |", flush=True)


if __name__ == "__main__":
    main()
