"""Repeats, endings and jumps give the same order of bars in both notation formats."""

import pytest

from stavemill.formats import ScoreError
from stavemill.formats.notation.words import instruction_in, pass_numbers
from tests.formats.notation.builders import (
    attributes,
    chord,
    measure,
    meter,
    mscx,
    musicxml,
    note,
    score_of,
    words,
)

NAMES = ["C4", "C#4", "D4", "D#4", "E4", "F4", "F#4", "G4", "G#4"]
SOUNDS = {
    "segno": 'segno="s"', "coda": 'coda="c"', "tocoda": 'tocoda="c"', "fine": 'fine="yes"',
    "dc": 'dacapo="yes"', "dcfine": 'dacapo="yes"', "dccoda": 'dacapo="yes"', "dsfine": 'dalsegno="s"',
    "dscoda": 'dalsegno="s"',
}  # fmt: skip
WORDS = {
    "segno": "𝄋", "coda": "Coda", "tocoda": "To Coda", "fine": "Fine", "dc": "D.C.",
    "dcfine": "D.C. al Fine", "dccoda": "Da Capo al Coda", "dsfine": "D. S. al fine",
    "dscoda": "D.S.alCoda",
}  # fmt: skip
LABELS = {"segno": "segno", "coda": "codab", "tocoda": "coda", "fine": "fine"}
JUMPS = {
    "dc": ("start", "end", ""), "dcfine": ("start", "fine", ""), "dccoda": ("start", "coda", "codab"),
    "dsfine": ("segno", "fine", ""), "dscoda": ("segno", "coda", "codab"),
}  # fmt: skip


def as_musicxml(sketch, in_words=False):
    """A word for each bar, of signs joined by "+". "(" and ")3" are repeats, and "1,2" is an ending."""
    bars, number = [], 0
    for name, signs in zip(NAMES, sketch.split(), strict=False):
        before, after, number = "", "", number + 1
        for sign in signs.split("+"):
            if sign == "new":
                number = 1
            elif sign == "(":
                before += '<barline location="left"><repeat direction="forward"/></barline>'
            elif sign[0] == ")":
                after += f'<barline><repeat direction="backward" times="{sign[1:] or 2}"/></barline>'
            elif sign[0].isdigit():
                before += f'<barline location="left"><ending type="start" number="{sign}"/></barline>'
                after += f'<barline><ending type="stop" number="{sign}"/></barline>'
            elif sign != "-":
                mark = words(WORDS[sign]) if in_words else words("", SOUNDS[sign])
                before, after = (
                    (before + mark, after) if sign in ("segno", "coda") else (before, after + mark)
                )
        bars.append((number, before + note(name) + after))
    return musicxml(bars)


def as_musescore(sketch):
    bars = []
    for index, signs in enumerate(sketch.split()):
        marks = inside = ""
        for sign in signs.split("+"):
            if sign == "new":
                bars.append("<VBox><LayoutBreak><subtype>section</subtype></LayoutBreak></VBox>")
            elif sign == "(":
                marks += "<startRepeat/>"
            elif sign[0] == ")":
                marks += f"<endRepeat>{sign[1:] or 2}</endRepeat>"
            elif sign[0].isdigit():
                span = "<next><location><measures>1</measures></location></next>"
                inside += f'<Spanner type="Volta"><Volta><endings>{sign}</endings></Volta>{span}</Spanner>'
            elif sign in LABELS:
                marks += f"<Marker><label>{LABELS[sign]}</label></Marker>"
            elif sign != "-":
                to, until, resume = JUMPS[sign]
                marks += f"<Jump><jumpTo>{to}</jumpTo><playUntil>{until}</playUntil>"
                marks += f"<continueAt>{resume}</continueAt></Jump>"
        bars.append(measure(inside + chord(60 + index), marks=marks))
    return mscx("".join(bars))


def order_of(score):
    return "".join(str(pitch - 59) for pitch in score.pitch.tolist())


@pytest.mark.parametrize(
    "write", [as_musicxml, as_musescore, lambda sketch: as_musicxml(sketch, in_words=True)]
)
@pytest.mark.parametrize(
    ("sketch", "order", "warning"),
    [
        ("( ) ( )", "12123434", None),
        ("(+) -", "112", None),
        ("( )1 -", "123", None),
        ("( (+) ) -", "122312234", None),
        ("- ( - -", "1234", None),
        ("- ) - )", "12123434", "missing_start_repeat"),
        ("( 1+) 2 - )", "12134545", "missing_start_repeat"),
        ("( 1+) 2 ( 1+) 2", "12134546", None),
        ("( 1+) 2+( )", "1213434", None),
        ("( 1,3+) 2+) 4", "12131214", None),
        ("( 1 - ) 2", "123415", None),
        ("( 1+) -", "1213", None),
        ("( 2 )", "13123", None),
        ("( 1+) 3 -", "12134", "unreachable_ending"),
        ("( ) fine dcfine", "121234123", None),
        ("( )+fine ( )+dcfine", "1212343412", None),
        ("( 1+) 2+fine dcfine", "1213413", None),
        ("( 1+)+fine 2 dcfine", "1213412", None),
        ("- segno fine dsfine", "123423", None),
        ("- - dc", "123123", None),
        ("- tocoda dccoda coda+( )", "123124545", None),
        ("segno+( tocoda ) dscoda coda", "1231234125", None),
        ("- 1+dc 2", "1213", None),
        ("( 1+) 2+dc 3", "121314", None),
        ("- - new fine dcfine", "1234534", None),
        ("- fine dcfine new -", "1231245", None),
        ("- fine new dcfine", "123412", None),
        ("- - new )", "123434", "missing_start_repeat"),
        ("fine dcfine -", "1213", "music_after_fine"),
        ("- dsfine -", "123", "jump_without_target"),
        ("dsfine - segno", "123", "jump_without_target"),
        ("- dcfine", "1212", None),
    ],
)
def test_order_of_bars(write, sketch, order, warning):
    score = score_of(write(sketch))
    assert order_of(score) == order
    if sketch != "- dcfine":  # only the formats that say "al Fine" can miss the Fine
        assert set(score.warnings) - {"jump_from_words"} == {warning} - {None}


def test_only_a_jump_in_words_is_reported_as_one():
    assert score_of(as_musicxml("fine dcfine", in_words=True)).warnings == ("jump_from_words",)
    assert score_of(as_musicxml("fine dcfine")).warnings == ()


@pytest.mark.parametrize("write", [as_musicxml, as_musescore])
def test_a_coda_before_its_to_coda_is_a_loop(write):
    with pytest.raises(ScoreError) as caught:
        score_of(write("coda - tocoda dccoda"))
    assert caught.value.reason == "jump_loop"


def test_the_first_of_two_coda_signs_means_to_coda():
    sign = "<direction><direction-type><coda/></direction-type></direction>"
    bars = [note("C4") + sign, note("C#4") + words("D.C. al Coda"), sign + note("D4")]
    assert order_of(score_of(musicxml(bars))) == "1213"


def test_time_only_says_when_a_jump_is_taken():
    bars = [
        note("C4") + words("", 'tocoda="c" time-only="3"'),
        note("C#4") + words("", 'dacapo="yes" time-only="1,2"'),
        words("", 'coda="c"') + note("D4"),
    ]
    assert order_of(score_of(musicxml(bars))) == "121213"


def test_words_that_parts_print_in_neighbouring_bars_are_one_jump():
    upper = [note("C4"), note("C#4"), note("D4") + words("D.C.")]
    lower = [note("r"), note("r") + words("D.C."), note("r")]
    assert order_of(score_of(musicxml(upper, lower))) == "123123"


def test_a_jump_restores_the_meter_key_and_tempo():
    first = attributes("<key><fifths>1</fifths></key>") + words("", 'tempo="60"') + note("C4")
    change = attributes("<key><fifths>-2</fifths><mode>minor</mode></key>" + meter(3)) + words(
        "", 'tempo="90"'
    )
    score = score_of(musicxml([first + words("Fine"), change + note("D4", 3) + words("D.C. al Fine")]))
    assert score.resolution == 1
    assert score.barlines.tolist() == [0, 4, 7]
    assert score.meters == ((0, 4, 4), (4, 3, 4), (7, 4, 4))
    assert score.keys == ((0, 1, None), (4, -2, "minor"), (7, 1, None))
    assert score.tempos == ((0, 60), (4, 90), (7, 60))


@pytest.mark.parametrize(
    "text",
    [
        "dim. al fine",
        "sempre alla fine",
        "tacet on D.S.",
        "senza D.C.",
        "D.S. only",
        "Washington DC March",
        "to",
        "D/C",
        "D / C",
        "G D C",
        "D C",
        "D-C",
        "(alt. D/C)",
        "D/C#",
        "D/Calt",
        "D(C)",
        "D/c",
    ],
)
def test_other_words_are_not_jumps(text):
    assert instruction_in(text).order is None


@pytest.mark.parametrize(
    ("text", "passes"), [("1, 2", {1, 2}), ("1.-3.", {1, 2, 3}), ("2.", {2}), ("", set())]
)
def test_pass_numbers(text, passes):
    assert pass_numbers(text) == passes
