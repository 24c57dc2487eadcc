"""The report's section on keys and chord progressions."""

from functools import cache

import polars as pl

from stavemill.analysis.naming import KEY_NAMES, roman_numeral
from stavemill.dataset.opening import Dataset
from stavemill.pipeline.exploring.charts import bars, heatmap, panel, section
from stavemill.pipeline.exploring.statistics import one_a_row, songs_frame, tally
from stavemill.score import parse_chord

_TITLE = "Keys and progressions"
_N_KEYS, _N_PROGRESSIONS, _N_GENRES = 12, 5, 11


def keys_and_progressions(dataset: Dataset) -> str:
    # A dataset from before these columns has nulls in them, or a column of the user's under the same name.
    songs = songs_frame(dataset, ["genres", "estimated_key", "progression", "grid_fit"])
    if songs["grid_fit"].is_null().all() or "grid_fit" in dataset.own_columns:
        return section(_TITLE, panel("", "", "The next `pipeline build` finds them."))
    songs = songs.select("genres", "progression", key="estimated_key").drop_nulls("key")
    in_numerals = [_in_numerals(tuple(names), key) for names, key in songs["progression", "key"].iter_rows()]
    songs = songs.with_columns(progression=pl.Series(in_numerals, dtype=pl.String))
    by_genre = one_a_row(songs, "genres", "genre")
    genres = dict(tally(by_genre, "genre").head(_N_GENRES).rows())
    keys = tally(songs, "key")

    note = "Songs. The key is the metadata's, or else an estimate from the notes."
    panels = [panel("Most common keys", bars(keys.rows(), _N_KEYS), note, wide=True)]
    if genres:
        counts = tally(by_genre, "genre", "key").rows()
        shares = {(genre, key): n_songs / genres[genre] for genre, key, n_songs in counts if genre in genres}
        grid = heatmap(list(genres), sorted(keys["key"], key=KEY_NAMES.index), shares)
        panels.append(panel("Keys by genre", grid, "The percentage of each genre's songs.", wide=True))
    groups = {"all songs": songs} | {genre: by_genre.filter(genre=genre) for genre in genres}
    for name, group in groups.items():
        progressions = tally(group.drop_nulls("progression"), "progression").head(_N_PROGRESSIONS)
        note = f"Songs, of {group.height:,}, whose commonest run of four chords this is."
        panels.append(panel(f"Progressions in {name}", bars(progressions.rows()), note))
    return section(_TITLE, *panels)


@cache
def _in_numerals(names: tuple[str, ...], key: str) -> str | None:
    return "–".join(roman_numeral(parse_chord(name), key) for name in names) or None
