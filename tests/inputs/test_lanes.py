"""Training windows are labelled with what their notes do, and every token reads its own bar's and beat's labels."""

import numpy as np
import pytest

from stavemill.formats import write
from stavemill.inputs.plan import NONE
from stavemill.score import Meter, Score, Track, regular_barlines
from stavemill.tokenize import Kind
from tests.train.tiny_runs import MICRO, make_dataset, make_run, plan_for

CHORDS = [(57, 60, 64), (62, 65, 69), (64, 68, 71), (57, 60, 64)]
"""A minor, D minor, E and A minor, with one to each bar."""


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    """Of a run on one song: a piano's chords on every beat, over a bass's whole notes."""
    folder, meters = tmp_path_factory.mktemp("lanes"), (Meter(0, 4, 4),)
    notes = [(beat, 1, pitch, 0) for beat in range(16) for pitch in CHORDS[beat // 4]]
    notes += [(4 * bar, 4, chord[0] - 24, 1) for bar, chord in enumerate(CHORDS)]
    song = Score.from_notes(
        1,
        *zip(*notes, strict=True),
        [Track(0), Track(32)],
        meters=meters,
        barlines=regular_barlines(meters, 16, 1),
    )
    (folder / "scores").mkdir()
    write(song, folder / "scores/cadence.json")
    return plan_for(make_dataset(folder, "ensemble", ()), **MICRO, controls="none")


def fields_at_pitches(setup, shift):
    example = setup.windows(setup.songs).cut(0, 0, shift)
    row = setup.model.reader.open(len(example.tokens), example.plan)
    row.read(example.tokens)
    is_pitch = setup.model.reader.token_table.kinds[example.tokens] == Kind.PITCH
    return example.plan, row.records[1:][is_pitch]


def test_a_window_has_the_key_chords_and_parts_of_its_notes(setup):
    plan, _ = fields_at_pitches(setup, 0)
    assert plan.bars.tolist() == [(12 + 9, bar + 1, 4 - bar) for bar in range(4)]
    assert plan.chords[["start", "root"]].tolist() == [(0, 9), (48, 2), (96, 4), (144, 9)]
    assert setup.run.encoding.instruments_of(plan.parts[:1]) == ["bass"]
    assert plan.playing[0][["notes", "register"]].tolist() == [(1, 33), (12, 60)]


def test_each_note_reads_its_chord_as_a_degree_and_how_many_notes_are_left(setup):
    _, at_home = fields_at_pitches(setup, 0)
    assert at_home["chord_root"][::13].tolist() == [9, 2, 4, 9] and set(at_home["mode"]) == {1}
    assert at_home["chord_third"][::13].tolist() == [3, 3, 4, 3]
    assert at_home["notes_left"][[0, 10, 11, 12]].tolist() == [0, 2, 1, 0]
    plan, moved = fields_at_pitches(setup, 5)
    assert plan.chords["root"].tolist() == [2, 7, 9, 2]
    assert all(
        np.array_equal(moved[name], at_home[name]) for name in ("chord_root", "chord_third", "next_root")
    )


def test_training_drops_each_lane_for_whole_windows_and_for_some_bars(setup):
    plans = [example.plan for step in range(60) for example in setup.batches().at(step)]
    for known in (
        [plan.bars["key"] != NONE for plan in plans],
        [(plan.playing["register"] != NONE).any(axis=1) for plan in plans],
    ):
        assert {(bars.any(), bars.all()) for bars in known if len(bars)} == {
            (True, True),
            (True, False),
            (False, False),
        }


def test_a_window_that_states_a_column_of_keys_is_not_transposed(tmp_path):
    sheet = tmp_path / "more.csv"
    sheet.write_text("path,tonality,mood\n" + "".join(f"{n}.mid,C major,calm\n" for n in range(6)))
    data = make_dataset(tmp_path, numbers=range(6), metadata=(sheet,))

    def pitch_classes(control):
        setup = plan_for(data, controls=control, drop_controls=False, batch_size=20)
        music = np.concatenate([example.music for example in setup.batches().at(1)])
        table = setup.model.reader.token_table
        return set(table.numbers[music[table.kinds[music] == Kind.PITCH]] % 12)

    assert pitch_classes("tonality") == {0, 2, 4, 5, 7, 9, 11} < pitch_classes("mood")


def test_a_run_says_how_many_windows_a_rare_control_reaches(tmp_path, capsys):
    sheet = tmp_path / "more.csv"
    sheet.write_text("path,mood,split\n" + "".join(f"{n}.mid,{'calm' * (n < 2)},train\n" for n in range(8)))
    data = make_dataset(tmp_path, numbers=range(8), metadata=(sheet,))
    make_run(data, tmp_path / "run", steps=1, controls="key,mood", quiet=False)
    assert "Controls: key, mood (in 25% of windows)." in capsys.readouterr().err
