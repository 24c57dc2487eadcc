import pytest

from stavemill.scraper.http import web
from tests.scraper.server import Server


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def other_server():
    with Server() as running:
        yield running


@pytest.fixture(autouse=True)
def quick_retries_in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(web, "BACKOFF_SECONDS", 0.001)
    monkeypatch.chdir(tmp_path)
