"""The MIDI reader against FluidSynth's player: each note's onset, pitch and instrument."""

import io
import random
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import mido
import numpy as np
from numpy.typing import NDArray

from benchmarks.agreement.fluidsynth import BLOCK_SECONDS, Player
from stavemill.common.tables import markdown_table
from stavemill.formats import ScoreError, read_midi
from stavemill.formats.audio import find_soundfont
from stavemill.score import Score
from stavemill.score.ticks import DEFAULT_TEMPO, to_seconds

# Each finds in a file's bytes something that FluidSynth is known to pass over.
_PASSED_OVER = {
    "A GS, XG or universal message shifts the key": (
        rb"\x42\x12\x40([\x10-\x1f]\x16|\x00\x05)[^\x40]|\x4c(\x08.\x08|\x00\x00\x06)[^\x40]|\x7f.\x04\x04.[^\x40]"
    ),
    "An XG message sets a part's mode, bank or program": rb"\x43[\x10-\x1f]\x4c\x08.[\x01\x03\x07]",
    "A GS message sets a part's program": rb"\x42\x12\x40[\x10-\x1f]\x00",
    "Several ports, which FluidSynth plays as one": rb"\xff\x21\x01(.).*\xff\x21\x01(?!\1)",
}
_DAMAGE = {"damaged_track", "illegal_midi_event", "wrong_track_length"}


class Strike(NamedTuple):
    seconds: float
    pitch: int
    sound: int


def without_matches(
    ours: list[Strike], theirs: list[Strike], fields: slice, slack: float
) -> tuple[list[Strike], list[Strike]]:
    """What is left of each side, once notes with equal `fields` are paired at most `slack` seconds apart."""
    waiting = defaultdict(list)
    for strike in sorted(theirs, reverse=True):
        waiting[strike[fields]].append(strike)
    only_ours, only_theirs = [], []
    for strike in sorted(ours):
        others = waiting[strike[fields]]
        while others and others[-1].seconds < strike.seconds - slack:
            only_theirs.append(others.pop())
        if others and others[-1].seconds <= strike.seconds + slack:
            others.pop()
        else:
            only_ours.append(strike)
    return only_ours, only_theirs + [strike for others in waiting.values() for strike in others]


def differences(score: Score, played: NDArray[np.int64]) -> tuple[Counter, list[Strike]]:
    """How many notes differ in each way, and those of ours that do."""

    def strikes(ticks: NDArray[np.int64], *columns: NDArray[np.int64]) -> list[Strike]:
        return list(map(Strike, to_seconds(score, ticks).tolist(), *(column.tolist() for column in columns)))

    ours, theirs = strikes(score.onset, score.pitch, score.sound), strikes(*played.T)
    longest_tick = np.diff(to_seconds(score, [score.onset, score.onset + 1]), axis=0).max()
    # FluidSynth reports the tick that its block reached, which looks later still if the tempo falls there.
    rates = np.array([DEFAULT_TEMPO, *(tempo.quarters_per_minute for tempo in score.tempos)])
    slack = 1.25 * BLOCK_SECONDS * (rates[:-1] / rates[1:]).max(initial=1) + longest_tick
    differing, theirs = without_matches(ours, theirs, slice(1, 3), slack)
    other_pitch, theirs = without_matches(differing, theirs, slice(1, 2), slack)
    unmatched, theirs = without_matches(other_pitch, theirs, slice(0), slack)
    counts = Counter(
        instrument=len(differing) - len(other_pitch),
        pitch=len(other_pitch) - len(unmatched),
        onset=max(len(unmatched), len(theirs)),
    )
    return +counts, differing


def is_at_a_change(score: Score, differing: list[Strike], player: Player) -> bool:
    """Whether each of these notes is struck within a block or two of a change of some channel's sound."""
    changes = to_seconds(score, player.change_ticks)
    gaps = np.abs(np.subtract.outer([strike.seconds for strike in differing], changes))
    return gaps.size > 0 and bool((gaps.min(axis=1) < 2 * BLOCK_SECONDS).all())


def count_strikes(data: bytes) -> int:
    tracks = mido.MidiFile(file=io.BytesIO(data), clip=True).tracks
    return sum(1 for track in tracks for message in track if message.type == "note_on" and message.velocity)


def cause_of(data: bytes, score: Score, n_played: int, differing: list[Strike], player: Player) -> str | None:
    if _DAMAGE.intersection(score.warnings):
        return "The file is damaged"
    if "reset_after_programs" in score.warnings:
        return "An opening reset wipes the programs of other tracks"
    if is_at_a_change(score, differing, player):
        return "A note and a program change fall in one of FluidSynth's blocks"
    if n_played != len(score) == count_strikes(data):
        return "FluidSynth misreads the file: mido counts the same notes as stavemill"
    return next((cause for cause, mark in _PASSED_OVER.items() if re.search(mark, data, re.DOTALL)), None)


def report(folder: Path, n_files: int) -> None:
    """Compare files, in a seeded order, until both sides have played `n_files`."""
    paths = sorted(folder.rglob("*.mid"))
    random.Random(0).shuffle(paths)
    player = Player(find_soundfont())
    outcomes: Counter = Counter()
    by_cause: dict[str, Counter] = defaultdict(Counter)
    n_notes = 0
    for path in paths:
        data = path.read_bytes()
        played = player.strikes(data)
        try:
            score = read_midi(data)
        except ScoreError:
            outcomes["Only FluidSynth plays it" if len(played) else "Neither plays it"] += 1
            continue
        if not len(played) or not len(score):
            outcomes["Only FluidSynth plays it" if len(played) else "Only stavemill reads it"] += 1
            continue
        n_notes += len(score)
        counts, differing = differences(score, played)
        outcomes["Some notes differ" if counts else "Every note agrees"] += 1
        if counts:
            cause = cause_of(data, score, len(played), differing, player)
            by_cause[cause or f"Unexplained: {path.relative_to(folder)}"].update(counts, files=1)
        if outcomes["Every note agrees"] + outcomes["Some notes differ"] == n_files:
            break

    n_differing = sum(counts.total() - counts["files"] for counts in by_cause.values())
    print(f"\nFluidSynth {player.version}: {1 - n_differing / n_notes:.3%} of {n_notes:,} notes agree.\n")
    print(markdown_table(["Outcome", "Files"], outcomes.most_common()), end="\n\n")
    columns = ("files", "onset", "pitch", "instrument")
    rows = [[cause, *(counts[column] for column in columns)] for cause, counts in sorted(by_cause.items())]
    print(markdown_table(["Cause", "Files", "Onset differs", "Pitch differs", "Instrument differs"], rows))
