"""The JSON Schema of a manifest."""

from typing import Any

import jsonschema

from stavemill.common import StavemillError
from stavemill.dataset import layout
from stavemill.tokenize import ENCODINGS

SCHEMA_FILE = "manifest.schema.json"


def check_manifest(data: bytes, name: str) -> None:
    validator = jsonschema.Draft202012Validator(manifest_schema())
    if error := jsonschema.exceptions.best_match(validator.iter_errors(layout.parse_manifest(data, name))):
        raise StavemillError(
            f"{name} is damaged at {error.json_path}: {error.message[:200]}. "
            "Copy it again, or run `pipeline build` again to replace it."
        )


def _object(description: str, **properties: Any) -> dict[str, Any]:
    return {
        "description": description,
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _count(description: str) -> dict[str, Any]:
    return {"description": description, "type": "integer", "minimum": 0}


def _sha256(description: str) -> dict[str, Any]:
    return {"description": description, "type": "string", "pattern": "^[0-9a-f]{64}$"}


def _file(description: str, **more: Any) -> dict[str, Any]:
    path = {"description": "Relative to the dataset's folder.", "type": "string"}
    return _object(
        description,
        path=path | {"pattern": r"^[a-z]+/[a-z]+-[0-9a-f]+\.parquet$"},
        sha256=_sha256("Of the file's bytes."),
        bytes=_count("The file's size."),
        **more,
    )


def manifest_schema() -> dict[str, Any]:
    strings = {"type": "array", "items": {"type": "string"}}
    sizes = {
        "songs": _count("Scores that are used."),
        "works": _count("Groups of songs that are the same piece."),
        "tokens": _count("Tokens in the songs."),
    }
    manifest = _object(
        "One subset of a dataset: how it was built, what it holds, and the hash of each of its files.",
        format_version={"const": layout.FORMAT_VERSION},
        subset={"enum": list(layout.SUBSETS)},
        settings=_object(
            "The options of the build that decide its result.",
            encoding={"enum": list(ENCODINGS)},
            seed={"description": "With a work, it decides the split.", "type": "integer"},
            where={"description": "The SQL condition that chose the scores.", "type": ["string", "null"]},
            keep={"description": "The quality filters that were off.", **strings},
        ),
        vocabulary={"description": "Each token's name, in order of id.", **strings, "uniqueItems": True},
        counts=_object(
            "What the subset holds.",
            scores=_count("Rows of the split list: the songs and the scores left out."),
            notes=_count("Notes in the songs."),
            **sizes,
            splits=_object(
                "By split.", **{split: _object(f"In {split}.", **sizes) for split in layout.SPLITS}
            ),
            left_out={"type": "object", "additionalProperties": _count("Scores left out for this reason.")},
        ),
        songs=_file("The split list."),
        fingerprints=_file("A fingerprint for each song, in the order of the split list."),
        shards={
            "type": "array",
            "items": _file(
                "A token shard. The split list's `shard` column is an index into this array.",
                rows=_count("Scores in the shard, which can include some that this subset does not use."),
                content_sha256=_sha256("Of the shard's values, whichever library wrote the Parquet."),
            ),
        },
        software=_object(
            "The versions that built it.", stavemill={"type": "string"}, pyarrow={"type": "string"}
        ),
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "stavemill manifest",
        **manifest,
    }
