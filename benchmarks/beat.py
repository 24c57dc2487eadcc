"""Which MIDI files have their bar lines moved or are marked as performances, and whether a lost beat is found.

python -m benchmarks.beat --corpus DIR --lakh DIR --asap DIR --emopia DIR --groove DIR --pop909 DIR
"""

import argparse
import random
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from stavemill.analysis import grid_fit
from stavemill.common import StavemillError
from stavemill.formats import read, read_midi, to_midi
from stavemill.formats.midi.beat import GUESSED_METER, with_beat
from stavemill.score import Meter
from stavemill.score.ticks import SHIFTED_BEAT

_ON_GRID = 0.9


def as_saved(paths, n_files):
    """A seeded sample, as MIDI files with their own bar lines."""
    paths = sorted(paths)
    for path in random.Random(0).sample(paths, min(n_files, len(paths))):
        with suppress(StavemillError):
            data = path.read_bytes() if path.suffix == ".mid" else to_midi(read(path))
            yield read_midi(data, bar_lines="keep")


def verdicts(score):
    found = with_beat(score)
    is_moved, was_on_grid = SHIFTED_BEAT in found.warnings, grid_fit(score) >= _ON_GRID
    is_guessed, is_on_grid = GUESSED_METER in found.warnings, grid_fit(found) >= _ON_GRID
    return True, is_moved, is_guessed, found.is_performance, was_on_grid, is_on_grid, is_moved and was_on_grid


def recovery(score, rng):
    """Delay the notes by any part of a bar, claim 1/4, and see whether the beat, meter and downbeat come back."""
    (meter,), beat = score.meters, score.resolution
    delay = rng.randrange(meter.numerator * beat)
    found = with_beat(replace(score, onset=score.onset + delay, meters=(Meter(0, 1, 4),)))
    has_meter = found.meters == score.meters
    has_beat, has_downbeat = (
        abs((found.barlines[-1] - delay + ticks // 2) % ticks - ticks // 2) <= beat / 12
        and bool(found.meters)
        for ticks in (beat, meter.numerator * beat)
    )
    return has_beat and GUESSED_METER in found.warnings, has_meter, has_meter and has_downbeat


def is_plain(score):
    if [meter[1:] for meter in score.meters] not in ([(3, 4)], [(4, 4)]):
        return False
    return (
        grid_fit(score) >= _ON_GRID
        and not (score.barlines % (score.meters[0].numerator * score.resolution)).any()
    )


def against_labels(corpus, labelled):
    """For each POP909 song, whether the file's beat, ours and our downbeat are those of POP909-CL's chords."""
    import symusic

    files = {path.stem: path for path in labelled.rglob("*.mid")}
    for path in sorted(corpus.glob("scores/pop909/*.mid")):
        if path.stem not in files or len((file := symusic.Score(files[path.stem])).tracks) < 2:
            continue
        score, (notes, chords) = read(path), (track.notes.numpy() for track in file.tracks[:2])
        # The two files hold the same notes, a constant time apart.
        gaps = (score.onset[:300, None] - notes["time"][:300])[
            score.pitch[:300, None] == notes["pitch"][:300]
        ]
        gaps.sort()
        n_close = gaps.searchsorted(gaps + 40) - gaps.searchsorted(gaps - 40)
        changes = np.unique(chords["time"]) + gaps[n_close.argmax()]
        bar_lines, beat = score.barlines[1:], score.resolution

        def share_near(lines, changes=changes, beat=beat):
            return np.mean(np.abs(lines[:, None] - changes).min(axis=1) <= beat / 10)

        def is_beat(tick, changes=changes, beat=beat):
            return np.mean(np.abs((changes - tick + beat // 2) % beat - beat // 2) <= beat / 10) > 0.5

        others = [share_near(bar_lines + beats * beat) for beats in range(1, np.diff(bar_lines)[0] // beat)]
        is_ours = is_beat(bar_lines[0])
        yield (
            is_beat(0),
            is_ours,
            is_ours and share_near(bar_lines) >= max(others, default=0),
            is_beat(0) and not is_ours,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("corpus", "lakh", "asap", "emopia", "groove", "pop909"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--small", action="store_true")
    given = parser.parse_args()
    collections = {
        "POP909": (given.corpus, "scores/pop909/*.mid", 450),
        "Lakh, artists from N on": (given.lakh, "**/[N-Z]*/*.mid", 1000),
        "Songs and lead sheets, saved as MIDI": (given.corpus, "scores/l*/**/*.mxl", 200),
        "ASAP's scores": (given.asap, "**/midi_score.mid", 235),
        "Groove's drummers, who play to a click": (given.groove, "**/*.mid", 1150),
        "ASAP's performances": (given.asap, "**/[!m]*.mid", 1067),
        "EMOPIA's performances": (given.emopia, "**/midis/*.mid", 1078),
    }
    print(
        "| | Files | Moved | Meter guessed | Performances | On the grid before | After | Moved though on it |"
    )
    print("|---" * 8 + "|")
    recovered, rng = {}, random.Random(0)
    for name, (folder, pattern, n_files) in collections.items():
        counts = np.zeros(7, int)
        for score in as_saved(folder.glob(pattern) if folder else (), 3 if given.small else n_files):
            counts += verdicts(score)
            if (
                name in list(collections)[1:4]
                and is_plain(score)
                and len(recovered.setdefault(name, [])) < 300
            ):
                recovered[name].append(recovery(score, rng))
        if counts[0]:
            print(f"| {name} |", *(f"{count:,} |" for count in counts), flush=True)
    print(
        "\n| Delayed, and saved in 1/4 | Files | Beat | Meter | Meter and downbeat |\n|---|---|---|---|---|"
    )
    for name, marks in recovered.items():
        print(f"| {name} | {len(marks)} |", *(f"{share:.1%} |" for share in np.mean(marks, axis=0)))
    if given.corpus and given.pop909:
        marks = np.array(list(against_labels(given.corpus, given.pop909)))
        names = ("the file's beat is right", "ours is right", "so is our downbeat", "a right beat was moved")
        print(f"\nOf {len(marks)} POP909 songs:", dict(zip(names, marks.sum(axis=0).tolist(), strict=True)))


if __name__ == "__main__":
    main()
