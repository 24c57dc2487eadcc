"""MuseScore's JSON records on disk: beside each score, or in a dump with a table that joins them."""

from collections.abc import Iterator

import orjson
import polars as pl

from stavemill.scraper.collection.delimited import NoHeaderError, read_table
from stavemill.scraper.collection.findings import Finding, ScoreFolder
from stavemill.scraper.collection.records import (
    LICENSE_CONFLICT,
    Record,
    parse_record,
    records_frame,
    stored_page_data,
)

_DUMP_RECORD = r"^((?:.*/)?)metadata/(?:[^/]+/)?[0-9]+\.json$"
_JOIN_HEADERS = {
    "record": ("metadata", "metadatapath", "id", "scoreid"),
    "score": ("datapath", "mscz", "path", "mxl", "data", "hash", "file", "filename"),
    "conflict": ("licenseconflict",),
}
_JOIN_SCHEMA = pl.Schema(dict.fromkeys(_JOIN_HEADERS, pl.String()))
_IS_JSON = pl.col("path").str.contains(r"(?i)\.json$")


def read_stored_records(folder: ScoreFolder) -> Iterator[Finding]:
    files = folder.files.to_frame("path")
    json_files = files.filter(_IS_JSON).with_columns(dump=pl.col("path").str.extract(_DUMP_RECORD))
    for (prefix,), paths in json_files.group_by("dump", maintain_order=True):
        if prefix is None:
            yield _read_records_beside(folder, paths["path"], files.filter(~_IS_JSON))
        else:
            yield _read_dump(folder, str(prefix), paths["path"])


def _stem(column: str) -> pl.Expr:
    """A file's name without folders or suffix. A dump's table holds another machine's folders."""
    return pl.col(column).str.extract(r"([^/\\.]+)[^/\\]*$")


def _read_records(folder: ScoreFolder, paths: pl.Series, origin: str) -> tuple[pl.DataFrame, list[str]]:
    """The records under their own files' paths, and the files that are records of no score."""
    empty = []

    def records() -> Iterator[Record]:
        for path, content in zip(paths, folder.read_each(paths.to_list()), strict=True):
            data = stored_page_data(content)
            if record := parse_record(data):
                yield record | {"path": path, "gathered_from": origin}
            elif data is not None:
                empty.append(path)

    return records_frame(records()).rename({"path": "record_path"}), empty


def _unmatched(record_paths: pl.Series, matched: pl.DataFrame, readable: pl.DataFrame) -> list[str]:
    left = record_paths.filter(~record_paths.is_in(matched["record_path"].implode()))
    causes = left.is_in(readable["record_path"].implode())
    return [
        f"{path}: {'its score is not here' if is_readable else 'not a readable record of a score'}"
        for path, is_readable in zip(left, causes, strict=True)
    ]


def _read_records_beside(folder: ScoreFolder, json_paths: pl.Series, others: pl.DataFrame) -> Finding:
    """`song.json` or `song.mscz.json` describes `song.mscz`. Other JSON files are left as scores."""
    lower = pl.col("path").str.to_lowercase()
    scores = pl.concat(
        [others.with_columns(name=lower), others.with_columns(name=lower.str.replace(r"\.[^./]*$", ""))]
    )
    candidates = json_paths.to_frame().with_columns(name=lower.str.strip_suffix(".json"))
    candidates = candidates.filter(
        pl.col("name").is_in(scores["name"].implode()) | pl.col("name").str.contains(r"(^|/)[0-9]+$")
    )
    records, empty = _read_records(folder, candidates["path"], "record beside the score")
    named = records.join(candidates.rename({"path": "record_path"}), on="record_path")
    matched = scores.join(named, on="name", maintain_order="left").drop("name")
    record_paths = pl.concat([records["record_path"], pl.Series(empty, dtype=pl.String)])
    return Finding(
        matched.drop("record_path"), _unmatched(record_paths, matched, records), record_paths.to_list()
    )


def _read_dump(folder: ScoreFolder, prefix: str, record_paths: pl.Series) -> Finding:
    """`metadata/<folder>/<id>.json`, joined to scores by a table beside `metadata/` or by their names."""
    records, _ = _read_records(folder, record_paths, "dump")
    if records.is_empty():
        return Finding(records.rename({"record_path": "path"}), [], [])
    files = folder.under(prefix).to_frame("path")
    relative = pl.col("path").str.strip_prefix(prefix)
    candidates = files.filter(relative.str.contains(r"(?i)^(metadata/)?[^/]+\.(csv|tsv|json)$"))["path"]
    candidates = candidates.filter(~candidates.is_in(record_paths.implode()))
    tables = {path: table for path in candidates if (table := _read_join_table(folder, path)) is not None}
    records = records.with_columns(record=_stem("record_path"))
    by_own_id = records.select("record", score="record", conflict=pl.lit(None, pl.String))
    joins = (
        pl.concat([*tables.values(), by_own_id])
        .group_by(_stem("record"), _stem("score"), maintain_order=True)
        .agg((pl.col("conflict").str.to_lowercase() == "true").any())
    )
    scores = files.filter(~relative.str.starts_with("metadata/")).with_columns(score=_stem("path"))
    matched = (
        scores.join(joins, on="score", maintain_order="left_right")
        .join(records, on="record", maintain_order="left")
        .with_columns(license=pl.when("conflict").then(pl.lit(LICENSE_CONFLICT)).otherwise("license"))
    )
    return Finding(
        matched.drop("score", "record", "conflict", "record_path"),
        _unmatched(record_paths, matched, records),
        [*record_paths, *tables],
    )


def _read_join_table(folder: ScoreFolder, path: str) -> pl.DataFrame | None:
    """A CSV table with a column for each side, or a JSON object from ids to paths. None if neither."""
    data = folder.read(path)
    if path.lower().endswith(".json"):
        try:
            mapping = orjson.loads(data)
        except orjson.JSONDecodeError:
            return None
        if not isinstance(mapping, dict) or not all(isinstance(value, str) for value in mapping.values()):
            return None
        table = pl.DataFrame({"record": list(mapping), "score": list(mapping.values())})
    else:
        try:
            table = read_table(data, path, _JOIN_HEADERS).drop("line")
        except NoHeaderError:
            return None
    if "score" not in table.columns:
        return None
    return pl.concat([pl.DataFrame(schema=_JOIN_SCHEMA), table.cast(pl.String)], how="diagonal")
