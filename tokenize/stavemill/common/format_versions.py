"""Everything that stavemill stores says its format version, so that an older stavemill never misreads it."""

import json
import os
from collections.abc import Mapping
from typing import Any

from stavemill.common.errors import StavemillError


def check_format_version(found: int, newest: int, name: str | os.PathLike[str]) -> None:
    """Refuse the file `name` if a later stavemill wrote it."""
    if found > newest:
        raise StavemillError(
            f"{name} has format version {found}, and this stavemill reads up to version {newest}. "
            "Upgrade stavemill."
        )


def versioned_json(document: Mapping[str, Any], version: int) -> bytes:
    return json.dumps({"format_version": version, **document}, indent=1).encode() + b"\n"


def parse_versioned(
    data: bytes, newest: int, name: str | os.PathLike[str], kind: str, remedy: str = "Check the path."
) -> dict[str, Any]:
    """What `versioned_json` wrote. `kind` says what the file `name` should be, such as "manifest"."""
    try:
        document = json.loads(data)
        check_format_version(document["format_version"], newest, name)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise StavemillError(f"{name} is not a stavemill {kind}, or it is damaged. {remedy}") from error
    return document
