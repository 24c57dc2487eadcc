import json
import subprocess
import sys
from datetime import UTC, datetime

import fsspec
import pytest

from stavemill.common import StavemillError
from stavemill.scraper.collection.metadata import read_metadata
from stavemill.scraper.collection.records import RECORD_SCHEMA, parse_record
from stavemill.scraper.collection.store import MARKER, open_collection
from tests.scraper.musescore import metadata_of, page_data, records_of, stored_record, write_files, zipped


def make_collection(folder, *ids):
    with open_collection(folder, "pdmx") as collection:
        for score_id in ids:
            collection.add_score(str(score_id), ".mxl", b"score")
        collection.commit((parse_record(page_data(score_id)) for score_id in ids), {})


def test_a_record_beside_each_score(tmp_path):
    muspy = json.dumps({"metadata": {"title": "score"}, "tracks": []})
    write_files(
        tmp_path,
        {
            "a.mscz": "",
            "a.json": stored_record(1234567890123456, genres=["R&B, Funk & Soul", "Pop"]),
            "b.mid": "",
            "b.mid.json": json.dumps(page_data(2)),
            "c.mid": "",
            "c.json": muspy,
            "d.mid": "",
            "d.json": json.dumps({"data": {"score": None}}),
            "44.json": stored_record(44),
        },
    )
    metadata = metadata_of(tmp_path)
    assert metadata.records.schema == RECORD_SCHEMA
    assert metadata.records["path"].to_pylist() == ["a.mscz", "b.mid"]
    assert metadata.records.to_pylist()[0] == {
        "path": "a.mscz",
        "site_id": "1234567890123456",
        "url": "https://scores.invalid/user/7/scores/1234567890123456",
        "title": "Tune 1234567890123456",
        "composer": "Traditional",
        "genres": ["r&b, funk & soul", "pop"],
        "tags": ["reel", "dance"],
        "rating": 4.5,
        "n_ratings": 12,
        "n_views": 340,
        "n_favorites": 5,
        "license": "cc-zero",
        "key": "D major, B minor",
        "difficulty": 2,
        "created": datetime(2020, 9, 13, 12, 26, 40, tzinfo=UTC),
        "updated": datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC),
        "gathered_from": "record beside the score",
        "gathered_at": None,
    }
    assert metadata.bookkeeping == {"a.json", "b.mid.json", "d.json", "44.json"}
    assert [line.split(":")[0] for line in metadata.unmatched] == ["44.json", "d.json"]


@pytest.mark.parametrize("value", [None, [], "", {"x": []}, -1, 1e300, True])
def test_any_field_of_a_record_may_be_odd(tmp_path, value):
    data = dict.fromkeys(page_data(1), value)
    data["score"] = dict.fromkeys(page_data(1)["score"], value) | {"id": 1}
    write_files(tmp_path, {"a.mscz": "", "a.json": json.dumps({"data": data})})
    record = records_of(tmp_path)["a.mscz"]
    assert (record["site_id"], record["genres"], record["rating"]) == ("1", [], None)


def test_a_private_links_secret_is_dropped():
    for tail in ("/s/secret", "?secret=1"):
        record = parse_record(page_data(5, score={"url": f"https://scores.invalid/s/scores/5{tail}"}))
        assert record["url"] == "https://scores.invalid/s/scores/5"


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("metadata2path.json", json.dumps({"11": "/mnt/data/a/b/QmAb.mscz", "12": "./data/c/d/QmCd.mscz"})),
        ("join.csv", "metadata,data,data_path\n11,QmAb,/mnt/data/a/b/QmAb.mscz\n12,QmCd,data/c/d/QmCd.mscz"),
        ("metadata.csv", "path;metadata\nQmAb.mscz;./metadata/1/11.json\nQmCd.mscz;./metadata/2/12.json"),
    ],
)
def test_a_dump_in_the_papers_layout(tmp_path, name, table):
    records = {
        "metadata/1/11.json": stored_record(11),
        "metadata/2/12.json": stored_record(12, genres=["jazz"]),
        "metadata/2/13.json": stored_record(13),
        "metadata/2/14.json": stored_record(14)[:50],
    }
    scores = dict.fromkeys(["data/a/b/QmAb.mscz", "data/c/d/QmCd.mscz", "data/e/f/QmEf.mscz"], "")
    write_files(tmp_path / "dump", {name: table, "notes.csv": "a,b\n1,2\n", **records, **scores})
    assert {path: (r["site_id"], r["genres"]) for path, r in records_of(tmp_path).items()} == {
        "dump/data/a/b/QmAb.mscz": ("11", ["folk"]),
        "dump/data/c/d/QmCd.mscz": ("12", ["jazz"]),
    }
    metadata = metadata_of(tmp_path)
    assert metadata.bookkeeping == {f"dump/{path}" for path in (name, *records)}
    assert metadata.unmatched == [
        "dump/metadata/2/13.json: its score is not here",
        "dump/metadata/2/14.json: not a readable record of a score",
    ]


def test_a_dumps_licence_goes_only_to_the_file_that_its_table_names(tmp_path):
    named = {1: "data/Op. 1.mid", 2: "/mnt/data/Op. 2.mid", 3: "free/01.mid", 4: "free/02.mid", 5: "03.mid"}
    present = [
        "data/Op. 1.mid",
        "data/Op. 2.mid",
        "data/Op. 3.mid",
        "free/01.mid",
        "paid/01.mid",
        "paid/02.mid",
    ]
    records = {f"metadata/0/{number}.json": stored_record(number) for number in named}
    scores = dict.fromkeys([*present, "a/03.mid", "b/03.mid"], "")
    write_files(tmp_path, {"join.json": json.dumps(named), **records, **scores})
    assert {path: (r["site_id"], r["license"]) for path, r in records_of(tmp_path).items()} == {
        "data/Op. 1.mid": ("1", "cc-zero"),
        "data/Op. 2.mid": ("2", "cc-zero"),
        "free/01.mid": ("3", "cc-zero"),
        "paid/02.mid": ("4", None),
    }
    assert metadata_of(tmp_path).guesses == ["metadata/0/4.json taken for paid/02.mid, without its licence"]


def test_a_record_beside_two_namesakes_describes_the_one_that_it_names(tmp_path):
    write_files(tmp_path, {"Air.mid": "", "air.mid": "", "air.json": stored_record(1)})
    assert list(records_of(tmp_path)) == ["air.mid"]


def test_unpacked_pdmx_keeps_its_licence_conflicts(tmp_path):
    table = "path,metadata,license_conflict\n./data/A.json,./metadata/1/1.json,True\nB.json,2.json,False"
    records = {f"metadata/1/{number}.json": stored_record(number) for number in (1, 2)}
    write_files(tmp_path, {"PDMX.csv": table, "mxl/A.mxl": "", "mxl/B.mxl": "", **records})
    assert [r["license"] for r in records_of(tmp_path).values()] == ["license-conflict", "cc-zero"]


def test_nested_collections_and_spreadsheets_combine_field_by_field(tmp_path):
    make_collection(tmp_path / "one", 101, 102)
    make_collection(tmp_path / "one-more", 103)
    (tmp_path / "one/scores/02/102.mxl").unlink()
    write_files(
        tmp_path,
        {
            "mine/x.mid": "",
            "mine/Metadata.CSV": "path,title\nmine/x.mid,Near\n",
            "metadata.csv": "path,title,genres\nmine/x.mid,Far,pop\none/scores/01/101.mxl,,jazz\n",
        },
    )
    assert {path: (r["title"], r["genres"], r["tags"]) for path, r in records_of(tmp_path).items()} == {
        "mine/x.mid": ("Near", ["pop"], []),
        "one-more/scores/03/103.mxl": ("Tune 103", ["folk"], ["reel", "dance"]),
        "one/scores/01/101.mxl": ("Tune 101", ["jazz"], ["reel", "dance"]),
    }
    assert metadata_of(tmp_path).unmatched == ["one/records.parquet: one/scores/02/102.mxl"]


def test_an_archive_and_awkward_names(tmp_path):
    members = {"a[1].mscz": "", "a[1].json": stored_record(1), "b.mid": "", "metadata.csv": "file\nb.mid"}
    write_files(tmp_path, {"scores.zip": zipped(members)})
    fs = fsspec.filesystem("zip", fo=str(tmp_path / "scores.zip"))
    metadata = read_metadata(fs, "", [*members, "caf\udce9.mid"])
    assert metadata.records["path"].to_pylist() == ["a[1].mscz", "b.mid"]


def test_no_metadata(tmp_path):
    assert metadata_of(tmp_path).records == RECORD_SCHEMA.empty_table()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (MARKER, '{"format_version": 2}', "Upgrade stavemill"),
        (MARKER, "", "damaged"),
        ("records.parquet", "PAR1", "damaged"),
    ],
)
def test_a_newer_or_damaged_collection_is_refused(tmp_path, name, content, message):
    make_collection(tmp_path, 1)
    write_files(tmp_path, {name: content})
    with pytest.raises(StavemillError, match=message):
        metadata_of(tmp_path)
    with pytest.raises(StavemillError, match=message):
        make_collection(tmp_path, 2)


def test_two_scrapers_cannot_write_one_collection(tmp_path):
    with open_collection(tmp_path, "site"), pytest.raises(StavemillError, match="Another scraper"):
        make_collection(tmp_path, 1)


def test_reading_metadata_loads_no_web_library():
    check = "import sys, stavemill.scraper.collection.metadata; sys.exit(bool({'requests', 'bs4'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_damaged_record_beside_a_score_is_reported(tmp_path):
    write_files(tmp_path, {"a.mscz": "", "a.json": stored_record(5)[:-1]})
    assert metadata_of(tmp_path).unmatched == ["a.json: not a readable record of a score"]
