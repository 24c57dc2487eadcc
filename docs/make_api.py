"""Write api.md from the packages' exported names and their docstrings. `make api` runs this.

Signatures come from the source, because an annotation prints differently with each version of Python and NumPy.
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
PUBLIC = {
    "score": (),
    "score.excerpts": ("excerpt",),
    "formats": (),
    "analysis": (),
    "tokenize": (),
    "scraper.pdmx": ("gather_pdmx",),
    "scraper.openscore": ("gather_openscore",),
    "scraper.saved_pages": ("gather_pages",),
    "scraper.crawl": (),
    "scraper.collection": (),
    "pipeline": (),
    "pipeline.convert": ("convert",),
    "pipeline.starter": ("write_starter_corpus",),
    "dataset": (),
    "dataset.works": (),
    "train": (),
    "generate": (),
    "evaluate": (),
    "common": ("StavemillError",),
}
"""The public modules of stavemill. An empty tuple stands for all that a package exports."""
OPENING = """# Python API

This page lists every public name, with its signature and its docstring. Import each name from the module under
which it stands. The [glossary](glossary.md) defines the terms. `make api` writes this page from the source, so
edit the docstrings and not the page."""
_WIDTH = 100


def public_names(module: str) -> list[str]:
    return sorted(PUBLIC[module] or import_module(f"stavemill.{module}").__all__, key=str.lower)


@cache
def _parsed(module: str) -> ast.Module:
    return ast.parse(Path(find_spec(module).origin).read_bytes())


def _definitions(body: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt, str]]:
    """Each name that a module or a class defines, with its docstring. A variable's is the string below it."""
    for node, following in pairwise([*body, ast.Pass()]):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node, ast.get_docstring(node) or ""
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            yield ast.unparse(target), node, ast.get_docstring(ast.Module([following], [])) or ""


def _find(module: str, name: str) -> tuple[ast.stmt, str]:
    """The definition of a name, in a module or wherever that imports it from."""
    for defined, node, docstring in _definitions(_parsed(module).body):
        if defined == name:
            return node, docstring
    for node in ast.walk(_parsed(module)):
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return _find(node.module, name)
    raise LookupError(f"{module} does not define or import {name}.")


def _parameters(arguments: ast.arguments) -> Iterator[str]:
    def written(argument: ast.arg, default: ast.expr | None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    positional = [*arguments.posonlyargs, *arguments.args]
    yield from map(
        written, positional, [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    )
    if arguments.vararg or arguments.kwonlyargs:
        yield f"*{ast.unparse(arguments.vararg)}" if arguments.vararg else "*"
    yield from map(written, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        yield f"**{ast.unparse(arguments.kwarg)}"


def _signature(name: str, function: ast.FunctionDef) -> str:
    parameters = [each for each in _parameters(function.args) if each not in ("self", "cls")]
    returns = "" if function.name == "__init__" else f" -> {ast.unparse(function.returns)}"
    line = f"{name}({', '.join(parameters)}){returns}"
    if len(line) > _WIDTH:
        line = "".join([f"{name}(\n", *(f"    {each},\n" for each in parameters), f"){returns}"])
    return line


def _markdown(docstring: str) -> str:
    """A docstring whose sections, such as `Args:`, have become lists."""
    text = re.sub(r"(?m)^(Args|Attributes):\n", "", docstring)
    text = re.sub(r"(?m)^    ([*\w, ]+): ", lambda found: f"- `{found[1].replace(', ', '`, `')}`: ", text)
    return re.sub(r"\n +", "\n  ", text).replace(" **kern", " `**kern`")


def _code(text: str) -> str:
    return f"```py\n{text}\n```"


def _constant(name: str, value: object) -> str:
    text = f"frozenset({sorted(value)})" if isinstance(value, frozenset) else repr(value)
    return _code(textwrap.fill(f"{name} = {text}", _WIDTH, subsequent_indent="    ", break_on_hyphens=False))


def _class(name: str, node: ast.ClassDef, docstring: str) -> Iterator[str]:
    """Its fields and its constructor, then each method and property that has a docstring."""
    heading = f"class {name}" + "".join(f"({ast.unparse(base)})" for base in node.bases[:1])
    lines, notes, methods = [f"{heading}:"], [], []
    for member, each, text in _definitions(node.body):
        if member == "__init__":
            lines.append(textwrap.indent(_signature("def __init__", each), "    "))
        elif member.startswith("_"):
            continue
        elif not isinstance(each, ast.FunctionDef):
            lines.append(f"    {ast.unparse(each)}")
            notes += [f"- `{member}`: {text}"] if text else []
        elif text and any(ast.unparse(decorator).endswith("property") for decorator in each.decorator_list):
            notes.append(f"- `{member}` (property, `{ast.unparse(each.returns)}`): {text}")
        elif text:
            methods += [_code(_signature(f"{name}.{member}", each)), _markdown(text)]
    yield _code("\n".join(lines).removesuffix(":"))
    described = _markdown(docstring)
    yield described + ("\n" if "\n- " in described else "\n\n") + "\n".join(notes)
    yield from methods


def _blocks() -> Iterator[str]:
    yield OPENING
    yield "\n".join(f"- [`stavemill.{module}`](#stavemill{module.replace('.', '')})" for module in PUBLIC)
    for module in PUBLIC:
        yield f"## `stavemill.{module}`"
        yield ast.get_docstring(_parsed(f"stavemill.{module}")).partition("\n\n")[0]
        for name in public_names(module):
            node, docstring = _find(f"stavemill.{module}", name)
            yield f"### `{name}`"
            if isinstance(node, ast.ClassDef):
                yield from _class(name, node, docstring)
            elif isinstance(node, ast.FunctionDef):
                yield from (_code(_signature(name, node)), _markdown(docstring))
            else:
                yield from (_constant(name, getattr(import_module(f"stavemill.{module}"), name)), docstring)


def reference() -> str:
    return "\n\n".join(filter(None, (block.strip() for block in _blocks()))) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
