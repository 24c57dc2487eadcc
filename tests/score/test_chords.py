import random
from dataclasses import replace

import pytest

from stavemill.common.errors import StavemillError
from stavemill.score import Chord, ChordSymbol, parse_chord
from stavemill.score.chords import QUALITIES, Degree, note_name
from stavemill.score.excerpts import excerpt
from stavemill.score.ticks import at_resolution
from tests.formats.made_scores import full_score

# The standard name, its notes, and other ways in which musicians write it.
NAMES = [
    ("C", "C E G", ["c", "CM", "Cmaj", " C major ", "(C)", "C/C"]),
    ("Bbm", "Bb Db F", ["B♭m", "Bb-", "Bbmin", "bbm", "BbMI", "Bb minor"]),
    ("F#m7", "F# A C# E", ["F#-7", "F♯mi7", "F#min7", "F#–7"]),
    (
        "Bbm7b5/E",
        "Bb Db Fb Ab",
        ["Bbø/E", "Bbø7/e", "Bb-7(b5)/E", "Bbm7-5/E", "Bbm7(5-)/E", "Bbhalfdim/E", "Bb07/E"],
    ),
    ("Cmaj7", "C E G B", ["CM7", "CΔ", "C△7", "C^7", "CMA7", "CMAJ7", "C7M", "Cj7", "Ct7"]),
    ("CmMaj7", "C Eb G B", ["Cm(maj7)", "CmM7", "C-Δ", "Cm/maj7", "Cm(7M)", "Cminmaj7"]),
    ("C7", "C E G Bb", ["Cdom", "Cdom7"]),
    ("Cdim", "C Eb Gb", ["Co", "C°", "CDIM", "Cmb5"]),
    ("Cdim7", "C Eb Gb Bbb", ["Co7", "Cº7"]),
    ("Caug", "C E G#", ["C+", "C(#5)", "C+5"]),
    ("C7#5", "C E G# Bb", ["C+7", "Caug7", "C7+", "C7+5", "C7aug", "C7(5+)"]),
    ("Csus4", "C F G", ["Csus", "C4", "CSUS4", "C(sus4)"]),
    ("C7sus4", "C F G Bb", ["C7sus", "Csus7", "C7/4", "C7(4)"]),
    ("C9sus4", "C F G Bb D", ["C9sus", "C7sus4(9)"]),
    ("C69", "C E G A D", ["C6/9", "C6add9", "C6(9)"]),
    ("Cadd9", "C E G D", ["C(add9)", "Cadd(9)"]),
    ("Cmadd9", "C Eb G D", ["Cm(add9)"]),
    ("C9", "C E G Bb D", ["C7(9)", "C7/9"]),
    ("C13", "C E G Bb D A", ["C7(9,13)"]),
    ("E7#9", "E G# B D F##", ["E7(#9)", "E7+9"]),
    ("C7b9#11", "C E G Bb Db F#", ["C7(b9, #11)", "C7(b9)(#11)"]),
    ("C13b9", "C E G Bb Db A", ["C13(-9)"]),
    ("C7alt", "C E Gb G# Bb Db D#", ["Calt"]),
    ("C(b5)", "C E Gb", []),
    ("C5", "C G", ["C(no3)", "Comit3"]),
    ("C/D", "C E G D", ["C / D"]),
    ("N.C.", "", ["NC", "n.c.", "N/C", "(N.C.)", "no chord"]),
]


@pytest.mark.parametrize(("name", "notes", "others"), NAMES)
def test_names_parse_as_musicians_write_them(name, notes, others):
    chord = parse_chord(name)
    assert [note_name(note) for note in chord.spelt_notes] == notes.split()
    assert {text: parse_chord(text).name for text in [name, *others]} == dict.fromkeys([name, *others], name)


def test_pitch_classes_start_at_the_root():
    chord = parse_chord("Dm7/F")
    assert (chord.root, chord.bass, chord.pitch_classes) == (2, 5, (2, 5, 9, 0))
    assert (parse_chord("A#").bass, parse_chord("A#").name) == (10, "A#")
    assert (Chord().root, Chord().bass, Chord().pitch_classes) == (None, None, ())


@pytest.mark.parametrize(
    "text", ["", "H7", "Cxyz", "Fine", "D.C.", "C/H", "C8", "Cadd", "C7b", "Cm77#", "C" * 999]
)
def test_a_wrong_name_gets_a_clear_error(text):
    with pytest.raises(StavemillError, match=r"is not a chord: .+ Write chords like"):
        parse_chord(text)


def test_every_chord_has_a_name_that_reads_back():
    rng = random.Random(0)
    possible = [Degree(number, alter) for number in (2, 3, 4, 5, 6, 7, 9, 11, 13) for alter in (-1, 0, 1)]
    for base in [*QUALITIES.values()] * 15:
        above = base ^ frozenset(rng.sample(possible, rng.randint(0, 3)))
        chord = Chord(rng.randint(-8, 12), above, rng.randint(-8, 12))
        assert parse_chord(chord.name) == chord


def test_transposing_keeps_the_interval_to_the_bass():
    assert parse_chord("C/E").transposed(1).name == "Db/F"
    assert parse_chord("Cm/Eb").transposed(1).name == "C#m/E"
    assert parse_chord("C/E").transposed(1, fifths=7).name == "C#/E#"
    assert parse_chord("Gb7").transposed(-12).name == "Gb7"
    assert Chord().transposed(3) == Chord()


def test_symbols_follow_a_score_that_is_cut_or_rescaled():
    c, f, g = map(parse_chord, "CFG")
    score = replace(full_score(), chords=(ChordSymbol(0, c), ChordSymbol(24, f), ChordSymbol(60, g)))
    assert excerpt(score, 12, 60).chords == ((0, c), (12, f))
    assert at_resolution(score, 2 * score.resolution).chords == ((0, c), (48, f), (120, g))
