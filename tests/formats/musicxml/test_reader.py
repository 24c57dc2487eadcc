"""What exporters really write, beyond the traps in cases/."""

import pytest

from tests.formats.notation.builders import (
    attributes,
    backup,
    meter,
    musicxml,
    note,
    notes_text,
    score_of,
    words,
)

START, STOP = '<tie type="start"/>', '<tie type="stop"/>'
TAB = '<clef number="2"><sign>TAB</sign></clef>'


def tuplet(value, actual, normal):
    ratio = f"<actual-notes>{actual}</actual-notes><normal-notes>{normal}</normal-notes>"
    return f"<type>{value}</type><time-modification>{ratio}</time-modification>"


def voice(number):
    return f"<voice>{number}</voice>"


def staff(number):
    return f"<staff>{number}</staff>"


def transpose(chromatic, extra="", attribute=""):
    return attributes(f"<transpose {attribute}><chromatic>{chromatic}</chromatic>{extra}</transpose>")


def bar_repeat(kind, n_bars=""):
    return attributes(
        f'<measure-style><measure-repeat type="{kind}">{n_bars}</measure-repeat></measure-style>'
    )


def unpitched(step, octave):
    place = f"<display-step>{step}</display-step><display-octave>{octave}</display-octave>"
    return f"<note><unpitched>{place}</unpitched><duration>2</duration></note>"


def repeated(bars):
    start = '<barline location="left"><repeat direction="forward"/></barline>'
    return [start + bars[0], *bars[1:-1], bars[-1] + '<barline><repeat direction="backward"/></barline>']


def triplet(*durations):
    return "".join(note("C4", duration, tuplet("eighth", 3, 2)) for duration in durations)


TRIPLET = "0+1/3:60 1/3+1/3:60 2/3+1/3:60"
CASES = {
    "tie in notations only": (
        musicxml(
            [
                note("C4", 2, '<notations><tied type="start"/></notations>')
                + note("C4", 2, '<notations><tied type="stop"/></notations>')
            ]
        ),
        "0+4:60",
        None,
    ),
    "tie to another spelling": (musicxml([note("C#4", 4, START), note("Db4", 4, STOP)]), "0+8:61", None),
    "tie into another voice": (
        musicxml([note("C4", 4, START + voice(1)), note("C4", 4, STOP + voice(2))]),
        "0+8:60",
        None,
    ),
    "unison ties stay in their voices": (
        musicxml(
            [
                note("C4", 4, START + voice(1)) + backup(2) + note("C4", 2, START + voice(2)),
                note("C4", 1, STOP + voice(1)) + backup(1) + note("C4", 4, STOP + voice(2)),
            ]
        ),
        "0+5:60 2+6:60",
        None,
    ),
    "ties stay in their parts": (
        musicxml([note("C4", 4, START), note("r")], [note("r"), note("C4", 4, STOP)]),
        "0+4:60 4+4:60",
        None,
    ),
    "tie with no stop": (musicxml([note("C4", 4, START), note("C4")]), "0+8:60", "loose_tie"),
    "tie over a gap": (
        musicxml([note("C4", 1, START) + note("E4", 1) + note("C4", 2, STOP)]),
        "0+4:60 1+1:64",
        "loose_tie",
    ),
    "tie to nothing": (
        musicxml([note("C4", 4, START), note("D4"), note("C4")]),
        "0+4:60 4+4:62 8+4:60",
        None,
    ),
    "tie out of a repeat": (
        musicxml([*repeated([note("C4"), note("C4", 4, START)]), note("C4", 4, STOP)]),
        "0+4:60 4+4:60 8+4:60 12+8:60",
        None,
    ),
    "tie on the second pass only": (
        musicxml(repeated([note("C4", 4, '<tie type="start" time-only="2"/>'), note("C4", 4, STOP)])),
        "0+4:60 4+4:60 8+8:60",
        None,
    ),
    "tie from a grace note": (
        musicxml([note("C4", "", START, before="<grace/>") + note("C4", 4, STOP)]),
        "0+4:60",
        None,
    ),
    "octave transposition": (
        musicxml([transpose(-2, "<octave-change>-1</octave-change>") + note("D5")]),
        "0+4:60",
        None,
    ),
    "transposition changes in a repeat": (
        musicxml(repeated([transpose(-2) + note("D4"), transpose(-3) + note("D4")])),
        "0+4:60 4+4:59 8+4:60 12+4:59",
        None,
    ),
    "one staff transposes": (
        musicxml([transpose(-12, attribute='number="2"') + note("C4") + backup(4) + note("C4", 4, staff(2))]),
        "0+4:48 0+4:60",
        None,
    ),
    "doubled an octave down": (musicxml([transpose(0, "<double/>") + note("C4")]), "0+4:48 0+4:60", None),
    "rounded triplet": (
        musicxml([triplet(85, 85, 86) + note("D4", 768)], divisions=256),
        f"{TRIPLET} 1+3:62",
        "rounded_tuplet",
    ),
    "triplet rounded short, then a backup": (
        musicxml(
            [triplet(85, 85, 85) + note("D4", 768) + backup(768) + note("E4", 768), note("F4", 1024)],
            divisions=256,
        ),
        f"{TRIPLET} 1+3:62 1+3:64 4+4:65",
        "rounded_tuplet",
    ),
    "triplet corrected by a forward": (
        musicxml(
            [triplet(85, 85, 85) + "<forward><duration>1</duration></forward>" + note("D4", 768)],
            divisions=256,
        ),
        f"{TRIPLET} 1+3:62",
        "rounded_tuplet",
    ),
    "triplet at coarse divisions": (
        musicxml([triplet(1, 1, 2) + note("D4", 12)], divisions=4),
        f"{TRIPLET} 1+3:62",
        "rounded_tuplet",
    ),
    "overfull bar": (
        musicxml([note("C4", 5), note("D4")], [note("E4"), note("F4")]),
        "0+4:64 0+5:60 5+4:62 5+4:65",
        "overfull_bar",
    ),
    "one part stops early": (
        musicxml([note("C4"), note("C4", 2), note("D4")], [note("r"), note("r"), note("r")]),
        "0+4:60 4+2:60 8+4:62",
        None,
    ),
    "empty bar": (musicxml([note("C4", 3), "", note("D4", 3)], setup=meter(3)), "0+3:60 6+3:62", None),
    "whole rest in three-four": (
        musicxml([note("C4", 3), note("r", 4, "<type>whole</type>"), note("D4", 3)], setup=meter(3)),
        "0+3:60 6+3:62",
        None,
    ),
    "bar rest beside a pickup": (
        musicxml([note("C4", 1), note("D4")], [note("r"), note("E4")]),
        "0+1:60 1+4:62 1+4:64",
        None,
    ),
    "backup past the bar line": (
        musicxml([note("C4"), note("D4") + backup(9) + note("E4")]),
        "0+4:60 4+4:62 4+4:64",
        None,
    ),
    "part leaves out a bar": (
        musicxml([note("C4")] * 3, [(1, note("E4")), (3, note("G4"))]),
        "0+4:60 0+4:64 4+4:60 8+4:60 8+4:67",
        "missing_bars",
    ),
    "bar repeats over empty bars": (
        musicxml(
            [note("C4"), bar_repeat("start", 1) + note("r"), "", bar_repeat("stop") + note("r"), note("D4")]
        ),
        "0+4:60 4+4:60 8+4:60 16+4:62",
        "bar_repeat_filled",
    ),
    "two-bar repeat": (
        musicxml([note("C4"), note("D4"), bar_repeat("start", 2), ""]),
        "0+4:60 4+4:62 8+4:60 12+4:62",
        "bar_repeat_filled",
    ),
    "unmarked tablature doubles": (
        musicxml([attributes(TAB) + note("C3") + backup(4) + note("C3", 4, staff(2))]),
        "0+4:48",
        "tablature_doubles_staff",
    ),
    "tablature part doubles": (
        musicxml([note("C3")], [attributes("<clef><sign>TAB</sign></clef>") + note("C3")]),
        "0+4:48",
        "tablature_doubles_staff",
    ),
    "tablature with its own music": (
        musicxml([attributes(TAB) + note("C3") + backup(4) + note("G3", 4, staff(2))]),
        "0+4:48 0+4:55",
        None,
    ),
    "slashes": (
        musicxml([note("B4", 2, "<stem>none</stem><notehead>slash</notehead>") + note("C4", 2)]),
        "2+2:60",
        "slash_notes",
    ),
    "quarter tone": (
        musicxml([note("C#4")]).replace(b"<alter>1", b"<alter>0.5"),
        "0+4:60",
        "microtones",
    ),
    "no duration": (musicxml([note("C4", "", "<type>half</type><dot/>")]), "0+3:60", "missing_duration"),
    "above the keyboard": (musicxml([note("B9", 2) + note("C4", 2)]), "2+2:60", "pitch_out_of_range"),
    "space around values": (
        musicxml([note("C4", " 4\n")]).replace(b"<step>C", b"<step>\n C "),
        "0+4:60",
        None,
    ),
    "another exporter's release is only a hint": (
        musicxml([note("C4").replace("<note>", '<note release="-2">')]),
        "0+4:60",
        None,
    ),
}


@pytest.mark.parametrize(("document", "notes", "warning"), CASES.values(), ids=CASES)
def test_notes_and_warnings(document, notes, warning):
    score = score_of(document)
    assert notes_text(score) == notes
    assert score.warnings == ((warning,) if warning else ())


def test_times_that_share_no_resolution_are_rounded():
    primes = (17, 19, 23, 29, 31, 37)
    score = score_of(
        musicxml([attributes(f"<divisions>{n}</divisions>") + note("C4", n + 1) for n in primes])
    )
    assert score.warnings == ("rounded_times",)
    assert score.duration / score.resolution == pytest.approx([1 + 1 / n for n in primes], abs=1e-5)


@pytest.mark.parametrize(
    ("instrument", "name", "program", "warning"),
    [
        ("<instrument-sound>strings.cello</instrument-sound>", "Violin", 42, "guessed_program"),
        ("<instrument-name>Oboe</instrument-name>", "Violin", 68, "guessed_program"),
        ("", "Violin II", 40, "guessed_program"),
        ("", "MusicXML Part", 0, "unknown_instrument"),
    ],
)
def test_missing_program(instrument, name, program, warning):
    listed = f'<score-instrument id="I">{instrument}</score-instrument>'
    score = score_of(musicxml([note("C4")], instrument=listed, name=name))
    assert (score.tracks, score.warnings) == (((program, False, name),), (warning,))


@pytest.mark.parametrize(("name", "keys"), [("Drums", [36, 38]), ("Triangle", [81, 81])])
def test_drums_without_keys(name, keys):
    score = score_of(musicxml([unpitched("F", 4) + unpitched("C", 5)], instrument="", name=name))
    assert (score.pitch.tolist(), score.tracks, score.warnings) == (
        keys,
        ((0, True, name),),
        ("guessed_drum",),
    )


@pytest.mark.parametrize(("name", "sound"), [("Flute", 73), ("Kit", 128)])
def test_channel_ten_is_drums_unless_the_name_says_otherwise(name, sound):
    listed = '<midi-instrument id="I"><midi-channel>10</midi-channel>'
    listed += "<midi-program>74</midi-program></midi-instrument>"
    assert score_of(musicxml([note("C2")], instrument=listed, name=name)).sound.tolist() == [sound]


def test_keys_sound_at_concert_pitch():
    interval = "<transpose><diatonic>-1</diatonic><chromatic>-2</chromatic></transpose>"
    assert score_of(musicxml([note("D4")], setup=f"<key><fifths>1</fifths></key>{interval}")).keys == (
        (0, -1, None),
    )


def test_meters_tempos_and_dynamics():
    mark = (
        "<metronome><beat-unit>quarter</beat-unit><beat-unit-dot/><per-minute>c. 60</per-minute></metronome>"
    )
    bar = f"<direction><direction-type>{mark}</direction-type></direction>"
    bar += note("C4", 3) + words("f", 'dynamics="100"') + note("D4", 2)
    score = score_of(musicxml([bar], divisions=2, setup=meter("3+2", 8)))
    assert (score.meters, score.tempos, score.velocity.tolist()) == (((0, 5, 8),), ((0, 90),), [64, 90])


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("UTF-8", "Étude"),
        ("UTF-16", "Étude"),
        ("UTF-32", "Étude"),
        ("windows-1252", "“Œuvre”"),
        ("Shift_JIS", "練習曲"),
        ("GB2312", "练习曲"),
        ("KOI8-R", "Этюд"),
    ],
)
def test_declared_encodings(encoding, title):
    credit = '<identification><creator type="composer">A &amp; B</creator></identification>'
    text = musicxml([note("C4")], header=f"<movement-title>{title}</movement-title>{credit}").decode()
    score = score_of(f'<?xml version="1.0" encoding="{encoding}"?>{text}'.encode(encoding))
    assert (score.title, score.composer, len(score)) == (title, "A & B", 1)


@pytest.mark.parametrize(("attribute", "tick"), [('sound="yes"', 3), ("", 0)])
def test_an_offset_moves_a_tempo_only_if_it_is_heard(attribute, tick):
    tempo = words("", 'tempo="60"').replace("<sound", f"<offset {attribute}>6</offset><sound")
    assert score_of(musicxml([tempo + note("C4", 8)], divisions=2)).tempos == ((tick, 60),)


def test_the_key_is_that_of_a_part_in_c():
    in_f = "<transpose><diatonic>-4</diatonic><chromatic>-7</chromatic></transpose>"
    horn = attributes(f"<key><fifths>0</fifths></key>{in_f}") + note("C4")
    violin = attributes("<key><fifths>-4</fifths></key>") + note("C4")
    assert score_of(musicxml([horn], [violin])).keys == ((0, -4, None),)


def test_text_that_is_not_the_utf_8_that_it_claims_to_be():
    title = "Après un rêve, mélodie"
    text = musicxml([note("C4")], header=f"<movement-title>{title}</movement-title>").decode()
    assert score_of(f'<?xml version="1.0" encoding="UTF-8"?>{text}'.encode("latin-1")).title == title


def test_velocities_and_dynamics_on_notes():
    marked = note("D4", 1, "<notations><dynamics><ff/></dynamics></notations>")
    exact = note("E4", 1).replace("<note>", '<note dynamics="50">')
    grace = note("B3", "", before="<grace/>")
    bar = grace + note("C4", 1) + marked + exact + note("F4", 1)
    assert score_of(musicxml([bar])).velocity.tolist() == [64, 112, 45, 112]


def test_a_sforzando_with_a_playback_value_is_still_for_one_note():
    mark = '<direction><direction-type><dynamics><sf/></dynamics></direction-type><sound dynamics="100"/></direction>'
    assert score_of(musicxml([mark + note("C4", 2) * 2])).velocity.tolist() == [90, 64]


def listed(program, sound_id=""):
    named = f'<score-instrument id="I"><instrument-sound>{sound_id}</instrument-sound></score-instrument>'
    return f'{named}<midi-instrument id="I"><midi-program>{program + 1}</midi-program></midi-instrument>'


@pytest.mark.parametrize(
    ("program", "bars", "programs"),
    [
        (40, ['<sound pizzicato="yes"/>' + note("C4"), '<sound pizzicato="no"/>' + note("C4")], [45, 40]),
        (40, [note("C4").replace("<note>", '<note pizzicato="yes">'), note("C4")], [45, 40]),
        (56, [note("C4"), "<sound><play><mute>straight</mute></play></sound>" + note("C4")], [56, 59]),
    ],
)
def test_ways_of_playing_that_are_marked_for_playback(program, bars, programs):
    assert score_of(musicxml(bars, instrument=listed(program))).program.tolist() == programs


@pytest.mark.parametrize(
    ("instrument", "name", "lyric", "program", "warnings"),
    [
        (listed(70, "voice.bass"), "", "", 52, ()),
        (listed(53, "voice.alto"), "", "", 53, ()),
        (listed(68), "Soprano", "<lyric/>", 52, ("guessed_voice",)),
        (listed(33), "Bass", "", 33, ()),
        (listed(68, "wind.reed.oboe"), "Voice", "<lyric/>", 68, ()),
        (listed(0), "Piano", "<lyric/>", 0, ()),
    ],
)
def test_singers(instrument, name, lyric, program, warnings):
    score = score_of(musicxml([note("C4", 4, lyric)], instrument=instrument, name=name))
    assert (score.program.tolist(), score.warnings) == ([program], warnings)


def pedal(kind):
    return f'<direction><direction-type><pedal type="{kind}"/></direction-type></direction>'


@pytest.mark.parametrize(
    ("marks", "presses", "warnings"),
    [
        ([pedal("start"), pedal("change"), pedal("discontinue")], [(0, 1), (1, 2)], ()),
        ([pedal("start"), "", pedal("start")], [(0, 2), (2, 3)], ("unreleased_pedal",)),
        (['<sound damper-pedal="yes"/>', '<sound damper-pedal="10"/>'], [(0, 1)], ()),
    ],
)
def test_pedal(marks, presses, warnings):
    score = score_of(musicxml([mark + note("C4", 1) for mark in [*marks, ""]]))
    assert ([pedal[1:] for pedal in score.pedals], score.warnings) == (presses, warnings)


def test_staves_that_are_not_played():
    def typed(kind):
        return attributes(f"<staff-details><staff-type>{kind}</staff-type></staff-details>")

    other = [typed("editorial") + note("E4"), typed("regular") + note("F4"), typed("cue") + note("G4")]
    assert notes_text(score_of(musicxml([note("C4")] * 3, other))) == "0+4:60 4+4:60 4+4:65 8+4:60"
    assert notes_text(score_of(musicxml([typed("ossia") + note("E4")]))) == "0+4:64"


def test_a_backup_after_a_negative_duration():
    bar = triplet(2, 2, -3) + note("D4", 18) + backup(19) + note("E4", 24)
    assert (
        notes_text(score_of(musicxml([bar], divisions=6))) == "0+1/3:60 0+4:64 1/3+1/3:60 2/3+1/3:60 1+3:62"
    )


def test_a_note_of_no_length_leaves_the_others_their_velocities():
    bar = "".join(
        note(name, duration).replace("<note>", f'<note dynamics="{percent}">')
        for name, duration, percent in (("C4", 2, 100), ("E4", 0, 80), ("D4", 2, 50))
    )
    assert score_of(musicxml([bar])).velocity.tolist() == [90, 45]
