"""Finding the stored MusPy JSON of many scores."""

import polars as pl

from stavemill.common import StavemillError
from stavemill.dataset.opening import Dataset


def with_muspy_places(dataset: Dataset, songs: pl.DataFrame) -> pl.DataFrame:
    """Add muspy_file and muspy_row to some of the subset's songs, and put them in the order of storage."""
    places = pl.DataFrame(dataset.catalog(["id", "muspy_file", "muspy_row"])).drop_nulls()
    placed = songs.join(places, on="id")
    if placed.height < songs.height:
        raise StavemillError(
            f"{songs.height - placed.height:,} songs of the {dataset.subset} subset were not inputs "
            f"of the last build in {dataset.folder}. Run `pipeline build --subset {dataset.subset}`."
        )
    return placed.sort("muspy_file", "muspy_row", "id")
