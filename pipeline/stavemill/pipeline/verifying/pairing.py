"""The pairs of scores, one from each of two collections, that a build of both would put in one work."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from stavemill.dataset.works.fingerprints import Fingerprints
from stavemill.dataset.works.grouping import Works, find_works
from stavemill.dataset.works.strengths import CLEAR, MATCH, STRONGEST, Strengths
from stavemill.dataset.works.titles import telling_keys
from stavemill.pipeline.building.catalog.names import TEXTS, exploded, title_keys

MOST_PARTNERS = 20
"""Where both sides have more versions of a piece, each is paired with only this many of the other side's."""


def pair_scores(scores: pl.DataFrame, n_first: int, fingerprints: Fingerprints) -> tuple[pl.DataFrame, bool]:
    """The pairs, as a_row, b_row, match and strength, and whether `MOST_PARTNERS` cut any work's pairs short.

    Args:
        scores: With notes_hash, title and composer.
        n_first: How many of the rows are of the first collection.
        fingerprints: A row for each score.
    """
    works = find_works(fingerprints)
    titles = telling_keys([keys or () for keys in title_keys(scores).to_list()], works.label.tolist())
    scores = scores.select(
        "notes_hash",
        row=pl.int_range(pl.len()),
        original=works.original,
        label=works.label,
        titles=pl.Series(titles, dtype=TEXTS),
    )
    a, b = scores.head(n_first), scores.slice(n_first)

    def with_equal(column: str) -> pl.DataFrame:
        ones, others = (side.select("row", key=column) for side in (a, b))
        return _pairs(exploded(ones), exploded(others)) if column == "titles" else _pairs(ones, others)

    in_one_work = with_equal("label")
    # The search for works stops comparing a score once it has enough matches.
    rows = in_one_work["a_row"].to_numpy(), in_one_work["b_row"].to_numpy()
    strength = np.minimum(Strengths(fingerprints).by_sketch(*rows), STRONGEST)
    by_notes = pl.concat(
        [
            *_direct_matches(a, b, works),
            with_equal("original").with_columns(strength=STRONGEST),
            in_one_work.with_columns(strength=strength).filter(pl.col("strength") >= MATCH),
        ]
    )
    match = pl.when(pl.col("strength") >= CLEAR).then(pl.lit("clear")).otherwise(pl.lit("likely"))
    found = pl.concat(
        [
            with_equal("notes_hash").with_columns(strength=STRONGEST, match=pl.lit("same notes")),
            by_notes.sort("strength", descending=True).with_columns(match=match),
            with_equal("titles").with_columns(match=pl.lit("same title")),
        ],
        how="diagonal",
    )
    found = found.unique(["a_row", "b_row"], keep="first")
    unpaired = [
        in_one_work.join(found, row, "anti").sort("a_row", "b_row").unique(row, keep="first")
        for row in ("a_row", "b_row")
    ]
    found = pl.concat(
        [found, pl.concat(unpaired).unique().with_columns(match=pl.lit("same work"))], how="diagonal"
    )
    sizes = [np.bincount(side["label"], minlength=len(scores)) for side in (a, b)]
    return found, bool(np.minimum(*sizes).max() > MOST_PARTNERS)


def _direct_matches(a: pl.DataFrame, b: pl.DataFrame, works: Works) -> Iterator[pl.DataFrame]:
    """The matches that the search for works found, which are between the first rows of equal fingerprints."""
    first, second, strength = works.matches
    is_joining = (works.label[first] == works.label[second]) & (strength >= MATCH)
    first, second, strength = works.matches.where(is_joining | (strength >= CLEAR))
    for in_a, in_b in ((first, second), (second, first)):
        matches = pl.DataFrame({"in_a": in_a, "in_b": in_b, "strength": strength}).with_row_index("key")
        ones = a.join(matches, left_on="original", right_on="in_a").select("row", "key", "strength")
        yield _pairs(ones, b.join(matches, left_on="original", right_on="in_b").select("row", "key"))


def _pairs(ones: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Each `row` of either frame with the first `MOST_PARTNERS` of the other's that have its `key`."""
    ones, others = ones.sort("row").rename({"row": "a_row"}), others.sort("row").rename({"row": "b_row"})
    is_early = pl.int_range(pl.len()).over("key") < MOST_PARTNERS
    pairs = [
        ones.join(others.filter(is_early), "key"),
        ones.filter(is_early).join(others.filter(~is_early), "key"),
    ]
    return pl.concat(pairs).select("a_row", "b_row", pl.exclude("a_row", "b_row", "key"))
