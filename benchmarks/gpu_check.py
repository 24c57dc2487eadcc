"""Checks a card's compiled and graphed paths against eager fp32, and prints its figures: make gpu-check

Without --dataset it builds one from the starter corpus's chorales. With no card it runs at a toy size on the CPU, where
there are no graphs and the figures mean nothing. It exits with an error if a check fails.
"""

import argparse
import io
import sys
from contextlib import redirect_stderr, suppress
from functools import partial
from pathlib import Path
from statistics import harmonic_mean
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

import torch

from benchmarks.turns import hardware, seconds_for
from stavemill.generate import Generator, Request
from stavemill.generate.decoder import Decoder
from stavemill.inputs.packing import pack
from stavemill.model.attention import window_by_window
from stavemill.model.graphs import Graphs
from stavemill.model.hardware import describe, pick_device
from stavemill.train import run_training
from stavemill.train.options import read_options
from stavemill.train.setup import set_up_run
from stavemill.train.stepping.optimizers import LossScale
from stavemill.train.stepping.process_group import ProcessGroup
from stavemill.train.stepping.stepper import Stepper

EAGER_FP32 = {"compile": False, "precision": "fp32"}
COMPARED = {"steps": 8, "batch_size": 4, "dropout": 0, "log_every": 1, "valid_every": 4}


class Stop(Exception):
    pass


def stop_at(count):
    """A callback that raises `Stop` on that call."""
    calls = iter(range(1, count + 1))

    def callback(_):
        if next(calls) == count:
            raise Stop

    return callback


def build_chorales(folder, count):
    from stavemill.pipeline import BuildSettings, build
    from stavemill.pipeline.starter import write_starter_corpus

    chorales = sorted(write_starter_corpus(folder).glob("chorales/*"))[:count]
    build(BuildSettings(tuple(chorales), folder / "dataset", subset="full", workers=0))
    return folder / "dataset"


def relative_error(found, exact):
    return float((found.float() - exact).norm() / exact.norm())


def first_gradient(device, **settings):
    plan = set_up_run(read_options(None, settings), device)
    stepper = Stepper(plan.model, plan.run.settings, device, ProcessGroup())
    stepper.step(1, stepper.load(plan.batches().at(1)))
    return stepper.gradients.cpu(), plan.batches().at(2)


def loss_error(run, exact):
    """The largest relative difference in any step's loss."""
    found, expected = (torch.tensor([row["train_loss"] for row in each.metrics()]) for each in (run, exact))
    return float((found / expected - 1).abs().max())


@torch.no_grad()
def decoding_error(run, device, examples, n_tokens):
    """The sampler's logits, a token at a time after a prefill, against those of whole windows in fp32."""
    exact, model = run.load_model(device, torch.float32), Generator(run).model
    length = min(n_tokens, *(example.n_inputs for example in examples))
    expected = []
    for example in examples:
        inputs = pack(exact.reader, [example]).inputs.map(lambda tensor: tensor[:length].to(device))
        expected.append(exact(inputs, window_by_window([length]), torch.float32))
    decoder, rows = Decoder(model, len(examples)), [model.reader.open(length, each.plan) for each in examples]
    for row, example in zip(rows, examples, strict=True):
        row.read(example.tokens[:8])
    decoder.prefill(rows)
    for row, example in zip(rows, examples, strict=True):
        row.read(example.tokens[8:length])
    return max(relative_error(decoder.step(), logits) for logits in torch.stack(expected, 1)[7:])


def training_figures(train, name, steps, **settings):
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    rows = train(name, steps=steps, log_every=max(steps // 10, 1), valid_every=steps, **settings).metrics()
    rate = harmonic_mean(row["tokens_per_second"] for row in rows[len(rows) // 2 :])
    memory = f", {torch.cuda.max_memory_reserved() / 2**30:.1f} GiB" if torch.cuda.is_available() else ""
    return f"| Training, {name} | {rate:,.0f}{memory} |"


def sampling_figures(run, n_tokens):
    generator = Generator(run)

    def sample(batch):
        with suppress(Stop):
            generator.generate(Request(n=batch, seed=0, beats=4 * n_tokens), stop_at(n_tokens))

    sample(1)
    for batch in (1, 50):
        yield f"| Sampling, batch {batch} | {batch * n_tokens / seconds_for(partial(sample, batch)):,.0f} |"


def recovery_error(device):
    """Fail a capture on purpose. The work must be done once, and random numbers must work. Graphs then stay off."""
    total = torch.zeros(1, device=device)
    with redirect_stderr(io.StringIO()):
        Graphs(total.device).run(
            "fails", lambda: total.add_(torch.rand(1, device=device) + 1).item(), (total,)
        )
    torch.cuda.empty_cache()
    return float(
        not (Graphs.has_failed and 1 <= total.item() <= 2 and torch.rand(1, device=device).item() < 1)
    )


def measure(folder, dataset, device, size, is_toy):
    """The checks, each with its error and the most that is allowed, and the rows of figures."""
    common = {"data": dataset, "size": size, "growth_steps": 0, "valid_windows": 4}
    common |= {"layers": 1, "width": 32, "context": 256} if is_toy else {}
    fast = {"compile": describe(device).has_triton}
    n_steps, n_tokens = (4, 24) if is_toy else (200 if describe(device).multiplies_bf16 else 20, 1000)

    def train(name, **settings):
        return run_training(folder / name, quiet=True, **common, **settings)

    (gradient, examples), (exact_gradient, _) = (
        first_gradient(device, **common, **COMPARED, **each) for each in (fast, EAGER_FP32)
    )
    exact, unbroken = train("exact", **COMPARED, **EAGER_FP32), train("unbroken", **COMPARED, **fast)
    with suppress(Stop):
        train("resumed", callback=stop_at(6), **COMPARED, **fast)
    checks = {
        "First gradient": (relative_error(gradient, exact_gradient), 0.05),
        "Training losses": (loss_error(unbroken, exact), 0.03),
        "Losses after resuming": (loss_error(train("resumed", **COMPARED, **fast), exact), 0.03),
        "Sampling logits": (decoding_error(exact, device, examples, n_tokens), 0.05),
    }
    figures = [
        training_figures(train, "default", n_steps, **fast),
        training_figures(train, "eager", max(n_steps // 3, 2), compile=False),
        *sampling_figures(exact, n_tokens),
    ]
    return checks, figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", type=Path)
    parser.add_argument("--size", default="paper", help="small, for a card that would take too long.")
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    arguments = parser.parse_args()
    began, device = perf_counter(), pick_device()
    is_toy = arguments.small or device.type != "cuda"
    size = "tiny" if is_toy else arguments.size
    with TemporaryDirectory() as scratch:
        dataset = arguments.dataset or build_chorales(Path(scratch), 24 if is_toy else 200)
        try:
            # fp16 would skip its first steps until the loss scale fits, and then lag behind fp32.
            low_scale = patch("stavemill.train.stepping.stepper.LossScale", partial(LossScale, 2.0**10))
            with redirect_stderr(notices := io.StringIO()), low_scale:
                checks, figures = measure(Path(scratch), dataset, device, size, is_toy)
        finally:
            print(notices.getvalue(), end="", file=sys.stderr)
    checks["Falls back to eager"] = notices.getvalue().count("Going on without"), 0
    if device.type == "cuda":
        checks["Recovery from a failed capture"] = recovery_error(device), 0

    print(
        f"{'A toy' if is_toy else f'The {size}'} size, {hardware()}, {perf_counter() - began:.0f} seconds\n"
    )
    print("| Against eager fp32 | Error | Limit |\n|---|---|---|")
    for name, (error, limit) in checks.items():
        print(f"| {name} | {error:.2g} | {limit} |")
    print("\n| Work | Tokens a second, and peak memory |\n|---|---|", *figures, sep="\n")
    if failed := [name for name, (error, limit) in checks.items() if not error <= limit]:
        sys.exit(f"Failed: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()
