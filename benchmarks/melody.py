"""How often the melody's track is found, in POP909 and in Lakh's songs with lyrics.

    python -m benchmarks.melody --corpus DIR --lakh DIR

POP909 names its melody. In Lakh it is any track whose onsets match the syllables', by artists from N on.
"""

import argparse
import random
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import symusic

from stavemill import formats
from stavemill.analysis import melody_track
from stavemill.common import StavemillError

_LEAST_MATCH, _FEWEST_SYLLABLES = 0.75, 50


def pop909(corpus):
    for path in sorted(corpus.glob("scores/pop909/*.mid")):
        score = formats.read(path)
        yield score, {index for index, track in enumerate(score.tracks) if track.name == "MELODY"}


def share_near(ticks, others, tolerance):
    within = others.searchsorted(ticks + tolerance, "right") - others.searchsorted(ticks - tolerance)
    return np.mean(within > 0) if len(ticks) else 0


def with_lyrics(lakh):
    paths = [path for path in sorted(lakh.rglob("*.mid")) if path.parent.name.upper() >= "N"]
    for path in random.Random(0).sample(paths, len(paths)):
        if path.read_bytes().count(b"\xff\x05") < _FEWEST_SYLLABLES:
            continue
        try:
            file, score = symusic.Score(path), formats.read(path)
        except (RuntimeError, ValueError, StavemillError):
            continue
        syllables = np.unique([text.time for track in file.tracks for text in track.lyrics])
        sung, tolerance = set(), score.resolution // 8
        for index, track in enumerate(score.tracks):
            onsets = np.unique(score.onset[score.track == index])
            match = min(share_near(onsets, syllables, tolerance), share_near(syllables, onsets, tolerance))
            if match >= _LEAST_MATCH and not track.is_drum:
                sung.add(index)
        if sung and len(syllables) >= _FEWEST_SYLLABLES:
            yield score, sung


def highest_track(score):
    pitched = np.unique(score.track[~score.is_drum])
    return max(pitched, key=lambda track: score.pitch[score.track == track].mean())


def without_names(score):
    return melody_track(replace(score, tracks=tuple(track._replace(name="") for track in score.tracks)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--lakh", type=Path, required=True)
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    print("| | Songs | Found | With the names hidden | The highest track |\n|---|---|---|---|---|")
    for name, songs in (("POP909", pop909(options.corpus)), ("Lakh", with_lyrics(options.lakh))):
        marks = [
            [way(score) in right for way in (melody_track, without_names, highest_track)]
            for score, right in islice(songs, 5 if options.small else 450)
        ]
        if marks:
            print(f"| {name} | {len(marks)} |", *(f"{share:.1%} |" for share in np.mean(marks, axis=0)))


if __name__ == "__main__":
    main()
