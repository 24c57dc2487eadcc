"""From a user's options to a run that is ready to train: its data, settings, vocabulary and first weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import Dataset, open_dataset
from stavemill.inputs.spec import RELEASED, WITH_LANES, InputSpec
from stavemill.model.checkpoints import weights_id
from stavemill.model.lineage import TrainingData
from stavemill.model.runs import Run, open_run
from stavemill.model.settings import Settings, experiment_of
from stavemill.model.transformer import Transformer
from stavemill.tokenize.controls import CONTROLS
from stavemill.tokenize.labels import control_choices
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.train.batches import Batches, Windows
from stavemill.train.carrying import carried_sketches, carry_weights
from stavemill.train.inheriting import merged_choices, merged_limits
from stavemill.train.labels import Weights, common_requests, song_weights
from stavemill.train.limits import part_limits, song_sketches
from stavemill.train.presets import resolve_settings

_LEAST_MUSIC = 64
"""The tokens that a window must have left after the longest prefix."""


@dataclass(frozen=True)
class Setup:
    run: Run
    dataset: Dataset

    @cached_property
    def songs(self) -> pa.Table:
        return self.dataset.songs("train")

    @cached_property
    def weights(self) -> Weights:
        settings = self.run.settings
        return song_weights(self.songs, settings.balance, settings.length_weight, settings.context)

    def windows(self, songs: pa.Table, tokens: int | None = None) -> Windows:
        settings = self.run.settings
        return Windows(
            self.dataset, songs, self.run.layout, tokens or settings.context, settings.context_beats
        )

    def batches(self, tokens: int | None = None) -> Batches:
        """Of full windows, or of shorter ones."""
        settings, windows = self.run.settings, self.windows(self.songs, tokens)
        return Batches(
            windows, self.weights, settings.batch_size, settings.seed, settings.drop_controls,
            settings.transpose, settings.fill,
        )  # fmt: skip

    def growing_batches(self) -> Callable[[int], Batches]:
        """Each step's batches."""
        settings, of_length = self.run.settings, cache(self.batches)
        shortest = int(of_length(settings.context).windows.controls.prefix_room.max()) + _LEAST_MUSIC
        return lambda step: of_length(min(max(settings.window_tokens(step), shortest), settings.context))


@dataclass(frozen=True)
class NewSetup(Setup):
    """Of a run that has no folder yet."""

    base: Run | None
    model: Transformer


def open_training_data(options: dict[str, Any]) -> Dataset:
    dataset = open_dataset(options.get("data", "dataset"), options.get("subset"))
    if tuple(dataset.vocabulary) != dataset.tokenizer.vocabulary:
        raise StavemillError(
            f"The vocabulary of {dataset.path} is not this version's. Run `pipeline build` again."
        )
    if not len(dataset.songs("train")):
        raise StavemillError(
            f"The {dataset.subset} subset of {dataset.path} has no training songs. Build from more scores."
        )
    return dataset


def set_up_run(options: dict[str, Any], device: torch.device, dataset: Dataset | None = None) -> NewSetup:
    dataset, asked = dataset or open_training_data(options), experiment_of(options)
    encoding, songs = dataset.tokenizer, dataset.songs("train")
    base = open_run(options["init"]) if options.get("init") else None
    if base is not None:
        options = {**options, "init": base.reference}
        if base.encoding.keeps_bars and not encoding.keeps_bars:
            raise StavemillError(
                f"{base.reference} reads bars, which the {encoding.name} encoding of {dataset.path} lacks. "
                f"Build the dataset with --encoding {base.encoding.name}."
            )
    settings = resolve_settings(options, dataset, songs, device, base.settings if base else None)
    own = TrainingData(
        "", settings.data, Folder(dataset.path).root, dataset.subset, dataset.manifest_sha256, len(songs)
    )
    inputs = WITH_LANES if settings.lanes else RELEASED
    inputs = inputs.narrowed(encoding, settings.state, settings.recall, settings.clock, settings.order)
    if base is not None:  # Only the fields depend on the encoding, which may lack parts and velocities.
        inputs = base.inputs if base.encoding is encoding else replace(base.inputs, fields=inputs.fields)
    vocabulary, weights = _vocabulary(settings, dataset, inputs, base), base.weights() if base else {}
    bases = (*base.lineage[:-1], replace(base.lineage[-1], weights=weights_id(weights))) if base else ()
    inherited = carried_sketches(base.sketches, base.encoding, encoding) if base else ()
    run = Run(
        Path(),
        settings,
        encoding,
        vocabulary,
        inputs,
        dataset.manifest_sha256,
        n_parameters=0,
        n_training_songs=len(songs),
        common_requests=[] if settings.drop_controls else common_requests(vocabulary.choices, songs),
        limits=merged_limits(part_limits(dataset, songs), base.limits if base else {}),
        sketches=song_sketches(dataset, songs, inherited) if settings.lanes else (),
        asked=asked,
        stored_lineage=(*bases, own),
    )
    torch.manual_seed(settings.seed)
    model = run.new_model()
    if base is not None:
        carry_weights(model, base.layout, weights)
    return NewSetup(
        replace(run, n_parameters=sum(p.numel() for p in model.parameters())), dataset, base, model
    )


def _vocabulary(settings: Settings, dataset: Dataset, inputs: InputSpec, base: Run | None) -> Vocabulary:
    vocabulary = Vocabulary(dataset.tokenizer.vocabulary, {})
    if base is not None:
        added = base.vocabulary.tokens[len(base.encoding.vocabulary) :]
        vocabulary = replace(base.vocabulary, tokens=[*vocabulary.tokens, *added])
    own_columns = list(dict.fromkeys([*dataset.own_columns, *vocabulary.own]))
    known = [*CONTROLS, *own_columns]
    if unknown := set(settings.controls).difference(known):
        raise StavemillError(
            f"There is no control called {min(unknown)!r}. Choose from: none, {', '.join(known)}. "
            "A column of your own in the dataset's metadata becomes one too."
        )
    only_in_base = set(vocabulary.own) - set(dataset.own_columns)
    found = control_choices(
        [name for name in settings.controls if name not in only_in_base], dataset.songs("train")
    )
    choices = merged_choices(
        {name: found.get(name, []) for name in settings.controls}, own_columns, vocabulary
    )
    encoding, vocabulary = dataset.tokenizer, vocabulary.with_controls(choices, own_columns)
    need_bars = [name for name, control in vocabulary.controls.items() if control.needs_bars]
    need_bars += [name for name in ("state", "clock", "recall", "fill") if getattr(settings, name)]
    if need_bars and not encoding.keeps_bars:
        raise StavemillError(
            f"{need_bars[0]} needs bars, which the {encoding.name} encoding lacks. Leave it out, or build "
            "with another --encoding."
        )
    for name, values in choices.items():
        if not values:
            raise StavemillError(
                f"Too few training songs in {dataset.path} have a {name}. Add it to their metadata, "
                "or leave it out of --controls."
            )
    return vocabulary.with_tokens(inputs.cues) if settings.fill else vocabulary
