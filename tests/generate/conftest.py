from functools import cache

import pytest

from stavemill.formats import write
from stavemill.generate import Generator
from stavemill.tokenize import ENCODINGS
from tests.generate.bands import choir, quintet
from tests.train.tiny_runs import make_dataset, make_run

SETTINGS = {"prefixed": {"lanes": False}, "by_time": {"order": "time"}}
"""Other kinds of run on `ensemble`. Released runs have a prefix in place of lanes."""


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """A generator for an encoding, after one step, so that only the rules keep its samples in order."""

    @cache
    def make(kind):
        folder, encoding = tmp_path_factory.mktemp(kind), "ensemble" if kind in SETTINGS else kind
        (folder / "scores").mkdir()
        for number in range(9):
            write(quintet(number), folder / f"scores/quintet {number}.json")
        for number in range(3 if kind in ("ensemble", "by_time") else 0):
            write(choir(number), folder / f"scores/choir {number}.json")
        settings = (
            {"recipe": "paper", "controls": "genre,instrument"}
            if encoding == "paper"
            else {"fill": 0.25, **SETTINGS.get(kind, {})}
        )
        data = make_dataset(folder, encoding, range(12))
        run = make_run(data, folder / "run", steps=1, context=256, context_beats=24, **settings)
        return Generator(run, precision="fp32")

    return make


@pytest.fixture(params=[*ENCODINGS, *SETTINGS])
def generator(request, untrained):
    return untrained(request.param)


@pytest.fixture(params=[name for name in (*ENCODINGS, *SETTINGS) if name != "paper"])
def barred(request, untrained):
    return untrained(request.param)


@pytest.fixture
def ensemble(untrained):
    return untrained("ensemble")


@pytest.fixture
def prefixed(untrained):
    return untrained("prefixed")


@pytest.fixture(params=["ensemble", "by_time"])
def planned(request, untrained):
    return untrained(request.param)
