"""What a release says of a dataset. It is built up from the songs, so it names nothing that was left out."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import layout
from stavemill.dataset.columns import LISTING_COLUMNS, Column
from stavemill.dataset.opening import Dataset
from stavemill.dataset.release import released_manifest, write_table
from stavemill.pipeline.building.parquet_files import ID_DIGITS
from stavemill.pipeline.exploring.statistics import songs_frame
from stavemill.pipeline.verifying.leaks import (
    PLACEMENT,
    fresh_leaks,
    recorded_leaks,
    split_by_column,
    split_by_leaks,
)

_STANDARD = [name for name in LISTING_COLUMNS if name not in ("shard", "row")]


def named_columns(datasets: Sequence[Dataset], names: Collection[str]) -> dict[str, Column]:
    own = {name: column for dataset in datasets for name, column in dataset.own_columns.items()}
    for name in names:
        if name not in own and name not in _STANDARD:
            choices = f"Choose from: {', '.join(own)}." if own else "Its metadata adds none."
            raise StavemillError(f"{datasets[0].origin} has no own column {name!r}. {choices}")
    return {name: column for name, column in own.items() if name in names}


def check_same_choice(datasets: Sequence[Dataset]) -> None:
    """A subset that an earlier build left standing could name what a later one was told to leave out."""
    widest, inputs = datasets[0], pl.DataFrame(datasets[0].catalog(["id"]))
    for dataset in datasets:
        if dataset.manifest["settings"]["where"] != widest.manifest["settings"]["where"]:
            raise StavemillError(
                f"The {widest.subset} and {dataset.subset} subsets were built with different --where "
                "conditions, so one could name what the other left out. Build them with the same condition, "
                "or publish one subset with --subset."
            )
        if n_gone := songs_frame(dataset, ["id"]).join(inputs, "id", "anti").height:
            raise StavemillError(
                f"The {dataset.subset} subset names {n_gone:,} songs that were not inputs of the last build. "
                f"Run `pipeline build --subset {dataset.subset}`, or publish one subset with --subset."
            )


def public_work_names(datasets: Sequence[Dataset]) -> dict[str, str]:
    """New names for the works that are named after a score which the release does not list.

    A work has its name from the metadata or the notes_hash of one of its scores, which may have been left out.
    """
    songs = pl.concat(songs_frame(each, ["work", "work_is_given", "notes_hash"]) for each in datasets)
    hash_name = pl.col("notes_hash").str.head(ID_DIGITS)
    is_own_name = pl.col("work_is_given").fill_null(False) | (pl.col("work") == hash_name)
    works = songs.group_by("work").agg(is_public=is_own_name.any(), name=hash_name.min())
    return dict(works.filter(~pl.col("is_public")).select("work", "name").rows())


def known_leaks(datasets: Sequence[Dataset], named: Collection[str]) -> list[str]:
    """What a full `verify` says of these subsets' splits, in words that name no private column."""
    placed = [songs_frame(each, PLACEMENT) for each in datasets]
    leaks = [*recorded_leaks(placed), *fresh_leaks(datasets)]
    for dataset in datasets:
        column = split_by_column(dataset)
        is_private = column in dataset.own_columns and column not in named
        leaks += split_by_leaks(
            dataset, "value of the column that they were split by" if is_private else None
        )
    return list(dict.fromkeys(leak.sentence for leak in leaks))


def write_lists(
    dataset: Dataset, stage: Folder, named: Collection[str], work_names: Mapping[str, str]
) -> dict[str, Any]:
    """Write the subset's split list, its lists of ids and its manifest. Returns the manifest."""
    own = [name for name in dataset.own_columns if name in named]
    # A column of the user's is private even if a later version has a standard one of its name.
    standard = [name for name in _STANDARD if name not in dataset.own_columns]
    listing = dataset.listing([*standard, *own])
    songs = listing.filter(pc.equal(listing["status"], "ok"))
    works = pl.Series(songs["work"]).replace(dict(work_names)).to_arrow().cast(pa.string())
    songs = songs.set_column(songs.schema.get_field_index("work"), "work", works)
    for split in layout.SPLITS:
        ids = songs["id"].filter(pc.equal(songs["split"], split)).to_pylist()
        stage.write(f"splits/{dataset.subset}-{split}.txt", "".join(f"{each}\n" for each in ids).encode())

    built = dataset.manifest
    splitting = built.get("splitting", {"split_by": None, "freeze_holdouts": False})
    manifest = {
        "subset": dataset.subset,
        "settings": {name: built["settings"][name] for name in ("encoding", "seed", "keep")}
        | {"where": None},
        "encoding_options": built.get("encoding_options", {}),
        "splitting": splitting | ({} if splitting["split_by"] in songs.column_names else {"split_by": None}),
        "own_columns": [entry for entry in built.get("own_columns", ()) if entry["name"] in own],
        "counts": built["counts"] | {"scores": len(songs)},
        "songs": write_table(stage, f"subsets/{dataset.subset}", songs),
        "tokens_sha256": dataset.tokens_sha256(),
        "software": built["software"],
        "vocabulary": built["vocabulary"],
    }
    stage.write(released_manifest(dataset.subset), layout.versioned_json(manifest))
    return manifest
