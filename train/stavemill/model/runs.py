"""A run's folder: what it was trained on and how, its vocabulary and its weights."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stavemill.common import StavemillError, atomic_write
from stavemill.common.format_versions import check_format_version
from stavemill.model.checkpoints import BEST, LAST, read_progress, read_weights
from stavemill.model.settings import BEFORE_THEY_EXISTED, Settings
from stavemill.model.transformer import Transformer
from stavemill.tokenize import Encoding, get_encoding
from stavemill.tokenize.vocabulary import Vocabulary

FORMAT_VERSION = 1
RUNS = Path("runs")
RUN_FILE, VOCABULARY_FILE, WORKS_FILE = "run.json", "vocabulary.json", "trained-works.npy"

RunPath = str | os.PathLike[str]
RunPaths = RunPath | Sequence[RunPath]


@dataclass(frozen=True)
class Run:
    path: Path
    settings: Settings
    encoding: Encoding
    vocabulary: Vocabulary
    manifest_sha256: str
    n_parameters: int
    n_training_songs: int
    common_requests: list[dict[str, list[str]]]

    def __fspath__(self) -> str:
        """A run can stand wherever its path can, as in `init=run`."""
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.settings.size}, controls: {', '.join(self.settings.controls) or 'none'}>"

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def is_finished(self) -> bool:
        return read_progress(self.path / LAST).step >= self.settings.steps

    def weights(self) -> dict[str, torch.Tensor]:
        """Those with the lowest validation loss or, before any validation, the latest."""
        for name in (BEST, LAST):
            if (self.path / name).exists():
                return read_weights(self.path / name)
        raise StavemillError(
            f"{self.path} has no checkpoint yet. Run its `train run` command again to go on."
        )

    def load_model(self, device: torch.device, dtype: torch.dtype) -> Transformer:
        model = Transformer(self.settings.shape, len(self.vocabulary.tokens))
        model.load_state_dict(self.weights())
        return model.to(device, dtype).eval().requires_grad_(False)

    def trained_works(self) -> np.ndarray:
        """The fingerprints of the songs that this run and those it was fine-tuned from trained on."""
        return np.load(self.path / WORKS_FILE, mmap_mode="r", allow_pickle=False)

    def metrics(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.path / "metrics.jsonl").read_text().splitlines()]

    def create(self, trained_works: np.ndarray) -> None:
        with atomic_write(self.path / WORKS_FILE) as partial, partial.open("wb") as file:
            np.save(file, trained_works)
        record = {
            "format_version": FORMAT_VERSION,
            "encoding": self.encoding.name,
            "encoding_options": self.encoding.options,
            "manifest_sha256": self.manifest_sha256,
            "n_parameters": self.n_parameters,
            "n_training_songs": self.n_training_songs,
            "settings": asdict(self.settings),
        }
        vocabulary = {**asdict(self.vocabulary), "common_requests": self.common_requests}
        # The run file goes last: it is what makes the folder a run.
        for name, content, indent in ((VOCABULARY_FILE, vocabulary, None), (RUN_FILE, record, 2)):
            with atomic_write(self.path / name) as partial:
                partial.write_text(json.dumps(content, indent=indent) + "\n")


def open_run(path: RunPath | None = None) -> Run:
    """The run in `path`, or in `runs/path`. By default, the one under `runs/` that trained last."""
    folder = _newest_run() if path is None else Path(path)
    if not folder.exists() and (RUNS / folder).exists():
        folder = RUNS / folder
    if not (folder / RUN_FILE).exists():
        others = ", ".join(str(file.parent) for file in _under_runs(RUN_FILE))
        remedy = f"Choose from: {others}." if others else "Make one with `train run`."
        raise StavemillError(f"{folder} is not a run: it has no {RUN_FILE}. {remedy}")
    try:
        return _read_run(folder)
    except (ValueError, KeyError, TypeError) as error:
        raise StavemillError(
            f"The JSON files in {folder} are damaged ({error!r}). Restore them from a copy."
        ) from None


def open_runs(paths: RunPaths = ()) -> list[Run]:
    """One run or several. With none named, the newest."""
    if isinstance(paths, str | os.PathLike):
        return [open_run(paths)]
    return [open_run(path) for path in paths] or [open_run()]


def _read_run(folder: Path) -> Run:
    record = json.loads((folder / RUN_FILE).read_bytes())
    check_format_version(record["format_version"], FORMAT_VERSION, folder / RUN_FILE)
    stored = json.loads((folder / VOCABULARY_FILE).read_bytes())
    encoding = get_encoding(record["encoding"], record.get("encoding_options", {}))
    if tuple(stored["tokens"][: len(encoding.vocabulary)]) != encoding.vocabulary:
        raise StavemillError(
            f"The vocabulary in {folder / VOCABULARY_FILE} is not that of the {encoding.name} encoding, "
            "so the weights would be misread. Restore the file from a copy."
        )
    settings = BEFORE_THEY_EXISTED | record["settings"]
    return Run(
        folder,
        Settings(**{**settings, "controls": tuple(settings["controls"])}),
        encoding,
        Vocabulary(stored["tokens"], stored["choices"]),
        record["manifest_sha256"],
        record["n_parameters"],
        record["n_training_songs"],
        stored["common_requests"],
    )


def _under_runs(name: str) -> list[Path]:
    # The second level is where `train paper --out runs/NAME` puts its four.
    return sorted([*RUNS.glob(f"*/{name}"), *RUNS.glob(f"*/*/{name}")])


def _newest_run() -> Path:
    checkpoints = _under_runs(LAST)
    if not checkpoints:
        raise StavemillError(
            f"There is no trained run under {RUNS}/. Make one with `train run`, or name its folder."
        )
    return max(checkpoints, key=lambda file: file.stat().st_mtime_ns).parent
