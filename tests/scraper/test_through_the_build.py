from importlib.util import find_spec
from pathlib import Path

import polars as pl

from stavemill.dataset import open_dataset
from tests import shell
from tests.scraper.zenodo import pdmx_files, serve_record


def test_from_zenodo_to_the_genre_subset(server):
    corpus = Path(find_spec("music21").origin).parent / "corpus"
    chorales = ["bwv66.6", "bwv1.6", "bwv10.7", "bwv26.6", "bwv40.8", "bwv57.8"]
    scores = {n: (corpus / f"bach/{name}.mxl").read_bytes() for n, name in enumerate(chorales, 1)}
    genres = {1: ["classical", "religious music"], 2: ["r&b, funk & soul"], 3: []}
    files = pdmx_files(scores | {7: b"not a score"}, genres, rows={4: {"license_conflict": "True"}})
    serve_record(server, files)
    shell.output("scraper", "pdmx", "--base-url", server.url)
    shell.output("pipeline", "build", "--subset", "genre", "--workers", "0")
    catalog = pl.DataFrame(open_dataset().catalog()).sort("site_id")
    assert catalog.select("title", "status", "genres").rows() == [
        ("Tune 1", "ok", genres[1]),
        ("Tune 2", "ok", genres[2]),
        ("Tune 3", "skipped", []),
        ("Tune 5", "ok", ["folk"]),
        ("Tune 6", "ok", ["folk"]),
        ("Tune 7", "rejected", ["folk"]),
    ]
    assert set(catalog.select("license", "rating", "n_views").rows()) == {("cc-zero", 4.5, 340)}
