import hashlib
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import copies
from stavemill.dataset.works import fingerprint, group_works, notes_hash
from stavemill.dataset.works.fingerprints import FINGERPRINT_WIDTH
from stavemill.dataset.works.sketches import SKETCH_WIDTH
from stavemill.formats import read, read_midi, to_midi
from stavemill.score import Score, Track
from tests.dataset.works.pieces import arranged, prints, song, tune


@pytest.fixture(scope="module")
def chorales():
    """One composer, one texture and the same cadences, on twenty different hymn tunes."""
    folder = Path(find_spec("music21").origin).parent / "corpus" / "bach"
    numbers = (
        253,
        255,
        256,
        259,
        260,
        262,
        263,
        264,
        265,
        266,
        267,
        268,
        269,
        270,
        273,
        274,
        275,
        276,
        277,
        280,
    )
    return [read(folder / f"bwv{number}.mxl") for number in numbers]


def through_midi(score, rng):
    return read_midi(to_midi(score), "copy.mid")


def played_by_hand(score, rng):
    ticks = 480 / score.resolution
    onset = score.onset * ticks + rng.integers(0, 15, len(score))
    return Score.from_notes(480, onset, score.duration * ticks * 0.9, score.pitch, score.track, score.tracks)


@pytest.mark.parametrize(
    "change",
    [
        copies.transposed,
        copies.retimed,
        copies.reorchestrated,
        copies.reduced,
        copies.repeated,
        copies.shortened,
        copies.edited,
        through_midi,
        played_by_hand,
    ],
)
def test_each_copy_joins_its_original_and_no_other_piece(chorales, change):
    rng = np.random.default_rng(0)
    works = group_works(prints([*chorales, *(change(score, rng) for score in chorales)]))
    assert works.tolist() == list(range(20)) * 2


@pytest.mark.parametrize("figure", copies.FIGURES)
@pytest.mark.parametrize("lowest_pitch", [36, 84])
@pytest.mark.parametrize("same_track", [False, True])
@pytest.mark.parametrize("lengths", [(24, 48, 96), (48,), (192,)])
def test_a_shared_figure_does_not_merge_different_tunes(figure, lowest_pitch, same_track, lengths):
    pieces = [
        copies.accompanied(tune(seed, 32, lengths), figure, lowest_pitch, same_track) for seed in range(12)
    ]
    assert group_works(prints(pieces)).tolist() == list(range(12))


@pytest.mark.parametrize("figure", copies.FIGURES)
def test_a_figure_that_shows_through_rests_does_not_merge_them(figure):
    tunes = [tune(seed) for seed in range(12)]
    pieces = [copies.accompanied(each.select(each.onset // 192 % 2 == 1), figure) for each in tunes]
    assert group_works(prints(pieces)).tolist() == list(range(12))


def test_short_tunes_over_the_same_chords_are_different_works():
    pieces = [copies.accompanied(tune(seed, 56), "block chords") for seed in range(8)]
    assert group_works(prints(pieces)).tolist() == list(range(8))


def test_a_tune_is_one_work_under_any_accompaniment():
    versions = [tune(1), *(copies.accompanied(tune(1), figure) for figure in copies.FIGURES)]
    assert not group_works(prints(versions)).any()


def test_arrangements_that_share_only_the_melody_are_one_work():
    rows = prints([arranged(song(seed % 10), seed) for seed in range(30)])
    assert group_works(rows).tolist() == list(range(10)) * 3
    assert len(set(group_works(rows[:, :SKETCH_WIDTH]))) == 30


def test_a_recording_matches_the_score_that_has_a_part_for_each_hand():
    def two_hands(seed):
        notes = song(seed, 600)
        is_right = np.arange(len(notes)) % 3 > 0
        pitch = notes.pitch + 24 * is_right - 12
        return Score.from_notes(48, notes.onset, notes.duration, pitch, is_right, [Track(), Track()])

    def recorded(score, rng):
        onset = np.cumsum(np.diff(score.onset, prepend=0) * rng.uniform(6, 14, len(score)))
        return Score.from_notes(480, onset, 900, score.pitch)

    scores, rng = [two_hands(seed) for seed in range(4)], np.random.default_rng(0)
    assert (
        group_works(prints([*scores, *(recorded(each, rng) for each in scores)])).tolist() == [0, 1, 2, 3] * 2
    )


def test_short_quick_performances_with_slips_are_matched():
    def played(piece, player):
        rng = np.random.default_rng([piece, player])
        pitch = song(piece, 150).pitch + (rng.random(150) < 0.05) * rng.choice([-1, 1], 150)
        onset = np.cumsum(rng.uniform(50, 130, 150))
        return Score.from_notes(480, np.tile(onset, 2), 60, np.append(pitch, pitch - 24))

    rows = prints(played(piece, player) for player in range(3) for piece in range(10))
    assert group_works(rows).tolist() == list(range(10)) * 3


def test_recordings_match_however_their_players_spread_the_chords():
    def played(piece, player):
        rng = np.random.default_rng([piece, player])
        pitch = song(piece, 75).pitch[:, None] - [0, 5, 9, 20]
        # The tune leads, and now and then a lower note comes late enough to be heard by itself.
        lag = np.where(rng.random((75, 1)) < 0.4, [0, 5, 10, 55], [0, 5, 10, 15])
        onset = np.cumsum(rng.uniform(200, 300, 75))[:, None] + lag
        return replace(Score.from_notes(480, onset.ravel(), 100, pitch.ravel()), is_performance=True)

    rows = prints(played(piece, player) for player in range(2) for piece in range(10))
    assert group_works(rows).tolist() == list(range(10)) * 2


def test_grooves_that_share_a_ride_cymbal_are_different_works():
    def groove(seed):
        rng = np.random.default_rng(seed)
        hits = np.flatnonzero(rng.random(256) < 0.4) * 24
        onset = np.append(np.arange(256) * 24, hits)
        pitch = np.append(np.full(256, 51), rng.choice([36, 38], len(hits)))
        return Score.from_notes(48, onset, 6, pitch, tracks=[Track(0, True)])

    assert group_works(prints(map(groove, [*range(20), 3]))).tolist() == [*range(20), 3]


def test_titles_count_for_nothing():
    scores = [
        replace(tune(1), title="Untitled"),
        replace(tune(2), title="Untitled"),
        replace(tune(1), title="Air"),
    ]
    assert group_works(prints(scores)).tolist() == [0, 1, 0]


def test_drums_count_only_when_nothing_else_plays():
    beat, other_beat = (replace(tune(seed, 200), tracks=(Track(0, True),)) for seed in (8, 9))

    def with_beat(score):
        columns = (
            np.append(getattr(score, name), getattr(beat, name)) for name in ("onset", "duration", "pitch")
        )
        return Score.from_notes(48, *columns, [0] * len(score) + [1] * len(beat), [Track(), Track(0, True)])

    scores = [tune(1), with_beat(tune(1)), with_beat(tune(2)), beat, other_beat]
    assert group_works(prints(scores)).tolist() == [0, 0, 2, 3, 4]


def test_fragments_too_short_for_a_phrase_match_only_as_wholes():
    scores = [tune(1, 5), tune(2, 5), replace(tune(1, 5), pitch=tune(1, 5).pitch + 3)]
    assert group_works(prints(scores)).tolist() == [0, 1, 0]


notes = st.tuples(st.integers(0, 400), st.integers(0, 5000), st.integers(0, 120), st.integers(0, 2))


@given(st.lists(notes, max_size=80), st.integers(1, 7))
def test_any_score_has_a_fingerprint_that_transposing_keeps(rows, semitones):
    columns = np.array(rows, np.int64).reshape(-1, 4).T
    score = Score.from_notes(12, *columns, [Track(), Track(40), Track(0, True)])
    assert fingerprint(score).shape == (FINGERPRINT_WIDTH,)
    assert np.array_equal(fingerprint(score), fingerprint(replace(score, pitch=score.pitch + semitones)))


def test_values_stay_the_same_between_machines_and_versions():
    """Runs store fingerprints and manifests hash them, so a change here needs a new format version."""
    step = np.arange(200)
    score = Score.from_notes(12, step * 6 + step % 3, 6, 50 + step**3 % 31, step % 2, [Track(), Track(40)])
    assert hashlib.sha256(fingerprint(score)[:SKETCH_WIDTH]).hexdigest()[:16] == "fbea4911879db0ac"
    assert hashlib.sha256(fingerprint(score)[SKETCH_WIDTH:]).hexdigest()[:16] == "fcba7a5f0100c63b"
    assert notes_hash(score) == "d0736051f02f044c65dc6361c4d2ded9"


def test_the_notes_hash_ignores_resolution_and_the_order_of_parts():
    score = copies.accompanied(tune(1), "oom-pah")
    swapped = Score.from_notes(
        480, score.onset * 10, score.duration * 10, score.pitch, 1 - score.track, score.tracks[::-1]
    )
    assert notes_hash(swapped) == notes_hash(score)


@pytest.mark.parametrize("column", ["onset", "duration", "pitch"])
def test_the_notes_hash_sees_one_changed_note(column):
    changed = getattr(tune(1), column).copy()
    changed[-1] += 1
    assert notes_hash(replace(tune(1), **{column: changed})) != notes_hash(tune(1))


def test_the_notes_hash_sees_another_instrument():
    assert notes_hash(replace(tune(1), tracks=(Track(40),))) != notes_hash(tune(1))
