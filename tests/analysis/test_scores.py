"""The functions that take a score."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stavemill.analysis import find_bar_keys, find_chords, find_key, melody_track, roman_numeral, with_chords
from stavemill.analysis.summary import commonest_progression, main_chords, summarise
from stavemill.common import StavemillError
from stavemill.score import ChordSymbol, Meter, Score, Track, parse_chord
from tests.analysis.songs import MELODY, MINOR, POP, arranged


def names(chords):
    return " ".join(chord.name for _, chord in chords)


@pytest.mark.parametrize("meter", [(4, 4), (3, 4), (2, 4), (6, 8), (5, 4), (7, 8), (3, 2), (12, 16)])
def test_chords_are_found_with_their_bass_in_any_meter(meter):
    chart = "C G/B Am Fmaj7 N.C. Dm G7 Bdim Csus4 C/E"
    chords = find_chords(arranged(chart, meter))
    assert names(chords) == chart
    assert [tick for tick, _ in chords] == [bar * 48 * meter[0] // meter[1] for bar in range(10)]


def test_every_quality_is_found_in_block_chords():
    typed = "C Dm7/F Bdim Eaug Gsus2 Asus4 G7/B Fmaj7 Bm7b5 C#dim7 Am"
    chart = list(map(parse_chord, typed.split()))
    notes = [
        (4 * bar, 4, 48 + chord.bass + (each - chord.bass) % 12)
        for bar, chord in enumerate(chart)
        for each in chord.pitch_classes
    ]
    assert [chord for _, chord in find_chords(Score.from_notes(1, *zip(*notes, strict=True)))] == chart


def test_a_compound_bar_changes_on_its_dotted_beat():
    pitches = [48, 64, 67, 43, 62, 71] * 4
    score = Score.from_notes(12, np.arange(24) // 3 * 18, 18, pitches, meters=(Meter(0, 6, 8),))
    assert find_chords(score)[:2] == (ChordSymbol(0, parse_chord("C")), ChordSymbol(18, parse_chord("G")))


@pytest.mark.parametrize(
    ("chart", "key"),
    [
        ("Db Gb Ab7/C Bbm Ebm Ab7 Db", "Db major"),
        ("F# B C#7/E# D#m G#m C#7 F#", "F# major"),
        ("C#m F#m G#7/B# C#m A G#7 C#m", "C# minor"),
        (MINOR, "D minor"),
    ],
)
def test_chords_are_spelt_for_the_key(chart, key):
    assert (names(find_chords(arranged(chart))), find_key(arranged(chart))) == (chart, key)


def test_the_key_changes_at_its_bar_and_the_longer_is_the_scores():
    score = arranged(f"{POP} {POP} E B C#m A E B C#m A E A B7 E")
    assert find_bar_keys(score) == 24 * ["C major"] + 12 * ["E major"]
    assert find_key(score) == "C major"


def test_a_files_symbols_are_kept_and_tell_its_key():
    tune = Score.from_notes(1, range(32), 1, [76, 72, 74, 71] * 8)

    def over(chart):
        return replace(
            tune, chords=tuple(ChordSymbol(4 * n, parse_chord(c)) for n, c in enumerate(chart.split()))
        )

    major, minor = over("C F G7 C C F G7 C"), over("Am Dm E7 Am Am Dm E7 Am")
    assert (find_key(major), find_key(minor)) == ("C major", "A minor")
    assert with_chords(minor) is minor and summarise(minor)["chords"] == ["Am", "Dm", "E7"]
    assert summarise(tune)["chords"] == summarise(tune)["progression"] == []
    assert find_chords(minor) == find_chords(tune) == with_chords(tune).chords


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 0, 1, 2), (2, 3, 1, 0)])
def test_the_melody_is_found_from_the_notes_alone(order):
    score = arranged(POP)
    tracks = tuple(Track(0, score.tracks[old].is_drum) for old in order)
    assert melody_track(replace(score, track=np.argsort(order)[score.track], tracks=tracks)) == order.index(
        MELODY
    )


@pytest.mark.parametrize("lead", [0, 1])
def test_a_name_decides_between_like_tracks(lead):
    tracks = [Track(name="Lead vocal" if track == lead else "Backing vocal") for track in range(2)]
    assert melody_track(Score.from_notes(1, np.arange(32) // 2, 1, 70, np.arange(32) % 2, tracks)) == lead


@pytest.mark.parametrize("onsets", [[], [0, 1, 2]])
def test_silence_and_drums_have_no_key_chords_or_melody(onsets):
    score = Score.from_notes(1, onsets, 1, 36, 0, [Track(0, True)])
    assert (find_key(score), find_bar_keys(score), find_chords(score), melody_track(score)) == (
        None,
        [],
        (),
        None,
    )


@given(
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 900), st.integers(0, 127)), min_size=1),
    st.sampled_from([1, 3, 12, 480]),
    st.sampled_from([(1, 4), (3, 8), (9, 32), (17, 1)]),
)
def test_any_notes_give_named_chords_in_order(notes, resolution, meter):
    score = Score.from_notes(resolution, *zip(*notes, strict=True), meters=(Meter(0, *meter),))
    chords = find_chords(score)
    assert all(parse_chord(chord.name) == chord for _, chord in chords)
    assert (np.diff([tick for tick, _ in chords]) > 0).all()
    assert summarise(score)["melody_track"] == 0


def test_a_gap_of_days_takes_little_memory():
    score = Score.from_notes(480, [0, 480 * 390_000], 480, 60, meters=(Meter(0, 64, 4),))
    find_key(arranged(POP))
    tracemalloc.start()
    try:
        assert find_key(score)
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()


def test_a_progression_is_of_triads_and_must_recur():
    chart = ["Dm", "C", "Cmaj7", "G7/B", "N.C.", "Am7", "Fsus2", "C", "G", "Am", "F"]
    assert commonest_progression(chart) == ["C", "G", "Am", "F"]
    assert commonest_progression(chart[:-1]) == []


def test_the_main_chords_are_the_longest_held_in_order_of_entry():
    chart = [root + quality for root in "ABCDEF" for quality in ("", "m", "7")]
    edges = np.cumsum([0, 9, 1, 1, *range(2, 17)]).tolist()
    assert main_chords([*chart, "N.C."], [*edges, 9999]) == chart[:1] + chart[3:]


def test_roman_numerals():
    def numerals(chart, key):
        return " ".join(roman_numeral(parse_chord(name), key) for name in chart.split())

    assert numerals("D Em7 F#m/A C A7sus4 C#m7b5 Daug N.C.", "D major") == "I ii iii bVII V vii° I+ N.C."
    assert numerals("Am C E7 F G Bb G#dim7", "A minor") == "i III V VI VII bII #vii°"
    with pytest.raises(StavemillError, match="'H' is not the name of a key"):
        numerals("C", "H")
