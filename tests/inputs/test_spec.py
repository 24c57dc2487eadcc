"""A run keeps the inputs that it was trained on, whatever is added later."""

from dataclasses import replace

import pytest

from stavemill.common import StavemillError
from stavemill.dataset.columns import own_name
from stavemill.generate import Generator, Request
from stavemill.inputs.spec import WITH_LANES, RecallKey
from stavemill.tokenize.controls import CONTROLS, Control
from stavemill.train import open_run
from tests.train.conftest import data  # noqa: F401
from tests.train.tiny_runs import make_dataset, make_run, plan_for


def music(run, controls=()):
    return Generator(open_run(run.path)).generate(Request(dict(controls), seed=0, beats=8))[0].tokens.tolist()


def test_new_cues_fields_keys_and_periods_change_only_new_runs(request, tmp_path, monkeypatch):
    dataset = request.getfixturevalue("data")
    old = make_run(dataset, tmp_path / "old", steps=1)
    before = music(old)
    grown = replace(
        WITH_LANES,
        cues=(*WITH_LANES.cues, "bars-left_5"),
        fields=WITH_LANES.fields[::-1],
        recall=(RecallKey(("duration",), 8), *WITH_LANES.recall),
        clock_beats=(5, 7),
    )
    monkeypatch.setattr("stavemill.train.setup.WITH_LANES", grown)
    new = open_run(make_run(dataset, tmp_path / "new", steps=1).path)
    assert new.inputs == grown.narrowed(new.encoding, True, True, True, "part") != old.inputs
    assert new.n_parameters > old.n_parameters and music(new)
    assert music(old) == before and plan_for(dataset, init=old).run.inputs == old.inputs

    record = new.path / "run.json"
    record.write_text(record.read_text().replace('"clock_beats"', '"novelty": 1, "clock_beats"'))
    with pytest.raises(StavemillError, match="'novelty', of a newer stavemill"):
        open_run(new.path)


def test_an_own_column_keeps_its_meaning_when_a_built_in_control_takes_its_name(tmp_path, monkeypatch):
    sheet = tmp_path / "more.csv"
    sheet.write_text("path,swing\n" + "".join(f"{n}.mid,{['Some', 'Much'][n % 2]}\n" for n in range(12)))
    dataset = make_dataset(tmp_path, numbers=range(12), metadata=(sheet,))
    run = make_run(dataset, tmp_path / "run", steps=1, controls="swing")
    before = music(run, {"swing": "much"})
    monkeypatch.setitem(CONTROLS, "swing", Control("Swing", "", "swing", None, fixed_values=("on", "off")))
    assert music(run, {"swing": "much"}) == before and own_name("swing") == "swing"
    assert plan_for(dataset, controls="swing").run.vocabulary == run.vocabulary
