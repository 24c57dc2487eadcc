"""A sample that was made from the user's own file: that file with the edit in it, and what to tell them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from stavemill.formats import FORMAT_SUFFIX
from stavemill.formats.editing import as_ranges, own_format, read_source, spliced, written_bars
from stavemill.formats.losses import listed
from stavemill.formats.midi.splicing import count_ports
from stavemill.formats.musicxml.passages import written_order
from stavemill.generate.request import Sample
from stavemill.score import Score
from stavemill.score.bars import bar_edges, first_bar_number
from stavemill.score.edits import difference
from stavemill.score.score import SourceFile

_EARLIEST_DOWNBEAT = 1 / 8
"""In quarter notes. A note this close to the end of the rewritten bars belongs to the next."""


def edited_bars(sample: Sample) -> range | None:
    """The bars that were rewritten or accompanied, counted from 0."""
    if sample.given is None or sample.record.get("task") not in ("rewrite", "accompany"):
        return None
    if not sample.record.get("bars"):
        return range(len(bar_edges(sample.given)) - 1)
    first, last = (bar - first_bar_number(sample.given) for bar in sample.record["bars"])
    return range(first, last + 1)


def with_own_file(sample: Sample) -> Score:
    """The sample's score, with its source edited to hold it."""
    source = spliced(sample.score, edited_bars(sample), sample.record.get("parts") or ())
    # Sheet music has one passage for every pass through a repeat, and the other formats should sound as it does.
    return read_source(source) if own_format(source) == "musicxml" else sample.score.with_source(source)


def new_notes(sample: Sample) -> Score:
    """The sample without the notes that were given. All keep their times, under the same meters and tempos."""
    if sample.given is None:
        return sample.score
    given, bars = sample.given, edited_bars(sample)
    if bars and sample.record.get("parts"):
        # A note that was written again just as it had been is part of the new passage too.
        start, stop = bar_edges(given)[[bars.start, bars.stop]]
        in_bars = (given.onset >= start) & (given.onset < stop - _EARLIEST_DOWNBEAT * given.resolution)
        given = given.select(~(in_bars & np.isin(given.track, sample.record["parts"])))
    return difference(given, sample.score).added


def what_is_lacking(marks: Sequence[str], kept_in: str | None, other_formats: Sequence[str]) -> str:
    """A sentence on the user's `marks`, which only the format `kept_in` has. Empty if no file lacks any."""
    suffixes = [FORMAT_SUFFIX[name] for name in other_formats if name not in (kept_in, "png")]
    if not (marks and suffixes):
        return ""
    lack = f"The {listed(suffixes)} {'lack' if len(suffixes) > 1 else 'lacks'} your file's {listed(marks)}"
    if kept_in is None:
        return f"{lack}. To keep them, save your file as MusicXML first, and edit that."
    if kept_in in other_formats:
        return f"{lack}, which the {FORMAT_SUFFIX[kept_in]} keeps."
    return f"{lack}. To keep them, ask for --format {kept_in}."


def where_it_went(sample: Sample, source: SourceFile) -> list[str]:
    """What a user could not tell from the request: the written bars that changed, and a new MIDI port."""
    given, bars = sample.given, edited_bars(sample)
    remarks: list[str] = []
    if given is None or given.source is None:
        return remarks
    if own_format(source) == "midi" and count_ports(source.data) > count_ports(given.source.data):
        remarks.append(
            "Your file has no free MIDI channel, so a new part is on a further port. A player that ignores ports "
            "gives it another part's channel."
        )
    if bars and own_format(source) == "musicxml":
        written = as_ranges(written_bars(given.source)[bars.start : bars.stop])
        played = as_ranges([str(bar + first_bar_number(given)) for bar in bars])
        if sample.record.get("bars") and written != played:
            remarks.append(f"Bars are counted as they are played: {played} here is {written} in your score.")
        n_passes = Counter(order := written_order(given.source.data))
        if any(n_passes[bar] > 1 for bar in order[bars.start : bars.stop]):
            remarks.append("Where your score repeats bars, one new passage serves every pass.")
    return remarks
