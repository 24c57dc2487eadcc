"""A fine-tune knows which weights it began with, and keeps what its base knew."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from stavemill.common import StavemillError
from stavemill.formats import write
from stavemill.generate import Generator, Request
from stavemill.inputs.layout import Infill
from stavemill.inputs.packing import pack
from stavemill.inputs.plan import NoteTable, read_plan
from stavemill.model.attention import window_by_window
from stavemill.model.checkpoints import BEST, TrainingProgress, weights_id
from stavemill.pipeline import BuildSettings, build
from stavemill.score import Tempo, Track
from stavemill.tokenize import Kind, get_encoding
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.train import open_run, train_four_models
from stavemill.train.carrying import carried_sketches
from stavemill.train.inheriting import merged_choices
from stavemill.train.records.resuming import save_weights
from tests.generate.bands import quintet
from tests.train.tiny_runs import MICRO, lively_model, make_dataset, make_run, plan_for, tune


def labelled_dataset(folder, program, shift=0, **columns):
    """Six tunes for one instrument. Each column is a function of the tune's number."""
    rows = [",".join(["path", *columns])]
    for number in range(0, 12, 2):
        write(
            replace(tune(number + 100 * program, shift), tracks=(Track(program),)),
            folder / f"scores/{number}.mid",
        )
        rows.append(",".join([f"{number}.mid", *(str(column(number)) for column in columns.values())]))
    (folder / "scores/metadata.csv").write_text("\n".join(rows))
    build(
        BuildSettings(
            folder / "scores", folder / "dataset", encoding="compact", subset="full", workers=0, keep="all"
        )
    )
    return folder / "dataset"


@pytest.mark.parametrize("records_its_base", [True, False])
def test_the_papers_fine_tunes_start_again_from_a_base_that_trained_further(
    paper_data, tmp_path, records_its_base
):
    def train(steps):
        return train_four_models(tmp_path, quiet=True, data=paper_data, steps=steps, context=256, **MICRO)

    before = [weights_id(run.weights()) for run in train(5)]
    for file in () if records_its_base else tmp_path.glob("*/run.json"):
        record = json.loads(file.read_text())
        for generation in record["lineage"]:
            del generation["weights"]
        file.write_text(json.dumps(record))
    base, *tuned = train(10)
    assert {run.lineage[0].weights for run in tuned} == {weights_id(base.weights())} != {before[0]}
    assert [weights_id(open_run(f"{run.path}-old-1").weights()) for run in tuned] == before[1:]
    train(10)
    assert len(list(tmp_path.iterdir())) == 7


def test_a_finished_fine_tune_never_passes_for_one_of_a_changed_base(data, tmp_path, monkeypatch):
    def stop(row):
        if row["step"] == 2:
            raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    make_run(data, "base", steps=1)
    first = make_run(data, None, init="base", steps=1)
    with pytest.raises(KeyboardInterrupt):
        make_run(data, "stopped", init="base", steps=2, callback=stop)
    base = make_run(data, "base", steps=3)

    second = make_run(data, None, init="base", steps=1)
    assert second.path != first.path and second.lineage[0].weights == weights_id(base.weights())
    assert make_run(data, None, init="base", steps=1).path == second.path
    for steps in (1, 2):
        with pytest.raises(StavemillError, match="weights that base no longer has"):
            make_run(data, first.path, init="base", steps=steps)
    assert make_run(data, "stopped", init="base", steps=2).lineage[0].weights == first.lineage[0].weights


def test_a_fine_tune_can_be_asked_for_all_that_its_base_could(tmp_path):
    old = labelled_dataset(
        tmp_path / "old", 42, -12, genres=lambda _: "folk", mood=lambda _: "calm", grade=lambda n: n % 4
    )
    new = labelled_dataset(tmp_path / "new", 73, grade=lambda n: 2 + n % 4)
    base = make_run(old, tmp_path / "base", steps=1, controls="genre,instrument,mood,grade")
    tuned = make_run(new, tmp_path / "tuned", steps=1, init=base)

    generator = Generator(tuned)
    assert (generator.choices["instrument"], generator.choices["grade"]) == (
        ["cello", "flute"],
        ["0", "2", "4"],
    )
    request = Request({"instrument": "cello", "genre": "folk", "mood": "calm"}, beats=4, seed=0)
    (sample,) = generator.generate(request)
    assert list(sample.score.instruments) == ["cello"] and sample.score.pitch.max() <= 76 - 12
    assert plan_for(new, init=base, controls="instrument").run.settings.controls == ("instrument",)

    higher = plan_for(labelled_dataset(tmp_path / "higher", 42), init=base).run
    assert (higher.limits["cello"]["lowest"], higher.limits["cello"]["highest"]) == (60 - 12, 76)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_a_run_that_may_overfit_validates_often(data, tmp_path, recipe):
    base = make_run(data, tmp_path / "base", steps=1, recipe=recipe)
    assert plan_for(data, init=base, steps=60).run.settings.valid_every == 4
    assert plan_for(data, init=base, steps=60, valid_every=30).run.settings.valid_every == 30
    assert plan_for(data, recipe=recipe, steps=300).run.settings.valid_every == 20
    assert plan_for(data, recipe=recipe, steps=10).run.settings.valid_every >= 10


def test_classes_of_numbers_never_overlap_the_bases():
    base = Vocabulary([], {"year": ["1700 to 1800", "1801 to 1900"]}, ["year"])
    merged = merged_choices({"year": ["1850 to 1950", "1951 to 2000"]}, ["year"], base)
    assert merged == {"year": ["1700 to 1800", "1801 to 1900", "1951 to 2000"]}


def pitch_logits(model, score):
    """Before each note of an infilling window with every lane, a genre and both cues."""
    layout = model.reader.layout
    encoding, music = layout.encoding, layout.encoding.encode(score).tokens[1:].astype(np.int64)
    plan = read_plan(encoding, NoteTable.of(encoding, encoding.read(music[:-1])), layout.turns)
    example = layout.window({"genre": ["jazz"]}, music, Infill(music, range(1, 2)), plan=plan)
    inputs, targets, _ = pack(model.reader, [example])
    logits = model(inputs, window_by_window([example.n_inputs]), torch.float32)
    first = encoding.first[Kind.PITCH]
    return logits[targets >= first, first : first + 256]


def test_across_encodings_the_same_music_gives_the_same_predictions(ensemble_data, tmp_path):
    """Every token of this score has its exact counterpart, so every row that it reads must have carried over."""
    base = make_run(ensemble_data, tmp_path / "base", steps=1)
    model = lively_model(plan_for(ensemble_data, **MICRO))
    save_weights(base.path / BEST, model, TrainingProgress(step=1))
    crossed = plan_for(make_dataset(tmp_path, "performance", range(6)), init=base).model.eval()
    score = quintet(0).select(quintet(0).onset < 16)
    score = replace(score, tempos=(Tempo(0, 120),), velocity=np.where(score.track % 2, 64, 96))
    torch.testing.assert_close(pitch_logits(crossed, score), pitch_logits(model, score), atol=1e-3, rtol=0)

    ids, base_ids = crossed.reader.layout.vocabulary.ids, base.vocabulary.ids
    for token, nearest in {"position_13": "position_3", "velocity_68": "velocity_64"}.items():
        assert torch.equal(crossed.head.weight[ids[token]], model.head.weight[base_ids[nearest]])


def test_sketches_cross_to_a_finer_encoding_and_back_unchanged(builtin):
    run, fine = open_run("builtin"), get_encoding("performance")
    there = list(carried_sketches(run.sketches, run.encoding, fine))
    assert fine.vocabulary[there[0].tempo] == run.encoding.vocabulary[run.sketches[0].tempo]
    assert there[0].plan.chords["start"].tolist() == (4 * run.sketches[0].plan.chords["start"]).tolist()
    back = carried_sketches(there, fine, run.encoding)
    assert [each.to_json() for each in back] == [each.to_json() for each in run.sketches]


@pytest.mark.parametrize("encoding", ["ensemble", "performance", "compact"])
def test_twenty_files_equip_builtin_with_genre_and_it_forgets_no_request(builtin, tmp_path, encoding):
    data = make_dataset(tmp_path, encoding, range(0, 40, 2))  # Folk tunes for violin, in 3/4.
    tuned, base = make_run(data, tmp_path / "tuned", init="builtin"), open_run("builtin")
    generator = Generator(tuned)
    assert "genre" not in base.vocabulary.choices and generator.choices["genre"] == ["folk"]
    assert tuned.limits["piano"] == base.limits["piano"] and generator.can_fill
    (new,) = generator.generate(Request({"genre": "folk"}, beats=6, seed=0))
    (old,) = generator.generate(
        Request({"instrument": ["piano", "drums"], "time_signature": "4/4"}, beats=8, seed=0)
    )
    assert (list(new.score.instruments), new.score.meters[0][1:]) == (["violin"], (3, 4))
    assert (list(old.score.instruments), old.score.meters[0][1:]) == (["piano", "drums"], (4, 4))
    assert sum(not each.is_typical for each in tuned.sketches) == len(base.sketches)


def test_the_papers_encoding_crosses_to_one_with_bars(paper_data, ensemble_data, tmp_path):
    base = make_run(paper_data, tmp_path / "base", steps=1, recipe="paper")
    crossed = plan_for(ensemble_data, init=base)
    row, base_row = crossed.run.vocabulary.ids["instrument_40"], base.vocabulary.ids["instrument_violin"]
    assert torch.equal(crossed.model.embedding.weight[row], base.weights()["embedding.weight"][base_row])


def test_a_fine_tune_learns_more_slowly_than_its_base_and_validates_briefly(data, tmp_path):
    base = make_run(data, tmp_path / "base", steps=1, learning_rate=3e-3)
    tuned = make_run(data, tmp_path / "tuned", steps=1, init=base)
    again = plan_for(data, init=tuned, steps=100).run.settings
    assert tuned.settings.learning_rate == again.learning_rate == 1e-3
    assert again.valid_windows == again.valid_every * again.batch_size == 36
