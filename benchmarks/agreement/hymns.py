"""ABC tunes against abc2midi: each note's onset, length, pitch and program."""

import re
import subprocess
from collections import Counter, defaultdict
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import mido
import numpy as np

from stavemill.common.text import decode_text
from stavemill.formats import read_abc, split_tunes

STEPS = 24
"""To a quarter note. abc2midi starts each note a tick late, which this hides."""
# Fermatas, grace notes and chord symbols give no notes in a `Score`.
COMMAND = ["abc2midi", "tune.abc", "-NFER", "-NGRA", "-NGUI", "-silent", "-o", "tune.mid"]
# A cause explains a tune if the two agree once it is edited out of the text that both read.
CAUSES = {
    "abc2midi shortens a staccato note": (r"\.(?=[\[_^=A-Ga-g])", ""),
    "abc2midi takes a dotted slur that has a direction, `.('`, for a staccato": (r"\.\([',]", "("),
    "abc2midi cuts a voice's name at an underscore, and so merges voices": (r"(?<=[a-z])_(?=[A-Z][a-z])", ""),
    "abc2midi starts a voice that enters at a later `%%staves` from the first bar": (r"(?m)^%%staves.*", "%"),
    "abc2midi repeats only the voices that show the sign": (r"(?<=\|):|:(?=\|)", ""),
    'abc2midi does not read an ending in quotes, `["2-9"`': (r'\["[\d,-]+"', ""),
    "abc2midi does not tie a note of an overlay, `&`, into the next bar": (r"(&[^|\n]*)-", r"\1"),
}


def our_notes(text: str) -> Counter:
    score = read_abc(text.encode())
    onset, end = (
        np.rint(ticks * STEPS / score.resolution) for ticks in (score.onset, score.onset + score.duration)
    )
    return Counter(
        zip(*(column.tolist() for column in (onset, end, score.pitch, score.program)), strict=True)
    )


def their_notes(text: str, folder: Path) -> Counter:
    """Read with mido, so that none of our code is on this side."""
    # Unless told otherwise, abc2midi rolls every chord a little.
    (folder / "tune.abc").write_text(re.sub(r"\[V:[^\]]*\]", r"\g<0>[I:MIDI=chordattack 0]", text), "utf-8")
    subprocess.run(COMMAND, cwd=folder, capture_output=True, check=True)
    midi = mido.MidiFile(folder / "tune.mid")
    events = [
        (round(tick * STEPS / midi.ticks_per_beat), message)
        for track in midi.tracks
        for tick, message in zip(accumulate(message.time for message in track), track, strict=True)
    ]
    notes, programs, sounding = Counter(), Counter(), defaultdict(list)
    # A program that one track sets for another comes a tick after that track's first note.
    for step, message in sorted(events, key=lambda event: (event[0], event[1].type != "program_change")):
        if message.type == "program_change":
            programs[message.channel] = message.program
        elif message.type == "note_on" and message.velocity:
            sounding[message.channel, message.note].append((step, programs[message.channel]))
        elif message.type in ("note_on", "note_off") and sounding[message.channel, message.note]:
            onset, program = sounding[message.channel, message.note].pop(0)
            notes[onset, step, message.note, program] += 1
    return notes


def causes_of(text: str, folder: Path) -> list[str]:
    """The fewest of `CAUSES` that explain the difference."""

    def agree_without(causes: list[str]) -> bool:
        edited = text
        for cause in causes:
            edited = re.sub(*CAUSES[cause], edited)
        return our_notes(edited) == their_notes(edited, folder)

    needed = list(CAUSES)
    if not agree_without(needed):
        return ["Unexplained"]
    for cause in CAUSES:
        if agree_without(others := [other for other in needed if other != cause]):
            needed = others
    return needed


def report(hymns: Path, n_files: int | None) -> None:
    n_tunes = n_equal = n_notes = n_shared = 0
    by_cause = defaultdict(list)
    with TemporaryDirectory() as scratch:
        for path in sorted(hymns.rglob("*.abc"))[:n_files]:
            for text in map(decode_text, split_tunes(path.read_bytes())):
                ours, theirs = our_notes(text), their_notes(text, Path(scratch))
                n_tunes += 1
                n_notes += max(ours.total(), theirs.total())
                n_shared += (ours & theirs).total()
                if ours == theirs:
                    n_equal += 1
                    continue
                for cause in causes_of(text, Path(scratch)):
                    by_cause[cause].append(path.parent.name)
    print(
        f"\nAs abc2midi plays them: {n_equal} of {n_tunes} tunes in every note, and {n_shared:,} of {n_notes:,} notes."
    )
    print("\n| Difference | Tunes | Which |\n|---|---|---|")
    for cause, names in by_cause.items():
        print(f"| {cause} | {len(names)} | {', '.join(names)} |")
