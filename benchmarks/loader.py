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
from stavemill.inputs.packing import pack
from stavemill.train.setup import set_up_run


def enlarge(source, out, copies):
    """A dataset that lists every shard, and so every song, `copies` times. Each copy is a file of its own."""
    shutil.copytree(source, out, ignore=shutil.ignore_patterns("muspy", "cache"))
    dataset = open_dataset(out, "full")
    manifest, listing = dataset.manifest, dataset.listing()

    def store(table, stem, **options):
        pq.write_table(table, out / "new", **options)
        data = (out / "new").read_bytes()
        digest = hashlib.sha256(data).hexdigest()
        path = f"{stem}-{digest[:24]}.parquet"
        (out / "new").rename(out / path)
        return {"path": path, "sha256": digest, "bytes": len(data)}

    tables = [pq.read_table(out / shard["path"]) for shard in manifest["shards"]]
    shards = [
        {
            **shard,
            **store(table.replace_schema_metadata({"copy": str(copy)}), "shards/tokens", compression="none"),
        }
        for copy in range(copies)
        for shard, table in zip(manifest["shards"], tables, strict=True)
    ]
    listed = pa.concat_tables([listing] * copies)
    moved = pa.compute.add(listed["shard"], np.repeat(np.arange(copies) * len(tables), len(listing)))
    listed = listed.set_column(listed.column_names.index("shard"), "shard", moved)
    (out / "manifests/full.json").write_text(
        json.dumps({**manifest, "shards": shards, "songs": store(listed, "subsets/full")})
    )
    open_dataset(out, "full").map_shards()  # A build makes the Arrow copies too.
    return out


def measure(data, steps, settings):
    def megabytes():
        return own_bytes(psutil.Process()) / 2**20

    began, imported = perf_counter(), megabytes()
    plan = set_up_run(
        {"data": str(data), "subset": "full", "batch_size": 32, **settings}, torch.device("cpu")
    )
    plan.dataset.map_shards()
    batches, run = plan.batches(), plan.run
    reader = plan.model.reader
    pack(reader, batches.at(0))
    start_up, memory, began = perf_counter() - began, megabytes() - imported, process_time()
    delivered = sum(len(pack(reader, batches.at(step)).targets) for step in range(1, steps))
    rate = delivered / (process_time() - began)
    return (
        f"| {run.encoding.name} | {run.settings.recipe} | {run.settings.context:,} | {len(plan.songs):,} "
        f"| {plan.songs['n_tokens'].to_numpy().sum():,} | {start_up:.2f} | {memory:.0f} | {rate:,.0f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="What benchmarks.datasets built.")
    parser.add_argument(
        "--also", type=Path, nargs="*", default=[], help="More datasets, such as one of Lakh."
    )
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    paper, steps = arguments.data / "paper", 3 if arguments.small else 300
    print(
        "| Encoding | Recipe | Context | Songs | Tokens | Seconds to the first batch | MB | Tokens a second |\n"
        + "|---" * 8
        + "|"
    )
    with (
        TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        cases = [(paper, {"recipe": "paper"}), (arguments.data / "compact", {})]
        cases += [(each, {"context": context}) for each in arguments.also for context in (1024, 4096)]
        tokens = open_dataset(paper, "full").manifest["counts"]["splits"]["train"]["tokens"]
        copies = 2 if arguments.small else -(-(10**9) // tokens)
        large = pool.submit(enlarge, paper, Path(scratch, "large"), copies).result()
        cases.append((large, {"recipe": "paper"}))
        for data, settings in cases:
            print(pool.submit(measure, data, steps, settings).result(), flush=True)


if __name__ == "__main__":
    main()
