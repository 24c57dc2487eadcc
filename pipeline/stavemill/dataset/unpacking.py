"""A release that has tokens, laid out as a dataset in the user's cache so that it opens like any other."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stavemill.common import StavemillError
from stavemill.common.files import user_cache
from stavemill.common.folder import Folder
from stavemill.dataset import layout
from stavemill.dataset.columns import COLUMNS, LISTING_COLUMNS, own_columns, with_every_column
from stavemill.dataset.manifest import parse_manifest
from stavemill.dataset.release import (
    FileEntry,
    data_folder,
    read_published,
    recorded_files,
    released_manifest,
    write_table,
)
from stavemill.tokenize import Encoding, get_encoding

_FOR_TRAINING = pa.schema(
    {
        "id": pa.string(),
        "tokens": pa.list_(pa.uint16()),
        "signatures": pa.list_(pa.int32()),
        "fingerprint": pa.string(),
    }
)


class Unpacked(NamedTuple):
    release: Folder
    folder: Folder
    sha256: str
    """Of the manifest and the data together, since one manifest can be published with more songs or fewer."""
    data_files: dict[str, str]
    """The SHA-256 of each. They stay in the release, and serve as its MusPy files."""


def unpack(release: Folder, subset: str | None) -> Unpacked:
    """Unpack a subset, by default the widest. After the first time, only its `release.json` is read."""
    files = {entry["path"]: entry for entry in recorded_files(release)}
    published = [name for name in layout.SUBSETS if released_manifest(name) in files]
    subset = subset or next(iter(published), layout.SUBSETS[0])
    if subset not in published:
        raise StavemillError(f"{release} has no subset {subset!r}. Choose from: {', '.join(published)}.")
    name = released_manifest(subset)
    data = [files[path] for path in sorted(files) if path.startswith(f"{data_folder(subset)}/")]
    if not data:
        raise StavemillError(
            f"{release} is a published release that holds no songs of {subset}. Rebuild the dataset from "
            f"your copy of the scores: pipeline build SCORES --manifest {release}/{name}"
        )
    sha256 = hashlib.sha256("".join(entry["sha256"] for entry in (files[name], *data)).encode()).hexdigest()
    folder = Folder(user_cache() / "releases" / f"{sha256}-{layout.FORMAT_VERSION}")
    if not _is_unpacked(folder, subset):
        _write_dataset(release, files[name], data, folder)
    return Unpacked(release, folder, sha256, {entry["path"]: entry["sha256"] for entry in data})


def _is_unpacked(folder: Folder, subset: str) -> bool:
    """Caches get pruned and damaged. The shards are large, and are hashed when they are read."""
    try:
        catalog, name = layout.read_marker(folder)["catalog"], layout.manifest_path(subset)
        manifest = parse_manifest(folder.read(name), name)
        tables = catalog, manifest["songs"], manifest["fingerprints"]
        has_shards = all(folder.exists(shard["path"]) for shard in manifest["shards"])
        return has_shards and all(layout.is_whole(folder, table["path"]) for table in tables)
    except (FileNotFoundError, StavemillError):
        return False


def _write_dataset(release: Folder, manifest_file: FileEntry, data: Sequence[FileEntry], out: Folder) -> None:
    manifest = parse_manifest(read_published(release, manifest_file), release.location(manifest_file["path"]))
    encoding = get_encoding(manifest["settings"]["encoding"], manifest.get("encoding_options", {}))
    listing = pq.ParquetFile(pa.BufferReader(read_published(release, manifest["songs"]))).read()

    shards, places = [], []
    for number, entry in enumerate(data):
        songs = _training_columns(read_published(release, entry), encoding)
        hashes = listing["sha256"].take(pc.index_in(songs["id"], listing["id"]))
        shard = write_table(
            out, "shards/tokens", songs.drop_columns("fingerprint").append_column("sha256", hashes)
        )
        shards.append(shard | {"rows": len(songs), "content_sha256": entry["sha256"]})
        rows = pa.array(range(len(songs)), pa.int64())
        found_at = {
            "shard": pa.repeat(number, len(songs)),
            "row": rows,
            "muspy_file": pa.repeat(entry["path"], len(songs)),
            "muspy_row": rows,
        }
        prints = [bytes.fromhex(each) for each in songs["fingerprint"].to_pylist()]
        places.append(
            pa.table(
                {"id": songs["id"], "fingerprint": pa.array(prints, pa.binary(len(prints[0]))), **found_at}
            )
        )

    scores = _placed(listing, pa.concat_tables(places))
    songs = scores.filter(pc.equal(scores["status"], "ok"))
    own = own_columns(manifest)
    manifest.pop("tokens_sha256", None)
    manifest |= {
        "counts": _counts(manifest["counts"], songs, len(scores)),
        "songs": write_table(out, "subsets/songs", with_every_column(scores, [*LISTING_COLUMNS, *own])),
        "fingerprints": write_table(out, "subsets/fingerprints", songs.select(["fingerprint"])),
        "shards": shards,
    }
    catalog = write_table(out, "subsets/catalog", with_every_column(scores, [*COLUMNS, *own]))
    out.write(layout.manifest_path(manifest["subset"]), layout.versioned_json(manifest))
    marker = {"subset": manifest["subset"], "asked_for": [], "catalog": catalog}
    out.write(layout.MARKER, layout.versioned_json(marker))


def _training_columns(data_file: bytes, encoding: Encoding) -> pa.Table:
    stored = pq.ParquetFile(pa.BufferReader(data_file))
    if "fingerprint" in stored.schema_arrow.names:
        return stored.read(_FOR_TRAINING.names).cast(_FOR_TRAINING)
    # A release of version 1 has neither signatures nor fingerprints, so they come from its scores.
    from stavemill.dataset.works import fingerprint
    from stavemill.formats import read_muspy_json

    rows = []
    for batch in stored.iter_batches(16, columns=["id", "muspy_json"]):
        for each in batch.to_pylist():
            score = read_muspy_json(each["muspy_json"].encode(), each["id"])
            song = encoding.encode(score)
            values = each["id"], song.tokens, song.signatures.ravel(), fingerprint(score).tobytes().hex()
            rows.append(dict(zip(_FOR_TRAINING.names, values, strict=True)))
    return pa.Table.from_pylist(rows, _FOR_TRAINING)


def _placed(listing: pa.Table, places: pa.Table) -> pa.Table:
    """The split list with the columns of `places`. A song that has no place was withheld."""
    found = places.take(pc.index_in(listing["id"], places["id"])).drop_columns("id")
    is_withheld = pc.and_(pc.equal(listing["status"], "ok"), pc.is_null(found["row"]))
    columns = {name: table[name] for table in (listing, found) for name in table.column_names}
    columns["status"] = pc.if_else(is_withheld, "excluded", listing["status"])
    columns["reason"] = pc.if_else(is_withheld, "withheld", listing["reason"])
    return pa.table(columns)


def _counts(published: Mapping[str, Any], songs: pa.Table, n_scores: int) -> dict[str, Any]:
    def sizes(some: pa.Table) -> dict[str, int]:
        n_tokens = pc.sum(some["n_tokens"]).as_py() or 0
        return {"songs": len(some), "works": len(pc.unique(some["work"])), "tokens": n_tokens}

    n_withheld = published["songs"] - len(songs)
    return {
        **published,
        **sizes(songs),
        "scores": n_scores,
        "notes": pc.sum(pc.subtract(songs["n_notes"], songs["n_dropped_notes"])).as_py(),
        "splits": {split: sizes(songs.filter(pc.equal(songs["split"], split))) for split in layout.SPLITS},
        "left_out": published["left_out"] | ({"withheld": n_withheld} if n_withheld else {}),
    }
