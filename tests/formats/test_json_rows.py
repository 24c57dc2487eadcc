"""Tables of whole numbers printed as JSON."""

import json

import numpy as np

from stavemill.formats.json_rows import json_rows


def test_rows_are_printed_as_json_prints_them():
    values = [0, 9, 10, -1, -10, 99, 100, 2**63 - 1, 1 - 2**63]
    runs = json_rows(("a", "long"), [np.array(values), np.array(values[::-1])], [2, 0, 7])
    objects = [{"a": a, "long": b} for a, b in zip(values, values[::-1], strict=True)]
    expected = [json.dumps(run, separators=(",", ":"))[1:-1] for run in (objects[:2], [], objects[2:])]
    assert [bytes(run).decode() for run in runs] == expected
