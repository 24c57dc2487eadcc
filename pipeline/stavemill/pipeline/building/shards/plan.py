"""Deciding which shards a build needs, and making those that no earlier build has made.

A shard holds the scores of one tier whose hashes start with the same bits, in order of hash. So its bytes
depend on the scores alone: not on names, workers, interruptions or what was built before. A narrower
subset is a whole number of shards, which a wider one shares.
"""

import math
import time
from collections.abc import Callable
from functools import partial

import polars as pl

from stavemill.common.folder import Folder
from stavemill.dataset.layout import SUBSETS, is_whole
from stavemill.pipeline.building import state
from stavemill.pipeline.building.inputs.hashing import Place
from stavemill.pipeline.building.inputs.table import PLACE_COLUMNS
from stavemill.pipeline.building.settings import BuildSettings
from stavemill.pipeline.building.shards.cache import Conversions, encoding_version, load_conversions
from stavemill.pipeline.building.shards.task import CONVERSION_SCHEMA, JobEntry, ShardJob, make_shard
from stavemill.pipeline.building.summary import OnProgress
from stavemill.pipeline.building.versions import code_versions
from stavemill.pipeline.building.workers.cluster import Cluster
from stavemill.pipeline.building.workers.watch import PASSING_REASONS

MOST_SCORES_A_SHARD = 512
"""On average. It bounds a worker's memory, and the work that an interruption loses."""
_SUFFIX = pl.col("path").str.extract(r"(\.[^./#]*)(#[0-9]+)?$").str.to_lowercase().fill_null("")


def plan_shards(scores: pl.DataFrame, subset: str) -> pl.DataFrame:
    """One row for each content that the subset needs, with its `bucket`. `scores` is best first."""
    in_subset = scores.filter(pl.col("tier") >= SUBSETS.index(subset)).drop_nulls("sha256")
    contents = in_subset.select(
        "sha256",
        "tier",
        "reason",
        "path",
        "tune",
        *PLACE_COLUMNS,
        asked_bar_lines=pl.col("bar_lines").fill_null(""),
    )
    contents = contents.unique("sha256", keep="first")
    n_buckets = {tier: _count_buckets(n_scores) for tier, n_scores in contents["tier"].value_counts().rows()}
    leading_bits = pl.col("sha256").str.head(8).str.to_integer(base=16)
    within_tier = leading_bits * pl.col("tier").replace_strict(n_buckets, return_dtype=pl.Int64) // 2**32
    # The narrowest tier comes first, so that a shard has the same number in every subset.
    bucket = (len(SUBSETS) - pl.col("tier").cast(pl.Int64)) * 2**32 + within_tier
    # Scores that a rebuild lacks still count above, which keeps the other shards as they were.
    planned = contents.with_columns(bucket=bucket).filter(pl.col("reason").is_null())
    return planned.drop("reason").sort("bucket", "sha256")


def _count_buckets(n_scores: int) -> int:
    """A power of two: enough to keep several workers busy on a small corpus, and seldom changing."""
    wanted = max(math.sqrt(n_scores) / 2, n_scores / MOST_SCORES_A_SHARD, 1)
    return 2 ** math.ceil(math.log2(wanted))


def make_shards(
    scores: pl.DataFrame,
    placed_hashes: pl.Series,
    settings: BuildSettings,
    out: Folder,
    cluster: Cluster,
    progress: OnProgress,
) -> tuple[Conversions, int]:
    """Make the subset's shards. Returns all conversions, and how many scores had to be read."""
    conversions = load_conversions(out)
    # New scores are kept from leaking by the fingerprints of all placed ones. If any is lost, read them all.
    forgotten = placed_hashes.filter(~placed_hashes.is_in(conversions.rows["sha256"].implode()))
    subset = SUBSETS[0] if scores["sha256"].is_in(forgotten.implode()).any() else settings.subset
    needed = plan_shards(scores, subset)
    needed = needed.with_columns(suffix=_SUFFIX)
    needed = needed.join(
        _reusable(conversions, settings, out),
        ["sha256", "suffix", "asked_bar_lines"],
        "left",
        maintain_order="left",
    )
    sizes = {path: entry["rows"] for path, entry in conversions.shards.items()}
    readable, shard = pl.col("reason").is_null(), pl.col("shard_file")
    shard_size = shard.replace_strict(sizes, default=None, return_dtype=pl.Int64)
    # A bucket is done if its readable scores are all in one shard, and that shard holds no others.
    is_done = (
        (~readable | (shard_size == readable.sum().over("bucket"))).fill_null(False).all().over("bucket")
    )
    is_done &= shard.drop_nulls().n_unique().over("bucket") <= 1
    needed = needed.filter(~is_done)
    if needed.is_empty():
        return conversions, 0
    del conversions
    n_needed = len(needed)
    progress("Converting scores", 0, n_needed)
    jobs = _jobs(needed, settings, out)
    cluster.run(make_shard, jobs, lambda n_done: progress("Converting scores", n_done, n_needed))
    n_read = needed["reading_version"].null_count()
    del needed, jobs
    return load_conversions(out), n_read


def _reusable(conversions: Conversions, settings: BuildSettings, out: Folder) -> pl.DataFrame:
    """The rows whose files are still whole. Only a file whose stamp has changed is hashed to find out."""
    rows = conversions.current(settings)
    trusted, stamps = state.read_last_build(out).get("outputs", {}), state.output_stamps(out)
    files = pl.concat([rows["muspy_file"].unique(), rows["shard_file"].unique()]).drop_nulls()
    whole = [
        name
        for name in files
        if name in stamps and (stamps[name] == trusted.get(name) or is_whole(out, name))
    ]
    is_whole_file = pl.Series(whole, dtype=pl.String).implode()
    is_rejected = ~pl.col("reason").is_in(PASSING_REASONS)
    rows = rows.filter(is_rejected | pl.col("muspy_file").is_in(is_whole_file))
    return rows.with_columns(shard_file=pl.when(pl.col("shard_file").is_in(is_whole_file)).then("shard_file"))


def _jobs(needed: pl.DataFrame, settings: BuildSettings, out: Folder) -> list[Callable[[], ShardJob]]:
    # Receipts are applied in order of name, so each build's must sort after those left before it.
    left = [name.rpartition("/")[2].partition("-")[0] for name in out.stamps(state.RECEIPTS)]
    attempt = max([time.time_ns(), *(int(number) + 1 for number in left if number.isdecimal())])

    def job_of(number: int, start: int, size: int) -> ShardJob:
        bucket = needed.slice(start, size)
        earlier = bucket.drop_nulls("reading_version").select(CONVERSION_SCHEMA.names)
        by_hash = {row["sha256"]: row for row in earlier.iter_rows(named=True)}
        rows = bucket.select(
            "sha256", "path", "suffix", "asked_bar_lines", "tune", *PLACE_COLUMNS
        ).iter_rows()
        return ShardJob(
            out.root,
            str(settings.encoding),
            code_versions().reading,
            encoding_version(settings),
            f"{state.RECEIPTS}/{attempt}-{number}.parquet",
            [
                JobEntry(sha256, path, suffix, bar_lines, Place(*at), tune, by_hash.get(sha256))
                for sha256, path, suffix, bar_lines, tune, *at in rows
            ],
        )

    sizes = needed["bucket"].rle().struct.field("len")
    starts = sizes.cum_sum() - sizes
    return [partial(job_of, number, *span) for number, span in enumerate(zip(starts, sizes, strict=True))]
