"""Edits spliced into real MusicXML scores, judged by ElementTree, the schema and MuseScore.

    python -m benchmarks.musicxml_editing --corpus DIR [--schema DIR]

--schema is the `schema` folder of the w3c/musicxml repository, and needs xmllint.
"""

import argparse
import os
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

from benchmarks.midi_editing import open_in_musescore
from stavemill.common.tables import markdown_table
from stavemill.formats import ScoreError, read
from stavemill.formats.musicxml.splicing.document import document_xml
from stavemill.formats.splicing import splice
from tests.formats.musicxml.splice_checks import TASKS, compare_documents, random_edit, wrong_notes


def fit_schema(files, schema):
    """Whether each is valid."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.xml") for number in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(document_xml(data))
        report = subprocess.run(
            ["xmllint", "--nonet", "--noout", "--schema", schema / "musicxml.xsd", *paths],
            env={**os.environ, "XML_CATALOG_FILES": str(schema / "catalog.xml")},
            capture_output=True,
            text=True,
            errors="replace",
        ).stderr
        return [f"{path} validates" in report for path in paths]


def timed_splice(path, task, chance):
    before = read(path)
    edit = random_edit(before.source.data, before, task, chance)
    began = process_time()
    result = splice(before.source.data, path.name, before, edit)
    return before, edit, result, process_time() - began


def report_scores(paths, schema, n_opened):
    counts, seconds, to_open = defaultdict(Counter), defaultdict(list), []
    for index, path in enumerate(paths):
        data, results = path.read_bytes(), {}
        for task in TASKS:
            count = counts[task]
            count["Scores"] += 1
            try:
                before, edit, results[task], taken = timed_splice(path, task, Random(path.name))
            except ScoreError as error:
                print(f"{task}: {error}")
                continue
            seconds[task].append(taken)
            faults, measures = compare_documents(data, before, edit, results[task])
            missing, extra = wrong_notes(data, before, edit, results[task])
            count["Spliced"] += 1
            count["Equal outside the edit"] += not faults
            count["Read back note for note"] += not (missing or extra)
            count["Measures outside"] += measures["outside"]
            count["Mended at an edge"] += measures["mended"]
            if faults or missing or extra:
                print(f"{task}: {path}: {faults[:3]} wanted {missing[:2]}, has {extra[:2]}")
        was_valid, *are_valid = fit_schema([data, *results.values()], schema) if schema else [False]
        for task, is_valid in zip(results, are_valid, strict=True) if was_valid else ():
            counts[task]["Valid before"] += 1
            counts[task]["Valid after"] += is_valid
            if not is_valid:
                print(f"{task}: {path}: no longer fits the schema")
        if index < n_opened:
            to_open += results.values()
    header = list(counts["rewrite"])
    rows = [
        [task, *(str(count[each]) for each in header), f"{1000 * median(seconds[task]):.0f}"]
        for task, count in counts.items()
    ]
    print(markdown_table(["Edit", *header, "Median ms"], rows))
    if to_open and (n_open := open_in_musescore(to_open, ".mxl")) is not None:
        print(f"MuseScore opens {n_open} of {len(to_open)}.")


def report_longest(quartets):
    path = max(quartets, key=lambda path: len(document_xml(path.read_bytes())))
    times = [f"{task} {timed_splice(path, task, Random(0))[-1]:.2f}" for task in TASKS]
    print(f"CPU seconds for {path.name}, of {len(read(path)):,} notes: {', '.join(times)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--schema", type=Path)
    parser.add_argument("--scores", type=int, default=200)
    parser.add_argument("--opened", type=int, default=10, help="How many of them MuseScore opens.")
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    n_scores, n_opened = (1, 0) if arguments.small else (arguments.scores, arguments.opened)
    paths = sorted((arguments.corpus / "scores").rglob("*.mxl"))
    quartets = [path for path in paths if "quartets" in path.parts]
    Random(0).shuffle(paths)
    report_scores(paths[:n_scores], arguments.schema, n_opened)
    report_longest(quartets)


if __name__ == "__main__":
    main()
