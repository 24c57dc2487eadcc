"""How many versions of a run's training songs its published fingerprints find, of those that the full ones find.

    python -m benchmarks.builtin.guard --run UNPUBLISHED_RUN DATASET...

Ids and titles, which also guard a fine-tune's held-out songs, are left aside.
"""

import argparse

import numpy as np

from stavemill.common.tables import markdown_table
from stavemill.dataset import open_dataset, shares_work
from stavemill.dataset.layout import SPLITS
from stavemill.model.short_fingerprints import restore, shorten
from stavemill.train import open_run


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--run", required=True)
    parser.add_argument("datasets", nargs="+")
    options = parser.parse_args()
    run = open_run(options.run)
    if run.is_published:
        parser.error("a published run has no full fingerprints to compare with.")
    full, rows = run.trained_works(), []
    short = restore(stored := shorten(full))
    for dataset in map(open_dataset, options.datasets):
        songs = np.concatenate([dataset.fingerprints(split) for split in SPLITS])
        truth, found = shares_work(songs, full), shares_work(songs, short)
        counts = int(truth.sum()), int((truth & found).sum()), int((found & ~truth).sum())
        rows.append((dataset.path, len(songs), *counts, f"{counts[1] / max(counts[0], 1):.4f}"))
    print(f"{len(full):,} songs: {full.nbytes / 1e6:.2f} MB in full, {len(stored) / 1e6:.2f} MB published\n")
    print(
        markdown_table(
            ["Dataset", "Songs", "Found in full", "Also published", "Only published", "Recall"], rows
        )
    )


if __name__ == "__main__":
    main()
