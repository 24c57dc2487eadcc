"""Which track has the melody: a weighted sum of each track's features, and the highest wins."""

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stavemill.common.jit import vectorised
from stavemill.score import Score

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

WEIGHTS = {
    "onsets": 2.20,  # the logarithm of their number
    "active": 3.19,  # the logarithm of the time in which it plays
    "chords": -5.36,  # the rest are shares of its onsets, or means over them
    "overlaps": -2.09,
    "on_top": 1.95,
    "height": 0.21,
    "height_squared": -1.23,
    "repeats": 2.90,
    "steps": 3.61,
    "thirds": 0.50,
    "leaps": -2.51,
    "quick": -3.46,
    "slow": -1.53,
    "even": -2.33,
    "breaths": 1.97,
    "off_beat": 1.66,
    "velocity": 1.77,
    "opens": -1.62,
    "closes": -1.80,
    "pitches": -0.77,
    "sings": 1.09,  # these three come from the program
    "wind_or_lead": 1.67,
    "accompanies": -0.21,
    "melody_name": 0.95,
    "singer_name": 0.77,
    "backing_name": -0.66,
}
_WEIGHTS = np.array(list(WEIGHTS.values()))
_N_NOTE_FEATURES = 20
_N_LABELS = len(WEIGHTS) - _N_NOTE_FEATURES
_VOICES = {52, 53, 54, 85}
_WINDS_AND_LEADS = {11, 21, 22, 23, *range(64, 88)}
_ACCOMPANIMENTS = {*range(32, 40), *range(44, 52), 55, 61, *range(88, 104), *range(112, 128)}
_MELODY_NAME = re.compile(
    r"melod|m[ée]lo\b|\bmel\b|\btune\b|\bthem[ae]|\bcanto\b|lead ?(vo|sing)|主旋律|メロ"
)
_SINGER_NAME = re.compile(
    r"vo[ck]al|voice|\bvo(x|z|ce|ix|c)\b|sing|sang|zang|chant|sopran|lyric|words|\blead\b"
)
_BACKING_NAME = re.compile(
    r"back|\bb[gk]|harm(?!onica)|counter|contr[aeo]|choir|chor[dou]|\bcor[io]\b|acc?omp|bass|echo|delay|"
    r"\b(ii|2nd|second|sub)|(?<!\d)[23]$"
)


def melody_track(score: Score) -> int | None:
    """The index in `score.tracks` of the track that has the melody, or None if only drums play.

    Args:
        score: Any score. Its notes, programs and track names all count.
    """
    tracks, features = track_features(score)
    return int(tracks[(features @ _WEIGHTS).argmax()]) if len(tracks) else None


def track_features(score: Score) -> tuple[Ints, Floats]:
    """The pitched tracks that have notes, and a row for each with a column for each of `WEIGHTS`."""
    is_pitched = np.array([not track.is_drum for track in score.tracks], np.bool_)
    columns = (score.onset, score.duration, score.pitch, score.velocity, score.track)
    of_notes, plays = _note_features(*columns, is_pitched, int(score.resolution))
    tracks = plays.nonzero()[0]
    labels = [
        _label_features(score.tracks[track].program, score.tracks[track].name) for track in tracks.tolist()
    ]
    return tracks, np.concatenate((of_notes[tracks], np.array(labels).reshape(-1, _N_LABELS)), axis=1)


@lru_cache(4096)
def _label_features(program: int, name: str) -> tuple[bool, ...]:
    name = name.lower().replace("_", " ")
    return (
        program in _VOICES,
        program in _WINDS_AND_LEADS,
        program in _ACCOMPANIMENTS,
        *(bool(name and words.search(name)) for words in (_MELODY_NAME, _SINGER_NAME, _BACKING_NAME)),
    )


@vectorised
def _note_features(
    onset: Ints,
    duration: Ints,
    pitch: Ints,
    velocity: Ints,
    track: Ints,
    is_pitched: NDArray[np.bool_],
    beat: int,
) -> tuple[Floats, NDArray[np.bool_]]:
    """Each track's features, and whether it has pitched notes.

    A track is reduced to its top line: the highest of the notes that start together.
    """
    n_tracks = len(is_pitched)
    n_lines, last = 0, np.full(n_tracks, -1)
    line, before, n_notes = (
        np.empty(len(onset), np.int64),
        np.empty(len(onset), np.int64),
        np.ones(len(onset)),
    )
    highest = np.zeros(max(onset.max(), 0) // beat + 1 if len(onset) else 0, np.int64)
    for note in range(len(onset)):
        if is_pitched[track[note]]:
            place = max(onset[note], 0) // beat
            highest[place] = max(highest[place], pitch[note])
            at = last[track[note]]
            if at >= 0 and onset[note] - onset[line[at]] <= beat // 12:
                if (pitch[note] - pitch[line[at]]) % 12:  # A melody is often doubled at the octave.
                    n_notes[at] += 1
                if pitch[note] > pitch[line[at]]:
                    line[at] = note
            else:
                line[n_lines], before[n_lines], last[track[note]] = note, at, n_lines
                n_lines += 1

    sums = np.zeros((n_tracks, _N_NOTE_FEATURES))
    has_pitch = np.zeros((n_tracks, 128), np.bool_)
    last_gap = np.zeros(n_tracks)
    for at in range(n_lines):
        note = line[at]
        row, height = sums[track[note]], (pitch[note] - 68) / 12
        row[0] += 1
        row[2] += n_notes[at] > 1
        row[4] += pitch[note] == highest[max(onset[note], 0) // beat]
        row[5] += height
        row[6] += min(height * height, 4)
        row[15] += beat // 8 < onset[note] % beat < beat - beat // 8
        row[16] += velocity[note] / 64
        has_pitch[track[note], pitch[note] & 127] = True
        if before[at] < 0:
            row[17] = onset[note] - onset[line[0]] < 4 * beat
            continue
        previous = line[before[at]]
        gap, interval = (onset[note] - onset[previous]) / beat, abs(pitch[note] - pitch[previous])
        rest = gap - duration[previous] / beat
        row[1] += min(gap, 4)
        row[3] += rest < -0.25
        row[7] += interval == 0
        row[8] += 1 <= interval <= 2
        row[9] += 3 <= interval <= 4
        row[10] += interval > 7
        row[11] += gap < 0.3
        row[12] += gap > 1.75
        row[13] += abs(gap - last_gap[track[note]]) < 0.1
        row[14] += rest > 0.75
        last_gap[track[note]] = gap

    plays = np.zeros(n_tracks, np.bool_)
    for each in range(n_tracks):
        if last[each] < 0:
            continue
        row, plays[each] = sums[each], True
        for share in range(2, 17):
            row[share] /= row[0]
        row[0], row[1] = np.log(row[0]), np.log(row[1] + 1)
        row[14] = np.sqrt(row[14])
        row[18] = onset[line[n_lines - 1]] - onset[line[last[each]]] < 4 * beat
        row[19] = abs(np.log(has_pitch[each].sum() / 13))
    return sums, plays
