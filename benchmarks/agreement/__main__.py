"""Check the readers against real files, other formats of the same score, and other programs.

python -m benchmarks.agreement --corpus DIR --hymns DIR --lakh DIR
"""

import argparse
from pathlib import Path

from benchmarks.agreement import chord_symbols, hymns, lakh, scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a folder that holds scores/, pairs/ and formats/")
    parser.add_argument("--hymns", type=Path, help="a folder of ABC files; needs abc2midi")
    parser.add_argument("--lakh", type=Path, help="a folder of MIDI files; needs FluidSynth")
    parser.add_argument("--small", action="store_true", help="only a few files of each")
    options = parser.parse_args()
    if not (options.corpus or options.hymns or options.lakh):
        parser.error("give at least one of --corpus, --hymns and --lakh.")
    n_files = 20 if options.small else None
    if options.corpus:
        scores.report_reads(options.corpus, n_files)
        scores.report_pairs(options.corpus, n_files)
        chord_symbols.report(options.corpus, 3 if options.small else 60)
    if options.hymns:
        hymns.report(options.hymns, n_files)
    if options.lakh:
        lakh.report(options.lakh, n_files or 2000)


if __name__ == "__main__":
    main()
