"""PDMX, the open part of MuseScore's scores, from Zenodo or from files already downloaded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.csv
import requests

from stavemill.common import StavemillError, atomic_write
from stavemill.score import GENRES, canonical_genre
from stavemill.scraper import defaults
from stavemill.scraper.collection.cells import split_genres
from stavemill.scraper.collection.records import LICENSE_CONFLICT, Record, parse_record, stored_page_data
from stavemill.scraper.collection.store import Collection, GatherSummary, LeftOut, exclusive, open_collection
from stavemill.scraper.http import web
from stavemill.scraper.http.download import RemoteFile, download
from stavemill.scraper.unpacking import REFUSED, open_download

TABLE, METADATA, SCORES = "PDMX.csv", "metadata.tar.gz", "mxl.tar.gz"
_KEPT_LISTING = ".zenodo-record.json"
_FALLBACK_COLUMNS = [
    "title", "song_name", "composer_name", "artist_name", "tags", "rating", "n_ratings", "n_views",
    "n_favorites", "license", "complexity", "genres",
]  # fmt: skip


def gather_pdmx(
    out: Path = defaults.COLLECTIONS / "pdmx",
    *,
    from_folder: Path | None = None,
    limit: int | None = None,
    genres: Sequence[str] = (),
    include_license_conflicts: bool = False,
    downloads: Path = defaults.DOWNLOADS,
    base_url: str = defaults.ZENODO_URL,
    record: int = defaults.PDMX_RECORD,
) -> GatherSummary:
    """Add PDMX's scores to a collection.

    Args:
        out: The collection's folder. It is made, or added to.
        from_folder: A folder that holds PDMX's files already, to read in place of downloading.
        limit: Stop when the collection has this many scores.
        genres: Only scores of any of these genres. By default all.
        include_license_conflicts: Also take scores whose file contradicts the uploader's licence.
        downloads: Where archives are downloaded to.
        base_url: Zenodo's address, or a mirror's.
        record: The number of PDMX's record there.
    """
    wanted_genres = {canonical_genre(genre) for genre in genres}
    if unknown := wanted_genres - set(GENRES):
        raise StavemillError(f"PDMX has no genre {min(unknown)!r}. Choose from: {'; '.join(GENRES)}.")
    if from_folder is None:
        folder = downloads / f"pdmx-{record}"
        try:
            _download_record(f"{base_url.rstrip('/')}/api/records/{record}", folder)
        except (web.BlockedError, web.StoppedError) as error:
            raise type(error)(
                f"{error} Or download {TABLE}, {METADATA} and {SCORES} from Zenodo record {record} in a browser, "
                "and name their folder with --from."
            ) from error
    elif missing := [name for name in (TABLE, METADATA, SCORES) if not (from_folder / name).is_file()]:
        raise StavemillError(
            f"{from_folder} lacks {', '.join(missing)}. Download from Zenodo record {record}, or omit "
            "--from. If PDMX is unpacked there, give the folder straight to `pipeline build`."
        )
    else:
        folder = from_folder
    left_out: LeftOut = defaultdict(list)
    table = _read_table(folder / TABLE)
    rows = _select(table, wanted_genres, include_license_conflicts, left_out)
    if rows.is_empty():
        raise StavemillError(f"No score in {folder / TABLE} fits these options. Choose other genres.")
    with open_collection(out, "pdmx") as collection:
        added = _add_scores(collection, folder / SCORES, rows, table["mxl"], limit, left_out)
        origin = f"PDMX, Zenodo record {record}"
        records = _records(folder, rows.filter(pl.col("id").is_in(added)), origin, left_out)
        return collection.commit(records, left_out)


def _download_record(url: str, folder: Path) -> None:
    """With all three files at hand nothing is asked of the server, and the checksums are those kept from it."""
    kept = folder / _KEPT_LISTING
    is_at_hand = all((folder / name).is_file() for name in (TABLE, METADATA, SCORES))
    if is_at_hand and not kept.exists():
        return
    with web.new_session() as session:
        listing = kept.read_bytes() if is_at_hand else _fetch_listing(session, url)
        try:
            listed = {file["key"]: file for file in orjson.loads(listing)["files"]}
            remotes = {name: _remote_file(listed[name]) for name in (TABLE, METADATA, SCORES)}
        except (KeyError, TypeError, ValueError) as error:
            raise StavemillError(
                f"{kept if is_at_hand else url} does not list {TABLE}, {METADATA} and {SCORES} with their "
                "checksums. Check --record and --base-url, or download the files and use --from."
            ) from error
        with exclusive(folder):
            with atomic_write(kept) as partial:
                partial.write_bytes(listing)
            for name, remote in remotes.items():
                download(session, remote, folder / name)


def _fetch_listing(session: requests.Session, url: str) -> bytes:
    with web.get(session, url) as response:
        if not response.ok:
            raise web.status_error(response.status_code, url)
        return response.content


def _remote_file(listed: dict) -> RemoteFile:
    _, md5 = str(listed["checksum"]).lower().split("md5:")
    return RemoteFile(listed["links"]["self"], int(listed["size"]), md5)


def _table_blocks(path: Path, columns: list[str]) -> Iterator[pl.DataFrame]:
    """These columns of the table, as text, and each row's `id`."""
    columns = ["metadata", *columns]
    options = pyarrow.csv.ConvertOptions(
        include_columns=columns,
        column_types=dict.fromkeys(columns, pa.string()),
        null_values=["NA", ""],
        strings_can_be_null=True,
    )
    site_id = pl.col("metadata").str.extract(r"(?:^|/)([0-9]{1,20})\.json$")
    try:
        blocks = pyarrow.csv.open_csv(
            path, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True), convert_options=options
        )
        for block in chain([blocks.schema.empty_table()], blocks):
            yield pl.DataFrame(block).with_columns(id=site_id).drop("metadata")
    except pa.ArrowException as error:
        raise StavemillError(
            f"{path} is damaged, was saved again by a spreadsheet, or is not PDMX's table "
            f"({str(error)[:100]}). Download it again."
        ) from error
    pa.default_memory_pool().release_unused()  # the reader's buffers, which dwarf these columns


def _read_table(path: Path) -> pl.DataFrame:
    return pl.concat(_table_blocks(path, ["mxl", "license_conflict", "genres"])).select(
        "id",
        "genres",
        pl.col("mxl").str.strip_prefix("./"),
        conflict=pl.col("license_conflict").str.to_lowercase().ne_missing("false"),
    )


def _select(table: pl.DataFrame, genres: set[str], with_conflicts: bool, left_out: LeftOut) -> pl.DataFrame:
    if genres:
        cells = [cell for cell in table["genres"].drop_nulls().unique() if genres & set(split_genres(cell))]
        table = table.filter(pl.col("genres").is_in(cells))
    faults = {
        "no id in the table": pl.col("id").is_null(),
        "licence conflict": pl.col("conflict") & pl.lit(not with_conflicts),
        "no score file in PDMX": pl.col("mxl").is_null(),
        "listed twice": ~pl.col("id").is_first_distinct() | ~pl.col("mxl").is_first_distinct(),
    }
    for reason, is_faulty in faults.items():
        left_out[reason] = (
            table.filter(is_faulty).select(pl.coalesce("id", "mxl", pl.lit("?")))[:, 0].to_list()
        )
        table = table.filter(~is_faulty)
    return table


def _add_scores(
    collection: Collection,
    archive: Path,
    rows: pl.DataFrame,
    listed: pl.Series,
    limit: int | None,
    left_out: LeftOut,
) -> list[str]:
    """Store the scores of `rows` that the collection lacks, in the archive's order. Returns their ids."""
    wanted = {name: id_ for name, id_ in rows.select("mxl", "id").iter_rows() if id_ not in collection.paths}
    room = len(wanted) if limit is None else limit - (rows.height - len(wanted))
    added: list[str] = []
    if not wanted or room <= 0:
        return added
    known = set(listed)
    with open_download(archive, left_out[REFUSED]) as files:
        for name, read in files:
            if site_id := wanted.pop(name, None):
                collection.add_score(site_id, ".mxl", read())
                added.append(site_id)
                if limit is not None and len(added) == room:
                    break
            elif name not in known:
                left_out["not in the table"].append(name)
        else:
            left_out["missing from the archive"] = list(wanted.values())
    return added


def _records(folder: Path, rows: pl.DataFrame, origin: str, left_out: LeftOut) -> Iterator[Record]:
    """A record for each row: MuseScore's own where the archive has it, since the table's text is damaged."""
    conflicts = dict(rows.select("id", "conflict").iter_rows())

    def labelled(record: Record, site_id: str) -> Record:
        license_ = LICENSE_CONFLICT if conflicts.pop(site_id) else record["license"]
        return record | {"site_id": site_id, "license": license_, "gathered_from": origin}

    if not conflicts:
        return
    with open_download(folder / METADATA, left_out[REFUSED]) as files:
        for name, read in files:
            site_id = name.rpartition("/")[2].removesuffix(".json")
            if site_id in conflicts and (record := parse_record(stored_page_data(read()))):
                yield labelled(record, site_id)
                if not conflicts:
                    break

    for block in _table_blocks(folder / TABLE, _FALLBACK_COLUMNS) if conflicts else ():
        for row in block.iter_rows(named=True):
            if row["id"] in conflicts and (record := parse_record(_as_page_data(row))):
                yield labelled(record, row["id"])


def _as_page_data(row: dict) -> dict:
    """A row of the table in the shape of a page. Most of its columns have the page's names."""
    rating = {"rating": row["rating"], "count": row["n_ratings"]}
    return {
        "score": row | {"rating": rating, "tags": (row["tags"] or "").split("-")},
        "genres": split_genres(row["genres"] or ""),
        "count_views": row["n_views"],
        "count_favorites": row["n_favorites"],
    }
