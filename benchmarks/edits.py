"""Random edits of a score, and what mido finds wrong with a file that one was spliced into."""

import io
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from math import lcm

import numpy as np
from mido.midifiles.midifiles import read_file_header, read_track

from stavemill.generate.tasks.merging import add_notes
from stavemill.score import Meter, Score, Tempo, Track
from stavemill.score.bars import bar_edges
from stavemill.score.ticks import at_resolution

STEPS = 12


def line(random, score, start, stop, track):
    """Single notes of sixteenths and triplets, between two ticks."""
    step = score.resolution // STEPS
    edges = start + step * np.append(0, random.choice([3, 4, 6, 12, 24], (stop - start) // step + 1).cumsum())
    edges = np.append(edges[edges < stop - step], stop)
    pitch, velocity = random.integers(36, 80, (2, len(edges) - 1))
    return Score.from_notes(score.resolution, edges[:-1], np.diff(edges), pitch, 0, [track], velocity)


def fine(score):
    return at_resolution(score, lcm(score.resolution, STEPS))


def rewritten(random, score):
    """Four bars of one part, as a sampler would give them: no new note doubles a held one."""
    score, note = fine(score), random.integers(len(score))
    edges, track = bar_edges(score), int(score.track[note])
    start, *_, stop = edges[edges.searchsorted(score.onset[note], "right") - 1 :][:5]
    kept = score.select((score.track != track) | (score.onset < start) | (score.onset >= stop))
    new = line(random, score, start, stop, score.tracks[track])
    held = (kept.track == track) & (kept.onset < start) & (kept.onset + kept.duration > start)
    return add_notes(kept, new.select(~np.isin(new.pitch, kept.pitch[held])), {0: track}, (), {})


def accompanied(random, score):
    score = fine(score)
    track = Track(0, True) if random.random() < 0.2 else Track(int(random.integers(100)))
    # Before the first note, many files still reset the synthesiser, which ends any note.
    start = -(-score.onset[0] * STEPS // score.resolution) * score.resolution // STEPS
    return add_notes(score, line(random, score, start, bar_edges(score)[-1], track), {}, (), {})


def continued(random, score):
    """Four more bars of the part that plays last, in 5/4 and at a tempo of their own."""
    score = fine(score)
    edges, track = bar_edges(score), int(score.track[-1])
    bars = edges[-1] + 5 * score.resolution * np.arange(5)
    longer = add_notes(score, line(random, score, bars[0], bars[-1], score.tracks[track]), {0: track}, (), {})
    return replace(
        longer,
        barlines=np.append(edges[:-1], bars[:-1]),
        meters=(*score.meters, Meter(int(bars[0]), 5, 4)),
        tempos=(*score.tempos, Tempo(int(bars[0]), 75)),
    )


EDITS = {"rewrite": rewritten, "accompany": accompanied, "continue": continued}


@lru_cache(maxsize=256)
def _track_events(chunk):
    """mido is slow, and most tracks of an edited file are the original's bytes."""
    track = read_track(io.BytesIO(chunk), clip=True)
    ticks = np.cumsum([message.time for message in track]).tolist()
    rows = [(tick, bytes(message.bytes())) for tick, message in zip(ticks, track, strict=True)]
    return [row for row in rows if row[1] != b"\xff\x2f\0"]


def events(data):
    """The resolution, and the tick and message of each track's events."""
    file, tracks = io.BytesIO(data), []
    _, n_tracks, resolution = read_file_header(file)
    for _ in range(n_tracks):
        header = file.read(8)
        tracks.append(_track_events(header + file.read(int.from_bytes(header[4:]))))
    return resolution, tracks


def changes_outside(old, new, before, edit):
    """How the `events` of two files differ outside the edit. An empty set means that they do not."""
    (old_resolution, old_tracks), (resolution, tracks) = old, new
    finer, found = resolution // old_resolution, set()
    removed, added = before.select(edit.removed), edit.added
    times = (
        np.r_[removed.onset, removed.end_tick, added.onset / edit.scale, added.end_tick / edit.scale] * finer
    )
    start, stop = times[times > 0].min() - 1, times.max() + 1
    if 0 in removed.onset or 0 in added.onset:
        start = 0
    if len(edit.new_bars):
        start, stop = before.end_tick * finer - 1, np.inf
    n_strikes = 0
    for number, its_old in enumerate(old_tracks):
        its_old = [(tick * finer, message) for tick, message in its_old]
        if its_old == tracks[number]:
            continue
        lost, gained = Counter(its_old) - Counter(tracks[number]), Counter(tracks[number]) - Counter(its_old)
        own_channels = {message[0] & 15 for _, message in its_old if message[0] < 0xF0}
        moved = Counter(message for _, message in gained.elements()) if len(edit.new_bars) else Counter()
        for tick, message in lost.elements():
            if not start <= tick <= stop:
                found.add("an event outside the edit is gone")
            elif moved[message]:
                moved[message] -= 1
            elif message[0] >> 4 not in (0x8, 0x9, 0xE) or not len(removed):
                found.add("an event that is no note or bend is gone")
            else:
                n_strikes += message[0] >> 4 == 0x9 and message[2] > 0
        for tick, message in gained:
            is_set_up = len(old_tracks) == 1 and edit.new_tracks and tick == 0
            if not start <= tick <= stop and not is_set_up and message[0] & 15 in own_channels:
                found.add("an event is added outside the edit")
        remaining = iter(tracks[number])
        if not all(row in remaining for row in its_old if row not in lost):
            found.add("events have changed their order")
    if n_strikes > len(removed):
        found.add("a note that was to stay is gone")
    return found


def heard(score, resolution, drum_lengths=False):
    """Each note, with its times at the nearest tick."""
    onset, end = (
        np.rint(ticks * resolution / score.resolution)
        for ticks in (score.onset, score.onset + score.duration)
    )
    end = np.where(score.is_drum & (not drum_lengths), 0, np.maximum(end, onset + 1))
    columns = (onset, end, score.pitch, score.velocity, score.sound)
    return Counter(zip(*(column.tolist() for column in columns), strict=True))
