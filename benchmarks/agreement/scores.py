"""What reads among real scores, and whether formats of one score agree."""

from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np

from stavemill.formats import SCORE_SUFFIXES, ScoreError, read
from stavemill.score import Score
from stavemill.score.ticks import to_seconds

NOTATION = (".mxl", ".mscz", ".mscx")
AGREEING_SHARE = 0.99
MOST_NAMED = 6
MIDI_TICKS = 480
"""MuseScore's MIDI resolution. It rounds tuplets, so an onset may be a tick or two off."""


def note_counts(score: Score, *columns: np.ndarray) -> Counter:
    """Notes as onset, duration and pitch, and any further columns."""
    times = ((ticks / score.resolution).round(6) for ticks in (score.onset, score.duration))
    return Counter(zip(*(column.tolist() for column in (*times, score.pitch, *columns)), strict=True))


def shared_share(first: Counter, second: Counter) -> float:
    return (first & second).total() / max(first.total(), second.total(), 1)


def like_velocities(one: Score, other: Score) -> float:
    first, second = (
        {note[:3]: note[3] for note in note_counts(score, score.velocity)} for score in (one, other)
    )
    return float(np.mean([abs(first[note] - second[note]) <= 8 for note in first.keys() & second.keys()]))


def like_pedals(one: Score, other: Score) -> float:
    def under_pedal(score: Score) -> np.ndarray:
        is_under = np.zeros(len(score), bool)
        for track, down, up in score.pedals:
            is_under |= (score.track == track) & (down <= score.onset) & (score.onset < up)
        return is_under

    return shared_share(note_counts(one, under_pedal(one)), note_counts(other, under_pedal(other)))


def share_in_midi(score: Score, midi: Score, with_sound: bool) -> float:
    """The share of the score's notes that the MIDI file strikes too. It adds ornaments and chord symbols."""

    def strikes(source: Score) -> list[tuple[int, int, int]]:
        sounds = source.sound if with_sound else np.zeros_like(source.sound)
        ticks = np.rint(source.onset * MIDI_TICKS / source.resolution).astype(int)
        return list(zip(ticks.tolist(), source.pitch.tolist(), sounds.tolist(), strict=True))

    played = {(tick + error, *rest) for tick, *rest in strikes(midi) for error in range(-2, 3)}
    return float(np.mean([note in played for note in strikes(score)]))


def report_reads(corpus: Path, n_files: int | None) -> None:
    print("| Folder | Files | Read | Refused |\n|---|---|---|---|")
    warnings: Counter = Counter()
    for folder in (corpus / "scores", corpus / "formats"):
        paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SCORE_SUFFIXES)[:n_files]
        refused = []
        for path in paths:
            try:
                warnings.update(read(path).warnings)
            except ScoreError as error:
                refused.append(f"{path.name} ({error.reason})")
        print(f"| {folder.name} | {len(paths)} | {len(paths) - len(refused)} | {', '.join(refused)} |")
    print("\n| Warning | Files |\n|---|---|")
    for name, count in warnings.most_common():
        print(f"| {name} | {count} |")


def report_pairs(corpus: Path, n_scores: int | None) -> None:
    versions = defaultdict(list)
    for path in sorted((corpus / "pairs").rglob("*.m*")):
        versions[path.with_suffix("")].append(path)
    shares = defaultdict(dict)
    for stem, paths in list(versions.items())[:n_scores]:
        scores = {path.suffix: read(path) for path in paths}
        for first, second in combinations([suffix for suffix in NOTATION if suffix in scores], 2):
            one, other, name = scores[first], scores[second], f"{stem.name} {first} {second}"
            shares["Notation: onset, duration, pitch"][name] = shared_share(
                note_counts(one), note_counts(other)
            )
            with_sound = shared_share(note_counts(one, one.sound), note_counts(other, other.sound))
            shares["Notation: those and program"][name] = with_sound
            shares["Notation: velocity within 8, of the notes that agree"][name] = like_velocities(one, other)
            shares["Notation: pedal down or up, at each note"][name] = like_pedals(one, other)
            shorter, longer = sorted(float(to_seconds(each, each.end_tick)) for each in (one, other))
            shares["Notation: length in seconds"][name] = shorter / longer
        if ".mid" in scores:
            for measure, with_sound in (("MIDI: onset, pitch", False), ("MIDI: those and program", True)):
                shares[measure][stem.name] = share_in_midi(scores[".mscz"], scores[".mid"], with_sound)

    print(f"\n| Compared | Pairs | Agree on {AGREEING_SHARE:.0%} of notes | Mean share | The others |")
    print("|---|---|---|---|---|")
    for measure, by_pair in shares.items():
        others = [f"{name} ({share:.1%})" for name, share in by_pair.items() if share < AGREEING_SHARE]
        n_agreeing = len(by_pair) - len(others)
        others[MOST_NAMED:] = ["..."] if len(others) > MOST_NAMED else []
        print(
            f"| {measure} | {len(by_pair)} | {n_agreeing} ({n_agreeing / len(by_pair):.1%}) "
            f"| {np.mean(list(by_pair.values())):.2%} | {', '.join(others)} |"
        )
