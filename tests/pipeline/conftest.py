import shutil

import pytest

from tests.pipeline.small_dataset import build_in_process, write_scores


@pytest.fixture(scope="session")
def explored_scores(tmp_path_factory):
    return write_scores(tmp_path_factory.mktemp("explore") / "scores")


@pytest.fixture(scope="session")
def data(explored_scores):
    """Shared by the tests, which leave it as it is. Its name would be a pattern to a careless reader."""
    out = explored_scores.parent / "data [1]"
    build_in_process(explored_scores, out)
    return out


@pytest.fixture
def own_data(data, tmp_path):
    return shutil.copytree(data, tmp_path / "dataset")
