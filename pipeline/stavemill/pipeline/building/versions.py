"""Hashes of the code behind each stage of a build. A cached result is reused only if its hash is unchanged.

A stage's code is what its entry modules import, directly or not. It is hashed as syntax trees, so comments,
docstrings and formatting count for nothing.
"""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import stavemill
from stavemill.common.files import atomic_write, user_cache


class _Stage(NamedTuple):
    entries: tuple[str, ...]
    skipped: tuple[str, ...]
    """Patterns for modules that are imported and decide none of the stage's results. Their imports are not followed."""
    libraries: tuple[str, ...]


_NEVER_HASHED = (
    "common.tables",
    "formats.notebook",
    "tokenize.controls",
    "pipeline.starter",
)
_PLUMBING = (
    "common",
    "common.exports",
    "common.errors",
    "common.files",
    "common.folder",
    "pipeline.building.workers.*",
)
# `formats` exports lazily, so the modules behind the names that a build uses are entries too.
_READING = _Stage(
    entries=("pipeline.building.shards.task", "pipeline.building.inputs.packs", "formats.reading"),
    skipped=(
        *_PLUMBING,
        "formats",
        "tokenize",
        "dataset.columns",
        "dataset.layout",
        "pipeline.building.inputs.sources",
        "pipeline.building.versions",
    ),
    libraries=("chardet", "deflate", "numpy", "orjson", "pugixml"),
)
_ENCODING = _Stage(entries=("tokenize",), skipped=_PLUMBING, libraries=())
_ASSEMBLING = _Stage(entries=("pipeline.building.stages",), skipped=(), libraries=("polars", "pyarrow"))


class CodeVersions(NamedTuple):
    reading: str
    """From a file's bytes to its MusPy JSON, facts and fingerprint."""
    encoding: str
    everything: str


@cache
def code_versions() -> CodeVersions:
    stages, sources = (_READING, _ENCODING, _ASSEMBLING), _sources()
    reading, encoding, assembling = (
        _digest([code, *map(version, stage.libraries)])
        for stage, code in zip(stages, _code_hashes(stages, sources), strict=True)
    )
    return CodeVersions(reading, encoding, reading + encoding + assembling)


def _sources() -> dict[str, bytes]:
    """Each module's source, by its name within stavemill."""
    return {
        ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): file.read_bytes()
        for root in reversed(list(stavemill.__path__))
        for file in Path(root).rglob("[!.]*.py")
    }


def _code_hashes(stages: tuple[_Stage, ...], sources: dict[str, bytes]) -> list[str]:
    """Parsing takes longer than a rerun with nothing to do, so the hashes are cached by the sources' bytes."""
    cached = user_cache() / "code-hashes" / _digest(sorted(sources.items()))
    with suppress(OSError, ValueError):
        if len(hashes := cached.read_text().split()) == len(stages):
            return hashes
    hashes = [_digest(sorted(_stage_code(stage, sources).items())) for stage in stages]
    with suppress(OSError), atomic_write(cached) as partial:
        partial.write_text(" ".join(hashes))
    return hashes


def _stage_code(stage: _Stage, sources: dict[str, bytes]) -> dict[str, str]:
    """The syntax tree of each module that the stage's entries import, as text."""
    if missing := set(stage.entries) - sources.keys():
        raise LookupError(f"stavemill has no module {min(missing)}, so stale results would be reused.")
    code: dict[str, str] = {}
    waiting = list(stage.entries)
    while waiting:
        name = waiting.pop()
        is_skipped = any(fnmatchcase(name, pattern) for pattern in (*_NEVER_HASHED, *stage.skipped))
        if name in sources and name not in code and not is_skipped:
            code[name], imports = _parse(sources[name])
            waiting += imports
    return code


@cache
def _parse(source: bytes) -> tuple[str, list[str]]:
    """A module's syntax tree without its docstrings, and the names that it imports from stavemill."""
    tree = _WithoutRemarks().visit(ast.parse(source))
    names = (name.removeprefix("stavemill.") for name in _imports(tree) if name.startswith("stavemill."))
    return ast.dump(tree), list(names)


class _WithoutRemarks(ast.NodeTransformer):
    """Removes what is there only for readers and type checkers."""

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        is_for_types = isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
        return node.orelse if is_for_types else self.generic_visit(node)


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _digest(values: Iterable[object]) -> str:
    return hashlib.sha256(ascii([sys.version_info[:2], *values]).encode()).hexdigest()[:12]
