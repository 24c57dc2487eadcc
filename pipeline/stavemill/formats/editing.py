"""A score together with the file that it came from, through any number of edits."""

from collections.abc import Iterable

from stavemill.formats.containers import unzip_score
from stavemill.formats.midi.splicing import cut_midi
from stavemill.formats.musicxml.passages import cut_musicxml
from stavemill.formats.musicxml.splicing.chord_symbols import changed_chord_bars, splice_chord_symbols
from stavemill.formats.musicxml.splicing.splice import measure_numbers
from stavemill.formats.reading import format_suffix, read_bytes
from stavemill.formats.splicing import splice
from stavemill.score import Score
from stavemill.score.bars import bar_edges
from stavemill.score.edits import difference
from stavemill.score.excerpts import excerpt
from stavemill.score.score import SourceFile

_FORMAT_OF_SUFFIX = {".mid": "midi", ".musicxml": "musicxml", ".mxl": "musicxml"}


def own_suffix(source: SourceFile | None) -> str | None:
    """The usual suffix of a file that edits can be spliced into, or None for any other."""
    if source is None:
        return None
    suffix = format_suffix(source.data, source.name)
    if suffix == ".mxl" and format_suffix(bytes(unzip_score(source.data)), "") != ".musicxml":
        return None  # Not every zipped MuseScore file can be told from outside.
    return suffix if suffix in _FORMAT_OF_SUFFIX else None


def own_format(source: SourceFile | None) -> str | None:
    """`midi` or `musicxml`, if edits can be spliced into the file."""
    return _FORMAT_OF_SUFFIX.get(own_suffix(source) or "")


def read_source(source: SourceFile) -> Score:
    return read_bytes(source.data, source.name).with_source(source)


def spliced(score: Score, bars: range | None = None, parts: Iterable[int] = ()) -> SourceFile:
    """The score's source, changed to hold the score. `bars` and `parts` are as for `difference`."""
    assert score.source
    name, data = score.source.name, score.source.data
    before = read_bytes(data, name)
    edit = difference(before, score, bars, parts)
    if len(edit.added) or edit.removed.any():
        data = splice(data, name, before, edit)
    if own_format(score.source) == "musicxml" and (changed := changed_chord_bars(before, score)):
        data = splice_chord_symbols(data, changed)
    return SourceFile(name, data, is_edited=True)


def unzipped(source: SourceFile) -> bytes:
    """The contents of a .mid or .musicxml file."""
    return bytes(unzip_score(source.data)) if source.data.startswith(b"PK") else source.data


def first_bars(score: Score, n_bars: int) -> Score:
    """The score as far as some played bars, with its source cut there too.

    Sheet music keeps every written bar that those use, so a repeat that has begun is finished.
    """
    edges, source = bar_edges(score), score.source
    if n_bars >= len(edges) - 1:
        return score
    if source is None or not own_format(source):
        return excerpt(score, 0, int(edges[n_bars]))
    if own_format(source) == "midi":
        return read_source(source._replace(data=cut_midi(source.data, score, int(edges[n_bars]))))
    return read_source(source._replace(data=cut_musicxml(source.data, n_bars)))


def written_bars(source: SourceFile | None) -> list[str]:
    """The number that sheet music prints on each played bar. Empty for any other file."""
    return measure_numbers(source.data) if source and own_format(source) == "musicxml" else []


def as_ranges(numbers: list[str]) -> str:
    """Such as "7-8, 1-2"."""
    runs: list[list[str]] = []
    for number in numbers:
        last = runs[-1][-1] if runs else ""
        if number.isdecimal() and last.isdecimal() and int(number) - int(last) in (0, 1):
            runs[-1].append(number)
        else:
            runs.append([number])
    return ", ".join(run[0] if run[0] == run[-1] else f"{run[0]}-{run[-1]}" for run in runs)
