import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from stavemill.common import StavemillError
from stavemill.dataset.columns import RECORD_COLUMNS, types_of
from stavemill.dataset.manifest import manifest_schema, parse_manifest
from stavemill.scraper.collection.records import RECORD_SCHEMA

RELEASED = Path(__file__).parents[1] / "released/collection1-dataset1-run1/dataset/manifests/full.json"


def changed_copies(value):
    """Copies with one value replaced, removed or added, at any depth."""
    yield from (None, True, -1, 3, "../text", [], ["a", "a"], {})
    if isinstance(value, dict):
        yield value | {"more": 1}
        for key in value:
            yield {name: item for name, item in value.items() if name != key}
            yield from (value | {key: item} for item in changed_copies(value[key]))
    elif isinstance(value, list) and value:
        yield from ([item] for item in changed_copies(value[0]))


def is_accepted(manifest):
    try:
        parse_manifest(json.dumps(manifest).encode(), "full.json")
    except StavemillError:
        return False
    return True


def test_a_manifest_is_accepted_exactly_when_jsonschema_accepts_it():
    manifest = json.loads(RELEASED.read_text())
    manifest |= {"vocabulary": manifest["vocabulary"][:3], "shards": manifest["shards"][:1]}
    validator = jsonschema.Draft202012Validator(manifest_schema())
    assert is_accepted(manifest)
    for changed in changed_copies(manifest):
        assert is_accepted(changed) == validator.is_valid(changed), changed


def test_the_message_names_the_place():
    manifest = json.loads(RELEASED.read_text())
    manifest["shards"][0]["path"] = "../elsewhere.parquet"
    with pytest.raises(StavemillError, match=r"full\.json is damaged: manifest\.shards\[0\]\.path must"):
        parse_manifest(json.dumps(manifest).encode(), "full.json")


def test_a_collection_stores_every_column_that_a_record_gives():
    stored = {"listed_key" if field.name == "key" else field.name: field.type for field in RECORD_SCHEMA}
    assert types_of(*RECORD_COLUMNS).items() <= stored.items()


def test_columns_and_manifests_need_only_what_a_training_host_has():
    code = "import sys, stavemill.dataset.columns, stavemill.dataset.manifest; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"polars", "jsonschema", "fastjsonschema"} & set(loaded.split())
