"""A run's folder: what it was trained on and how, its vocabulary and its weights."""

from __future__ import annotations

import io
import json
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.format_versions import parse_versioned, versioned_json
from stavemill.inputs.layout import Layout
from stavemill.inputs.reader import Reader
from stavemill.inputs.sketches import Sketch
from stavemill.inputs.spec import RELEASED, SPEC_ENTRIES, InputSpec
from stavemill.model.checkpoints import BEST, LAST, RunPath, read_progress, read_weights
from stavemill.model.hardware import notify
from stavemill.model.lineage import TrainingData
from stavemill.model.settings import BEFORE_THEY_EXISTED, Settings
from stavemill.model.short_fingerprints import restore
from stavemill.model.transformer import Transformer
from stavemill.tokenize import Encoding, get_encoding
from stavemill.tokenize.controls import RESERVED_NAMES
from stavemill.tokenize.vocabulary import Vocabulary

FORMAT_VERSION = 3
RUNS = Path("runs")
RUN_FILE, VOCABULARY_FILE, METRICS_FILE = "run.json", "vocabulary.json", "metrics.jsonl"
WORKS_FILE, SONGS_FILE = "trained-works.npy", "songs.parquet"
SHORT_WORKS_FILE = "trained-works.npz"
"""A published run has this in place of `WORKS_FILE`."""
BUILTIN = "builtin"
BUILTIN_FOLDER = Path(__file__).parents[1] / BUILTIN
"""The pretrained run that comes with the package."""
_RESTORE = "Restore it from a copy."

RunPaths = RunPath | Sequence[RunPath]


@dataclass(frozen=True)
class Run:
    path: Path | str
    """Text only for a URL."""
    settings: Settings
    encoding: Encoding
    vocabulary: Vocabulary
    inputs: InputSpec
    manifest_sha256: str
    n_parameters: int
    n_training_songs: int
    common_requests: list[dict[str, list[str]]]
    limits: dict[str, Any] = field(default_factory=dict)
    sketches: Sequence[Sketch] = field(default=(), compare=False)
    asked: dict[str, Any] | None = None
    """The settings that the user gave. This and the next two are not in format version 1."""
    stored_lineage: tuple[TrainingData, ...] = ()
    checksums: dict[str, int] = field(default_factory=dict)

    def __fspath__(self) -> str:
        """A run can stand wherever its path can, as in `init=run`."""
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.settings.size}, controls: {', '.join(self.settings.controls) or 'none'}>"

    @property
    def folder(self) -> Folder:
        return Folder(self.path)

    @property
    def name(self) -> str:
        return self.path.resolve().name if isinstance(self.path, Path) else self.path.rpartition("/")[2]

    @property
    def reference(self) -> str:
        """How another run's record names it. Where the package is installed is no part of an experiment."""
        if self.path == BUILTIN_FOLDER:
            return BUILTIN
        return self.path.as_posix() if isinstance(self.path, Path) else self.path

    @property
    def is_published(self) -> bool:
        return SHORT_WORKS_FILE in self.checksums

    @property
    def steps_done(self) -> int:
        """By the last checkpoint or, if that was deleted to save space, by the metrics."""
        if self.folder.exists(LAST):
            return read_progress(self, LAST).step
        return max([read_progress(self, BEST).step, *(row["step"] for row in self.metrics())])

    @property
    def is_finished(self) -> bool:
        return self.steps_done >= self.settings.steps

    @property
    def checkpoint(self) -> dict[str, Any]:
        """The `file` and `step` of the lowest validation loss or, before any validation, the latest."""
        for name in (BEST, LAST):
            if step := read_progress(self, name).step:
                return {"file": name, "step": step}
        raise StavemillError(
            f"{self.path} has no checkpoint yet. Run its `train run` command again to go on."
        )

    def weights(self) -> dict[str, torch.Tensor]:
        return read_weights(self, self.checkpoint["file"])

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.inputs, self.encoding, self.vocabulary)

    def new_model(self) -> Transformer:
        """With random weights."""
        return Transformer(self.settings.shape, Reader(self.layout))

    def model_with(self, weights: dict[str, torch.Tensor]) -> Transformer:
        model = self.new_model()
        try:
            model.load_state_dict(weights)
        except RuntimeError:
            raise StavemillError(
                f"The weights in {self.path} do not fit the model that its {RUN_FILE} describes. {_RESTORE}"
            ) from None
        return model

    def load_model(self, device: torch.device, dtype: torch.dtype) -> Transformer:
        return self.model_with(self.weights()).to(device, dtype).eval().requires_grad_(False)

    @cached_property
    def lineage(self) -> tuple[TrainingData, ...]:
        """The training data of each base run, oldest first, and then of this run."""
        if self.stored_lineage:
            return self.stored_lineage
        data, subset, init = self.settings.data, self.settings.subset, self.settings.init
        own = TrainingData(
            self.name, data, Folder(data).root, subset, self.manifest_sha256, self.n_training_songs
        )
        if not init:
            return (own,)
        inherited = self.trained_works()[: -self.n_training_songs]
        with suppress(StavemillError):
            base = open_run(init)
            if np.array_equal(base.trained_works(), inherited):
                return (*base.lineage, own)
        return TrainingData(Path(init).name, "", "", "", "", len(inherited)), own

    def trained_works(self) -> np.ndarray:
        """The fingerprints of the training songs of all the `lineage`, in its order."""
        if self.is_published:
            return restore(self.read(SHORT_WORKS_FILE))
        data = self.read(WORKS_FILE)
        try:
            # `np.load` would copy what can be gigabytes.
            np.lib.format.read_magic(file := io.BytesIO(data))
            shape, _, _ = np.lib.format.read_array_header_1_0(file)
            return np.frombuffer(data, np.uint8, offset=file.tell()).reshape(shape)
        except ValueError:
            raise StavemillError(f"{self.path}/{WORKS_FILE} is damaged. {_RESTORE}") from None

    def song_table(self) -> pa.Table | None:
        """The `id` and `split` of the songs of each `generation`, which is a place in the `lineage`."""
        if SONGS_FILE not in self.checksums:
            return None
        return pq.ParquetFile(pa.BufferReader(self.read(SONGS_FILE))).read(use_threads=False)

    def song_ids(self, split: str, generation: int = -1) -> pa.Array | None:
        """The songs that `lineage[generation]` had in a split. Format version 1 did not record them."""
        if (songs := self.song_table()) is None:
            return None
        songs = songs.filter(pc.equal(songs["generation"], generation % len(self.lineage)))
        return songs["id"].filter(pc.equal(songs["split"], split)).combine_chunks() if len(songs) else None

    def metrics(self) -> list[dict[str, Any]]:
        """Every whole row of metrics.jsonl. A kill can leave a part of one."""
        rows = []
        for line in self.folder.read(METRICS_FILE).splitlines() if self.folder.exists(METRICS_FILE) else ():
            with suppress(ValueError, TypeError, KeyError):
                row = json.loads(line)
                rows.append({**row, "step": int(row["step"])})
        return rows

    def record(self) -> bytes:
        """The content of run.json."""
        record = {
            "encoding": self.encoding.name,
            "encoding_options": self.encoding.options,
            "manifest_sha256": self.manifest_sha256,
            "n_parameters": self.n_parameters,
            "n_training_songs": self.n_training_songs,
            "asked": self.asked,
            "settings": asdict(self.settings),
            "inputs": asdict(self.inputs),
            "lineage": [asdict(each.seen_from(self.folder)) for each in self.lineage],
            "crc32": self.checksums,
        }
        return versioned_json(record, FORMAT_VERSION)

    def vocabulary_record(self) -> bytes:
        """The content of vocabulary.json."""
        habits = {
            "common_requests": self.common_requests,
            "limits": self.limits,
            "sketches": [each.to_json() for each in self.sketches],
        }
        return json.dumps(asdict(self.vocabulary) | habits, separators=(",", ":")).encode() + b"\n"

    def read(self, name: str) -> bytes:
        """One of its files, checked against its checksum.

        Args:
            name: The file's name in the run's folder.
        """
        return _read_checked(self.folder, name, self.checksums)


def open_run(path: RunPath | None = None) -> Run:
    """Open a stored run.

    Args:
        path: Its folder, its URL, its name under `runs/`, or `builtin` for the pretrained run. By default, the run
            under `runs/` that trained last, or else `builtin`.
    """
    folder = Folder(_default_run() if path is None else path)
    if folder.is_local and folder.kind() is None and (RUNS / folder.given).exists():
        folder = Folder(RUNS / folder.given)
    if not folder.exists(RUN_FILE):
        if path == BUILTIN:
            return open_builtin()
        others = ", ".join([*map(str, run_folders()), BUILTIN])
        raise StavemillError(
            f"{folder} is not a run: it has no {RUN_FILE}. Make one with `train run`, or choose from: {others}."
        )
    try:
        return _read_run(folder)
    except (ValueError, KeyError, TypeError) as error:
        raise StavemillError(
            f"The JSON files in {folder} are damaged ({error!r}). Restore them from a copy."
        ) from None


def has_builtin() -> bool:
    return (BUILTIN_FOLDER / RUN_FILE).exists()


def open_builtin() -> Run:
    """The package's own, even where a run of the user's has its name."""
    if not has_builtin():
        raise StavemillError(
            f"This installation lacks the pretrained run, {BUILTIN_FOLDER}. Install stavemill again, "
            "or make a run with `train run`."
        )
    return open_run(BUILTIN_FOLDER)


def open_runs(paths: RunPaths = ()) -> list[Run]:
    """One run or several. With none named, the newest."""
    if isinstance(paths, str | os.PathLike):
        return [open_run(paths)]
    return [open_run(path) for path in paths] or [open_run()]


def run_folders(under: Path = RUNS) -> list[Path]:
    # The second level is where `train paper --out runs/NAME` puts its four.
    return sorted(file.parent for level in ("*", "*/*") for file in under.glob(f"{level}/{RUN_FILE}"))


def _read_checked(folder: Folder, name: str, checksums: dict[str, int]) -> bytes:
    if not folder.exists(name):
        raise StavemillError(f"{folder}/{name} is missing. {_RESTORE}")
    data = folder.read(name)
    if name in checksums and zlib.crc32(data) != checksums[name]:
        raise StavemillError(f"{folder}/{name} is damaged: its checksum does not match. {_RESTORE}")
    return data


def _read_run(folder: Folder) -> Run:
    record = parse_versioned(folder.read(RUN_FILE), FORMAT_VERSION, f"{folder}/{RUN_FILE}", "run")
    checksums = record.get("crc32", {})
    stored = json.loads(_read_checked(folder, VOCABULARY_FILE, checksums))
    encoding = get_encoding(record["encoding"], record.get("encoding_options", {}))
    if tuple(stored["tokens"][: len(encoding.vocabulary)]) != encoding.vocabulary:
        raise StavemillError(
            f"The vocabulary in {folder}/{VOCABULARY_FILE} is not that of the {encoding.name} encoding, "
            f"so the weights would be misread. {_RESTORE}"
        )
    settings = BEFORE_THEY_EXISTED | record["settings"]
    unknown = settings.keys() - {each.name for each in fields(Settings)}
    if unknown := unknown | record.get("inputs", {}).keys() - SPEC_ENTRIES:
        raise StavemillError(
            f"{folder} has the setting {min(unknown)!r}, of a newer stavemill. Upgrade to open it."
        )
    inputs = RELEASED.narrowed(encoding, settings["state"], settings["recall"], settings["clock"])
    own_controls = stored.get("own", [name for name in stored["choices"] if name not in RESERVED_NAMES])
    return Run(
        Path(folder.given.removeprefix("file://")).expanduser() if folder.is_local else folder.root,
        Settings(**{**settings, "controls": tuple(settings["controls"])}),
        encoding,
        Vocabulary(stored["tokens"], stored["choices"], own_controls),
        InputSpec.from_json(record["inputs"]) if "inputs" in record else inputs,
        record["manifest_sha256"],
        record["n_parameters"],
        record["n_training_songs"],
        stored["common_requests"],
        stored.get("limits", {}),
        [Sketch.from_json(each) for each in stored.get("sketches", ())],
        record.get("asked"),
        tuple(TrainingData(**each).found_from(folder) for each in record.get("lineage", ())),
        checksums,
    )


def _default_run() -> Path:
    checkpoints = [folder / name for folder in run_folders() for name in (LAST, BEST)]
    for file in sorted(filter(Path.exists, checkpoints), key=os.path.getmtime, reverse=True):
        if read_progress(file.parent, file.name).step:
            return file.parent
    path = Path(open_builtin().path)
    notify(f"There is no trained run under {RUNS}/, so this is the pretrained one, {BUILTIN}.")
    return path
