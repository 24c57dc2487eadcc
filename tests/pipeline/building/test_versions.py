import sys
from fnmatch import fnmatchcase

import pytest

from stavemill.common import StavemillError
from stavemill.pipeline.building import versions
from stavemill.pipeline.building.shards import plan, task
from stavemill.pipeline.building.workers import cluster
from tests.pipeline.building.corpora import quick_build

fresh_versions = versions.code_versions.__wrapped__
SOURCES = versions._sources()
READ, ENCODED, ASSEMBLED = {"reading", "everything"}, {"encoding", "everything"}, {"everything"}


def stages_changed(monkeypatch, edits):
    before = versions.code_versions()._asdict()
    monkeypatch.setattr(versions, "_sources", lambda: SOURCES | edits)
    return {stage for stage, value in fresh_versions()._asdict().items() if value != before[stage]}


@pytest.mark.parametrize(
    "module, changed",
    [
        ("formats.abc.tune", READ),
        ("dataset.works.phrases", READ),
        ("common.text", READ),
        ("pipeline.building.inputs.hashing", READ),
        ("score.score", READ | ENCODED),
        ("tokenize.barred", ENCODED),
        ("scraper.collection.cells", ASSEMBLED),
        ("dataset.works.grouping", ASSEMBLED),
        ("common.tables", set()),
        ("tokenize.windows", set()),
        ("tokenize.controls", set()),
        ("formats.engraving.staves", set()),
        ("formats.midi.writer", set()),
    ],
)
def test_a_change_of_code_reaches_the_stages_that_it_decides(monkeypatch, module, changed):
    assert stages_changed(monkeypatch, {module: SOURCES[module] + b"changed = True"}) == changed


def test_comments_and_docstrings_change_nothing(monkeypatch):
    modules = ("formats.midi.reader", "tokenize.barred", "pipeline.building.stages")
    edits = {name: b"# A note.\n" + SOURCES[name].replace(b'"""\n', b' More."""\n\n') for name in modules}
    assert stages_changed(monkeypatch, edits) == set()


def test_a_new_module_counts_once_it_is_imported(monkeypatch):
    importing = SOURCES["formats.reading"] + b"def late():\n    from stavemill.formats import new"
    for imported, changed in (({}, False), ({"formats.reading": importing}, True)):
        found = set()
        for source in (b"x = 1", b"x = 2"):
            monkeypatch.setattr(versions, "_sources", (SOURCES | imported | {"formats.new": source}).copy)
            found.add(fresh_versions().reading)
        assert (len(found) == 2) == changed


def test_a_new_release_of_a_reading_library_changes_the_reading_version(monkeypatch):
    before, installed = fresh_versions(), versions.version
    monkeypatch.setattr(versions, "version", lambda name: "99" if name == "pugixml" else installed(name))
    assert fresh_versions().reading != before.reading


def test_all_the_code_that_runs_to_convert_a_score_is_hashed(shared_scores, out):
    """The profiler sees through lazy exports and late imports, which reading the import statements could miss."""
    called = set()

    def make_shard(job, watch):
        sys.setprofile(lambda frame, event, _: called.add(frame.f_globals.get("__name__", "")))
        try:
            return task.make_shard(job, watch)
        finally:
            sys.setprofile(None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "make_shard", make_shard)
        quick_build(list(shared_scores.rglob("tune00[0-3].*")), out)
    stages = versions._READING, versions._ENCODING
    hashed = {name for stage in stages for name in versions._stage_code(stage, SOURCES)}
    ours = {name.removeprefix("stavemill.") for name in called if name.startswith("stavemill.")}
    excused = (*versions._PLUMBING, "dataset.layout")
    assert {"formats.midi.reader", "tokenize.barred"} <= ours
    assert [name for name in ours - hashed if not any(fnmatchcase(name, each) for each in excused)] == []


def test_a_worker_with_other_code_is_refused():
    other = versions.code_versions()._replace(reading="another")
    with pytest.raises(StavemillError, match="another version"):
        cluster._run_checked(other, "build", b"", 1)


def test_code_that_has_moved_away_is_noticed(monkeypatch):
    moved = {name: source for name, source in SOURCES.items() if name != "formats.reading"}
    monkeypatch.setattr(versions, "_sources", lambda: moved)
    with pytest.raises(LookupError, match=r"formats\.reading"):
        fresh_versions()
