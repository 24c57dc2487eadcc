"""Makes what the training benchmarks read: python -m benchmarks.datasets --corpus DIR --data DIR

That is the corpus in three encodings, its densest scores, and a default run.
"""

import argparse
import shutil
from pathlib import Path

from stavemill.pipeline import BuildSettings, build
from stavemill.train import run_training

# Scores in which nearly every window reaches 1,024 tokens before 64 beats.
DENSE = "n_tokens > 4096 AND n_tokens > 24 * n_beats"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--small", action="store_true", help="Only show that it works.")
    arguments = parser.parse_args()
    common = {"sources": arguments.corpus / "scores", "workers": 0 if arguments.small else None}
    previous = None
    for name, encoding, where in (
        ("ensemble", "ensemble", None),
        ("compact", "compact", None),
        ("paper", "paper", None),
        ("dense", "paper", None if arguments.small else DENSE),
    ):
        out = arguments.data / name
        if previous and not out.exists():
            shutil.copytree(previous, out)  # Each work keeps its split, and no score is read again.
        build(BuildSettings(out=out, encoding=encoding, where=where, **common))
        previous = out
    length = {"steps": 5, "valid_windows": 2} if arguments.small else {}
    run_training(arguments.data / "run", quiet=True, data=arguments.data / "ensemble", **length)


if __name__ == "__main__":
    main()
