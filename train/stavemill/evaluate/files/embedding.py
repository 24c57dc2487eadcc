"""A vector for each of some files: the mean of a run's last hidden state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.evaluate.files.encoded import Encoded, Failed, Sources
from stavemill.evaluate.files.measuring import measure_files
from stavemill.evaluate.song_model import SongModel, Vector
from stavemill.model.runs import RunPath, open_run


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The vectors of the scores that could be read, in the order given."""

    paths: list[str]
    """A tune in a tune book has `#` and its number after it. A `Score` goes by its title."""
    vectors: Vector
    """[paths, the model's width], float32."""
    failed: Sequence[Failed]
    """The `path` and the `error` of each score that was left out."""

    def to_parquet(self) -> bytes:
        """A Parquet file with the columns `path` and `embedding`."""
        column = pa.FixedSizeListArray.from_arrays(self.vectors.ravel(), self.vectors.shape[1])
        file = pa.BufferOutputStream()
        pq.write_table(pa.table({"path": pa.array(self.paths, pa.string()), "embedding": column}), file)
        return file.getvalue().to_pybytes()


def embed_files(
    files: Sources, run: RunPath | None = None, device: str = "auto", progress: bool = True
) -> Embeddings:
    """A vector for each score: the model's last hidden state, averaged over all the score's tokens.

    Args:
        files: Score files, folders of them, or `Score`s.
        run: By default the newest under `runs/`, or else `builtin`.
        device: `auto`, `cpu`, `mps`, `cuda` or `cuda:N`.
        progress: Show a progress bar in a terminal or a notebook.
    """
    model = SongModel(open_run(run), device)

    def embed(file: Encoded) -> tuple[str, Vector]:
        return file.path, model.mean_hidden_state([each for _, each in model.covering(file.song, 0)])

    results = measure_files(model, files, embed, progress)
    done = [each for each in results if not isinstance(each, Failed)]
    vectors = np.array([vector for _, vector in done], np.float32).reshape(-1, model.run.settings.width)
    return Embeddings(
        [path for path, _ in done], vectors, [each for each in results if isinstance(each, Failed)]
    )
