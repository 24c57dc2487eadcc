"""Small scores, one reading trap each, against their model-labelled notes."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

from stavemill.formats import read

FOLDERS = [Path(__file__).parent / name for name in ("cases", "misreads")]
SCORES = sorted(path for folder in FOLDERS for path in folder.iterdir() if path.suffix != ".json")


@pytest.mark.parametrize("path", SCORES, ids=lambda path: path.name)
def test_case_has_the_expected_notes(path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    score = read(path)
    columns = (score.onset, score.duration, score.pitch, score.program, score.is_drum)
    notes = [
        (Fraction(onset, score.resolution), Fraction(duration, score.resolution), *rest)
        for onset, duration, *rest in zip(*(column.tolist() for column in columns), strict=True)
    ]
    assert sorted(notes) == sorted(
        (Fraction(onset), Fraction(length), *rest) for onset, length, *rest in expected["notes"]
    )
    if "velocities" in expected:
        assert score.velocity.tolist() == expected["velocities"]
