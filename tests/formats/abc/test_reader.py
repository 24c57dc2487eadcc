from fractions import Fraction

import music21
import pytest

from stavemill.formats import ScoreError, read_abc, split_tunes
from stavemill.score import Key, Meter, Pedal, Tempo, Track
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
DUET = b"""X:1
P:(AB)2
L:1/4
Q:90
K:D=c
P:A
V:1
|:!<(!CD>|E2&G2:|
V:2
%%MIDI program 2 70
!ped!C3|C:|
P:B
V:1
"rit."Z|&&F4|1G:|2A|]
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
        ("|::C::|D", [60, 60, 60, 62]),
        ("|::C:|D", [60, 60, 60, 62]),
        ("C::::D::|", [60, 60, 60, 62, 62, 62]),
        ("C[|]D:|", [60, 62, 60, 62]),
        ('|:C|["1"D:|["2-9"E|]', [60, 62, 60, 64]),
        ('"D/C"C|"D C"D|"D/C#"E', [60, 62, 64]),
        ('C|S D|E|]"D.S."', [60, 62, 64, 62, 64]),
        ('C|S D|"D.S."E S|]', [60, 62, 64, 62, 64]),
        ("C!dacoda!|D!dacapo!|!coda!E", [60, 62, 60, 64]),
        ("U:W=!fine!\nC W|D!D.C.!|", [60, 62, 60]),
        ("+CEG+ +ff+A", [60, 64, 67, 69]),
        ("^/C ^3/2D _/E", [60, 63, 64]),
        ("^C c C", [61, 73, 61]),
        ("I:propagate-accidentals octave\n^C c C", [61, 72, 61]),
        ("%%propagate-accidentals not\n^C c C", [61, 72, 60]),
        ("%%MIDI transpose -2\nC\n%%MIDI rtranspose -1\nC [I:MIDI=transpose 1] C", [58, 57, 61]),
        ("C [I:octave=-1] C [I:sound cd] C", [60, 48, 50]),
        ("%%MIDI channel 10\n%%MIDI transpose 5\n%%MIDI drummap _D 36\n_D E", [36, 64]),
        ("V:tenor clef=treble-8\nC\nV:tenor\nC", [48, 48]),
        ("V:tenor\tclef=treble-8\nD\nV:tenor\nC", [50, 48]),
        ("C|\nLearned at a dance in Sligo\nD|", [60, 62]),
        ("CDEF|GA|| Fine", [60, 62, 64, 65, 67, 69]),
        ("vkgukc|", [79, 72]),
        ("C|\n%%beginps\n/a {b c} def\n%%endps\nD|", [60, 62]),
        ("C|\nw:|a bad face", [60]),
        ("C|\n\nVariation: |DE|", [60]),
        ("C|\n\nD|", [60, 62]),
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
        ("C4|D4| && E4|F4|G4", "0+4 0+4 4+4 4+4 8+4"),
        ("C>|D", "0+3/2 3/2+1/2"),
        ("(5C (2::1D E", "0+2/5 2/5+3/2 19/10+1"),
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
        ("Dm clef=bass", [60, 65, 70]), ("F#m", [61, 66, 71]), ("Dmix=c", [60, 66, 71]),
        ("Dphr^f", [60, 66, 70]), ("Dexp_b", [60, 65, 70]), ("^f", [60, 66, 71]), ("Bb=b^c", [61, 65, 71]),
        ("C shift=CD", [62, 67, 73]), ("C score=CD", [60, 65, 71]), ("C instrument=_B", [58, 63, 69]),
        ("C instrument=_B/c", [60, 65, 71]), ("C t=-1 octave=1", [71, 76, 82]), ("G clef=G^8", [60, 66, 71]),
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


@pytest.mark.parametrize(
    ("order", "music", "pitches"),
    [
        ("(AB)2.A2", "P:A\nC|\nP:B\nD|", "CDCDCC"),
        ("BA", "G|[P:A]|:C:|[P:B]D|[P:C]E|", "GDCC"),
        ("AAB", "P:A\n|:C|1D:|2E||\nP:B\nF|", "CDCECDCEF"),
        ("A3", "P:A\nC|[1D:|[2E:|[3F|]", "CDCECF"),
        ("ABA", "P:A\nC|[1D||[2E||\nP:B\nF|", "CDFCE"),
        ("BA", "P:A\nV:1\nC|\nP:B\nV:1\nD|\nV:2\nF|", "DFC"),
        ("BA", "V:1\nP:A\nC|\nP:B\nD|\nV:2\nP:A\nE|\nP:B\nF|", "DFCE"),
        ("BA", "V:1\nP:A\nC|\nP:B\nD|\nV:2\nEF|", "DFCE"),
    ],
)
def test_parts_are_played_in_the_listed_order(order, music, pitches):
    score = tune(music, f"P:{order}\nL:1/4\nK:C")
    assert score.pitch.tolist() == tune(pitches).pitch.tolist()
    assert "part_order_ignored" not in score.warnings


@pytest.mark.parametrize("order", ["Play B first", "BAC", "B)A"])
def test_an_order_that_is_no_list_of_the_parts_is_reported(order):
    score = tune("P:A\nC|\nP:B\nD|", f"P:{order}\nK:C")
    assert score.pitch.tolist() == [60, 62] and "part_order_ignored" in score.warnings


@pytest.mark.parametrize(
    ("upper", "lower", "onsets"),
    [
        ("c2c2|c2|", "C|CC|C3|", [0, 1, 2, 3]),
        ("|:c2|c2:|c2|", "|:C3C:|C2|", [0, 3, 4, 7, 8]),
        ("|:c2|c2:|", "C4|", [0, 4]),
        ("|:c2:|", "C2|CC|", [0, 2, 3]),
        ("c2|c2|c2|", "|::C2::|", [0, 2, 4]),
        ("c4|\n%%score 1 2\nV:1\nc4|", "C4|", [4]),
    ],
)
def test_voices_run_together_in_time(upper, lower, onsets):
    notes = notes_of(tune(f"V:1\n{upper}\nV:2\n{lower}"))
    assert [onset for onset, _, pitch, _ in notes if pitch == 60] == onsets


@pytest.mark.parametrize(
    ("music", "sounds"),
    [
        ("%%MIDI program 73\nV:S\nc\nV:A\nzC", [73, 73]),
        ("%%MIDI program 1 73\n%%MIDI program 2 70\nV:S\nc\nV:A\nzC", [73, 70]),
        ("%%MIDI program 40 % 2 violins\nc [I:MIDI program 41] c", [40, 41]),
        ("V:1\n%%MIDI program 73\n%%MIDI channel 3\nc", [73]),
        ("%%MIDI program 2 70\nc\n%%MIDI channel 2\nc\n%%MIDI channel 10\nc", [0, 70, 128]),
        ("%%MIDI voice A instrument=59 bank=1\n%%MIDI voice S mute\nV:S\nc\nV:A\nC", [58]),
        ('V:1 name="Violin"\nc "^pizz."c "^arco"c', [40, 45, 40]),
    ],
)
def test_programs(music, sounds):
    assert tune(music).sound.tolist() == sounds


def test_dynamics_tempo_and_pedal():
    score = tune('!p!!<(!!ped!CC!<)!!f!C!ped-up!C|!sfz!C"^rit."CCC|', "L:1/4\nQ:1/4=80\nK:C")
    assert score.velocity.tolist() == [49, 73, 96, 96, 112, 96, 96, 96]
    assert score.tempos == ((0, 80), (6, 70), (7, 60))
    assert score.pedals == (Pedal(0, 0, 3),)


@pytest.mark.parametrize(
    ("field", "tempo"),
    [("100", 100), ("1/4 1/8 = 60", 90), ("C3=40", 60), ("1/4=66.5", 66.5), ("1/4=66 Andante", 66)],
)
def test_tempos(field, tempo):
    assert tune("C", f"L:1/8\nQ:{field}\nK:C").tempos == ((0, tempo),)


def test_the_key_is_at_sounding_pitch():
    assert tune("C", "K:D sound=c_B").keys == ((0, 0, "major"),)


@pytest.mark.parametrize(
    "title",
    [
        *("Bourrée à deux temps, für Flöte".encode(encoding) for encoding in ("utf-8", "latin-1")),
        rb"Bourr\'ee \`a deux temps, f&uuml;r Fl\u00f6te",
    ],
)
def test_accents(title):
    assert read_abc(b"X:1\nT:" + title + b"\nK:C\nC").title == "Bourrée à deux temps, für Flöte"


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
        (b"P:((A999)999)999\nK:C\nP:A\nC", "too_large"),
        (b"K:C\n" + b"C" * 2**20, "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_a_typed_error_with_their_name(data, reason):
    with pytest.raises(ScoreError, match=r"^a\.abc: ") as raised:
        read_abc(data, "a.abc")
    assert raised.value.reason == reason


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("original", [TUNE, DUET], ids=["tune", "duet"])
def test_mutated_tunes_give_a_score_or_that_error(original):
    outcomes = set()
    for data in mutations(original, 1000, b"0123489/:|[](){}<>-^_=,'\"!&%\n ZzSOKLMQVAc\xff"):
        try:
            assert read_abc(data).duration.min(initial=1) > 0
            outcomes.add("read")
        except ScoreError as error:
            outcomes.add(error.reason)
    assert {"read", "malformed_abc", "not_a_score"} <= outcomes


@pytest.mark.parametrize(
    ("tune", "keys"),
    [
        ("K:C clef=perc\n%%MIDI channel 10\n%%percmap F 36\n%%percmap c 38\nF c|]", [36, 38]),
        (
            "%%percmap g closed-hi-hat x\n%%percmap ^g o-h-h\n%%percmap _a c-c\nK:C perc\n^g g _a|",
            [46, 42, 52],
        ),
        ("I:percmap =F F 35 normal\nI:percmap c D,,\nK:D clef=perc\nF c|", [35, 38]),
        ("V:1 perc\n%%percmap c 38\nV:2 perc\n%%percmap c 56\nK:C\nV:1\nc|\nV:2\nz c|", [38, 56]),
    ],
)
def test_percmap_gives_written_notes_their_drums(tune, keys):
    score = read_abc(f"X:1\n{tune}".encode())
    assert score.pitch.tolist() == keys and score.is_drum.all()


def test_a_books_percmap_is_for_its_percussion_voices_alone():
    book = b"%%percmap c 38\n\nX:1\nK:C\nV:1\nc|\nV:2 clef=perc\nc|\n\nX:2\nK:C\nc|"
    score = read_abc(split_tunes(book)[0])
    assert (score.pitch.tolist(), score.is_drum.tolist()) == ([72, 38], [False, True])


def test_a_percmap_of_no_drum_is_an_error():
    with pytest.raises(ScoreError, match="line 2 is not valid ABC: '%%percmap c gong'"):
        read_abc(b"X:1\n%%percmap c gong\nK:C perc\nc|")
