"""Fit the chord and key finders on the labelled music that is not held out, and rewrite their coefficients.

python -m benchmarks.harmony.fit --pop909 DIR --when-in-rome DIR --lakh DIR
"""

import argparse
import re
from pathlib import Path

import numpy as np

from benchmarks.harmony import fit_chords, fit_keys
from benchmarks.harmony.labels import BANDS, CHORALES, CLASSICAL, POP909, block_chords, read_collections
from stavemill.analysis import chords, coefficients


def examples(pieces, module):
    return [(1.0, example) for piece in pieces if not piece.is_held_out for example in module.examples(piece)]


def rewrite(tables):
    """Replace the numbers of each named table, and keep the comments beside them."""
    path = Path(coefficients.__file__)
    text = path.read_text("utf-8")
    for name, table in tables.items():
        rows = iter(np.atleast_2d(table))
        head, body, tail = re.fullmatch(rf"(?s)(.*\b{name} = _table\(\n)(.*?)(\n\).*)", text).groups()
        body = re.sub(r"\[.*\]", lambda _, rows=rows: f"[{', '.join(f'{x:5.2f}' for x in next(rows))}]", body)
        text = head + body + tail
    path.write_text(text, "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--pop909", "--when-in-rome", "--lakh"):
        parser.add_argument(option, type=Path, required=True)
    labelled = read_collections(**vars(parser.parse_args()))
    # Long classical pieces have many chords that are not in the vocabulary, so only their keys are learnt.
    pieces = [piece for name in (POP909, CHORALES, BANDS) for piece in labelled[name]]
    chords.CHORDS = fit_chords.fit(examples(pieces, fit_chords) + 4 * examples(block_chords(), fit_chords))
    pieces = [piece for name in (POP909, CHORALES, CLASSICAL) for piece in labelled[name]]
    major, minor = fit_keys.fit(examples(pieces, fit_keys))
    by_name = {f"_{name.upper()}": table for name, table in chords.CHORDS._asdict().items()}
    rewrite(by_name | {"_MAJOR": major, "_MINOR": minor})
