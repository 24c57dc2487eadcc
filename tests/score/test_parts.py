import pytest

from stavemill.score import Score, Track
from stavemill.score.parts import part_of_track

VIOLIN, PLUCKED = Track(40, False, "Violin"), Track(45, False, "Violin")


@pytest.mark.parametrize(
    ("second", "its_onsets", "parts"),
    [
        (PLUCKED, [2, 3], [0, 0, 1]),
        (PLUCKED, [0, 1], [0, 1, 2]),
        (VIOLIN, [2, 3], [0, 1, 2]),
        (Track(45, False, "Viola"), [2, 3], [0, 1, 2]),
        (Track(0, True, "Violin"), [2, 3], [0, 1, 2]),
    ],
)
def test_sounds_that_take_turns_under_one_name_are_one_part(second, its_onsets, parts):
    score = Score.from_notes(1, [0, 1, *its_onsets, 4], 1, 60, [0, 0, 1, 1, 2], [VIOLIN, second, Track(42)])
    assert part_of_track(score).tolist() == parts
