"""Humdrum **kern and MEI, which music21 converts to MusicXML for our reader."""

import html
import io
import re
import warnings
from collections.abc import Container
from contextlib import redirect_stderr
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from stavemill.common.text import decode_text
from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import check_limit
from stavemill.formats.mei_dialect import simplify_mei
from stavemill.formats.xml_scores import read_xml_score
from stavemill.score import Score

MAX_CONVERTED_BYTES = 16 * 2**20
"""music21 takes some seconds for each megabyte."""
_KERN_ENDINGS = re.compile(r"^\*>\[(\S+,)?(\w+),\2\d,", re.MULTILINE)
"""An order of sections such as *>[A,A1,A,A2], which is how **kern writes first and second endings."""
_KERN_REFERENCE = re.compile(r"^!!!.*", re.MULTILINE)
_ENTITY = re.compile(r"&#?\w+;")
_MEI_COPIES = ("*[@copyof]", "{*}mRpt", "{*}mRpt2", "{*}multiRpt", "{*}halfmRpt", "{*}beatRpt")
_WRITTEN_NOTE = re.compile(rb"<(pitch|unpitched)>")


def read_kern(data: bytes, name: str = "") -> Score:
    text = _text(data)
    if not re.search(r"(^|\t)\*\*kern\b", text, re.MULTILINE):
        raise ScoreError(
            "not_a_score", "this file has no **kern spine, so it holds no notes that can be read."
        )
    # Humdrum editions spell accented letters as HTML does.
    text = _KERN_REFERENCE.sub(lambda line: _ENTITY.sub(lambda each: html.unescape(each[0]), line[0]), text)
    score = read_xml_score(_to_musicxml(text, "humdrum"))
    return _warned(score, "endings_not_converted") if _KERN_ENDINGS.search(text) else score


def read_mei(data: bytes, name: str = "") -> Score:
    text = _text(data)
    if "<!ENTITY" in text:
        raise ScoreError("xml_entities", "this XML defines entities. Save it again without them.")
    try:
        root = ElementTree.fromstring(text)
        simplify_mei(root)
        text = ElementTree.tostring(root, "unicode")
    except (ElementTree.ParseError, RecursionError) as error:
        raise ScoreError(
            "not_converted", f"this MEI is not well-formed XML ({error}). Save it again."
        ) from None
    xml = _to_musicxml(text, "mei", {staff.get("n") for staff in root.findall(".//{*}staffDef[@trans.semi]")})
    # music21 finds the title and composer only where MEI 3 keeps them.
    title = _words(root.find(".//{*}fileDesc//{*}title"))
    composers = root.findall(".//{*}persName[@role='composer']") or root.findall(".//{*}composer")
    score = replace(read_xml_score(xml), title=title, composer=_words(next(iter(composers), None)))
    # music21 passes over what it does not know, so its notes are counted against the file's.
    has_copies = any(root.find(f"{{*}}music//{path}") is not None for path in _MEI_COPIES)
    if has_copies or len(_WRITTEN_NOTE.findall(xml)) < len(root.findall("{*}music//{*}note")):
        return _warned(score, "notes_not_converted")
    return score


def _warned(score: Score, warning: str) -> Score:
    return replace(score, warnings=(*score.warnings, warning))


def _words(element: ElementTree.Element | None) -> str | None:
    """The first text in an element. A title's further parts are remarks on the edition."""
    texts = () if element is None else element.itertext()
    return next((" ".join(text.split()) for text in texts if text.strip()), None)


def _text(data: bytes) -> str:
    check_limit(len(data), MAX_CONVERTED_BYTES, "bytes of **kern or MEI")
    return decode_text(data).replace("\r\n", "\n").replace("\r", "\n")


def _to_musicxml(text: str, music21_format: str, transposed_staves: Container[str | None] = ()) -> bytes:
    from music21 import converter, stream
    from music21.musicxml.m21ToXml import GeneralObjectExporter

    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            music: Any = converter.parseData(text, format=music21_format)
            if isinstance(music, stream.Opus):
                raise ScoreError(
                    "several_tunes", "the file holds several pieces. Save each in a file of its own."
                )
            # music21 takes any horn to be in F and any trumpet in B flat, even in a score at sounding pitch.
            for player in music.recurse().getElementsByClass("Instrument"):
                if player.partId not in transposed_staves:
                    player.transposition = None
            exporter = GeneralObjectExporter(music)
            # Or music21 would fill each short bar with rests, pickups among them, and so move the notes.
            exporter.makeNotation = False
            xml = exporter.parse()
    except (ScoreError, MemoryError):
        raise
    except Exception as error:
        raise ScoreError(
            "not_converted",
            f"music21 cannot convert it ({type(error).__name__}: {error!s:.200}). Save it as MusicXML or MIDI.",
        ) from None
    # These stand in for a missing title and composer.
    return re.sub(rb">Music21( Fragment)?<", b"><", xml)
