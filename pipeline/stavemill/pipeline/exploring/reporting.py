"""One self-contained HTML page about a subset."""

import math
import os
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

from stavemill import analysis
from stavemill.common import StavemillError
from stavemill.common.outputs import write_output
from stavemill.dataset.opening import Dataset, open_dataset
from stavemill.formats import piano_roll_png
from stavemill.pipeline.exploring import charts
from stavemill.pipeline.exploring.charts import bars, panel, section
from stavemill.pipeline.exploring.harmony import keys_and_progressions
from stavemill.pipeline.exploring.meanings import SUBSET_MEANINGS, reason_meaning
from stavemill.pipeline.exploring.statistics import (
    Stats,
    count,
    left_out_scores,
    one_a_row,
    songs_frame,
    tally,
)
from stavemill.tokenize import Encoding

_COLUMNS = [
    "id", "path", "title", "composer", "genres", "instruments", "work", "split",
    "seconds", "n_notes", "n_tokens", "n_dropped_notes",
]  # fmt: skip
_NAME = pl.coalesce("title", "path").str.slice(0, 100).alias("name")
_GRID_SIZE = 20
_EXAMPLES = 10
_EXAMPLE_FILES = 3
_ROLL_BEATS = 64
_PHONE_ROLL_BEATS, _PHONE_ROLL_PIXELS = 16, 380
_LOADS_NOTHING = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def report(
    out: str | os.PathLike[str] = "report.html",
    data: str | os.PathLike[str] = "dataset",
    subset: str | None = None,
    n_samples: int = 6,
    overwrite: bool = False,
) -> Path:
    """Write a report on a dataset, as one HTML page that has no scripts and loads nothing.

    Args:
        out: The file to write.
        data: A dataset's or a release's folder or URL.
        subset: `full`, `metadata` or `genre`. By default the one built last.
        n_samples: How many songs to show as piano rolls.
        overwrite: Also replace a file that stavemill did not write, or that was edited since.
    """
    path = Path(out)
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise StavemillError(f"{path}: the report is one HTML file. Give a name such as report.html.")
    dataset = open_dataset(data, subset)
    counted = count(dataset)
    songs = songs_frame(dataset, _COLUMNS).with_columns(_NAME)
    left_out = left_out_scores(dataset)
    sections = [
        _summary(dataset, counted, songs),
        _intake(dataset, songs, left_out),
        _genres_and_instruments(counted, songs, left_out),
        keys_and_progressions(dataset),
        _own_columns(counted),
        _lengths(songs),
        section("Licences", panel("Songs by stated licence", bars(counted.licenses.rows()))),
        _duplicates(dataset),
        _encoding_losses(dataset, songs),
        _samples(dataset, songs, n_samples),
    ]
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_LOADS_NOTHING}">
<title>Dataset report: {charts.text(dataset.subset)}</title><style>{style}</style></head>
<body>{"".join(sections)}</body></html>
"""
    return write_output(path, page.encode(), overwrite)


def _summary(dataset: Dataset, counted: Stats, songs: pl.DataFrame) -> str:
    counts, settings = dataset.manifest["counts"], dataset.manifest["settings"]
    about = f"Encoding {dataset.encoding}, seed {settings['seed']}, manifest {dataset.manifest_sha256[:12]}."
    if settings["where"]:
        about += f" Selected where {settings['where']}"
    totals = {name: counts[name] for name in ("songs", "works", "notes", "tokens")}
    # A table for each subset, because a phone is too narrow for three columns of large numbers.
    subsets = [
        panel(name, charts.table(["", "count"], list(sizes.items())), SUBSET_MEANINGS[name])
        for name, sizes in counted.subsets.rows_by_key("subset", named=True, unique=True).items()
    ]
    note = "A song is a score that is used. A work is all the songs that are one piece of music."
    return (
        f'<h1>The {charts.text(dataset.subset)} subset</h1><p class="note">{charts.text(about)}</p>'
        + charts.tiles({**totals, "hours": f"{songs['seconds'].sum() / 3600:,.1f}"})
        + f'<p class="note">{note}</p>'
        + section("Subsets and splits", *subsets)
    )


def _intake(dataset: Dataset, songs: pl.DataFrame, left_out: pl.DataFrame) -> str:
    details = pl.DataFrame(dataset.catalog(["id", "detail"]))
    kept = songs.select(duplicate_of="id", kept="a copy of " + pl.col("path"))
    examples = left_out.join(details, "id", "left", maintain_order="left")
    examples = examples.join(kept, "duplicate_of", "left", maintain_order="left")
    detail = pl.when(pl.col("status") != "skipped").then(pl.coalesce("kept", "detail"))
    example = pl.concat_str("path", detail, separator=": ", ignore_nulls=True).str.slice(0, 300)
    examples = examples.with_columns(example=example)
    entries = [
        (
            f"{n_scores:,} {status}: {reason}",
            reason_meaning(reason, dataset.subset),
            examples.filter(reason=reason)["example"].head(_EXAMPLE_FILES).to_list(),
        )
        for status, reason, n_scores in tally(left_out, "status", "reason", unit="scores").rows()
    ]
    totals = {
        "scores came in": songs.height + left_out.height,
        "are songs here": songs.height,
        "were left out": left_out.height,
    }
    note = (
        "A rejected score could not be read, an excluded one was read and not used, and a skipped one lies "
        f"outside this subset. Up to {_EXAMPLE_FILES} files are named for each reason."
    )
    reasons = panel("Why scores were left out", charts.glossary(entries), note, wide=True)
    return section("What came in", charts.tiles(totals), *([reasons] if entries else []))


def _genres_and_instruments(counted: Stats, songs: pl.DataFrame, left_out: pl.DataFrame) -> str:
    genres = dict(counted.genres.head(_GRID_SIZE).rows())
    instruments = counted.instruments["instrument"].head(_GRID_SIZE).to_list()
    both = one_a_row(
        one_a_row(songs["genres", "instruments"], "genres", "genre"), "instruments", "instrument"
    )
    shares = {
        (genre, instrument): n_songs / genres[genre]
        for genre, instrument, n_songs in tally(both, "genre", "instrument").rows()
        if genre in genres
    }
    without = []
    if n_unlabelled := songs.filter(pl.col("genres").list.len() == 0).height:
        without.append(f"{n_unlabelled:,} more have no genre.")
    if counted.subset == "genre" and (n_outside := left_out.filter(reason="not_in_subset").height):
        without.append(f"{n_outside:,} more were left out of this subset for having no genre.")
    counts = section(
        "Genres and instruments",
        panel("Most common genres", bars(counted.genres.rows()), " ".join(["Songs.", *without])),
        panel("Most common instruments", bars(counted.instruments.rows()), "Songs in which each one plays."),
    )
    if not genres:
        return counts
    note = (
        f"The percentage of each genre's songs in which the instrument plays, for up to {_GRID_SIZE} of each."
    )
    grid = charts.heatmap(list(genres), instruments, shares)
    return counts + section("Genre against instrument", panel("", grid, note))


def _own_columns(counted: Stats) -> str:
    panels = []
    for name, values in counted.own_columns.items():
        # A column of ids, file names or remarks would be a bar for each song.
        if values.height > _GRID_SIZE and values.height > values["songs"].sum() / 2:
            note = f"Few songs share any of its {values.height:,} values, such as {values['value'][0][:100]}"
            panels.append(panel(name, "", note))
        else:
            counts = values.with_columns(pl.col("value").str.slice(0, 100)).rows()
            panels.append(panel(name, bars(counts, _EXAMPLES, 3 * _EXAMPLES), "Songs with each value."))
    return section("Own columns", *panels) if panels else ""


def _lengths(songs: pl.DataFrame) -> str:
    def histogram(title: str, column: str, edges: list[int]) -> str:
        values = songs[column].drop_nulls().to_numpy()
        counts = np.bincount(np.searchsorted(edges, values, side="right"), minlength=len(edges) + 1)
        labels = [f"under {edges[0]:,}", *(f"from {edge:,}" for edge in edges)]
        note = f"Songs. The median is {np.median(values):,.0f} and the most {values.max():,.0f}."
        return panel(title, bars(list(zip(labels, counts.tolist(), strict=True))), note)

    return section(
        "Lengths",
        histogram("Seconds", "seconds", [15, 30, 60, 120, 240, 480, 960, 1920]),
        histogram("Notes", "n_notes", [64 << step for step in range(8)]),
        histogram("Tokens", "n_tokens", [256 << step for step in range(8)]),
    )


def _duplicates(dataset: Dataset) -> str:
    scores = pl.DataFrame(dataset.listing(["work", "title", "path", "split", "status", "reason"]))
    scores = scores.filter((pl.col("status") == "ok") | (pl.col("reason") == "duplicate"))
    n_exact = scores.filter(pl.col("status") != "ok").height
    sizes = tally(scores, "work", unit="scores")
    n_shared = sizes.filter(pl.col("scores") > 1)
    largest = []
    for work, n_scores in n_shared.head(_EXAMPLES).rows():
        members = scores.filter(pl.col("work") == work).with_columns(_NAME)
        names = members["name"].unique().sort()
        largest.append(
            (
                "; ".join(names.head(4)) + ("; …" if len(names) > 4 else ""),
                n_scores,
                ", ".join(members["split"].unique().sort()),
            )
        )
    by_size = tally(sizes.select(pl.col("scores").clip(upper_bound=10)), "scores", unit="works").sort(
        "scores"
    )
    labels = {1: "1 score", 10: "10 or more"}
    note = (
        f"Exact copies left out: {n_exact:,}. With them, {n_shared['scores'].sum():,} scores are versions of "
        f"{n_shared.height:,} works. The other versions of a work are kept, in one split"
    )
    note += " unless the metadata says otherwise." if dataset.manifest["counts"].get("given") else "."
    return section(
        "Duplicates and versions",
        panel(
            "Works by size",
            bars([(labels.get(size, f"{size} scores"), n) for size, n in by_size.rows()]),
            note,
        ),
        panel("The largest works", charts.table(["titles", "scores", "split"], largest)),
    )


def _encoding_losses(dataset: Dataset, songs: pl.DataFrame) -> str:
    n_dropped, n_notes = (int(songs[name].cast(pl.Int64).sum()) for name in ("n_dropped_notes", "n_notes"))
    affected = songs.filter(pl.col("n_dropped_notes") > 0).sort("n_dropped_notes", "id", descending=True)
    totals = [
        ("Notes in the scores", n_notes),
        ("Notes in the tokens", n_notes - n_dropped),
        ("Notes without a token", n_dropped),
        ("Songs that lost notes", affected.height),
        ("Scores that lost every note", dataset.manifest["counts"]["left_out"].get("no_encodable_notes", 0)),
    ]
    note = (
        f"The {dataset.encoding} encoding leaves out {n_dropped / n_notes:.2%} of the notes. "
        + _describe_encoding(dataset.tokenizer)
    )
    worst = affected.head(_EXAMPLES).select("name", "n_dropped_notes", "n_notes").rows()
    return section(
        "What the encoding left out",
        panel("Totals", charts.table(["", "count"], totals), note),
        panel("Songs that lost most", charts.table(["song", "lost", "of"], worst)),
    )


def _describe_encoding(encoding: Encoding) -> str:
    options = encoding.options
    is_kept = {
        "drums, bars, tempo": encoding.keeps_bars,
        "separate parts on one program": options.get("parts_per_sound", 1) > 1,
        "velocity": options.get("velocity_levels"),
        "the sustain pedal": options.get("sustains"),
    }
    lost = ", ".join(what for what, kept in is_kept.items() if not kept)
    rounding = f"It rounds times to 1/{encoding.steps_per_beat} of a quarter note."
    return f"{rounding} It does not keep: {lost}." if lost else rounding


def _samples(dataset: Dataset, songs: pl.DataFrame, n_samples: int) -> str:
    """Songs from as many genres as will fit. Ids are hashes, so the first of each genre is a fair draw."""
    turn = pl.int_range(pl.len()).over(pl.col("genres").list.first())
    panels = []
    for song in songs.sort(turn, "id").head(n_samples).iter_rows(named=True):
        # Decoded from the tokens, which are what a model sees and are there even without the MusPy files.
        score = analysis.with_chords(dataset.tokenizer.decode(dataset.tokens(song["id"])))
        n_beats = math.ceil((score.onset + score.duration).max() / score.resolution)
        roll = charts.picture(
            piano_roll_png(score, min(n_beats, _ROLL_BEATS)),
            piano_roll_png(score, min(n_beats, _PHONE_ROLL_BEATS), width=_PHONE_ROLL_PIXELS),
            f"Piano roll of {song['name']}",
        )
        facts = [song["composer"], *song["genres"], f"{song['n_notes']:,} notes", song["split"], song["id"]]
        panels.append(panel(song["name"], roll, " · ".join(filter(None, facts)), wide=True))
    return section("Samples: openings, as the tokens hold them", *panels) if panels else ""
