"""Short ways to write MusicXML and MuseScore documents in tests."""

import io
import re
import zipfile
from fractions import Fraction

from stavemill.formats import read_bytes

PIANO = '<midi-instrument id="I"><midi-program>1</midi-program></midi-instrument>'


def meter(beats=4, beat_type=4):
    return f"<time><beats>{beats}</beats><beat-type>{beat_type}</beat-type></time>"


def attributes(content):
    return f"<attributes>{content}</attributes>"


def note(name, duration=4, extra="", before=""):
    """A MusicXML note such as "C4" or "F#3", or "r" for a rest."""
    if name == "r":
        return f"<note><rest/><duration>{duration}</duration>{extra}</note>"
    step, accidental, octave = re.fullmatch(r"([A-G])([#b]?)(\d)", name).groups()
    alter = {"": "", "#": "<alter>1</alter>", "b": "<alter>-1</alter>"}[accidental]
    pitch = f"<pitch><step>{step}</step>{alter}<octave>{octave}</octave></pitch>"
    return f"<note>{before}{pitch}<duration>{duration}</duration>{extra}</note>"


def backup(duration):
    return f"<backup><duration>{duration}</duration></backup>"


def words(text, sound=""):
    sound = f"<sound {sound}/>" if sound else ""
    return f"<direction><direction-type><words>{text}</words></direction-type>{sound}</direction>"


def musicxml(*parts, divisions=1, setup=None, instrument=PIANO, name="", header=""):
    """Each part is a list of its bars' contents, or of (number, contents)."""
    first = attributes(f"<divisions>{divisions}</divisions>{meter() if setup is None else setup}")
    listed, bodies = "", ""
    for index, bars in enumerate(parts):
        listed += f'<score-part id="P{index}"><part-name>{name}</part-name>{instrument}</score-part>'
        numbered = [bar if isinstance(bar, tuple) else (number, bar) for number, bar in enumerate(bars, 1)]
        measures = "".join(
            f'<measure number="{number}">{"" if position else first}{bar}</measure>'
            for position, (number, bar) in enumerate(numbered)
        )
        bodies += f'<part id="P{index}">{measures}</part>'
    return f"<score-partwise>{header}<part-list>{listed}</part-list>{bodies}</score-partwise>".encode()


def chord(pitch, value="whole", extra="", in_note=""):
    content = f"<durationType>{value}</durationType><Note>{in_note}<pitch>{pitch}</pitch></Note>"
    return f"<Chord>{extra}{content}</Chord>"


def measure(*voices, marks="", attribute=""):
    return f"<Measure {attribute}>{marks}{''.join(f'<voice>{voice}</voice>' for voice in voices)}</Measure>"


def mscx(
    *staves, version="4.20", instrument='<Channel><program value="0"/></Channel>', setups=None, after=""
):
    """One part. Each staff is the text of its bars."""
    setups = "".join(f"<Staff>{setup}</Staff>" for setup in setups or [""] * len(staves))
    bodies = "".join(f'<Staff id="{number}">{bars}</Staff>' for number, bars in enumerate(staves, 1))
    content = f"<Part>{setups}<Instrument>{instrument}</Instrument></Part>{bodies}{after}"
    content = content if version < "2" else f"<Score><Division>480</Division>{content}</Score>"
    return f'<museScore version="{version}">{content}</museScore>'.encode()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def score_of(document):
    return read_bytes(document, "score.xml")


def notes_text(score):
    """Notes as "onset+duration:pitch" in quarter notes, with spaces between."""
    return " ".join(
        f"{Fraction(onset, score.resolution)}+{Fraction(duration, score.resolution)}:{pitch}"
        for onset, duration, pitch in sorted(
            zip(score.onset.tolist(), score.duration.tolist(), score.pitch.tolist(), strict=True)
        )
    )
