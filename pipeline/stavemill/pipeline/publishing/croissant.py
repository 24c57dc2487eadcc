"""Croissant 1.0 metadata for a release."""

import datetime
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from stavemill.dataset.columns import COLUMNS, Column, own_columns
from stavemill.dataset.release import FileEntry
from stavemill.pipeline.publishing.card import CARD
from stavemill.pipeline.publishing.licences import licence_url
from stavemill.pipeline.publishing.release import Release
from stavemill.pipeline.publishing.song_files import song_columns

CROISSANT = "croissant.json"

_PARQUET = "application/x-parquet"
_MEDIA_TYPES = {"parquet": _PARQUET, "json": "application/json", "txt": "text/plain"}
_DATA_TYPES = {
    pa.string(): "sc:Text",
    pa.int32(): "sc:Integer",
    pa.int64(): "sc:Integer",
    pa.float64(): "sc:Float",
}
_CROISSANT_TERMS = (
    "citeAs", "column", "equivalentProperty", "extract", "field", "fileProperty", "fileObject", "fileSet",
    "format", "includes", "isLiveDataset", "jsonPath", "key", "md5", "parentField", "path", "recordSet",
    "references", "regex", "repeated", "replace", "samplingRate", "separator", "source", "subField",
    "transform",
)  # fmt: skip
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _CROISSANT_TERMS},
}
_LIST_COLUMNS = {
    name: COLUMNS[name] for name in ("id", "path", "sha256", "status", "work", "split", "license")
}


def croissant(release: Release, files: list[FileEntry]) -> dict[str, Any]:
    """A record set `SUBSET-list` for each split list, and `SUBSET-SPLIT` for each split that has data."""
    distribution = [_file_object(entry) for entry in files]
    record_sets = []
    for subset, manifest in release.manifests.items():
        source = {"fileObject": {"@id": manifest["songs"]["path"]}}
        columns = _LIST_COLUMNS | own_columns(manifest)
        record_sets.append(_record_set(f"{subset}-list", f"Every song of {subset}.", source, columns))
    for subset, data in release.loadable.items():
        columns = song_columns(own_columns(release.manifests[subset]))
        for split in data.files:
            name = f"{subset}-{split}"
            distribution.append(_file_set(f"{name}-files", f"data/{subset}/{split}-*.parquet"))
            description = f"The included songs of {subset} in {split}."
            record_sets.append(_record_set(name, description, {"fileSet": {"@id": f"{name}-files"}}, columns))
    described = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": release.name,
        "description": release.summary,
        # Both are required. Like a file's address, the card's is relative to wherever the folder is put.
        "url": release.url or CARD,
        "creator": {"@type": "sc:Organization", "name": release.creator or "Anonymous"},
        "datePublished": datetime.date.today().isoformat(),
        "license": sorted(set(map(licence_url, release.stated_licences))),
        "isBasedOn": [credit.url for credit in release.credits],
        "keywords": ["music", "symbolic music"],
        "distribution": distribution,
        "recordSet": record_sets,
    }
    return {key: value for key, value in described.items() if value}


def _file_object(entry: FileEntry) -> dict[str, Any]:
    return {
        "@type": "cr:FileObject",
        "@id": entry["path"],
        "name": entry["path"],
        "contentUrl": entry["path"],
        "contentSize": f"{entry['bytes']} B",
        "encodingFormat": _MEDIA_TYPES[entry["path"].rpartition(".")[2]],
        "sha256": entry["sha256"],
    }


def _file_set(name: str, pattern: str) -> dict[str, Any]:
    return {"@type": "cr:FileSet", "@id": name, "name": name, "encodingFormat": _PARQUET, "includes": pattern}


def _record_set(
    name: str, description: str, source: dict[str, Any], columns: Mapping[str, Column]
) -> dict[str, Any]:
    fields = []
    for column, described in columns.items():
        dtype = described.type
        is_list = pa.types.is_list(dtype)
        item = dtype.value_type if is_list else dtype
        fields.append(
            {
                "@type": "cr:Field",
                "@id": f"{name}/{quote(column, safe='')}",
                "name": column,
                "description": described.meaning,
                "dataType": _DATA_TYPES[item],
                **({"repeated": True} if is_list else {}),
                "source": {**source, "extract": {"column": column}},
            }
        )
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "description": description, "field": fields}
