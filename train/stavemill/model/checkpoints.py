"""Checkpoints as safetensors files, written atomically and verified by a checksum."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from stavemill.common import StavemillError, atomic_write
from stavemill.common.folder import Folder

LAST, BEST = "last.safetensors", "best.safetensors"
_MAX_HEADER_BYTES = 2**24

RunPath = str | os.PathLike[str]
"""A path or a URL."""


@dataclass
class TrainingProgress:
    step: int = 0
    seconds: float = 0.0
    best_loss: float | None = None


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    metadata: dict[str, str]

    def section(self, name: str) -> dict[str, Tensor]:
        """The tensors whose names start with `name` and a dot, without that prefix."""
        named = (key.partition(".") for key in self.tensors)
        return {key: self.tensors[f"{name}.{key}"] for section, _, key in named if section == name}


def checkpoint_bytes(tensors: Mapping[str, Tensor], progress: TrainingProgress, **metadata: str) -> bytes:
    on_cpu = {name: tensor.cpu() for name, tensor in tensors.items()}
    metadata["progress"] = json.dumps(asdict(progress))
    metadata["checksum"] = _checksum(on_cpu, metadata["progress"])
    return safetensors.torch.save(on_cpu, metadata)


def write_checkpoint(
    path: Path, tensors: Mapping[str, Tensor], progress: TrainingProgress, **metadata: str
) -> None:
    with atomic_write(path) as partial:
        partial.write_bytes(checkpoint_bytes(tensors, progress, **metadata))


def read_checkpoint(run_folder: RunPath, name: str) -> Checkpoint:
    data = Folder(run_folder).read(name)
    with _reading(f"{os.fspath(run_folder)}/{name}"):
        tensors, metadata = safetensors.torch.load(data), _metadata(data[8 : 8 + _header_bytes(data)])
        # The first format version has no checksum.
        if "checksum" in metadata and metadata["checksum"] != _checksum(tensors, metadata["progress"]):
            raise ValueError("its checksum does not match")
    return Checkpoint(tensors, metadata)


def read_weights(run_folder: RunPath, name: str) -> dict[str, Tensor]:
    return read_checkpoint(run_folder, name).section("model")


def weights_id(weights: Mapping[str, Tensor]) -> str:
    """A hash that identifies a model wherever its folder is. Listening ratings store it, so it must not change."""
    digest = hashlib.sha256()
    for _, weight in sorted(weights.items()):
        digest.update(weight.float().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def read_progress(run_folder: RunPath, name: str) -> TrainingProgress:
    """Reads only the file's header. A missing file gives step 0."""
    folder = Folder(run_folder)
    if not folder.exists(name):
        return TrainingProgress()
    with _reading(f"{folder}/{name}"):
        header = folder.read(name, 8, _header_bytes(folder.read(name, 0, 8)))
        return TrainingProgress(**json.loads(_metadata(header)["progress"]))


def _header_bytes(data: bytes) -> int:
    return min(int.from_bytes(data[:8], "little"), _MAX_HEADER_BYTES)


def _metadata(header: bytes) -> dict[str, str]:
    return json.loads(header)["__metadata__"]


def _checksum(tensors: Mapping[str, Tensor], progress: str) -> str:
    crc = zlib.crc32(progress.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].numpy().data, crc)
    return f"crc32:{crc:08x}"


@contextmanager
def _reading(file: str) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise StavemillError(
            f"{file} is damaged ({error}). Restore it from a copy. Or move it away, and the run's other "
            "checkpoint serves for sampling and for --init."
        ) from None
