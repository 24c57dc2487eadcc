"""Synthetic MuseScore records, pages and scores."""

import html
import io
import json
import zipfile

import fsspec

from stavemill.scraper.collection.metadata import read_metadata

# Every piece of personal data in these fixtures holds this word.
PRIVATE = "PRIVATE"


def page_data(score_id, genres=("folk",), score=(), **extra):
    return {
        "score": {
            "id": score_id,
            "url": f"https://scores.invalid/user/7/scores/{score_id}",
            "title": f"Tune {score_id}",
            "composer_name": "",
            "artist_name": "Traditional",
            "tags": ["reel", "dance"],
            "rating": {"rating": "4.5", "count": "12", "user_rating": PRIVATE},
            "license": "cc-zero",
            "keysig": "D major, B minor",
            "complexity": 2,
            "date_created": 1_600_000_000,
            "date_updated": 1_700_000_000,
            "user": {"id": 7, "name": f"{PRIVATE} uploader"},
            **dict(score),
        },
        "genres": [{"name": genre} for genre in genres],
        "count_views": 340,
        "count_favorites": 5,
        "comments": {"comments": [{"text": f"{PRIVATE} comment"}]},
        "similar_scores": [{"id": "999", "title": "Another", "rating": {"rating": "1.0", "count": "1"}}],
        **extra,
    }


def stored_record(score_id, **fields):
    return json.dumps({"data": page_data(score_id, **fields), "status_code": 200}).encode()


def page(data, attribute="data-content", viewer_id=55, head=""):
    state = {"store": {"user": {"id": viewer_id, "email": f"{PRIVATE}@mail.invalid"}, "page": {"data": data}}}
    return (
        f'<!DOCTYPE html><html><head><meta charset="utf-8"><title>Sheet music</title>{head}</head><body>'
        '<div data-theme="dark" data-menu="{&quot;store&quot;: 1}"></div>'
        f'<div class="js-store" {attribute}="{html.escape(json.dumps(state, ensure_ascii=False))}"></div>'
        "</body></html>"
    ).encode()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def score_file(score_id, text=""):
    """A zip that differs by id. The scraper never reads the notes."""
    return zipped({"score.xml": f"<score-partwise><!-- {score_id} -->{text}</score-partwise>"})


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def metadata_of(folder):
    return read_metadata(fsspec.filesystem("file"), str(folder), files_in(folder))


def records_of(folder, key="path"):
    return {record[key]: record for record in metadata_of(folder).records.to_pylist()}


def scores_of(folder):
    """Each score's bytes by id, having checked that the files and the records agree."""
    metadata = metadata_of(folder)
    records = metadata.records.to_pylist()
    assert metadata.unmatched == []
    assert set(files_in(folder)) - metadata.bookkeeping == {record["path"] for record in records}
    assert len({record["site_id"] for record in records}) == len(records)
    return {int(record["site_id"]): (folder / record["path"]).read_bytes() for record in records}
