"""Dynamics, tempo, pedal and ways of playing come out the same from both notation formats."""

import re

import pytest

from stavemill.formats.notation.words import NO_INSTRUCTION, instruction_in
from tests.formats.notation.builders import chord, measure, mscx, musicxml, note, score_of, words

LINES = {
    "<": ('wedge type="crescendo"', "<HairPin><subtype>0</subtype></HairPin>"),
    ">": ('wedge type="diminuendo"', "<HairPin><subtype>1</subtype></HairPin>"),
    "Ped": ('pedal type="start"', "<Pedal/>"),
    "Sost": ('pedal type="sostenuto"', "<Pedal><beginText>Sost.</beginText></Pedal>"),
}
DYNAMIC = re.compile(r"[pmfsrz]+")
LINE = re.compile(r"(\D+):(\d+)")


def direction(content):
    return f"<direction><direction-type>{content}</direction-type></direction>"


def beats(sketch):
    """A word for each quarter note, of marks joined by "+". "<:3" is a line over three, and "=90" a tempo."""
    return [[mark.replace("_", " ") for mark in beat.split("+") if mark != "-"] for beat in sketch.split()]


def as_musicxml(sketch, program=0):
    before, after = [""] * 99, [""] * 99
    for index, marks in enumerate(beats(sketch)):
        for mark in marks:
            if line := LINE.fullmatch(mark):
                start = LINES[line[1]][0] if line[1] in LINES else 'dashes type="start"'
                text = (
                    "" if line[1] in LINES else f"<words>{line[1]}</words></direction-type><direction-type>"
                )
                before[index] += direction(f"{text}<{start}/>")
                after[index + int(line[2]) - 1] += direction(f'<{start.split()[0]} type="stop"/>')
            elif mark == ")":
                after[index] += '<barline><repeat direction="backward"/></barline>'
            elif DYNAMIC.fullmatch(mark):
                before[index] += direction(f"<dynamics><{mark}/></dynamics>")
            else:
                before[index] += words("", f'tempo="{mark[1:]}"') if mark[0] == "=" else words(mark)
    bars = [before[index] + note("C4", 1) + after[index] for index in range(len(beats(sketch)))]
    listed = f'<midi-instrument id="I"><midi-program>{program + 1}</midi-program></midi-instrument>'
    return musicxml(bars, instrument=listed)


def as_musescore(sketch, program=0):
    bars = []
    for marks in beats(sketch):
        inside = ""
        for mark in marks:
            if line := LINE.fullmatch(mark):
                element = LINES.get(line[1], ("", f"<TextLine><beginText>{line[1]}</beginText></TextLine>"))[
                    1
                ]
                end = f"<next><location><measures>{line[2]}</measures></location></next>"
                inside += f"<Spanner>{element}{end}</Spanner>"
            elif DYNAMIC.fullmatch(mark):
                inside += f"<Dynamic><subtype>{mark}</subtype></Dynamic>"
            elif mark[0] == "=":
                inside += f"<Tempo><tempo>{int(mark[1:]) / 60}</tempo></Tempo>"
            elif mark != ")":
                inside += f"<StaffText><text>{mark}</text></StaffText>"
        repeat = "<endRepeat>2</endRepeat>" if ")" in marks else ""
        bars.append(measure(inside + chord(60, "quarter"), marks=repeat, attribute='len="1/4"'))
    return mscx("".join(bars), instrument=f'<Channel><program value="{program}"/></Channel>')


both_formats = pytest.mark.parametrize("write", [as_musicxml, as_musescore])


@both_formats
@pytest.mark.parametrize(
    ("sketch", "velocities", "is_guess"),
    [
        ("- ppp - ffff", [64, 16, 16, 127], False),
        ("p sf - fz - rfz -", [49, 112, 49, 112, 49, 112, 49], False),
        ("mf fp - sfpp -", [80, 96, 49, 112, 33], False),
        ("fff sfz", [126, 126], False),
        ("mp+<:4 - - - f", [64, 72, 80, 88, 96], False),
        ("mp+<:2 - - f", [64, 80, 96, 96], False),
        ("mp+<:4 - sfz - fp -", [64, 72, 112, 88, 96, 49], False),
        ("f+dim. - - - mp", [96, 88, 80, 72, 64], False),
        ("mp+cresc.:2 - - f", [64, 80, 96, 96], False),
        ("mp+<:2 - >:2 - -", [64, 72, 80, 72, 64], True),
        ("mp+<:2 - p", [64, 72, 49], True),
        ("f+>:1 >:1 >:1 >:1 -", [96, 80, 64, 64, 64], True),
        ("p_dolce sub._f p_i_m_a", [49, 96, 96], False),
        ("più_pp - p._12", [33, 33, 33], False),
    ],
)
def test_velocities(write, sketch, velocities, is_guess):
    score = score_of(write(sketch))
    assert score.velocity.tolist() == velocities
    assert score.warnings == (("guessed_hairpin",) if is_guess else ())


@both_formats
@pytest.mark.parametrize(
    ("sketch", "tempos"),
    [
        ("=120 rit. - - -", [(0, 120), (2, 110), (3, 100), (4, 90)]),
        ("=120 rall. - a_tempo", [(0, 120), (2, 90), (3, 120)]),
        ("=100 accel.:2 - - =80", [(0, 100), (2, 133), (4, 80)]),
        ("=120 rit. - - =60", [(0, 120), (2, 90), (3, 60)]),
        ("=120 rit.:2 -" + " -" * 20, [(0, 120), (2, 90), (3, 120)]),
        ("=120 rit. poco_rit. -", [(0, 120), (2, 105), (3, 90)]),
        ("=120 rit.+=100 - a_tempo", [(0, 120), (1, 100), (3, 120)]),
        ("=120 rit. =100 =80 a_tempo", [(0, 120), (1, 100), (3, 80), (4, 120)]),
        ("=120 rit. =60" + " -" * 20 + " a_tempo", [(0, 120), (1, 60)]),
        ("=120 =60 a_tempo Tempo_I", [(0, 120), (1, 60), (3, 120)]),
        ("=120 rit. -+)", [(0, 120), (2, 90), (3, 120), (5, 90)]),
        ("=120 senza_rit. -", [(0, 120)]),
        ("- rit. -", []),
    ],
)
def test_tempos(write, sketch, tempos):
    assert list(score_of(write(sketch)).tempos) == tempos


@both_formats
@pytest.mark.parametrize(
    ("sketch", "presses"),
    [
        ("Ped:2 - Ped:1 -", [(0, 2), (2, 3)]),
        ("- Ped:2+) -", [(1, 2), (3, 5)]),
        ("Ped:2 -+)", [(0, 4)]),
        ("Sost:2 - Ped:1", [(2, 3)]),
    ],
)
def test_pedal(write, sketch, presses):
    score = score_of(write(sketch))
    assert [pedal[1:] for pedal in score.pedals] == presses
    assert set(score.duration.tolist()) == {1}


@both_formats
@pytest.mark.parametrize(
    ("program", "sketch", "programs"),
    [
        (42, "- Pizz. con_sord. senza_sord. (arco)", [42, 45, 45, 45, 42]),
        (40, "l.h._pizz. pizzicato col_legno", [40, 45, 40]),
        (56, "con_sord. senza_sord. cup_mute open", [59, 56, 59, 56]),
        (41, "pizz. ord.", [45, 41]),
        (0, "quasi_pizz. con_sord.", [0, 0]),
    ],
)
def test_ways_of_playing(write, program, sketch, programs):
    assert score_of(write(sketch, program)).program.tolist() == programs


def test_tempo_primo_is_that_of_its_movement():
    tempo, bar = (lambda rate: words("", f'tempo="{rate}"')), note("C4")
    first = [(1, tempo(120) + bar), (2, bar)]
    second = [(1, tempo(60) + bar), (2, tempo(90) + bar), (3, words("Tempo I") + bar)]
    assert score_of(musicxml(first + second)).tempos[-1] == (16, 60)


@pytest.mark.parametrize("text", ["C dim", "Fdim7", "Rita", "Strings", "p", "Allegro"])
def test_other_words_ask_for_nothing(text):
    assert instruction_in(text) == NO_INSTRUCTION
