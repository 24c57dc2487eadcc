"""Which of the readable scores are used: the quality filters, `--where`, and one of each exact copy."""

from collections.abc import Collection, Mapping

import polars as pl

from stavemill.common import StavemillError
from stavemill.dataset.columns import COLUMNS, OWN_PREFIX, schema_of

FEWEST_NOTES = 16
NO_COLUMNS = pl.Schema()

_NOTES_OF_A_SONG = 1000
_EXERCISE_TITLE = r"(?i)\b(exercises?|scales|(major|minor|chromatic) scale|warm[- ]?ups?|arpeggios|drills?)\b"
_is_silent = (pl.col("n_empty_bars") > 0.9 * pl.col("n_bars")) & (pl.col("n_notes") < _NOTES_OF_A_SONG)
# Damage to a MIDI file's delta times leaves hours of silence or of one held note.
_is_stretched = (pl.col("seconds") > 3600) & (pl.col("n_notes") < pl.col("seconds"))
_is_nearly_empty = (pl.col("n_notes") < FEWEST_NOTES) | _is_silent | _is_stretched
# An editor opens a new score with 32 empty bars, and an abandoned one still has many of them.
_is_unfinished = pl.col("n_empty_bars_at_end") >= pl.max_horizontal(8, pl.col("n_bars") / 3)
_has_exercise_title = pl.col("title").str.contains(_EXERCISE_TITLE).fill_null(False)
_figure_needed = (
    pl.when(_has_exercise_title).then(0.7)
    .when(pl.col("even_rhythm") >= 0.85).then(0.85)
    .otherwise(0.95)
)  # fmt: skip
_has_given_split = pl.col("given_split").is_not_null()
_is_solo = (pl.col("instruments").list.len() == 1) & (pl.col("n_tracks") <= 2)
# A song's riff repeats a figure too, but on the same few pitches. An exercise is brief, or takes it up a scale.
_is_brief = pl.col("n_notes") <= 12 * pl.col("n_pitches")
_travels = (
    (pl.col("n_pitches") >= 15) & (pl.col("even_rhythm") >= 0.85) & (pl.col("n_notes") < _NOTES_OF_A_SONG)
)
_is_exercise = (
    (pl.col("repeated_figure") >= _figure_needed) & _is_solo & (_is_brief | _travels | _has_exercise_title)
)
QUALITY_FLAG = (
    pl.when(_is_nearly_empty).then(pl.lit("nearly_empty"))
    .when(_is_unfinished).then(pl.lit("unfinished"))
    .when(_is_exercise).then(pl.lit("exercise"))
)  # fmt: skip


def leave_out(scores: pl.DataFrame, condition: pl.Expr, reason: str | pl.Expr) -> pl.DataFrame:
    """Give a reason to the scores that meet `condition` and have none yet."""
    reason = pl.lit(reason) if isinstance(reason, str) else reason
    return scores.with_columns(reason=pl.coalesce("reason", pl.when(condition).then(reason)))


def filter_quality(scores: pl.DataFrame, keep: Collection[str]) -> pl.DataFrame:
    scores = scores.with_columns(quality_flag=QUALITY_FLAG)
    scores = leave_out(scores, pl.col("n_dropped_notes") == pl.col("n_notes"), "no_encodable_notes")
    is_kept = pl.col("quality_flag").is_in(pl.Series(list(keep), dtype=pl.String).implode())
    return leave_out(scores, ~(is_kept | _has_given_split), pl.col("quality_flag"))


def own_types(schema: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
    """The user's own columns among a table's, under the names that the user knows."""
    return {
        name.removeprefix(OWN_PREFIX): kind for name, kind in schema.items() if name.startswith(OWN_PREFIX)
    }


def as_stored(scores: pl.DataFrame, standard: Collection[str] = COLUMNS) -> pl.DataFrame:
    """The `standard` columns and then the user's own, without the build's working columns."""
    return scores.select(*standard, **{name: scores[OWN_PREFIX + name] for name in own_types(scores.schema)})


def user_column(name: str) -> pl.Expr:
    """A standard or own column of a build's table, by the name that the user knows."""
    return pl.col(name if name in COLUMNS else OWN_PREFIX + name)


def check_split_by(split_by: str | None, inputs: Mapping[str, pl.DataType]) -> None:
    names = [*COLUMNS, *own_types(inputs)]
    if split_by is not None and (split_by not in names or split_by in ("split", "given_split")):
        raise StavemillError(
            f"--split-by cannot use {split_by!r}. Name a column such as composer, or one of your metadata's "
            f"own ({', '.join(own_types(inputs)) or 'it has none'})."
        )


def parse_where(where: str | None, inputs: Mapping[str, pl.DataType] = NO_COLUMNS) -> pl.Expr:
    """The condition as an expression, tried out on a blank row so that a slip shows before any work."""
    if where is None:
        return pl.lit(True)
    columns = dict(pl.Schema(schema_of(COLUMNS))) | own_types(inputs)
    try:
        condition = pl.sql_expr(where)
        unknown = sorted(set(condition.meta.root_names()) - columns.keys())
        if unknown:
            raise StavemillError(
                f"--where names {unknown[0]!r}, which is no column. Text goes in single quotes, as in "
                f"\"license = 'cc-zero'\". The columns are: {', '.join(columns)}."
            )
        blank = pl.DataFrame(schema=columns).clear(1)
        # A null list would pass any comparison.
        blank.with_columns(pl.selectors.list().fill_null([""])).filter(condition)
    except pl.exceptions.PolarsError as error:
        raise _where_error(error) from error
    return condition


def _where_error(error: Exception) -> StavemillError:
    return StavemillError(
        f"--where is not a condition that can be used: {str(error).splitlines()[0]}. "
        "Examples: \"rating >= 4 AND composer ILIKE '%bach%'\", \"ARRAY_CONTAINS(genres, 'folk')\"."
    )


def best_metadata_first(scores: pl.DataFrame, *ties: str | pl.Expr) -> pl.DataFrame:
    """Sort by the narrowest subset, then the fullest record, then the best known score, then `ties`."""
    fields = pl.col("title", "composer", "license", "rating", "url").is_not_null()
    merits = (
        pl.col("tier"),
        pl.sum_horizontal(fields, pl.col("tags").list.len() > 0),
        pl.col("genres").list.len(),
        pl.col("rating"),
        pl.col("n_views"),
    )
    descending = [True] * len(merits) + [False] * len(ties)
    return scores.sort(*merits, *ties, descending=descending, nulls_last=True, maintain_order=True)


def select(scores: pl.DataFrame, wanted: pl.Expr) -> pl.DataFrame:
    """Leave out what is not `wanted`, and then all but the first of each exact copy.

    In that order, a copy with the wanted licence stands in for a better described one without it.
    A score whose split is given is never left out as a copy, and stands in for those whose split is not.
    """
    try:
        is_wanted = as_stored(scores).with_columns(wanted.fill_null(False).alias(OWN_PREFIX))[OWN_PREFIX]
    except pl.exceptions.PolarsError as error:
        raise _where_error(error) from error
    scores = leave_out(scores, pl.lit(~is_wanted), "where")
    used = scores.select("reason", "notes_hash", "given_split", first="id").filter(pl.col("reason").is_null())
    used = used.sort(~_has_given_split, maintain_order=True).select("notes_hash", "first")
    first = used.unique("notes_hash", keep="first")
    scores = scores.join(first, "notes_hash", "left", maintain_order="left")
    is_copy = pl.col("reason").is_null() & (pl.col("first") != pl.col("id")) & ~_has_given_split
    scores = scores.with_columns(duplicate_of=pl.when(is_copy).then("first"))
    return leave_out(scores, is_copy, "duplicate").drop("first")
