"""Edits spliced into a user's own MusicXML."""

from pathlib import Path
from random import Random

import pytest

from stavemill.formats.splicing import splice
from tests.formats.musicxml.splice_checks import TASKS, faults_of, random_edit
from tests.formats.notation.builders import score_of

CASES = Path(__file__).parents[1] / "cases"
PARTWISE = [path for path in sorted(CASES.glob("*.m*x*l")) if path.stem != "timewise"]


@pytest.mark.parametrize("path", PARTWISE, ids=lambda path: path.stem)
def test_random_edits_change_what_they_say_and_nothing_else(path):
    """Each edit is made in the result of the last, as in the studio."""
    chance, data = Random(path.name), path.read_bytes()
    for task in (*TASKS, "rewrite"):
        before = score_of(data)
        edit = random_edit(data, before, task, chance, n_bars=chance.randint(1, 3))
        result = splice(data, path.name, before, edit)
        assert faults_of(data, before, edit, result) == []
        data = result
