"""The collections whose own licence asks for credit, beside that of each score."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from stavemill.dataset.opening import Dataset
from stavemill.pipeline.exploring.statistics import songs_frame
from stavemill.scraper.defaults import PDMX_RECORD

# PDMX names its files by their IPFS hashes, which shows those that were unpacked without the scraper.
_PDMX_FILE = r"(^|/)Qm[1-9A-HJ-NP-Za-km-z]{44}\.\w+$"


class Credit(NamedTuple):
    name: str
    authors: str
    url: str
    licence: str
    n_songs: int


def find_credits(datasets: Sequence[Dataset]) -> list[Credit]:
    songs = pl.concat(songs_frame(each, ["id", "path"]) for each in datasets).unique("id")
    songs = songs.join(pl.DataFrame(datasets[0].catalog(["id", "gathered_from"])), "id", "left")
    origin = pl.col("gathered_from")
    of_pdmx = songs.filter(origin.str.contains(r"(?i)\bpdmx\b") | pl.col("path").str.contains(_PDMX_FILE))
    record = origin.str.extract(r"Zenodo record (\d+)").fill_null(str(PDMX_RECORD))
    return [
        Credit("PDMX", "Long et al.", f"https://zenodo.org/records/{number}", "CC BY 4.0", n_songs)
        for number, n_songs in sorted(of_pdmx.group_by(record).len().rows())
    ]
