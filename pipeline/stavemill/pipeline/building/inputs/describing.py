"""What is said about the scores, from wherever the user says it, as one record a file.

Each field comes from the first of these that gives it: --metadata, --labels-from, what lies in the source,
and a metadata.csv that is itself named as a source.
"""

import os
import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.common.text import as_text
from stavemill.dataset.columns import COLUMNS, OWN_PREFIX, own_name
from stavemill.formats.midi.beat import parse_bar_lines
from stavemill.pipeline.building.inputs.contents import Contents
from stavemill.pipeline.building.settings import BuildSettings, Location
from stavemill.scraper.collection.cells import best_typed
from stavemill.scraper.collection.delimited import EXTRA_PREFIX, NoHeaderError, Renames, name_columns
from stavemill.scraper.collection.findings import Finding
from stavemill.scraper.collection.metadata import read_metadata
from stavemill.scraper.collection.path_labels import Template, read_path_labels
from stavemill.scraper.collection.records import merge_records
from stavemill.scraper.collection.spreadsheet import HEADERS, SPREADSHEET_NAMES, read_spreadsheet
from stavemill.tokenize.keys import key_number

_NO_LABELS = pl.DataFrame(schema=dict.fromkeys(("path", "split", "work"), pl.String))
_RENAMED = {"path": "record_key", "key": "listed_key", "split": "given_split", "work": "given_work"}


@dataclass
class Described:
    """A source, while its metadata is gathered."""

    contents: Contents
    key: str
    """Its name, made unique. With a slash and a file's path after it, it is that file's `record_key`."""
    scores: list[str]
    bookkeeping: set[str]

    def keyed(self, records: pl.DataFrame) -> pl.DataFrame:
        return records.with_columns(path=pl.lit(f"{self.key}/") + pl.col("path"))

    def paths(self) -> list[str]:
        return [as_text(name) for name in self.scores]


@dataclass
class Descriptions:
    renames: Renames
    sources: list[Described] = field(default_factory=list)
    records: pl.DataFrame = field(default_factory=pl.DataFrame)
    """By `record_key`: the record's fields, `given_split`, `given_work`, `bar_lines` and the user's own columns."""
    unmatched: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def take(self, finding: Finding) -> pl.DataFrame:
        self.unmatched += finding.unmatched
        self.guesses += finding.guesses
        return finding.records


def describe_scores(contents: Sequence[Contents], settings: BuildSettings) -> Descriptions:
    found, within = Descriptions(Renames(settings.columns)), []
    reads_own_sheets = settings.metadata is None
    n_namesakes = Counter(each.source.name for each in contents)
    for each in contents:
        metadata = read_metadata(
            each.folder.fs,
            each.folder.root,
            each.names,
            each.scores,
            reads_own_sheets and not each.source.is_loose,
            found.renames,
        )
        key = as_text(each.source.name if n_namesakes[each.source.name] == 1 else each.source.location)
        scores = [name for name in each.scores if name not in metadata.bookkeeping]
        found.sources.append(described := Described(each, key, scores, metadata.bookkeeping))
        if settings.metadata is not False:
            records = pl.DataFrame(metadata.records).hstack(metadata.labels.drop("path"))
            within.append(
                described.keyed(found.take(Finding(records, metadata.unmatched, [], metadata.guesses)))
            )
            found.notes += [f"Not read: {why}" for why in metadata.unread]
    frames = [
        *(_read_given_sheet(location, found) for location in settings.sheets),
        *_read_labels(settings.labels_from, found),
        *within,
        *(_read_loose_sheets(found) if reads_own_sheets else ()),
    ]
    if found.renames.unused:
        raise StavemillError(
            f"--column names {min(found.renames.unused)!r}, but no spreadsheet has that header. "
            "Write the sheet's header first, as in --column performer=composer."
        )
    merged = merge_records([_NO_LABELS, *frames], "path")
    found.records = _with_own_columns(_with_bar_lines(merged)).rename(_RENAMED)
    found.notes += _unclear_keys(found.records["listed_key"])
    return found


def column_meant(name: str, columns: Collection[str]) -> str:
    """The catalog's name for a column that the user calls by its header, such as Artist."""
    (column,) = name_columns([name], {}) or [name]
    if OWN_PREFIX + (own := column.removeprefix(EXTRA_PREFIX)) in columns:
        return own
    spelled = "".join(filter(str.isalnum, name.lower()))
    known = (column for column, headers in HEADERS.items() if spelled in headers)
    return name if name in COLUMNS else next(known, name)


def _unclear_keys(keys: pl.Series) -> list[str]:
    unclear = [text for text in keys.drop_nulls().unique().sort() if key_number(text) is None]
    if not unclear:
        return []
    return [
        f"Keys in the metadata that are not one major or minor key: {keys.is_in(unclear).sum():,}, such as "
        f"{unclear[0][:40]!r}. Their estimated_key comes from the notes."
    ]


def _with_bar_lines(records: pl.DataFrame) -> pl.DataFrame:
    """A sheet's `bar_lines` tell the MIDI reader what to do, so they are checked before any score is read."""
    name = f"{EXTRA_PREFIX}bar_lines"
    cells = pl.col(name) if name in records.columns else pl.lit(None, pl.String)
    records = records.with_columns(bar_lines=cells).drop(name, strict=False)
    examples = records.drop_nulls("bar_lines").unique("bar_lines", keep="first", maintain_order=True)
    words = {cell: parse_bar_lines(cell, path) for cell, path in examples.select("bar_lines", "path").rows()}
    return records.with_columns(pl.col("bar_lines").replace(words))


def _with_own_columns(records: pl.DataFrame) -> pl.DataFrame:
    """Extra columns get their types only now, so that a column has one type over all the sheets."""
    extras = records.select(pl.selectors.starts_with(EXTRA_PREFIX))
    own = {
        OWN_PREFIX + own_name(cells.name.removeprefix(EXTRA_PREFIX)): best_typed(cells)
        for cells in extras
        if cells.count()
    }
    return records.drop(extras.columns).with_columns(**own)


def _read_labels(texts: Sequence[str], found: Descriptions) -> Iterator[pl.DataFrame]:
    """Each score takes the first template that fits it."""
    left = {each.key: each.paths() for each in found.sources}
    for template in map(Template, texts):
        tried = [f"{key}/{paths[0]}" for key, paths in left.items() if paths]
        if not tried:
            raise StavemillError(
                f"--labels-from {template.text!r} has no score left, as the templates before it fit them all. "
                "To tie a template to one source, start it with that source's name and a slash."
            )
        fitted = pl.concat(_fit(template, each, left, found) for each in found.sources)
        if fitted.is_empty():
            raise StavemillError(
                f"--labels-from {template.text!r} fits no score, such as {tried[0]}. "
                "Give it a part for each folder, and a last one for the file's name."
            )
        example = fitted.row(0, named=True)
        values = (f"{name.removeprefix(EXTRA_PREFIX)} {example[name]!r}" for name in template.columns)
        found.notes.append(
            f"Labels from {template.text}: {len(fitted):,} scores. {example['path']} has {', '.join(values)}."
        )
        yield fitted
    if texts and (unfitted := [f"{key}/{path}" for key, paths in left.items() for path in paths]):
        found.notes.append(
            f"Scores that --labels-from does not fit: {len(unfitted):,}, such as {unfitted[0]}."
        )


def _fit(
    template: Template, source: Described, left: dict[str, list[str]], found: Descriptions
) -> pl.DataFrame:
    """The records of those of a source's scores that are `left` and fit, which then are left no more."""
    labels = read_path_labels(
        template, source.paths(), posixpath.basename(source.contents.top), left[source.key]
    )
    left[source.key] = labels.unmatched
    found.guesses += labels.guesses
    return source.keyed(labels.records)


def _read_given_sheet(location: Location, found: Descriptions) -> pl.DataFrame:
    """Its rows may start from its own folder, the working folder, or the source with or without its name."""
    data, sheet = _fetch_sheet(location, found.sources)
    home = posixpath.dirname(sheet)
    starts = [
        _paths_from(home, found),
        [each.contents.top for each in found.sources],
        _paths_from(os.getcwd(), found),
    ]
    from_source = [""] * len(found.sources)
    if len(found.sources) == 1 and not _has_namesakes(home, found.sources[0]):
        starts.append(from_source)
    records = _read_sheet(data, sheet, starts, from_source, found)
    if records.is_empty():
        raise StavemillError(
            f"--metadata describes none of the scores ({found.unmatched[-1]}). "
            "Write each file's path from the sheet's folder, or from the source."
        )
    return records


def _fetch_sheet(location: Location, sources: Sequence[Described]) -> tuple[bytes, str]:
    """The bytes and location of a file that --metadata names, which may be inside a source."""
    given = Folder(location)
    if given.kind() == "file":
        home, name = posixpath.split(given.root)
        for each in sources:
            each.bookkeeping.add(given.root.removeprefix(f"{each.contents.root}/"))
        return Folder(home).read(name), given.root
    for each in sources:
        for name in (given.given, given.given.removeprefix(f"{each.contents.top}/")):
            if name in each.contents.names:
                each.bookkeeping.add(name)
                return each.contents.folder.read(name), f"{each.contents.root}/{name}"
    raise StavemillError(f"{given} is not a file. --metadata names a table in CSV or JSON.")


def _read_loose_sheets(found: Descriptions) -> Iterator[pl.DataFrame]:
    for each in found.sources:
        for name in each.contents.names if each.contents.source.is_loose else ():
            if name.lower() in SPREADSHEET_NAMES:
                data, starts = each.contents.folder.read(name), [_paths_from(each.contents.root, found)]
                try:
                    yield _read_sheet(
                        data, f"{each.contents.root}/{name}", starts, [""] * len(starts[0]), found
                    )
                    each.bookkeeping.add(name)
                except NoHeaderError as error:
                    found.notes.append(f"Not read: {error}")


def _read_sheet(
    data: bytes, sheet: str, starts: list[list[str]], guessed_start: list[str], found: Descriptions
) -> pl.DataFrame:
    """Each of `starts` is a way to name the files: for each source, the folders to write before its paths."""

    def naming(folders: Sequence[str]) -> pl.DataFrame:
        def named(each: Described, folder: str) -> pl.DataFrame:
            path = pl.col("path")
            files = pl.DataFrame({"path": each.paths()}, {"path": pl.String}).with_columns(
                name=pl.lit(as_text(f"{folder}/") if folder else "") + path,
                location=pl.lit(as_text(f"{each.contents.root}/")) + path,
            )
            return each.keyed(files)

        return pl.concat(map(named, found.sources, folders))

    home, name = posixpath.split(as_text(sheet))
    namings = [naming(folders) for folders in dict.fromkeys(map(tuple, starts))]
    folder_name = posixpath.basename(home)
    return found.take(
        read_spreadsheet(data, name, namings, folder_name, naming(guessed_start), found.renames)
    )


def _paths_from(home: str, found: Descriptions) -> list[str]:
    paths = (posixpath.relpath(each.contents.root, home.replace(os.sep, "/")) for each in found.sources)
    return ["" if path == "." else path for path in paths]


def _has_namesakes(home: str, source: Described) -> bool:
    """Whether files beside the sheet have the scores' paths, so that its rows may well mean those."""
    return any(os.path.lexists(f"{home}/{name}") for name in source.scores)
