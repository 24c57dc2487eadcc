"""MuseScore's JSON records on disk: beside each score, or in a dump with a table that joins them."""

from collections.abc import Iterator

import orjson
import polars as pl

from stavemill.scraper.collection.delimited import NoHeaderError, read_table
from stavemill.scraper.collection.findings import (
    Finding,
    ScoreFolder,
    describe_guesses,
    without_guessed_licences,
)
from stavemill.scraper.collection.matching import tidy_path
from stavemill.scraper.collection.records import (
    LICENSE_CONFLICT,
    NO_RECORDS,
    Record,
    parse_record,
    records_frame,
    stored_page_data,
)

_DUMP_RECORD = r"^((?:.*/)?)metadata/(?:[^/]+/)?[0-9]+\.json$"
_CONTENT_HASH = r"^(Qm[0-9A-Za-z]{44}|[0-9a-fA-F]{32,})$"
_JOIN_HEADERS = {
    "record": ("metadata", "metadatapath", "id", "scoreid"),
    "score": ("datapath", "mscz", "path", "mxl", "data", "hash", "file", "filename"),
    "conflict": ("licenseconflict",),
}
_JOIN_SCHEMA = pl.Schema(dict.fromkeys(_JOIN_HEADERS, pl.String()))
_IS_JSON = pl.col("path").str.contains(r"(?i)\.json$")


def read_stored_records(folder: ScoreFolder, scores: pl.Series) -> Iterator[Finding]:
    json_files = folder.files.to_frame("path").filter(_IS_JSON)
    json_files = json_files.with_columns(dump=pl.col("path").str.extract(_DUMP_RECORD))
    for (prefix,), paths in json_files.group_by("dump", maintain_order=True):
        if prefix is None:
            yield _read_records_beside(folder, paths["path"], scores.to_frame("path").filter(~_IS_JSON))
        else:
            yield _read_dump(folder, str(prefix), paths["path"], scores)


def _stem(column: str) -> pl.Expr:
    """A file's name without its folders or suffix. "Op. 1" and "No.5" have no suffix."""
    return pl.col(column).str.replace(r"^.*[/\\]", "").str.replace(r"\.[A-Za-z][A-Za-z0-9]*$", "")


def _finding(matched: pl.DataFrame, unmatched: list[str], bookkeeping: list[str]) -> Finding:
    """`matched` has `record_path` and `is_guess`. Neither a record nor a file is guessed at once it is named."""
    is_open = pl.col("is_guess").all().over("record_path") & pl.col("is_guess").all().over("path")
    matched = matched.filter(~pl.col("is_guess") | is_open).rename({"record_path": "origin"})
    records = without_guessed_licences(matched).select(NO_RECORDS.columns)
    return Finding(records, unmatched, bookkeeping, describe_guesses(matched))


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
    matched = scores.join(named, on="name", maintain_order="left")
    written = pl.col("record_path").str.replace(r"\.[^.]*$", "").str.normalize("NFC")
    matched = matched.with_columns(is_guess=~pl.col("path").str.normalize("NFC").str.starts_with(written))
    record_paths = pl.concat([records["record_path"], pl.Series(empty, dtype=pl.String)])
    return _finding(matched, _unmatched(record_paths, matched, records), record_paths.to_list())


def _read_dump(folder: ScoreFolder, prefix: str, record_paths: pl.Series, scores: pl.Series) -> Finding:
    """`metadata/<folder>/<id>.json`, joined to scores by a table beside `metadata/` or by their names."""
    records, _ = _read_records(folder, record_paths, "dump")
    if records.is_empty():
        return Finding(NO_RECORDS)
    files = folder.under(prefix).to_frame("path")
    relative = pl.col("path").str.strip_prefix(prefix)
    candidates = files.filter(relative.str.contains(r"(?i)^(metadata/)?[^/]+\.(csv|tsv|json)$"))["path"]
    candidates = candidates.filter(~candidates.is_in(record_paths.implode()))
    tables = {path: table for path in candidates if (table := _read_join_table(folder, path)) is not None}
    records = records.with_columns(record=_stem("record_path"))
    by_own_id = records.select("record", score="record", conflict=pl.lit(None, pl.String))
    joins = (
        pl.concat([*tables.values(), by_own_id])
        .group_by(_stem("record"), written=tidy_path(pl.col("score")), maintain_order=True)
        .agg((pl.col("conflict").str.to_lowercase() == "true").any())
        .with_columns(pl.col("conflict").any().over("record"), score=_stem("written"))
    )
    files = files.filter(pl.col("path").is_in(scores.implode()), ~relative.str.starts_with("metadata/"))
    files = files.with_columns(name=relative.str.normalize("NFC")).with_columns(score=_stem("name"))
    matched = (
        _judge(files, joins)
        .join(records, on="record", maintain_order="left")
        .with_columns(license=pl.when("conflict").then(pl.lit(LICENSE_CONFLICT)).otherwise("license"))
    )
    return _finding(matched, _unmatched(record_paths, matched, records), [*record_paths, *tables])


def _judge(files: pl.DataFrame, joins: pl.DataFrame) -> pl.DataFrame:
    """The pairs of a file and a row of `joins` that have one stem, with `is_guess`. Doubtful ones are left out."""
    name, written = pl.col("name"), pl.col("written")
    files = files.with_columns(is_alone=name.str.replace("[^/]*$", "").n_unique().over("score") == 1)
    # A table may hold another machine's leading folders.
    is_named = (written == name) | (name.str.contains("/") & written.str.ends_with("/" + name))
    # PDMX's table names a score by its JSON form, and a record by its own id: both stand for any format.
    is_id = written.str.contains(r"(?i)\.json$") | (written == pl.col("record"))
    is_exact = is_named | pl.col("score").str.contains(_CONTENT_HASH) | (is_id & pl.col("is_alone"))
    pairs = files.join(joins, on="score", maintain_order="left_right").with_columns(is_guess=~is_exact)
    return pairs.filter(is_exact | pl.col("is_alone"))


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
