"""The time and memory of the catalog, grouping, splits and manifests, on synthetic rows.

    python -m benchmarks.catalog_scale [--rows 1500000]

The rows stand for scores that are already converted. As in the paper's collection, 64% have metadata and
12% a genre. One in twenty each is an exact copy, a close copy and an arrangement of another.
 There is no peer:
the tools that it replaces split at random by file. It needs about 5 kB of disk a row.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from stavemill.common.folder import Folder
from stavemill.dataset.columns import COLUMNS, RECORD_COLUMNS, schema_of
from stavemill.dataset.works.fingerprints import FINGERPRINT_WIDTH, samples_of
from stavemill.dataset.works.motifs import N_SAMPLED
from stavemill.dataset.works.sketches import SKETCH_WIDTH
from stavemill.pipeline import BuildSettings
from stavemill.pipeline.building import state
from stavemill.pipeline.building.catalog.committing import commit
from stavemill.pipeline.building.catalog.placements import Placements
from stavemill.pipeline.building.inputs.table import with_ids, with_tier
from stavemill.pipeline.building.parquet_files import row_groups
from stavemill.pipeline.building.shards.cache import encoding_version, load_conversions
from stavemill.pipeline.building.shards.plan import plan_shards
from stavemill.pipeline.building.shards.task import CONVERSION_SCHEMA, conversions_file
from stavemill.pipeline.building.versions import code_versions
from stavemill.score import GENRES

SETTINGS = BuildSettings(seed=0, encoding="compact")
BLOCK = 10_000


def random_hex(rng: np.random.Generator, n_rows: int, n_bytes: int) -> pl.Series:
    return binary_rows(rng.integers(0, 256, (n_rows, n_bytes), np.uint8)).bin.encode("hex")


def binary_rows(matrix: np.ndarray) -> pl.Series:
    kind = pa.binary(matrix.shape[1])
    return pl.Series(pa.Array.from_buffers(kind, len(matrix), [None, pa.py_buffer(matrix)]))


def synthetic_inputs(rng: np.random.Generator, n_rows: int) -> pl.DataFrame:
    lot, number = pl.col("lot"), pl.int_range(pl.len())
    has_metadata = lot < 0.64
    rows = pl.DataFrame({"sha256": random_hex(rng, n_rows, 32), "lot": rng.random(n_rows)})
    blank = pl.DataFrame(schema_of(COLUMNS).empty_table()).select(*RECORD_COLUMNS, "reason", "detail")
    record = {
        "title": pl.format("The title of score number {}", number),
        "composer": pl.format("Composer number {}", number % 50_000),
        "license": pl.lit("all-rights-reserved"),
        "rating": 3 + (number % 200) / 100,
        "n_views": number % 9973,
        "site_id": number.cast(pl.String),
        "url": pl.format("https://scores.example/user/{}/scores/{}", number % 300_000, number),
    }
    genre = pl.concat_list(pl.lit(pl.Series(GENRES)).gather(number % len(GENRES)))
    return rows.hstack(blank.clear(n_rows)).with_columns(
        **{name: pl.when(has_metadata).then(value) for name, value in record.items()},
        genres=genre.list.head((lot < 0.12).cast(pl.Int64)),
        tags=pl.concat_list(pl.lit("piano"), pl.lit("cover")).list.head(2 * has_metadata.cast(pl.Int64)),
        has_metadata=has_metadata,
        source=pl.lit("synthetic"),
        path=pl.format("data/{}.mscz", pl.col("sha256").str.head(46)),
        format=pl.lit("mscz"),
        tune=pl.lit(None, pl.Int64),
        bar_lines=pl.lit(None, pl.String),
        root=pl.lit(b"/synthetic"),
        file=pl.format("data/{}.mscz", pl.col("sha256").str.head(46)).cast(pl.Binary),
        start=pl.lit(0, pl.Int64),
        limit=pl.lit(0, pl.Int64),
    ).drop("lot")  # fmt: skip


def synthetic_fingerprints(rng: np.random.Generator, n_rows: int) -> np.ndarray:
    """Full samples of motifs, a few of them very common, so that unrelated rows meet as real ones do."""
    prints = np.zeros((n_rows, FINGERPRINT_WIDTH), np.uint8)
    for start in range(0, n_rows, BLOCK):
        block = prints[start : start + BLOCK]
        block[:, :SKETCH_WIDTH] = rng.integers(0, 256, (len(block), SKETCH_WIDTH), np.uint8)
        samples, shape = samples_of(block), (len(block), N_SAMPLED)
        numbers = (rng.random(shape) ** 6 * (11**8 // N_SAMPLED)).astype(np.uint32) * N_SAMPLED
        samples["n_motifs"] = N_SAMPLED + rng.exponential(300, len(block))
        samples["motifs"] = numbers + np.arange(1, N_SAMPLED + 1) << 4 | rng.integers(0, 12, shape)
        samples["details"] = rng.integers(0, 128, shape) << 4 | rng.integers(8, 15, shape)
    return prints


def write_synthetic_state(folder: Path, n_rows: int) -> None:
    rng = np.random.default_rng(0)
    inputs = synthetic_inputs(rng, n_rows)
    inputs.write_parquet(folder / "inputs.parquet")
    plan = plan_shards(with_tier(inputs), "full").select("sha256", "bucket")

    n_exact, n_copies = n_rows // 20, n_rows * 3 // 20
    # Cubing gives a few works thousands of copies, as popular songs have.
    originals = n_copies + (rng.random(n_copies) ** 3 * (n_rows - n_copies)).astype(np.int64)
    prints = synthetic_fingerprints(rng, n_rows)
    samples = samples_of(prints)
    for start in range(0, n_copies, BLOCK):
        copies = np.arange(start, min(start + BLOCK, n_copies))
        # Exact copies, close ones, and arrangements, which share only some motifs.
        kind = np.searchsorted([n_exact, 2 * n_exact], copies, side="right")[:, None]
        sketches, own = prints[:, :SKETCH_WIDTH], samples[copies]
        is_kept = rng.random((len(copies), SKETCH_WIDTH)) < np.array([1, 0.7, 0])[kind]
        sketches[copies] = np.where(is_kept, sketches[originals[copies]], sketches[copies])
        samples[copies] = samples[originals[copies]]
        is_own = rng.random((len(copies), N_SAMPLED)) >= np.array([1, 0.7, 0.15])[kind]
        samples["motifs"][copies] = np.where(is_own, own["motifs"], samples["motifs"][copies])
    notes = np.arange(n_rows)
    notes[:n_exact] = originals[:n_exact]
    order = rng.permutation(n_rows)

    facts = {
        "n_notes": 1500,
        "n_tracks": 3,
        "n_bars": 64,
        "n_pitches": 30,
        "n_empty_bars": 1,
        "n_tokens": 4000,
    }
    rows = plan.with_columns(
        pl.lit(0, pl.Int64).alias(name) for name in ("n_empty_bars_at_end", "n_dropped_notes")
    ).with_columns(
        **facts,
        **dict.fromkeys(("tempo", "n_beats", "seconds", "even_rhythm", "repeated_figure"), 0.5),
        **dict.fromkeys(("instruments", "encoded_instruments"), pl.lit(["piano", "violin"])),
        **dict.fromkeys(("muspy_row", "shard_row"), pl.int_range(pl.len()).over("bucket")),
        suffix=pl.lit(".mscz"),
        key=pl.lit("C major"),
        time_signature=pl.lit("4/4"),
        reading_version=pl.lit(code_versions().reading),
        encoding_version=pl.lit(encoding_version(SETTINGS)),
        notes_hash=random_hex(rng, n_rows, 16).gather(notes[order]),
        fingerprint=binary_rows(prints).gather(order),
        muspy_file=pl.format("muspy/scores-0000000000000{}.parquet", "bucket"),
        shard_file=pl.format("shards/tokens-0000000000000{}.parquet", "bucket"),
    )
    empty = pl.DataFrame(CONVERSION_SCHEMA.empty_table())
    rows = pl.concat([empty, rows.drop("bucket")], how="diagonal_relaxed")
    sizes = rows["shard_file"].value_counts().rows()
    shards = [{"path": path, "sha256": "0" * 64, "bytes": 0, "rows": size} for path, size in sizes]
    out = Folder(folder / "dataset")
    state.claim(out)
    out.write(state.CONVERSIONS, conversions_file(row_groups(rows), shards))


def finish_build(folder: Path) -> tuple[float, float, float, dict]:
    """Everything that the driver does besides listing files and waiting for workers."""
    wall, cpu = time.perf_counter(), time.process_time()
    out = Folder(folder / "dataset")
    inputs = with_ids(with_tier(pl.read_parquet(folder / "inputs.parquet")))
    plan_shards(inputs, "full")
    done = commit(
        inputs, load_conversions(out), Placements.empty(0), pl.lit(True), SETTINGS, out, lambda: None
    )
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    counts = {name: manifest["counts"] for name, manifest in done.manifests.items()}
    return time.perf_counter() - wall, time.process_time() - cpu, peak_gb, counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_500_000)
    parser.add_argument("--small", dest="rows", action="store_const", const=2_000, help="a smoke run")
    options = parser.parse_args()
    # A process for each step, so that the peak memory is that of the measured one.
    steps = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, steps:
        steps.submit(write_synthetic_state, Path(folder), options.rows).result()
        wall, cpu, peak_gb, counts = steps.submit(finish_build, Path(folder)).result()
    print("| rows | seconds | CPU seconds | peak memory, GB |\n|---|---|---|---|")
    print(f"| {options.rows:,} | {wall:.1f} | {cpu:.1f} | {peak_gb:.2f} |\n")
    print("| subset | songs | works | train | valid | test |\n|---|---|---|---|---|---|")
    for name, count in counts.items():
        shares = " | ".join(f"{split['songs'] / count['songs']:.2%}" for split in count["splits"].values())
        print(f"| {name} | {count['songs']:,} | {count['works']:,} | {shares} |")


if __name__ == "__main__":
    main()
