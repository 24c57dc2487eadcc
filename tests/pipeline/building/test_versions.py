import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stavemill
from stavemill.common import StavemillError
from stavemill.pipeline.building import versions
from stavemill.pipeline.building.workers import cluster

fresh_versions = versions.code_versions.__wrapped__


@pytest.fixture
def code(tmp_path, monkeypatch):
    """A copy of the source, in place of the installed one."""
    for root in reversed(list(stavemill.__path__)):
        shutil.copytree(Path(root), tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(stavemill, "__path__", [str(tmp_path)])
    return tmp_path


@pytest.mark.parametrize(
    "module, changed",
    [
        ("formats/abc/tune.py", {"reading", "everything"}),
        ("formats/notation/new/deep/rule.py", {"reading", "everything"}),
        ("dataset/works/phrases.py", {"reading", "everything"}),
        ("formats/notation/sounds.json", {"reading", "everything"}),
        ("pipeline/building/inputs/hashing.py", {"reading", "everything"}),
        ("tokenize/windows.py", {"encoding", "everything"}),
        ("scraper/collection/cells.py", {"everything"}),
        ("formats/engraving/staves.py", set()),
        ("formats/midi/writer.py", set()),
    ],
)
def test_a_change_of_code_reaches_the_stages_that_it_decides(code, module, changed):
    before = fresh_versions()._asdict()
    (code / module).parent.mkdir(parents=True, exist_ok=True)
    (code / module).write_text("# changed")
    assert {stage for stage, value in fresh_versions()._asdict().items() if value != before[stage]} == changed


def test_a_new_release_of_a_reading_library_changes_the_reading_version(monkeypatch):
    before, installed = fresh_versions(), versions.version
    monkeypatch.setattr(versions, "version", lambda name: "99" if name == "pugixml" else installed(name))
    assert fresh_versions().reading != before.reading


def test_all_the_code_that_a_worker_loads_is_hashed(shared_scores):
    program = (
        "import pathlib, sys\n"
        "from stavemill.pipeline.building.shards import task; from stavemill import formats\n"
        f"[formats.read(file) for file in pathlib.Path({str(shared_scores)!r}).rglob('tune00[0-3].*')]\n"
        "formats.read_abc\n"
        "print(*(m.__file__ for name, m in sys.modules.items() if name.startswith('stavemill.')), sep='\\n')"
    )
    loaded = map(Path, subprocess.check_output([sys.executable, "-c", program], text=True).splitlines())
    hashed = versions._source_files([*versions._READING, *versions._ENCODING]).values()
    unhashed = {file.name for file in loaded if file not in hashed}
    assert unhashed <= {"__init__.py", "layout.py", "columns.py"}  # These hold names, and decide no result.


def test_a_worker_with_other_code_is_refused():
    other = versions.code_versions()._replace(reading="another")
    with pytest.raises(StavemillError, match="another version"):
        cluster._run_checked(other, "build", b"", 1)


def test_code_that_has_moved_away_is_noticed(code):
    (code / "dataset/works").rename(code / "dataset/elsewhere")
    with pytest.raises(LookupError, match="dataset/works"):
        fresh_versions()
