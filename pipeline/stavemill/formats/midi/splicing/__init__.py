"""Making an edit in the user's own MIDI file. Every other event keeps its track, its channel and its time."""

from dataclasses import replace
from math import gcd

import numpy as np
from numpy.typing import ArrayLike

from stavemill.formats.errors import ScoreError
from stavemill.formats.midi.chunks import split_file
from stavemill.formats.midi.events import MAX_TICK, Ints, read_events
from stavemill.formats.midi.splicing.ending import add_signatures, cut, make_room
from stavemill.formats.midi.splicing.new_parts import NewParts
from stavemill.formats.midi.splicing.own_parts import edit_own_parts
from stavemill.formats.midi.splicing.song import NewNotes, Song
from stavemill.formats.midi.writer import MAX_RESOLUTION, MIN_RESOLUTION, played_meters, signature_events
from stavemill.score import Meter, Score
from stavemill.score.edits import Edit
from stavemill.score.ticks import exact_resolution


def splice_midi(data: bytes, before: Score, edit: Edit) -> bytes:
    """The file with the edit made in it. `before` is the score that `data` holds."""
    added, in_seconds = edit.added, "smpte_time" in before.warnings
    finer = 1 if in_seconds else _refinement(before, added)
    song = Song(data, finer)
    if not all(
        np.array_equal(getattr(song.score, name), getattr(before, name)) for name in ("onset", "pitch")
    ):
        raise ScoreError(
            "cannot_splice", "the edit was made to other notes than it holds. Read the file again."
        )

    def file_ticks(ticks: ArrayLike) -> Ints:
        # A file that counts frames has two of the score's ticks to each of its own.
        return np.rint(np.asarray(ticks) * finer / (edit.scale * (1 + in_seconds))).astype(np.int64)

    onset = file_ticks(added.onset)
    end = np.maximum(file_ticks(added.onset + added.duration), onset + 1)
    new = NewNotes(onset, end, added.pitch, added.velocity, added.track, added.sound)
    start, stop = MAX_TICK, 0
    if len(edit.new_bars):
        # A continuation may begin within the last bar, as it does after a performance.
        first_new = edit.new_bars[0], *added.onset[added.onset > before.onset[-1] * edit.scale][:1]
        start = int(file_ticks(min(first_new)))
        stop = int(end.max() if before.is_performance else file_ticks(edit.new_bars[-1]))
        make_room(song, start, stop)
    if not in_seconds:
        signatures = signature_events(_new_meters(before, edit), edit.keys, edit.tempos)
        add_signatures(song, [(int(file_ticks(tick)), kind, body) for tick, kind, body in signatures])

    is_removed = np.zeros(len(song.part), np.bool_)
    is_removed[song.in_score[edit.removed]] = True
    edit_own_parts(song, is_removed, new.select(new.part < len(before.tracks)))
    if playing := np.intersect1d(new.part, edit.new_tracks).tolist():
        parts = NewParts(song, follows_fades_until=start)
        for part in playing:
            parts.add(added.tracks[part].name, new.select(new.part == part))
    return song.to_bytes(stop)


def cut_midi(data: bytes, before: Score, tick: int) -> bytes:
    """The file as far as one of the score's ticks."""
    song = Song(data)
    cut(song, tick // 2 if "smpte_time" in before.warnings else tick)
    return song.to_bytes()


def count_ports(data: bytes) -> int:
    """How many MIDI ports have notes."""
    events = read_events(split_file(data, set()).tracks, set())
    return len(np.unique(events.channel[events.is_strike] // 16))


def _refinement(before: Score, added: Score) -> int:
    """New notes go to the file's nearest tick, unless its ticks are so long that this could be heard."""
    if before.resolution >= MIN_RESOLUTION:
        return 1
    needed = exact_resolution(replace(added, barlines=added.barlines[:0]))
    exact = needed // gcd(needed, before.resolution)
    return exact if exact * before.resolution <= MAX_RESOLUTION else -(-MIN_RESOLUTION // before.resolution)


def _new_meters(before: Score, edit: Edit) -> list[Meter]:
    """Those that put MIDI's bar lines on the new bars'."""
    if not len(edit.new_bars) or before.is_performance:
        return list(edit.meters)
    old = {meter._replace(tick=meter.tick * edit.scale) for meter in played_meters(before)}
    last_bar = int(before.barlines[-1]) * edit.scale
    return [meter for meter in played_meters(edit.added) if meter.tick >= last_bar and meter not in old]
