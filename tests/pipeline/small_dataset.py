"""Forty tunes with metadata, and one each of what a build leaves out."""

import csv
from dataclasses import replace

from typer.testing import CliRunner

from stavemill.formats import to_midi
from stavemill.pipeline import BuildSettings, build
from stavemill.pipeline.cli import app
from stavemill.score import Track
from tests.dataset.works.pieces import tune

LICENCES = ("CC0-1.0", "cc-by", "all-rights-reserved", "", "cc-by-nc")
AWKWARD_TITLES = ('<script>alert("x")</script>', "=SUM(1,2)", "[bold]Air[/red] \x1b[31m", "Prélude 前奏曲")


def made_score(number):
    """Even numbers are on the piano. Odd ones are on the violin."""
    return replace(tune(number), tracks=(Track(40 * (number % 2)),))


def write_scores(folder):
    folder.mkdir()
    rows = [("path", "title", "genres", "license", "rating", "gathered_from")]
    for number in range(40):
        (folder / f"{number:02}.mid").write_bytes(to_midi(made_score(number)))
        title = AWKWARD_TITLES[number] if number < len(AWKWARD_TITLES) else f"Tune {number}"
        genre = "" if number >= 30 else "rock" if number % 3 == 0 else "folk"
        rows.append((f"{number:02}.mid", title, genre, LICENCES[number % 5], 1 + number % 5, str(folder)))
    with open(folder / "metadata.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    (folder / "transposed.mid").write_bytes(to_midi(replace(tune(6), pitch=tune(6).pitch + 2)))
    (folder / "copy.mid").write_bytes((folder / "07.mid").read_bytes())
    (folder / "short.mid").write_bytes(to_midi(tune(50, 5)))
    (folder / "broken.musicxml").write_text("<score-partwise>")
    return folder


def build_in_process(scores, out, **settings):
    return build(BuildSettings([scores], out, workers=0, **settings))


def pipeline(*arguments):
    """What a command prints. Its errors are raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
