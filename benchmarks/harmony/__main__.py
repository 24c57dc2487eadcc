"""Chords and keys against the labels of held-out music, and keys against music21's estimate.

python -m benchmarks.harmony --pop909 DIR --when-in-rome DIR --lakh DIR --corpus DIR
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.harmony.labels import POP909, block_chords, by_bar, by_beat, read_collections
from stavemill.analysis.chords import MASKS
from stavemill.analysis.harmony import find_harmony
from stavemill.analysis.keys import home_key


def chord_marks(piece, harmony):
    """For each labelled beat, whether it has the label's pitch classes, and whether it has its bass too."""
    index = by_beat(piece, harmony.beat_edges)
    labels = np.array([(sum(1 << pitch for pitch in chord[2]), chord[3]) for chord in piece.chords])[index]
    root, quality, bass = harmony.beat_chords.T
    has_notes = (MASKS[12 * quality + root] == labels[:, 0]) & (root >= 0)
    # With the same notes and bass, only a chord such as Csus2 or Gsus4/C can have another root. The labels are
    # notes, so their root is taken to be the bass wherever it can be.
    could_be_root = (MASKS.reshape(-1, 12)[:, labels[:, 1]] == labels[:, 0]).any(axis=0)
    is_right = has_notes & (bass == labels[:, 1]) & (~could_be_root | (root == bass))
    return np.column_stack((has_notes, is_right))[index >= 0]


def music21_key(score):
    """Its default analysis weighs only how long each pitch class sounds, so one note for each gives the same."""
    from music21 import note, stream

    pitched = score.select(~score.is_drum)
    quarters = np.bincount(pitched.pitch % 12, pitched.duration / score.resolution, 12)
    notes = [note.Note(60 + pitch, quarterLength=length) for pitch, length in enumerate(quarters) if length]
    key = stream.Stream(notes).analyze("key")
    return key.tonic.pitchClass + 12 * (key.mode == "minor")


def key_marks(piece, harmony, is_pop):
    """The whole's marks, and each bar's. A song is in its longest key, and a classical piece in its first."""
    labels = by_bar(piece, harmony.beat_edges[harmony.first_beats])
    label = np.bincount(labels).argmax() if is_pop else piece.keys[0][1]
    ours, peer = home_key(harmony.bar_keys), music21_key(piece.score)
    signature, labelled_signature = ((key + 3 * (key >= 12)) % 12 for key in (ours, label))
    return (
        ours == label,
        signature == labelled_signature,
        peer == label,
        peer == ours,
    ), harmony.bar_keys == labels


def row(*cells):
    print("|", " | ".join(f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells), "|")


def print_tables(collections):
    found = {
        name: [(piece, find_harmony(piece.score)) for piece in pieces if piece.is_held_out]
        for name, pieces in collections.items()
    }
    found = {name: pairs for name, pairs in found.items() if pairs}
    row("Held out", "Pieces", "Beats", "Pitch classes", "Root, quality and bass")
    row(*["---"] * 5)
    for name, pairs in found.items():
        marks = np.concatenate([chord_marks(*pair) for pair in pairs])
        row(name, len(pairs), f"{len(marks):,}", *marks.mean(axis=0))
    print()
    row("Held out", "Key", "Its signature", "music21's key", "The two agree", "Key of each bar")
    row(*["---"] * 6)
    for name, pairs in found.items():
        if marks := [key_marks(*pair, name == POP909) for pair in pairs if pair[0].keys]:
            of_pieces, of_bars = zip(*marks, strict=True)
            row(name, *np.mean(of_pieces, axis=0), np.concatenate(of_bars).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--pop909", "--when-in-rome", "--lakh", "--corpus"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--small", action="store_true")
    print_tables(read_collections(**vars(parser.parse_args())) | {"Made-up block chords": block_chords()})
