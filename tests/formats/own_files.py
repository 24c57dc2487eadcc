"""Short files with more in them than a `Score` holds."""

from tests.formats.midi.files import midi_file, text


def band():
    """Eight bars of a violin with lyrics and a bend, over a quiet piano on the fifth channel."""
    tune = " ".join(
        f"{text(5, b'la')} 00 92{60 + beat % 8:02x}50 60 82{60 + beat % 8:02x}00" for beat in range(32)
    )
    bass = "00 943040 8300 843000 " * 8
    return midi_file("00 c228 00 e20048 00 b20a10" + tune, "00 b40728" + bass)


def song():
    """Six written bars, of which the first two are repeated. The third changes key."""
    measures = []
    for number, step in enumerate("CDEFGA", 1):
        opening = {
            1: "<attributes><divisions>1</divisions><key><fifths>0</fifths></key><time><beats>4</beats>"
            "<beat-type>4</beat-type></time><clef><sign>C</sign><line>3</line></clef></attributes>"
            "<harmony><root><root-step>A</root-step></root><kind>minor</kind></harmony>",
            3: "<attributes><key><fifths>-1</fifths></key></attributes>",
        }.get(number, "")
        note = (
            f"<note><pitch><step>{step}</step><octave>4</octave></pitch><duration>2</duration><type>half</type>"
            f"<lyric><text>word{number}</text></lyric></note>"
        )
        repeat = '<barline location="right"><repeat direction="backward"/></barline>' * (number == 2)
        measures.append(f'<measure number="{number}">{opening}{note * 2}{repeat}</measure>')
    return (
        '<?xml version="1.0" encoding="UTF-8"?><score-partwise version="3.1"><part-list><score-part id="P1">'
        f'<part-name>Violin</part-name></score-part></part-list><part id="P1">{"".join(measures)}</part>'
        "</score-partwise>"
    ).encode()


def abc_tune():
    return b'X:1\nT:Reel\nM:4/4\nL:1/4\nK:C\nV:1 name="Fiddle"\n"Am"(AB)cd|"G"{a}GABc|"C"cdec|"Am"A4|\nw:la la la\n'
