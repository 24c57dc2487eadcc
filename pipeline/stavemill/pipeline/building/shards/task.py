"""The task that makes one token shard, reading only those of its scores that no earlier build has read."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import IO, Any, NamedTuple

import pyarrow as pa

from stavemill import formats
from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset.arrow_copy import ShardArrays
from stavemill.dataset.columns import FACT_COLUMNS, TOKEN_COLUMNS, types_of
from stavemill.dataset.layout import is_whole
from stavemill.dataset.muspy_files import MuspyPlace
from stavemill.dataset.works.fingerprints import fingerprint, notes_hash
from stavemill.formats.sniffing import likely_suffix
from stavemill.pipeline.building.inputs.hashing import Place, check_visible, tunes_of
from stavemill.pipeline.building.parquet_files import cache_file
from stavemill.pipeline.building.shards.facts import describe
from stavemill.pipeline.building.shards.files import Arrays, MuspyFile, write_shard
from stavemill.pipeline.building.workers.watch import OUT_OF_MEMORY, Failure, Watch
from stavemill.score import INSTRUMENTS, Score
from stavemill.tokenize import get_encoding

CONVERSION_SCHEMA = pa.schema(
    {
        "sha256": pa.string(),
        "reading_version": pa.string(),
        "suffix": pa.string(),
        "asked_bar_lines": pa.string(),
        "reason": pa.string(),
        "detail": pa.string(),
        **types_of(*FACT_COLUMNS, "notes_hash"),
        "fingerprint": pa.binary(),
        **types_of("muspy_file", "muspy_row"),
        "encoding_version": pa.string(),
        **types_of(*TOKEN_COLUMNS),
        "shard_file": pa.string(),
        "shard_row": pa.int64(),
    }
)
"""What is known of one file's content. A row with a `reason` was rejected, and has nothing after it."""

_ONE_NOTE_MIDI = b"MThd\0\0\0\6\0\0\0\1\0\1MTrk\0\0\0\7\0\x90\x3c\x40\1\x3c\0"
_MOST_DETAIL = 500
_SCORES_AT_ONCE = 32
"""Running a stage over several scores keeps its code in the processor's cache, and saves a tenth."""


class JobEntry(NamedTuple):
    sha256: str
    path: str
    suffix: str
    bar_lines: str
    """With the suffix and the bytes, all that a reader goes by. Empty where the reader decides."""
    place: Place
    tune: int | None
    earlier: dict[str, Any] | None
    """Its conversion, if that still holds. `shard_file` is None there if the tokens do not."""


@dataclass(frozen=True)
class ShardJob:
    out: str
    encoding: str
    reading_version: str
    encoding_version: str
    receipt: str
    """The file that records the job's conversions. It is written last, and marks the job as done."""
    entries: list[JobEntry]


@dataclass
class _Item:
    """A score on its way through the stages."""

    index: int
    entry: JobEntry
    row: dict[str, Any]
    data: bytes = b""
    score: Score = field(init=False)
    arrays: Arrays | None = None
    muspy_json: bytes | None = None


def make_shard(job: ShardJob, watch: Watch) -> int:
    """Write the job's MusPy file, shard and receipt. Returns the number of scores."""
    check_visible(job.out)
    out = Folder(job.out)
    earlier_shard = lru_cache(maxsize=4)(partial(_read_shard, out))
    stored = MuspyFile()
    rows: list[dict[str, Any]] = []
    songs: list[tuple[dict[str, Any], Arrays]] = []
    for start in range(0, len(job.entries), _SCORES_AT_ONCE):
        entries = enumerate(job.entries[start : start + _SCORES_AT_ONCE], start)
        items = [_Item(index, each, dict(each.earlier or _new_row(job, each))) for index, each in entries]
        _convert([item for item in items if not _is_settled(item.row)], job, watch)
        for item in items:
            rows.append(item.row)
            if not item.row.get("reason"):
                arrays = item.arrays or earlier_shard(item.row["shard_file"]).song(item.row["shard_row"])
                songs.append((item.row, arrays))
                if item.muspy_json:
                    stored.add(item.row, item.muspy_json)
    stored.write(out)
    shards = [write_shard(out, songs)] if songs else []
    out.write(job.receipt, conversions_file([pa.Table.from_pylist(rows, CONVERSION_SCHEMA)], shards))
    return len(job.entries)


def conversions_file(conversions: Iterable[pa.Table], shards: list[dict[str, Any]]) -> IO[bytes]:
    """Conversions as Parquet, with the manifest entries of their shards in the footer."""
    return cache_file(conversions, {"shards": json.dumps(shards)})


def _read_shard(out: Folder, name: str) -> ShardArrays:
    """The plan trusts a file whose stamp is unchanged, but tokens are copied only from one that is whole."""
    if not is_whole(out, name):
        out.remove(name)
        raise StavemillError(f"{out.location(name)} was damaged. Run the build again, to make it anew.")
    return ShardArrays.of(out.table(name))


def _new_row(job: ShardJob, entry: JobEntry) -> dict[str, Any]:
    return {
        "sha256": entry.sha256,
        "reading_version": job.reading_version,
        "suffix": entry.suffix,
        "asked_bar_lines": entry.bar_lines,
    }


def _is_settled(row: dict[str, Any]) -> bool:
    return bool(row.get("reason") or row.get("shard_file"))


def _convert(items: list[_Item], job: ShardJob, watch: Watch) -> None:
    """Take the items through each stage together. One that fails is given its reason, and drops out."""

    def reject(item: _Item, failure: Failure) -> None:
        item.row = _new_row(job, item.entry) | failure._asdict()

    for item in items:
        if item.index in watch.failures:
            reject(item, watch.failures[item.index])
        else:
            # Fetching is not guarded: a slow or broken store is no fault of the score.
            item.data = _fetch(item.entry, job)
    if not all(item.entry.earlier for item in items):
        _compile_loops(has_midi=any(likely_suffix(item.data) == ".mid" for item in items))
    for stage in (_read, _describe, _analyse, _fingerprint, partial(_encode, job), _serialise):
        for item in items:
            if not item.row.get("reason"):
                try:
                    with watch.over(item.index):
                        stage(item)
                except Exception as error:
                    reject(item, _explain(error))


def _fetch(entry: JobEntry, job: ShardJob) -> bytes:
    if entry.earlier:
        return MuspyPlace(job.out, entry.earlier["muspy_file"], entry.earlier["muspy_row"]).read()
    data = entry.place.read()
    if entry.tune:
        data = b"".join(tunes_of(data)[entry.tune - 1 : entry.tune])
    if hashlib.sha256(data).hexdigest() != entry.sha256:
        raise StavemillError(f"{entry.path} changed while the build was running. Run the build again.")
    return data


def _read(item: _Item) -> None:
    read: Callable[[bytes, str], Score] = (
        formats.read_muspy_json if item.entry.earlier else formats.read_bytes
    )
    if item.entry.bar_lines and not item.entry.earlier and likely_suffix(item.data) == ".mid":
        read = partial(formats.read_midi, bar_lines=item.entry.bar_lines)
    item.score = read(item.data, item.entry.path.removesuffix(f"#{item.entry.tune}"))
    if not len(item.score):
        raise formats.ScoreError("no_notes", "it has no notes to play.")


def _describe(item: _Item) -> None:
    if not item.entry.earlier:
        item.row |= describe(item.score)


@cache
def _compile_loops(has_midi: bool) -> None:
    """A loop's first call compiles it, which must not count towards a score's time limit."""
    from stavemill.analysis.summary import summarise

    if has_midi:
        formats.read_midi(_ONE_NOTE_MIDI)
    for stage in (summarise, fingerprint, formats.to_muspy_json):
        stage(Score.from_notes(1, range(12), 1, range(60, 72)))


def _analyse(item: _Item) -> None:
    if not item.entry.earlier:
        from stavemill.analysis.summary import summarise

        item.row |= summarise(item.score)


def _fingerprint(item: _Item) -> None:
    if not item.entry.earlier:
        item.row |= {"notes_hash": notes_hash(item.score), "fingerprint": fingerprint(item.score).tobytes()}


def _encode(job: ShardJob, item: _Item) -> None:
    song = get_encoding(job.encoding).encode(item.score)
    item.arrays = song.tokens, song.signatures
    item.row |= {
        "encoding_version": job.encoding_version,
        "n_tokens": len(song.tokens),
        "n_dropped_notes": song.n_dropped_notes,
        "encoded_instruments": [
            name for name in item.row["instruments"] if name in _instruments(job.encoding)
        ],
    }


def _serialise(item: _Item) -> None:
    if not item.entry.earlier:
        item.muspy_json = formats.to_muspy_json(item.score)


@cache
def _instruments(encoding: str) -> set[str]:
    return {INSTRUMENTS[index] for index in get_encoding(encoding).instrument_of_token}


def _explain(error: Exception) -> Failure:
    if isinstance(error, ImportError):
        raise StavemillError(f"A worker's installation is incomplete: {error}. Install stavemill again.")
    if isinstance(error, MemoryError) or isinstance(error.__cause__, MemoryError):
        return OUT_OF_MEMORY
    if isinstance(error, formats.ScoreError):
        reason, detail = error.reason, error.detail
    else:
        reason, detail = "internal_error", f"{type(error).__name__}: {error}"
    return Failure(reason, detail[:_MOST_DETAIL].encode(errors="replace").decode())
