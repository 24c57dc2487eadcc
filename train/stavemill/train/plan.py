"""From a user's options to a run that is ready to train: its data, settings, vocabulary and first weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from stavemill.common import StavemillError
from stavemill.dataset import Dataset, open_dataset
from stavemill.model.runs import Run, open_run
from stavemill.model.transformer import Transformer
from stavemill.tokenize.controls import CONTROLS
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.train.batches import Batches, Windows
from stavemill.train.labels import Weights, common_requests, control_choices, song_weights
from stavemill.train.presets import resolve_settings


@dataclass(frozen=True)
class Plan:
    run: Run
    base: Run | None
    dataset: Dataset
    songs: pa.Table
    model: Transformer

    def weights(self) -> Weights:
        settings = self.run.settings
        return song_weights(self.songs, settings.balance, settings.length_weight, settings.context)

    def windows(self, songs: pa.Table) -> Windows:
        settings = self.run.settings
        return Windows(self.dataset, songs, self.run.vocabulary, settings.context, settings.context_beats)

    def batches(self) -> Batches:
        settings = self.run.settings
        return Batches(
            self.windows(self.songs),
            self.weights(),
            settings.batch_size,
            settings.seed,
            settings.drop_controls,
            settings.transpose,
        )

    def trained_works(self) -> np.ndarray:
        own = self.dataset.fingerprints("train")
        return np.concatenate((self.base.trained_works(), own)) if self.base else own


def plan_run(options: dict[str, Any], device: torch.device) -> Plan:
    dataset = open_dataset(options.get("data", "dataset"), options.get("subset"))
    encoding, songs = dataset.tokenizer, dataset.songs("train")
    if tuple(dataset.vocabulary) != encoding.vocabulary:
        raise StavemillError(
            f"The vocabulary of {dataset.path} is not this version's. Run `pipeline build` again."
        )
    if not len(songs):
        raise StavemillError(
            f"The {dataset.subset} subset of {dataset.path} has no training songs. Build from more scores."
        )
    base = open_run(options["init"]) if options.get("init") else None
    if base is not None:
        options = {**options, "init": base.path.as_posix()}
        if base.encoding is not encoding:
            raise StavemillError(
                f"The vocabulary of {base.path} is that of the {base.encoding.name} encoding, and {dataset.path} "
                f"uses {encoding.name}. Build the dataset with --encoding {base.encoding.name}."
            )
    settings = resolve_settings(options, dataset, songs, device, base.settings if base else None)

    choices = control_choices(settings.controls, songs)
    for name, values in choices.items():
        if CONTROLS[name].needs_bars and not encoding.keeps_bars:
            raise StavemillError(
                f"The {encoding.name} encoding has no {name}. Build with --encoding compact."
            )
        if not values:
            raise StavemillError(
                f"Too few training songs in {dataset.path} have a {name}. Add it to their metadata, "
                "or leave it out of --controls."
            )
    vocabulary = (base.vocabulary if base else Vocabulary(encoding.vocabulary, {})).with_controls(choices)

    torch.manual_seed(settings.seed)
    model = Transformer(settings.shape, len(vocabulary.tokens))
    if base is not None:
        model.inherit(base.weights())
    n_parameters = sum(parameter.numel() for parameter in model.parameters())
    requests = [] if settings.drop_controls else common_requests(settings.controls, songs)
    run = Run(
        Path(), settings, encoding, vocabulary, dataset.manifest_sha256, n_parameters, len(songs), requests
    )
    return Plan(run, base, dataset, songs, model)
