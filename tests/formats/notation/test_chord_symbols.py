"""Chord symbols, from each kind of notation into a score and out again."""

import io
import random

import music21
import muspy
import pytest

from stavemill.formats import ScoreError, read_abc, read_muspy_json, to_musicxml, to_muspy_json
from stavemill.score import Chord, ChordSymbol, parse_chord
from stavemill.score.chords import QUALITIES, Degree
from tests.formats.made_scores import melody
from tests.formats.notation.builders import chord, measure, meter, mscx, musicxml, note, score_of

B_FLAT_TRUMPET = "<transposeDiatonic>-1</transposeDiatonic><transposeChromatic>-2</transposeChromatic>"


def symbols(score):
    return " ".join(f"{tick / score.resolution:g}:{chord}" for tick, chord in score.chords)


def harmony(step, kind="major", more="", alter=0, text=""):
    root = f"<root><root-step>{step}</root-step><root-alter>{alter}</root-alter></root>"
    return f'<harmony>{root}<kind text="{text}">{kind}</kind>{more}</harmony>'


def degree(kind, number, alter):
    fields = f"<degree-value>{number}</degree-value><degree-alter>{alter}</degree-alter>"
    return f"<degree>{fields}<degree-type>{kind}</degree-type></degree>"


def lead_sheet(chords):
    return melody(4, [4] * len(chords), chords=tuple(ChordSymbol(4 * i, c) for i, c in enumerate(chords)))


@pytest.mark.parametrize(
    ("element", "expected"),
    [
        (harmony("B", "half-diminished", "<bass><bass-step>E</bass-step></bass>", -1), "0:Bbm7b5/E"),
        (harmony("C", "half-diminished", degree("alter", 5, -1)), "0:Cm7b5"),
        (harmony("G", "suspended-fourth", degree("add", 7, 0)), "0:G7sus4"),
        (harmony("G", "dominant", degree("add", 9, -1) + degree("alter", 5, 1)), "0:G7#5b9"),
        (harmony("G", "major", degree("subtract", 3, 0)), "0:G5"),
        (harmony("D", "minor", "<inversion>1</inversion>"), "0:Dm/F"),
        (harmony("C", "other", text="6/9"), "0:C69"),
        (harmony("C", "none"), "0:N.C."),
        (harmony("C", more="<offset>1.5</offset>"), "1.5:C"),
        (harmony("C", more="<offset>0.93</offset>"), "1:C"),
        ("<harmony><function>V</function><kind>major</kind></harmony>", ""),
    ],
)
def test_musicxml(element, expected):
    score = score_of(musicxml([element + note("C4")]))
    assert (symbols(score), score.warnings, len(score)) == (expected, (), 1)


def test_parts_fill_in_each_others_bars_at_sounding_pitch():
    in_b_flat = (
        "<attributes><transpose><diatonic>-1</diatonic><chromatic>-2</chromatic></transpose></attributes>"
    )
    trumpet = [in_b_flat + harmony("D") + note("C4"), note("C4"), harmony("F", "minor", alter=1) + note("C4")]
    piano = [
        harmony("C", "major-sixth") + note("C4", 2) + harmony("G") + note("C4", 2),
        harmony("F") + note("C4"),
    ]
    assert symbols(score_of(musicxml(trumpet, [*piano, note("C4")], setup=meter()))) == "0:C6 2:G 4:F 8:Em"


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (
            mscx(
                measure(
                    "<Harmony><root>12</root><name>07</name><base>18</base></Harmony>"
                    "<location><fractions>1/2</fractions></location><Harmony><name>N.C.</name></Harmony>"
                    "<location><fractions>-1/2</fractions></location>" + chord(60)
                ),
                version="3.02",
            ),
            "0:Bbm7b5/E 2:N.C.",
        ),
        (
            mscx(
                measure(
                    "<Harmony><harmonyInfo><name>t7</name><root>16</root><bass>20</bass></harmonyInfo></Harmony>"
                    + chord(60)
                ),
                version="4.60",
                instrument=f'{B_FLAT_TRUMPET}<Channel><program value="56"/></Channel>',
            ),
            "0:Cmaj7/E",
        ),
        (
            mscx(
                measure(
                    "<Capo><fretPosition>3</fretPosition></Capo>"
                    "<FretDiagram><Harmony><root>15</root></Harmony></FretDiagram>" + chord(60)
                )
            ),
            "0:Bb",
        ),
        (mscx(measure("<Harmony><harmonyType>1</harmonyType><name>V7</name></Harmony>" + chord(60))), ""),
        (
            mscx(
                f"<Measure>{chord(60)}<tick>960</tick><Harmony><root>17</root><name>m</name></Harmony></Measure>",
                version="2.06",
            ),
            "2:Am",
        ),
        (
            mscx(
                f"<Measure>{chord(60)}<Harmony><root>13</root><extension>64</extension><tick>480</tick></Harmony></Measure>",
                version="1.14",
            ),
            "1:F7",
        ),
    ],
)
def test_musescore(document, expected):
    score = score_of(document)
    assert (symbols(score), score.warnings) == (expected, ())


def test_musescore_at_concert_pitch_saves_sounding_chords():
    bar = measure("<Harmony><root>16</root></Harmony>" + chord(60))
    document = mscx(bar, instrument=B_FLAT_TRUMPET, after="<Style><concertPitch>1</concertPitch></Style>")
    assert symbols(score_of(document)) == "0:D"


@pytest.mark.parametrize(
    ("music", "expected"),
    [
        ('"Am"A"^B"B"slowly"c["E7/G#"ce]|"Am"A4|', "0:Am 3:E7/G# 4:Am"),
        ('"G(Em)"G2"(D7)"A2|"C;Am"c2"a"c2|', "0:G 2:D7 4:C"),
        ('|:"C"C2"F"C2|1 D2"G"D2:|2 E2"C"E2|]', "0:C 2:F 6:G 8:C 10:F 14:C"),
        ('"D/f+"D"G#d"D"Fa7"D"Ab"C|', "0:D/F# 1:G#dim 2:F7#5 3:Ab"),
        ('"C"C4|:D2"G"D2:|', "0:C 6:G 8:C 10:G"),
        ('"C"C4"Fine"|"G"D4"D.C. al Fine"|', "0:C 4:G 8:C"),
        ('[K:C transpose=3]"C/E"C2"F#m"C2|', "0:Eb/G 2:Am"),
    ],
)
def test_abc(music, expected):
    assert symbols(read_abc(f"X:1\nM:4/4\nL:1/4\nK:C\n{music}".encode())) == expected


@pytest.mark.parametrize(
    "document",
    [
        musicxml([harmony("C", "", text="7(blues)") + note("C4")]),
        mscx(measure("<Harmony><root>14</root><name>7(blues)</name></Harmony>" + chord(60))),
        b'X:1\nK:C\n"C7(blues)"C8|',
    ],
)
def test_an_unknown_quality_is_read_as_far_as_it_is_known(document):
    score = score_of(document)
    assert symbols(score) == "0:C7" and "unknown_chord" in score.warnings


def test_any_chord_reads_back_from_musicxml_and_muspy_json():
    rng = random.Random(0)
    possible = [Degree(number, alter) for number in (2, 3, 4, 5, 6, 7, 9, 11, 13) for alter in (-1, 0, 1)]
    chords = [
        Chord(rng.randint(-7, 10), base ^ frozenset(rng.sample(possible, n_changes)), rng.randint(-7, 10))
        for base in QUALITIES.values()
        for n_changes in (0, 1, 2, 3)
    ]
    score = lead_sheet([*chords, Chord()])
    assert symbols(score_of(to_musicxml(score))) == symbols(score)
    assert read_muspy_json(to_muspy_json(score)).chords == score.chords
    muspy.load_json(io.StringIO(to_muspy_json(score).decode())).validate()


def test_music21_finds_the_same_chords_in_our_musicxml():
    chords = [parse_chord(name) for name in ("Bbm7b5/E", "F#m", "G7sus4", "E7#9", "Cadd9", "Abmaj7", "D7b5")]
    parsed = music21.converter.parseData(to_musicxml(lead_sheet(chords)).decode())
    theirs = parsed.flatten().getElementsByClass("ChordSymbol")
    assert [(c.offset, c.root().pitchClass, c.bass().pitchClass) for c in theirs] == [
        (index, chord.root, chord.bass) for index, chord in enumerate(chords)
    ]


def test_a_wrong_name_in_muspy_json_is_an_error_that_names_the_file():
    data = to_muspy_json(lead_sheet([parse_chord("Am")])).replace(b'"Am"', b'"Hm"')
    with pytest.raises(ScoreError, match=r"song\.json.*'Hm' is not a chord"):
        read_muspy_json(data, "song.json")
