"""The manual against the product. `sh` and `python` blocks are run; other commands are looked up."""

import inspect
import json
import pickle
import pkgutil
import re
import shlex
import shutil
import tomllib
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from typer import Context
from typer.main import get_command

from docs import make_api, make_notebook
from stavemill.commands.main import app as train_app
from stavemill.pipeline.building.workers import cluster
from stavemill.pipeline.building.workers.watch import Watch
from stavemill.pipeline.cli import app as pipeline_app
from stavemill.scraper.cli import app as scraper_app
from stavemill.train import open_run
from tests.pipeline.building.corpora import write_corpus
from tests.shell import run_script

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {
    "pipeline": get_command(pipeline_app),
    "scraper": get_command(scraper_app),
    "train": get_command(train_app),
}


def tokens(page):
    parsed = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in parsed for token in (block, *(block.children or ()))]


def blocks(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    folder = write_corpus(tmp_path_factory.mktemp("docs") / "scores", n_scores=24)
    for name in ("volta_three_endings.mscx", "tuplets.musicxml", "mxl_utf16.mxl"):
        shutil.copy(ROOT / "tests/formats/cases" / name, folder)
    return folder


@pytest.fixture
def beside_scores(scores, tmp_path, monkeypatch):
    def run_without_a_child(build_id, call, timeout_seconds):
        task, job = pickle.loads(call)
        return task(job, Watch())

    monkeypatch.setattr(cluster, "run_isolated", run_without_a_child)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(scores, "scores")


@each([page for page in PAGES if blocks(page, "sh", "python") and page != make_notebook.PAGE])
def test_the_blocks_run_in_order(page, beside_scores):
    for block in blocks(page, "sh", "python"):
        if block.info == "sh":
            assert run_script(block.content) == 0, f"{page.name}, line {block.map[0] + 1}"
        else:
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), {})


def test_the_notebook_is_its_page():
    assert make_notebook.NOTEBOOK.read_text(encoding="utf-8") == make_notebook.notebook(), (
        "Run `make notebook`."
    )


def test_the_notebook_fine_tunes_evaluates_and_publishes(builtin, beside_scores):
    cells = json.loads(make_notebook.NOTEBOOK.read_bytes())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert code == [block.content.strip() for block in blocks(make_notebook.PAGE, "python")]
    names = {}
    for source in code:
        exec(source, names)
    base, tuned = names["evaluation"].runs
    assert base.n_held_out_notes == tuned.n_held_out_notes > 0 and base.bits_per_note != tuned.bits_per_note
    assert names["samples"][0].record["controls"]["genre"] == ["folk"]
    assert [each.run for each in open_run("my-model").lineage] == ["builtin", "my-model"]


def test_a_block_that_fails_would_be_caught(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_script("pipeline --help | grep -q Commands") == 0
    assert run_script("pipeline stats\ntrue") == 1


def unknown_names(line):
    """The subcommands, options, benchmarks, targets and extras of a command line that the project lacks."""
    line = re.sub(r"^(\w+=\S+ )+", "", re.sub(r"^torchrun .*-m stavemill\.", "", line))
    if not re.match(rf"({'|'.join(PROGRAMS)}|python -m benchmarks\S*|make|pip install)( |$)", line):
        return []
    program, *words = shlex.split(line, comments=True)
    options = [word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)]
    if program == "make":
        makefile = (ROOT / "Makefile").read_text()
        return [word for word in words if "=" not in word and f"\n{word}:" not in makefile]
    if program == "pip":
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        asked = re.findall(r"\w+", "".join(re.findall(r"\.\[.*?\]", line)))
        return [name for name in asked if name not in extras]
    if program == "python":
        path = ROOT.joinpath(*words[1].split("."))
        module = path / "__main__.py" if path.is_dir() else path.with_suffix(".py")
        if not module.exists():
            return [words[1]]
        # Some options are made from a list of names, or by a module that several benchmarks share.
        shared = re.findall(r"from benchmarks\.(\w+) import", module.read_text())
        source = "".join(
            each.read_text()
            for each in (module, *(ROOT / f"benchmarks/{name}.py" for name in shared))
            if each.exists()
        )
        return [option for option in options[1:] if not re.search(f'"(--)?{option.lstrip("-")}"', source)]
    command = PROGRAMS[program]
    if words and words[0] not in options:
        if words[0] not in command.commands:
            return words[:1]
        command = command.commands[words[0]]
    parameters = command.get_params(Context(command))
    known = {name for parameter in parameters for name in (*parameter.opts, *parameter.secondary_opts)}
    return [option for option in options if option not in {"--help", *known}]


@each(PAGES)
def test_the_commands_that_are_only_shown_exist(page):
    shown = "".join(block.content for block in blocks(page, "console")).replace("\\\n", "")
    lines = re.findall(r"^\$ (.*)", shown, re.MULTILINE)
    lines += [token.content for token in tokens(page) if token.type == "code_inline"]
    assert {line: names for line in lines if (names := unknown_names(line))} == {}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("pipeline biuld", "biuld"),
        ("A=b train generate -n 2 --genres folk  # --comment", "--genres"),
        ("torchrun --nnodes 2 -m stavemill.train run --sized tiny", "--sized"),
        ("python -m benchmarks.nothing", "benchmarks.nothing"),
        ("python -m benchmarks.metrics --corpse DIR", "--corpse"),
        ("make tests PYTHON=python3", "tests"),
        ("pip install '.[studio,gpu]'", "gpu"),
    ],
)
def test_a_wrong_command_would_be_caught(line, name):
    assert unknown_names(line) == [name]


def anchors(page):
    found = tokens(page)
    headings = (found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_the_links_resolve(page):
    def resolves(link):
        target = page.parent / unquote(link.path) if link.path else page
        return target.exists() and (not link.fragment or link.fragment in anchors(target))

    links = [
        urlsplit(token.attrs[name]) for token in tokens(page) for name in {"href", "src"} & {*token.attrs}
    ]
    assert [link.geturl() for link in links if not link.scheme and not resolves(link)] == []


def shown_callables(page):
    """The functions, classes and methods of stavemill that a page imports or calls."""
    imported = {}
    code = [block.content for block in blocks(page, "python")]
    for statement in re.findall(r"^from stavemill\S* import (?:\([^)]*\)|.*)", "".join(code), re.MULTILINE):
        exec(statement, imported)
    yield from (value for value in imported.values() if callable(value))
    text = "\n".join([*code, *(token.content for token in tokens(page) if token.type == "code_inline")])
    for name in re.findall(r"\bstavemill(?:\.\w+){2,}", text):
        yield pkgutil.resolve_name(name)
    public = {
        name: getattr(import_module(f"stavemill.{module}"), name)
        for module in make_api.PUBLIC
        for name in make_api.public_names(module)
        if name != "StavemillError"  # It takes whatever Exception does.
    }
    classes = [value for value in public.values() if inspect.isclass(value)]
    for name in {*re.findall(r"(\w+)\(", text), *re.findall(r"^\w+$", text, re.MULTILINE)}:
        yield public.get(name)
        if f"{name}(" in text and name not in imported:
            yield from (getattr(owner, name, None) for owner in classes)


def undescribed_arguments(function):
    """Those with no line under `Args:` or `Attributes:`, and for a field no docstring below it either."""
    owners = function.__mro__ if inspect.isclass(function) else [function]
    ours = [owner for owner in owners if owner.__module__.startswith("stavemill")]
    source = "\n".join(map(inspect.getsource, ours))
    docstrings = "\n".join(re.findall(r'(?:Args|Attributes):\n.*?"""', source, re.DOTALL)[: len(ours)])
    return [
        name
        for name in inspect.signature(function).parameters
        if name != "self"
        and not re.search(rf"^ +(\*{{0,2}}\w+, )*\*{{0,2}}{name}(, \w+)*: ", docstrings, re.MULTILINE)
        and not (inspect.isclass(function) and re.search(rf'^    {name}: .*\n    """', source, re.MULTILINE))
    ]


def test_what_the_docs_show_describes_its_arguments():
    shown = {
        each
        for page in PAGES
        if page != make_api.PAGE
        for each in shown_callables(page)
        if callable(each) and getattr(each, "__module__", "").startswith("stavemill")
    }
    assert {"read", "Score.from_notes", "Dataset.songs", "BuildSettings"} <= {
        each.__qualname__ for each in shown
    }
    missing = {f"{each.__module__}.{each.__qualname__}": undescribed_arguments(each) for each in shown}
    assert {name: arguments for name, arguments in sorted(missing.items()) if arguments} == {}


def test_the_api_reference_is_current():
    assert make_api.PAGE.read_text(encoding="utf-8") == make_api.reference(), "Run `make api`."


def test_the_contributors_changes_still_fit_the_source():
    hunks = [
        (ROOT / header.removeprefix("--- "), hunk)
        for block in blocks(ROOT / "docs/contributing.md", "diff")
        for header, body in [block.content.split("\n", 1)]
        for hunk in body.split("@@\n")
    ]
    assert hunks
    for path, hunk in hunks:
        before = "".join(line[1:] for line in hunk.splitlines(keepends=True) if line[0] != "+")
        assert path.read_text(encoding="utf-8").count(before) == 1 if before else not path.exists(), hunk
