"""Synthetic scores, datasets and runs that take a second or so to make."""

import numpy as np
import torch

from stavemill.formats import write
from stavemill.pipeline import BuildSettings, build
from stavemill.score import Key, Meter, Score, Tempo, Track, regular_barlines
from stavemill.train import run_training
from stavemill.train.options import read_options
from stavemill.train.setup import set_up_run

CPU = torch.device("cpu")
MICRO = {"layers": 1, "width": 32, "heads": 2, "batch_size": 4, "valid_windows": 4, "precision": "fp32"}


def tune(number, shift=0):
    """Even numbers are folk tunes for violin in 3/4, and odd ones jazz for piano and drums in 4/4."""
    rng = np.random.default_rng(number)
    is_folk = number % 2 == 0
    duration = rng.choice([2, 4] if is_folk else [1, 3, 4], rng.integers(60, 140))
    onset = np.cumsum(duration) - duration
    pitch = rng.choice([60, 62, 64, 65, 67, 69, 71, 72, 74, 76], len(onset)) + shift
    is_drum = (np.arange(len(onset)) % 4 == 3) & (not is_folk)
    meters = (Meter(0, 3 if is_folk else 4, 4),)
    return Score.from_notes(
        4,
        onset,
        duration,
        np.where(is_drum, 38, pitch),
        is_drum,
        [Track(40)] if is_folk else [Track(0), Track(0, True)],
        meters=meters,
        barlines=regular_barlines(meters, int(duration.sum()), 4),
        keys=(Key(0, 0),),
        tempos=(Tempo(0, 100 if is_folk else 160),),
    )


def make_dataset(folder, encoding="compact", numbers=range(40), shift=0, **settings):
    """Build `folder/dataset`, with all three subsets, from `folder/scores`."""
    scores = folder / "scores"
    scores.mkdir(parents=True, exist_ok=True)
    rows = ["path,title,composer,genres"]
    for number in numbers:
        write(tune(number, shift), scores / f"{number}.mid")
        rows.append(f"{number}.mid,Tune {number},Anonymous,{'jazz' if number % 2 else 'folk'}")
    (scores / "metadata.csv").write_text("\n".join(rows))
    settings = {"subset": "full", "workers": 0, "keep": ("all",), **settings}
    build(BuildSettings(sources=(scores,), out=folder / "dataset", encoding=encoding, **settings))
    return folder / "dataset"


def plan_for(data, **settings):
    return set_up_run(read_options(None, {"data": data, **settings}), CPU)


def lively_model(plan):
    """The plan's model with large random weights, so that every part of it shows in the logits."""
    for weight in plan.model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return plan.model.eval()


def make_run(data, out, **settings):
    return run_training(out, data=data, **{**MICRO, "quiet": True, "steps": 6, "growth_steps": 0, **settings})
