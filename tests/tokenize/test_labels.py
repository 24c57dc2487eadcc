import pyarrow as pa
import pytest

from stavemill.common import StavemillError
from stavemill.tokenize.labels import control_choices, read_labels
from stavemill.tokenize.vocabulary import Vocabulary


def test_choices_leave_out_unknown_and_rare_values():
    table = pa.table(
        {
            "composer": ["Bach"] * 5 + ["Once", None],
            "rating": [4.9, 4.2, None, 0, None, None, None],
            "n_views": pa.array([None] * 7, pa.int64()),
        }
    )
    assert control_choices(["composer", "rating", "popularity"], table) == {
        "composer": ["Bach"],
        "rating": ["good", "top"],
        "popularity": [],
    }
    assert [read_labels("rating", table).of(song) for song in range(4)] == [["top"], ["good"], [], []]


def vocabulary_of(**columns):
    return Vocabulary(["start-of-song"], {}).with_controls(control_choices(list(columns), pa.table(columns)))


def test_an_own_column_of_text_works_as_genres_do():
    moods = [["Calm", "dark"], [], ["calm "], None]
    vocabulary = vocabulary_of(mood=moods, drummer=["A", "B", None, "a"])
    assert vocabulary.choices == {"mood": ["calm", "dark"], "drummer": ["a", "b"]}
    assert [read_labels("mood", pa.table({"mood": moods})).of(song) for song in range(3)] == [
        ["calm", "dark"],
        [],
        ["calm"],
    ]
    prefix = vocabulary.prefix(vocabulary.check({"mood": ["DARK", "calm"], "drummer": "B"}))
    assert [vocabulary.tokens[token] for token in prefix[1:-1]] == [
        "own:mood:_calm",
        "own:mood:_dark",
        "own:drummer:_b",
    ]
    with pytest.raises(StavemillError, match="no control called 'moods'"):
        control_choices(["moods"], pa.table({"mood": moods}))


@pytest.mark.parametrize(
    ("numbers", "classes"),
    [
        (range(5, 105), ["5 to 24", "25 to 44", "45 to 64", "65 to 84", "85 to 104"]),
        ([3, 1, 10, 1, None], ["1", "3", "10"]),
        ([-0.5, 1e7, float("nan"), float("inf")], ["-0.5", "10000000"]),
        ([0] * 90 + [*range(1, 11)], ["0", "1 to 10"]),
        ([*range(10)] + [99] * 90, ["0 to 9", "99"]),
        (pa.array([None], pa.float64()), []),
    ],
)
def test_numbers_fall_into_classes_of_about_equal_size(numbers, classes):
    assert vocabulary_of(level=numbers).in_order("level") == classes


def test_other_songs_and_typed_numbers_fall_into_the_runs_own_classes():
    vocabulary = vocabulary_of(bpm=range(60, 160))
    labels = read_labels("bpm", pa.table({"bpm": [20.0, 79.4, 79.6, 500.0]}), vocabulary.choices["bpm"])
    assert [labels.of(song)[0] for song in range(4)] == ["60 to 79", "60 to 79", "80 to 99", "140 to 159"]
    assert (
        vocabulary.check({"bpm": 101.5}) == vocabulary.check({"bpm": "100 to 119"}) == {"bpm": ["100 to 119"]}
    )
    for typed, message in ((500, "60 to 79; 80 to 99; 100 to 119"), ([60, 150], "one bpm at a time")):
        with pytest.raises(StavemillError, match=message):
            vocabulary.check({"bpm": typed})
