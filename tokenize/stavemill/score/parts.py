"""Which tracks one player plays. A `Track` is one sound, so a violin that turns to pizzicato has two."""

import numpy as np
from numpy.typing import NDArray

from stavemill.score.score import Score

_MAX_SHARED_ONSETS = 0.2


def part_of_track(score: Score) -> NDArray[np.int64]:
    """Each track's part, counted from 0.

    Neighbouring tracks are one part if they have one name, differ in sound, and seldom play at once.
    The last test separates the instruments of a MIDI file that gives them all the same name.
    """
    parts: list[list[int]] = []
    for index in range(len(score.tracks)):
        if parts and all(_take_turns(score, other, index) for other in parts[-1]):
            parts[-1].append(index)
        else:
            parts.append([index])
    return np.repeat(np.arange(len(parts)), [len(tracks) for tracks in parts])


def _take_turns(score: Score, first: int, second: int) -> bool:
    one, other = score.tracks[first], score.tracks[second]
    if not one.name or one.name != other.name or one.is_drum or other.is_drum or one.program == other.program:
        return False
    fewer, more = sorted((np.unique(score.onset[score.track == track]) for track in (first, second)), key=len)
    return bool(np.isin(fewer, more).sum() <= _MAX_SHARED_ONSETS * len(fewer))


def notes_at_once(score: Score) -> NDArray[np.int64]:
    """For each note, how many its track sounds as it starts, itself included."""
    # Laying the tracks end to end lets one search serve them all.
    onsets = score.track * (score.end_tick + 1) + score.onset
    started, ended = (
        np.sort(times).searchsorted(onsets, "right") for times in (onsets, onsets + score.duration)
    )
    return started - ended
