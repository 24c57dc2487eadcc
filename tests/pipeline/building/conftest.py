import shutil
import socket

import pytest

from tests.pipeline.building.corpora import quick_build, write_corpus


@pytest.fixture(scope="session")
def shared_scores(tmp_path_factory):
    """Sixty scores, which a test must not change."""
    return write_corpus(tmp_path_factory.mktemp("corpus") / "scores")


@pytest.fixture(scope="session")
def reference(shared_scores, tmp_path_factory):
    """Their dataset, which a test must not change."""
    out = tmp_path_factory.mktemp("reference")
    quick_build(shared_scores, out)
    return out


@pytest.fixture
def scores(shared_scores, tmp_path):
    return shutil.copytree(shared_scores, tmp_path / "scores")


@pytest.fixture
def built(reference, tmp_path):
    """A copy of their dataset, for a test that builds into it again."""
    return shutil.copytree(reference, tmp_path / "built")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "dataset"


@pytest.fixture
def unused_port():
    """A loopback port that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
