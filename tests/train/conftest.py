import pytest

from tests.train.tiny_runs import make_dataset


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("compact"))


@pytest.fixture(scope="session")
def paper_data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("paper"), "paper")


@pytest.fixture(scope="session")
def ensemble_data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("ensemble"), "ensemble")
