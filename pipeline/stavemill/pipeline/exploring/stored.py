"""Finding and reading the stored MusPy JSON of many scores."""

from collections.abc import Iterator

import polars as pl

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset.muspy_files import stored_muspy_json
from stavemill.dataset.opening import Dataset


def with_muspy_places(dataset: Dataset, songs: pl.DataFrame) -> pl.DataFrame:
    """Add muspy_file and muspy_row to some of the subset's songs."""
    places = pl.DataFrame(dataset.catalog(["id", "muspy_file", "muspy_row"])).drop_nulls()
    placed = songs.join(places, on="id", maintain_order="left")
    if placed.height < songs.height:
        raise StavemillError(
            f"{songs.height - placed.height:,} songs of the {dataset.subset} subset were not inputs "
            f"of the last build in {dataset.folder}. Run `pipeline build --subset {dataset.subset}`."
        )
    return placed


def stored_scores(folder: Folder, places: pl.DataFrame) -> Iterator[tuple[str, bytes]]:
    """The id and JSON of each row of `places` (id, muspy_file, muspy_row), in the order of storage."""
    rows = places.sort("muspy_file", "muspy_row").select("id", "muspy_file", "muspy_row").iter_rows()
    return ((score_id, stored_muspy_json(folder, name, row)) for score_id, name, row in rows)
