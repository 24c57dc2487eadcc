import os
import runpy
import sys
from pathlib import Path

import pytest
from hypothesis import settings

OFFLINE = Path(__file__).parent / "offline"
runpy.run_path(str(OFFLINE / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(OFFLINE), os.environ.get("PYTHONPATH")]))
# Tests call the installed commands by name.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
# Test processes run side by side, and small tensors gain nothing from threads.
os.environ["OMP_NUM_THREADS"] = "1"
# Or every child process would compile the package afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Commands keep records in the user's cache, which tests must leave alone."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def small_builtin(tmp_path_factory):
    """A published run like the pretrained one: no genre, and songs that no other fixture has."""
    from stavemill.train import publish_run
    from tests.train.tiny_runs import make_dataset, make_run

    folder = tmp_path_factory.mktemp("pretrained")
    data = make_dataset(folder, "ensemble", range(1000, 1024))
    run = make_run(data, folder / "run", steps=60, controls="instrument,key,time_signature,tempo")
    return publish_run(run, folder / "builtin").path


@pytest.fixture
def builtin(small_builtin, monkeypatch):
    """Stands in for the package's own, which is too large for quick tests."""
    monkeypatch.setattr("stavemill.model.runs.BUILTIN_FOLDER", small_builtin)
    return small_builtin
