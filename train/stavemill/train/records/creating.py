"""Writing a new run's folder."""

import io
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common.outputs import Outputs
from stavemill.dataset.layout import SPLITS
from stavemill.dataset.works import join_fingerprints
from stavemill.dataset.works.titles import LISTED_TITLES, title_hashes
from stavemill.model.checkpoints import LAST, TrainingProgress, checkpoint_bytes
from stavemill.model.runs import RUN_FILE, SONGS_FILE, VOCABULARY_FILE, WORKS_FILE
from stavemill.train.records.resuming import finite_weights
from stavemill.train.setup import NewSetup

NEW_FOLDER = "Choose an empty or new folder with --out."


def create_run(setup: NewSetup, folder: Path) -> None:
    """Write the run's files. They include a checkpoint of step 0, so the run no longer needs its base."""
    run = replace(setup.run, path=folder)
    files = {
        VOCABULARY_FILE: run.vocabulary_record(),
        WORKS_FILE: _trained_works(setup),
        SONGS_FILE: _song_table(setup),
    }
    *bases, own = run.stored_lineage
    checksums = {name: zlib.crc32(data) for name, data in files.items()}
    run = replace(run, stored_lineage=(*bases, replace(own, run=run.name)), checksums=checksums)
    files[LAST] = checkpoint_bytes(finite_weights(setup.model), TrainingProgress())
    # The run file goes last: it is what makes the folder a run.
    files[RUN_FILE] = run.record()
    outputs = Outputs(folder, remedy=NEW_FOLDER)
    for name, data in files.items():
        outputs.write(name, data)


def _trained_works(setup: NewSetup) -> bytes:
    own, file = setup.dataset.fingerprints("train"), io.BytesIO()
    np.save(file, join_fingerprints([setup.base.trained_works(), own]) if setup.base else own)
    return file.getvalue()


def _song_table(setup: NewSetup) -> bytes:
    inherited = setup.base.song_table() if setup.base else None
    tables, file = [] if inherited is None else [inherited], io.BytesIO()
    for split in SPLITS:
        ids = setup.dataset.songs(split)["id"]
        generation = pa.repeat(len(setup.run.lineage) - 1, len(ids))
        songs = pa.table({"generation": generation, "split": pa.repeat(split, len(ids)), "id": ids})
        if split == "train":
            songs = songs.append_column("titles", title_hashes(setup.dataset.listing(LISTED_TITLES), ids))
        tables.append(songs)
    pq.write_table(pa.concat_tables(tables, promote_options="default"), file)
    return file.getvalue()
