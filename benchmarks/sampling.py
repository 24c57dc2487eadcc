"""Sampling speed at the paper's size, beside Transformers' `generate`: python -m benchmarks.sampling"""

import argparse
from functools import partial

import numpy as np
import torch

from benchmarks.stock import gpt2
from benchmarks.turns import hardware, seconds_for, side_by_side
from stavemill.generate.sampler import Row, Sampler, Sampling
from stavemill.model.hardware import pick_device, pick_dtype
from stavemill.model.transformer import Shape, Transformer
from stavemill.tokenize import get_encoding
from stavemill.tokenize.encoding import END_OF_SONG

ENCODING = get_encoding("compact")
SHAPE = Shape(12, 768, 12, dropout=0.0, rotary=False, qk_norm=False, gated_mlp=False)
VOCABULARY_SIZE = len(ENCODING.vocabulary)


def ours(batch, tokens, turn):
    device = pick_device()
    model = Transformer(SHAPE, VOCABULARY_SIZE).to(device, pick_dtype(device)).eval()
    allowed = np.arange(VOCABULARY_SIZE) != END_OF_SONG
    draws = np.random.default_rng(0).random((batch, 1024))
    rows = [Row([0], np.zeros(0, np.int64), allowed, 10**9, each) for each in draws]

    def sample(count):
        sampler = Sampler(model, ENCODING, batch, Sampling())  # As each request does, graphs and all.
        assert all(len(row) == count for row in sampler.extend(rows, count))

    return _rate(sample, batch, tokens, turn), pick_dtype(device)


def transformers(static, dtype, batch, tokens, turn):
    from transformers import CompileConfig

    device = pick_device()
    torch.backends.cuda.enable_cudnn_sdp(False)  # It plans again for each new length.
    model = gpt2(SHAPE, VOCABULARY_SIZE).to(device, dtype).eval()
    start = torch.zeros(batch, 1, dtype=torch.int64, device=device)
    options = {"do_sample": True, "top_k": 0, "attention_mask": torch.ones_like(start), "pad_token_id": 1}
    if static:
        compiling = CompileConfig()
        compiling._compile_all_devices = True
        options |= {"cache_implementation": "static", "compile_config": compiling}

    def sample(count):
        # A warm-up stops early, but sizes the static cache as the timed call does.
        early = [lambda ids, _: ids.new_full((batch,), ids.shape[1] > count).bool()] if count < tokens else []
        written = model.generate(start, max_new_tokens=tokens, stopping_criteria=early, **options)
        assert written.shape == (batch, 1 + count)

    return _rate(sample, batch, tokens, turn), dtype


def _rate(sample, batch, tokens, turn):
    sample(tokens if torch.cuda.is_available() else 8)
    with turn.alone():
        return batch * tokens / seconds_for(lambda: sample(tokens))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=1000)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 50])
    arguments = parser.parse_args()
    dtype = pick_dtype(pick_device())
    stacks = {
        "stavemill": ours,
        "Transformers, default": partial(transformers, False, dtype),
        "Transformers, static cache, compiled": partial(transformers, True, dtype),
    }
    results = side_by_side(
        {
            (name, batch): partial(stack, batch, arguments.tokens)
            for batch in arguments.batch
            for name, stack in stacks.items()
        }
    )
    print(f"{arguments.tokens:,} tokens, {hardware()}\n")
    print("| Stack | Precision | Batch | Tokens a second | Our ratio |\n|---|---|---|---|---|")
    for (name, batch), result in results.items():
        if result:
            rate, precision = result
            ratio = results["stavemill", batch][0] / rate
            print(
                f"| {name} | {str(precision).removeprefix('torch.')} | {batch} | {rate:,.0f} | {ratio:.1f} |"
            )


if __name__ == "__main__":
    main()
