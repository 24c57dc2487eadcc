import pytest

from stavemill.formats import write
from stavemill.pipeline import BuildSettings, build
from tests.browser import open_chromium
from tests.studio.served import MARKUP, Page, Served
from tests.train.tiny_runs import make_run, tune


@pytest.fixture(scope="package")
def runs(tmp_path_factory):
    """A plain run, and one with controls whose name and one of whose genres look like HTML."""
    folder = tmp_path_factory.mktemp("studio")
    rows = ["path,genres,mood,split"]
    (folder / "scores").mkdir()
    for number in range(24):
        write(tune(number), folder / f"scores/{number}.mid")
        split = "train" if number < 16 else "valid" if number < 18 else "test"
        rows.append(
            f"{number}.mid,{MARKUP if number % 2 else 'folk'},{'calm' if number % 3 else 'wild'},{split}"
        )
    (folder / "scores/metadata.csv").write_text("\n".join(rows))
    build(
        BuildSettings(
            folder / "scores", folder / "dataset", encoding="ensemble", subset="full", workers=0, keep="all"
        )
    )
    # A model that has learnt nothing writes twenty times as many notes, and is that much slower to sample.
    quick = {"steps": 30, "learning_rate": 0.03, "warmup_steps": 2, "context": 256}
    controls = "genre,instrument,key,tempo,time_signature,mood"
    make_run(folder / "dataset", folder / "plain", controls="none", **quick)
    make_run(folder / "dataset", folder / "&lt;told&gt;", controls=controls, **quick)
    return [folder / "plain", folder / "&lt;told&gt;"]


@pytest.fixture(scope="package")
def prepared(runs, tmp_path_factory):
    """A ratings file that has both runs' samples and the real music, and no ratings."""
    from stavemill.studio.server import create_app

    path = tmp_path_factory.mktemp("prepared") / "ratings.sqlite3"
    client = create_app(runs, path).test_client()
    while not client.post("/listen/api/samples").json["are_ready"]:
        pass
    return path


@pytest.fixture
def ratings(prepared, tmp_path):
    path = tmp_path / "ratings.sqlite3"
    path.write_bytes(prepared.read_bytes())
    return path


@pytest.fixture
def served(runs, ratings, tmp_path, monkeypatch):
    """Without FluidSynth, unless a test puts it back."""
    monkeypatch.setattr("stavemill.studio.playback.can_render_audio", lambda: False)
    studio = Served(runs, ratings, tmp_path / "pieces")
    yield studio
    studio.stop()


@pytest.fixture(scope="package")
def chromium(tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    with open_chromium(downloads) as browser:
        yield Page(browser, downloads)


@pytest.fixture
def page(chromium, served):
    chromium.resize(1280, 800)
    yield chromium
    chromium.run("localStorage.clear(); sessionStorage.clear()")
    chromium.browser.get("about:blank")
    assert [line for line in chromium.browser.get_log("browser") if line["source"] != "network"] == []
