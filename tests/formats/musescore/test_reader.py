"""MuseScore's own format, in each version's way of writing things."""

import pytest

from stavemill.formats import ScoreError, read_bytes
from tests.formats.notation.builders import chord, measure, mscx, notes_text, score_of, zipped

REST = "<Rest><durationType>measure</durationType><duration>4/4</duration></Rest>"
QUARTER_REST = "<Rest><durationType>quarter</durationType></Rest>"
TIE_START = '<Spanner type="Tie"><Tie/><next/></Spanner>'
TIE_STOP = '<Spanner type="Tie"><prev/></Spanner>'
TABLATURE = '<StaffType group="tablature"/>'


def tuplet(actual, normal, attribute=""):
    ratio = f"<normalNotes>{normal}</normalNotes><actualNotes>{actual}</actualNotes>"
    return f"<Tuplet {attribute}>{ratio}</Tuplet>"


def ottava(kind, span):
    line = f"<Ottava><subtype>{kind}</subtype></Ottava>"
    return f'<Spanner type="Ottava">{line}<next><location>{span}</location></next></Spanner>'


def time_signature(beats, beat_type, extra=""):
    return f"<TimeSig><sigN>{beats}</sigN><sigD>{beat_type}</sigD>{extra}</TimeSig>"


def in_group(place, content):
    return measure(content, marks=f"<measureRepeatCount>{place}</measureRepeatCount>")


def old(*bars, version="2.06", **options):
    return mscx("".join(f"<Measure>{bar}</Measure>" for bar in bars), version=version, **options)


HALF_BAR = "<fractions>1/2</fractions>"
CASES = {
    "nested tuplets with a rest": (
        mscx(
            measure(
                tuplet(3, 2)
                + QUARTER_REST
                + tuplet(5, 4)
                + chord(60, "16th")
                + chord(62, "quarter")
                + "<endTuplet/>"
                + chord(64, "quarter")
                + "<endTuplet/>"
                + chord(65, "half")
            )
        ),
        "2/3+2/15:60 4/5+8/15:62 4/3+2/3:64 2+2:65",
    ),
    "a second voice starts late": (
        mscx(measure(chord(72), f"<location>{HALF_BAR}</location>" + chord(60, "half"))),
        "0+4:72 2+2:60",
    ),
    "an ottava covers every voice of its staff only": (
        mscx(measure(ottava("8vb", HALF_BAR) + chord(60, "half") * 2, chord(64)), measure(chord(40))),
        "0+2:48 0+4:40 0+4:52 2+2:60",
    ),
    "one ottava follows another": (
        mscx(
            measure(ottava("8va", "<measures>1</measures>") + chord(60))
            + measure(ottava("15ma", "<measures>1</measures>") + chord(60))
            + measure(chord(60))
        ),
        "0+4:72 4+4:84 8+4:60",
    ),
    "a tremolo's two chords share their value": (
        mscx(
            measure(
                chord(60, "half", "<duration>1/4</duration>") + chord(64, "half", "<duration>1/4</duration>")
            )
        ),
        "0+1:60 1+1:64",
    ),
    "grace notes after": (mscx(measure(chord(62, "16th", "<grace16after/>") + chord(60))), "0+4:60"),
    "a cue is silent, but a small or muted note is not": (
        mscx(
            measure(
                chord(60, "quarter", "<small>1</small>", "<play>0</play>")
                + chord(62, "quarter", "<small>1</small>")
                + chord(64, "half", in_note="<play>0</play>")
            )
        ),
        "1+1:62 2+2:64",
    ),
    "a staff in its own meter": (
        mscx(
            measure(time_signature(2, 4) + chord(72, "half")) + measure(chord(74, "half")),
            measure(
                time_signature(6, 8, "<stretchN>3</stretchN><stretchD>2</stretchD>")
                + chord(60, "quarter") * 3
            ),
        ),
        "0+2/3:60 0+2:72 2/3+2/3:60 4/3+2/3:60 2+2:74",
    ),
    "a courtesy meter": (
        mscx(measure(chord(60) + time_signature(2, 4)) + measure(time_signature(2, 4) + chord(62, "half"))),
        "0+4:60 4+2:62",
    ),
    "from 4.5 a courtesy meter says so": (
        mscx(
            measure(chord(60) + time_signature(2, 4, "<isCourtesy>1</isCourtesy>"))
            + measure(chord(62) + time_signature(2, 4))
            + measure(chord(64, "half")) * 2,
            version="4.50",
        ),
        "0+4:60 4+4:62 8+2:64 10+2:64",
    ),
    "a capo in text adds to an ottava, until it is taken off": (
        mscx(
            measure(
                '<StaffText><capo fretId="3"/></StaffText>' + ottava("8va", HALF_BAR) + chord(60, "half") * 2
            )
            + measure('<StaffText><capo fretId="1"/></StaffText>' + chord(60)),
            version="3.02",
        ),
        "0+2:74 2+2:62 4+4:60",
    ),
    "a partial capo, one that is off, and one that has moved the notes itself": (
        mscx(
            measure(
                '<Capo><fretPosition>2</fretPosition><string no="5"><apply>0</apply></string></Capo>'
                + chord(40, "half", in_note="<string>5</string>")
                + chord(45, "half", in_note="<string>4</string>")
            )
            + measure("<Capo><active>0</active></Capo>" + chord(45))
            + measure("<Capo><transposeMode>1</transposeMode></Capo>" + chord(45))
            + measure("<Capo/>" + chord(45))
        ),
        "0+2:40 2+2:47 4+4:45 8+4:45 12+4:46",
    ),
    "a small cutaway staff is an ossia": (
        mscx(
            measure(chord(72)),
            measure(chord(60)),
            setups=["<StaffType><small>1</small></StaffType><cutaway>1</cutaway>", ""],
        ),
        "0+4:60",
    ),
    "linked staves by number": (
        mscx(
            measure(chord(48)),
            measure(chord(48)),
            version="3.02",
            setups=["<linkedTo>2</linkedTo>", "<linkedTo>1</linkedTo>" + TABLATURE],
        ),
        "0+4:48",
    ),
    "linked staves by id": (
        mscx(
            measure(chord(48)),
            measure(chord(48)),
            setups=["<eid>a</eid>", "<eid>b</eid><linkedTo>a</linkedTo>"],
        ),
        "0+4:48",
    ),
    "a copied tablature staff": (
        mscx(measure(chord(48)), measure(chord(48)), setups=["", TABLATURE]),
        "0+4:48",
    ),
    "players' parts inside the score": (
        mscx(
            measure(chord(60)),
            after=f"<Score><Part><Staff/></Part><Staff>{measure(chord(60))}</Staff></Score>",
        ),
        "0+4:60",
    ),
    "bar repeats": (
        mscx(measure(chord(60)) + measure("<RepeatMeasure/>") * 2, measure(chord(48)) + measure(REST) * 2),
        "0+4:48 0+4:60 4+4:60 8+4:60",
    ),
    "a four-bar repeat": (
        mscx(
            "".join(measure(chord(pitch)) for pitch in (60, 62, 64, 65))
            + in_group(1, REST)
            + in_group(2, "<MeasureRepeat><subtype>4</subtype></MeasureRepeat>")
            + in_group(3, REST)
            + in_group(4, REST)
        ),
        "0+4:60 4+4:62 8+4:64 12+4:65 16+4:60 20+4:62 24+4:64 28+4:65",
    ),
    "a tie": (mscx(measure(chord(60, in_note=TIE_START)) + measure(chord(60, in_note=TIE_STOP))), "0+8:60"),
    "version 2: voices by tick, and a tie": (
        old(
            chord(72, in_note='<Tie id="1"/>'),
            chord(72, in_note='<endSpanner id="1"/>')
            + "<tick>2880</tick>"
            + chord(60, "half", "<track>1</track>"),
        ),
        "0+8:72 6+2:60",
    ),
    "version 2: tuplets by id, and a rounded tick": (
        old(
            tuplet(7, 4, 'id="3"')
            + chord(60, "16th", "<Tuplet>3</Tuplet>")
            + "<tick>137</tick>"
            + chord(62, "16th", "<Tuplet>3</Tuplet>")
            + "<tick>480</tick>"
            + chord(64, "quarter")
        ),
        "0+1/7:60 2/7+1/7:62 1+1:64",
    ),
    "version 2: ottava and endings": (
        old(
            '<startRepeat/><Ottava id="1"><subtype>8va</subtype></Ottava>' + chord(60),
            '<endRepeat>2</endRepeat><endSpanner id="1"/><Volta id="2"><endings>1</endings></Volta>'
            + chord(62),
            '<endSpanner id="2"/><Volta id="3"><endings>2</endings></Volta>'
            + chord(64)
            + '<endSpanner id="3"/>',
        ),
        "0+4:72 4+4:62 8+4:72 12+4:64",
    ),
    "version 1: a listed pickup, ticks, and a tie with no end": (
        old(
            '<Chord><ticklen>480</ticklen><Note pitch="60"><Tie/></Note></Chord>',
            chord(60),
            version="1.14",
            after='<siglist><sig tick="0"><nom>1</nom><denom>4</denom></sig>'
            '<sig tick="480"><nom>4</nom><denom>4</denom></sig></siglist>',
        ),
        "0+5:60",
    ),
    "version 1: a listed ottava": (
        old(
            chord(60),
            chord(60),
            version="1.14",
            after="<Ottava><tick>1920</tick><tick2>3840</tick2></Ottava>",
        ),
        "0+4:60 4+4:72",
    ),
    "version 1: written pitch": (
        old(chord(62), version="1.14", instrument="<transposeChromatic>-2</transposeChromatic>"),
        "0+4:60",
    ),
}


@pytest.mark.parametrize(("document", "notes"), CASES.values(), ids=CASES)
def test_notes(document, notes):
    assert notes_text(score_of(document)) == notes


def test_drum_kit():
    kit = '<useDrumset>1</useDrumset><Channel><program value="48"/></Channel>'
    score = score_of(mscx(measure(chord(38)), instrument=kit))
    assert (score.pitch.tolist(), score.tracks) == ([38], ((0, True, ""),))


def test_programs_follow_channel_switches_and_instrument_changes():
    violin = '<Channel name="arco"><program value="40"/></Channel>'
    violin += '<Channel name="pizzicato"><program value="45"/></Channel>'
    marks = [
        "",
        '<StaffText><channelSwitch voice="0" name="pizzicato"/></StaffText>',
        "<PlayTechAnnotation><playTechType>natural</playTechType></PlayTechAnnotation>",
        "<InstrumentChange><Instrument><instrumentId>strings.viola</instrumentId></Instrument></InstrumentChange>",
    ]
    score = score_of(mscx("".join(measure(mark + chord(60)) for mark in marks), instrument=violin))
    assert (score.program.tolist(), score.warnings) == ([40, 45, 40, 41], ("guessed_program",))


def line(element):
    return f"<Spanner>{element}<next><location><measures>1</measures></location></next></Spanner>"


def test_lines_that_state_their_playback():
    slower = "<GradualTempoChange><tempoChangeFactor>0.5</tempoChangeFactor></GradualTempoChange>"
    softer = "<HairPin><subtype>3</subtype><veloChange>40</veloChange></HairPin>"
    bars = measure("<Tempo><tempo>2</tempo></Tempo>" + line(slower) + line(softer) + chord(60, "half") * 2)
    bars += measure(chord(60)) * 6 + measure("<Tempo><tempo>9</tempo><type>aTempo</type></Tempo>" + chord(60))
    score = score_of(mscx(bars))
    assert score.tempos == ((0, 120), (1, 100), (2, 80), (3, 60), (28, 120))
    assert (score.velocity[:3].tolist(), score.warnings) == ([64, 44, 24], ())


def test_version_2_lines():
    lines = '<HairPin id="1"><subtype>0</subtype></HairPin><Pedal id="2"/>'
    ends = '<endSpanner id="1"/><endSpanner id="2"/><Dynamic><subtype>f</subtype></Dynamic>'
    score = score_of(old(lines + chord(60, "half") * 2, ends + chord(60)))
    assert (score.velocity.tolist(), score.pedals) == ([64, 80, 96], ((0, 0, 4),))


def test_a_dynamic_of_symbols_and_words():
    text = "<text><sym>dynamicSforzando</sym><sym>dynamicForte</sym> subito</text>"
    mark = f"<Dynamic><subtype>other-dynamics</subtype><velocity>100</velocity>{text}</Dynamic>"
    assert score_of(mscx(measure(mark + chord(60, "half") * 2))).velocity.tolist() == [100, 64]


def test_a_capo_moves_the_key():
    marks = "<KeySig><concertKey>1</concertKey></KeySig><Capo><fretPosition>2</fretPosition></Capo>"
    assert score_of(mscx(measure(marks + chord(60)))).keys == ((0, 3, None),)


def test_a_later_instrument_leaves_the_opening_key():
    clarinet = "<transposeDiatonic>-1</transposeDiatonic><transposeChromatic>-2</transposeChromatic>"
    change = f"<InstrumentChange><Instrument>{clarinet}</Instrument></InstrumentChange>"
    key = "<KeySig><accidental>2</accidental></KeySig>"
    document = mscx(measure(chord(60)) + measure(change + key + chord(60)), version="3.02")
    assert score_of(document).keys == ((0, 0, None),)


def test_a_singer_on_an_oboe():
    singer = '<instrumentId>voice.vocals</instrumentId><Channel><program value="68"/></Channel>'
    assert score_of(mscx(measure(chord(60)), instrument=singer)).instruments == ["voices"]


def test_a_jump_in_styled_words():
    text = "<StaffText><text><b>D.C.</b> al <i>Fine</i></text></StaffText>"
    fine = "<Marker><label>fine</label></Marker>"
    assert score_of(mscx(measure(chord(60), marks=fine) + measure(text + chord(62)))).pitch.tolist() == [
        60,
        62,
        60,
    ]


@pytest.mark.parametrize(
    ("key", "fifths"), [("<accidental>1</accidental>", -1), ("<concertKey>1</concertKey>", 1)]
)
def test_header_key_meter_and_tempo(key, fifths):
    frame = "<VBox><Text><style>title</style><text><b>Air</b> in F</text></Text></VBox>"
    marks = f"<KeySig>{key}</KeySig>{time_signature(2, 2)}<Tempo><tempo>1.5</tempo></Tempo>"
    clarinet = "<transposeDiatonic>-1</transposeDiatonic><transposeChromatic>-2</transposeChromatic>"
    composer = '<metaTag name="workTitle">Untitled score</metaTag><metaTag name="composer">Trad.</metaTag>'
    score = score_of(mscx(frame + measure(marks + chord(60)), instrument=clarinet, after=composer))
    assert (score.title, score.composer) == ("Air in F", "Trad.")
    assert (score.keys, score.meters, score.tempos) == (((0, fifths, None),), ((0, 2, 2),), ((0, 90),))


@pytest.mark.parametrize("has_index", [True, False])
def test_the_container_gives_the_score_and_not_a_part(has_index):
    members = {"Excerpts/Flute/Flute.mscx": mscx(measure(chord(72))), "chordlist.xml": "<museScore/>"}
    members["score.mscx"] = mscx(measure(chord(60)))
    if has_index:
        listed = "".join(f'<rootfile full-path="{name}"/>' for name in members)
        members["META-INF/container.xml"] = f"<container><rootfiles>{listed}</rootfiles></container>"
    assert read_bytes(zipped(members), "score.mscz").pitch.tolist() == [60]


def test_a_newer_version_is_refused():
    with pytest.raises(ScoreError, match="MuseScore 5"):
        score_of(mscx(measure(chord(60)), version="5.00"))
