"""What a manifest holds: its JSON Schema, and reading one against it."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

from stavemill.common import StavemillError
from stavemill.dataset import layout

SCHEMA_FILE = "manifest.schema.json"


def parse_manifest(data: bytes, name: str) -> dict[str, Any]:
    """The manifest in the file `name`. A training host without fastjsonschema checks only its version."""
    manifest = layout.parse_versioned(data, name, "manifest")
    try:
        if find_spec("fastjsonschema"):
            _validator()(manifest)
    except ValueError as error:
        raise StavemillError(
            f"{name} is damaged: {str(error).replace('data', 'manifest', 1)}. "
            "Copy it again, or run `pipeline build` again to replace it."
        ) from None
    return manifest


@cache
def _validator() -> Callable[[Any], Any]:
    import fastjsonschema

    return fastjsonschema.compile(manifest_schema())


def listed_files(manifest: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [manifest["songs"], manifest["fingerprints"], *manifest["shards"]]


def _object(description: str, optional: Collection[str] = (), **properties: Any) -> dict[str, Any]:
    return {
        "description": description,
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in optional],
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
        # Version 1 lacks the first three. A release has `tokens_sha256` in place of the two before it.
        ("encoding_options", "splitting", "own_columns", "fingerprints", "shards", "tokens_sha256"),
        format_version={"type": "integer", "enum": list(range(1, layout.FORMAT_VERSION + 1))},
        subset={"enum": list(layout.SUBSETS)},
        settings=_object(
            "The options of the build that decide its result.",
            encoding={"description": "Its name.", "type": "string"},
            seed={"description": "With a work, it decides the split.", "type": "integer"},
            where={"description": "The SQL condition that chose the scores.", "type": ["string", "null"]},
            keep={"description": "The quality filters that were off.", **strings},
        ),
        encoding_options={
            "description": "With the encoding's name, they decide the tokens.",
            "type": "object",
        },
        splitting=_object(
            "How new scores are placed.",
            split_by={
                "description": "Each value of this column lies in one split.",
                "type": ["string", "null"],
            },
            freeze_holdouts={"description": "Whether new works go to train.", "type": "boolean"},
        ),
        own_columns={
            "type": "array",
            "items": _object(
                "A column that the user's metadata adds to the split list.",
                name={"type": "string"},
                type={"enum": ["text", "number", "integer"]},
                is_list={"description": "Whether a cell holds several values.", "type": "boolean"},
            ),
        },
        vocabulary={"description": "Each token's name, in order of id.", **strings, "uniqueItems": True},
        counts=_object(
            "What the subset holds.",
            ("given",),
            given=_count("Songs whose split or work the metadata gives."),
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
        tokens_sha256=_sha256("Of the songs' hashes and tokens, in order of id."),
        software=_object(
            "The versions that built it.", stavemill={"type": "string"}, pyarrow={"type": "string"}
        ),
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "stavemill manifest",
        **manifest,
        "anyOf": [{"required": ["fingerprints", "shards"]}, {"required": ["tokens_sha256"]}],
    }
