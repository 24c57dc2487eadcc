from fractions import Fraction

import music21
import pytest

from stavemill.formats import ScoreError, read_abc, split_tunes
from stavemill.score import Key, Meter, Tempo, Track
from tests.formats.made_scores import mutations, notes_of

TUNE = b"""X:1
T:The Test
T:Another name
C:Nobody
M:6/8
L:1/8
Q:"Lively" 3/8=100
%%MIDI program 40
K:Ador
E|:"Am"A>Bc {g}(3def g|[ce]3- [ce]2 ^g|1 a3 z3:|2 a6|]
"""


def tune(music, header="M:4/4\nL:1/4\nK:C"):
    return read_abc(f"X:1\n{header}\n{music}\n".encode())


def test_header():
    score = read_abc(TUNE)
    assert (score.title, score.composer, score.tracks) == ("The Test", "Nobody", (Track(40),))
    assert (score.meters, score.keys) == ((Meter(0, 6, 8),), (Key(0, 1, "dorian"),))
    assert score.tempos == (Tempo(0, 150),)
    assert (score.barlines / score.resolution).tolist() == [0, 0.5, 3.5, 6.5, 9.5, 12.5, 15.5]


@pytest.mark.parametrize(
    ("music", "pitches"),
    [
        ("C, C c c' C,'", [48, 60, 72, 84, 60]),
        ('"Am"A "^fade"B {cde}c !trill!d +fermata+e', [69, 71, 72, 74, 76]),
        ("HC ~D .E uF vG TA", [60, 62, 64, 65, 67, 69]),
        ("^F F [FA] =F|^F|F", [66, 66, 66, 69, 65, 66, 65]),
        ("^F4-|F2 F2", [66, 65]),
        ("F [K:D] F\nK:Fm\nD", [65, 66, 61]),
        ("|:C|D:|E", [60, 62, 60, 62, 64]),
        ("C::D:|", [60, 60, 62, 62]),
        ("C||D:|", [60, 62, 62]),
        ("|:C|1D|E:|2F|G||A", [60, 62, 64, 60, 65, 67, 69]),
        ("C|[1 D:|[2 E|F|G:|", [60, 62, 60, 64, 65, 67, 65, 67]),
        ("|:C|1D:|2E:|", [60, 62, 60, 64]),
        ("|:C|1,2D:|3E|]", [60, 62, 60, 62, 60, 64]),
        ("C!fine!||D!D.C.!||", [60, 62, 60]),
        ("C % a bad face\nw: a bad face\nD\n\nA bad face.", [60, 62]),
    ],
)
def test_pitches_in_order_of_play(music, pitches):
    assert tune(music).pitch.tolist() == pitches


@pytest.mark.parametrize(
    ("music", "times"),
    [
        ("C2 C/ C// C3/2 C/4", "0+2 2+1/2 5/2+1/4 11/4+3/2 17/4+1/4"),
        ("C>(D E)<<F", "0+3/2 3/2+1/2 2+1/4 9/4+7/4"),
        ("(3CzE F", "0+2/3 4/3+2/3 2+1"),
        ("(3:2:2C2D E", "0+4/3 4/3+2/3 2+1"),
        ("x C z2|Z2|D", "1+1 12+1"),
        ("[C2E2]/ [C-E]C", "0+1 0+1 1+1 1+2"),
        ("C2 & E F|G", "0+1 0+2 1+1 2+1"),
        ("C [L:1/8] C", "0+1 1+1/2"),
    ],
)
def test_times(music, times):
    expected = [tuple(map(Fraction, note.split("+"))) for note in times.split()]
    assert [note[:2] for note in notes_of(tune(music))] == expected


@pytest.mark.parametrize(
    ("key", "pitches"),
    [
        ("D", [61, 66, 71]), ("Dm", [60, 65, 70]), ("D Mixolydian", [60, 66, 71]), ("Bb", [60, 65, 70]),
        ("Bloc", [60, 65, 71]), ("D =c", [60, 66, 71]), ("D middle=d", [61, 66, 71]), ("HP", [61, 66, 71]),
        ("none", [60, 65, 71]), ("bass", [60, 65, 71]), ("C clef=treble-8", [48, 53, 59]),
        ("Dm clef=bass", [60, 65, 70]), ("F#m", [61, 66, 71]),
    ],
)  # fmt: skip
def test_keys(key, pitches):
    assert tune("CFB", f"K:{key}").pitch.tolist() == pitches


@pytest.mark.parametrize(("meter", "quarters"), [("2/4", 0.25), ("3/4", 0.5), ("C|", 0.5), ("none", 0.5)])
def test_the_meter_sets_the_default_length(meter, quarters):
    assert notes_of(tune("C", f"M:{meter}\nK:C"))[0][1] == quarters


def test_voices_sound_together():
    header = 'V:1 name="Flute"\nV:2 name="Cello" octave=-1\nL:1/1\nK:G'
    score = tune("[V:1] f|\n[V:2] F|\n[V:1] g|\n[V:2] G|", header)
    assert notes_of(score) == [(0, 4, 54, 42), (0, 4, 78, 73), (4, 4, 55, 42), (4, 4, 79, 73)]


def test_agrees_with_music21_reading_a_whole_tune():
    path = music21.corpus.getWork("ryansMammoth/7thRegimentReel")
    theirs = music21.converter.parse(path, forceSource=True).parts[0].expandRepeats().flatten()
    played = [note for note in theirs.notes if isinstance(note, music21.note.Note)]
    assert [note[:3] for note in notes_of(read_abc(path.read_bytes()))] == [
        (note.offset, note.quarterLength, note.pitch.midi) for note in played
    ]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_book_splits_into_tunes_that_keep_its_header(newline):
    book = b"\xef\xbb\xbfL:1/2\nA preface.\n\nX:1\nK:C\nC\n\nX:2\nL:1/4\nK:C\nD".replace(b"\n", newline)
    assert [notes_of(read_abc(one)) for one in split_tunes(book)] == [[(0, 2, 60, 0)], [(0, 1, 62, 0)]]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (TUNE + TUNE, "several_tunes"),
        (b"<html>a bad page</html>", "not_a_score"),
        (b"K:C\nC/0", "malformed_abc"),
        (b"L:x/y\nK:C\nC", "malformed_abc"),
        (b"K:C\n" + b"Z9999|" * 1000, "too_large"),
        (b"K:C\n" + b"C" * 2**20, "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_a_typed_error_with_their_name(data, reason):
    with pytest.raises(ScoreError, match=r"^a\.abc: ") as raised:
        read_abc(data, "a.abc")
    assert raised.value.reason == reason


def test_mutated_tunes_give_a_score_or_that_error():
    outcomes = set()
    for data in mutations(TUNE, 2000, b"0123489/:|[](){}<>-^_=,'\"!&%\n ZzSOKLMQVAc\xff"):
        try:
            assert read_abc(data).duration.min(initial=1) > 0
            outcomes.add("read")
        except ScoreError as error:
            outcomes.add(error.reason)
    assert {"read", "malformed_abc", "not_a_score"} <= outcomes
