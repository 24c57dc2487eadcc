"""The loader alone, and start-up as the tokens grow to a billion: python -m benchmarks.loader --data DIR"""

import argparse
import hashlib
import json
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from benchmarks.commands import own_bytes
from stavemill.dataset import open_dataset
from stavemill.train.batches import pack
from stavemill.train.plan import plan_run


def enlarge(source, out, copies):
    """A dataset that lists every shard, and so every song, `copies` times. Each copy is a file of its own."""
    shutil.copytree(source, out, ignore=shutil.ignore_patterns("muspy", "cache"))
    dataset = open_dataset(out, "full")
    manifest, listing = dataset.manifest, dataset.listing()

    def store(table, **options):
        pq.write_table(table, out / "new", **options)
        data = (out / "new").read_bytes()
        digest = hashlib.sha256(data).hexdigest()
        (out / "new").rename(out / f"{digest}.parquet")
        return {"path": f"{digest}.parquet", "sha256": digest, "bytes": len(data)}

    tables = [pq.read_table(out / shard["path"]) for shard in manifest["shards"]]
    shards = [
        {**shard, **store(table.replace_schema_metadata({"copy": str(copy)}), compression="none")}
        for copy in range(copies)
        for shard, table in zip(manifest["shards"], tables, strict=True)
    ]
    listed = pa.concat_tables([listing] * copies)
    moved = pa.compute.add(listed["shard"], np.repeat(np.arange(copies) * len(tables), len(listing)))
    listed = listed.set_column(listed.column_names.index("shard"), "shard", moved)
    (out / "manifests/full.json").write_text(
        json.dumps({**manifest, "shards": shards, "songs": store(listed)})
    )
    open_dataset(out, "full").map_shards()  # A build makes the Arrow copies too.
    return out


def measure(data):
    def megabytes():
        return own_bytes(psutil.Process()) / 2**20

    began, imported = perf_counter(), megabytes()
    plan = plan_run({"data": str(data), "subset": "full", "batch_size": 32}, torch.device("cpu"))
    plan.dataset.map_shards()
    batches = plan.batches()
    batches.at(0)
    start_up, memory, began = perf_counter() - began, megabytes() - imported, process_time()
    delivered = sum(pack(batches.at(step), states=plan.run.states).columns.shape[1] for step in range(1, 500))
    tokens = plan.songs["n_tokens"].to_numpy().sum()
    return (
        f"| {plan.dataset.encoding} | {len(plan.songs):,} | {tokens:,} | {start_up:.2f} | {memory:.0f} "
        f"| {delivered / (process_time() - began):,.0f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    print(
        "| Encoding | Songs | Tokens | Seconds to the first batch | MB | Tokens a second |\n"
        + "|---" * 6
        + "|"
    )
    with (
        TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        copies = -(
            -(10**9) // open_dataset(data / "paper", "full").manifest["counts"]["splits"]["train"]["tokens"]
        )
        large = pool.submit(enlarge, data / "paper", Path(scratch, "large"), copies).result()
        for each in (data / "compact", data / "paper", large):
            print(pool.submit(measure, each).result(), flush=True)


if __name__ == "__main__":
    main()
