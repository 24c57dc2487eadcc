"""A copy of a run for sharing: what sampling and fine-tuning need, and nothing that names its owner's files."""

import json
import os
import zlib
from dataclasses import replace
from pathlib import Path

import torch

from stavemill.common import StavemillError
from stavemill.common.outputs import Outputs
from stavemill.common.text import decode_text
from stavemill.model.checkpoints import BEST, LAST, RunPath, checkpoint_bytes, read_progress
from stavemill.model.lineage import TrainingData
from stavemill.model.runs import (
    METRICS_FILE,
    RUN_FILE,
    SHORT_WORKS_FILE,
    SONGS_FILE,
    VOCABULARY_FILE,
    Run,
    open_run,
)
from stavemill.model.short_fingerprints import shorten
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.train.records.model_card import CARD_FILE, model_card

_Path = str | os.PathLike[str]


def publish_run(run: RunPath, out: _Path, card: _Path | None = None, overwrite: bool = False) -> Run:
    """Write a run's best weights in 16 bits, with a model card, as a run that opens anywhere.

    Args:
        run: A run, or its folder or URL.
        out: A local folder. Its name becomes the model's.
        card: A Markdown file with your own account of the data, the licence and the limits, for the model card.
        overwrite: Also replace files that you have edited, or that stavemill did not write.
    """
    source, folder = open_run(run), Path(out).expanduser()
    if "://" in os.fspath(out):
        raise StavemillError(f"A run is published to a folder, not to {out}. Upload that afterwards.")
    if (folder / LAST).exists() or ((folder / RUN_FILE).exists() and not open_run(folder).is_published):
        raise StavemillError(f"{folder} holds a run that publishing would destroy. Choose another --out.")
    own_text = decode_text(Path(card).read_bytes()) if card else None

    published = _without_unused_labels(_anonymous(source, folder))
    files = {
        VOCABULARY_FILE: published.vocabulary_record(),
        SHORT_WORKS_FILE: shorten(source.trained_works()),
    }
    if SONGS_FILE in source.checksums:
        files[SONGS_FILE] = source.read(SONGS_FILE)
    checksums = {name: zlib.crc32(data) for name, data in files.items()}
    published = replace(published, checksums=checksums)

    checkpoint, metrics = source.checkpoint["file"], source.metrics()
    progress = read_progress(source, checkpoint)
    files[BEST] = checkpoint_bytes(_half_weights(source), progress)
    files[METRICS_FILE] = "".join(f"{json.dumps(row)}\n" for row in metrics).encode()
    files[CARD_FILE] = model_card(published, progress.step, metrics, own_text).encode()
    files[RUN_FILE] = published.record()  # It goes last, since it is what makes the folder a run.
    outputs = Outputs(folder, overwrite)
    outputs.check(*files)
    for name, data in files.items():
        outputs.write(name, data)
    return open_run(folder)


def _half_weights(run: Run) -> dict[str, torch.Tensor]:
    weights = {f"model.{name}": weight.half() for name, weight in run.weights().items()}
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise StavemillError(
            f"{run.path} has weights too large for 16 bits, so its training went wrong. "
            "Train again with a lower learning_rate."
        )
    return weights


def _without_unused_labels(run: Run) -> Run:
    """So that the card shows every label in the folder. A base's controls can linger, and sketches have genres."""
    vocabulary = run.vocabulary
    in_use = Vocabulary([*run.encoding.vocabulary, *run.inputs.cues], {})
    in_use = in_use.with_controls(vocabulary.choices, vocabulary.own)
    tokens = [each if each in in_use.ids else f"unused_{row}" for row, each in enumerate(vocabulary.tokens)]
    genres = vocabulary.choices.get("genre", ())
    sketches = [
        replace(each, genres=[name for name in each.genres if name in genres]) for each in run.sketches
    ]
    return replace(run, vocabulary=replace(vocabulary, tokens=tokens), sketches=sketches)


def _anonymous(run: Run, folder: Path) -> Run:
    """Without the names and places of its datasets and its bases. A base that was published keeps its name."""

    def without_places(data: TrainingData, name: str) -> TrainingData:
        return replace(data, run=name, data="", location="")

    *earlier, own = run.lineage
    bases = [
        without_places(each, each.run if each.is_published else f"base-{number}")
        for number, each in enumerate(earlier, 1)
    ]
    init = bases[-1].run if bases else ""
    return replace(
        run,
        path=folder,
        settings=replace(run.settings, data="", init=init, device="auto"),
        asked=run.asked and {name: init if name == "init" else value for name, value in run.asked.items()},
        stored_lineage=(*bases, without_places(own, folder.resolve().name)),
    )
