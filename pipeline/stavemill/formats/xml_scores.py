"""Read a MusicXML or MuseScore file. The contents tell which, and whether it is zipped."""

import re
from contextlib import suppress

from stavemill.common.text import decode_text
from stavemill.formats.containers import unzip_score
from stavemill.formats.errors import ScoreError
from stavemill.formats.musescore.reader import collect_musescore
from stavemill.formats.musicxml.reader import collect_musicxml
from stavemill.formats.notation.perform import perform
from stavemill.formats.xml_tree import Node, parse_xml
from stavemill.score import Score

_OTHER_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,99}encoding\s*=\s*["'](?!(?i:utf))([\w-]*)""")


def read_xml_score(data: bytes) -> Score:
    xml = unzip_score(data) if data.startswith(b"PK") else data
    if not _OTHER_ENCODING.match(xml):
        # The parser reads Unicode itself. Decoding every file first would slow reading by a fifth.
        with suppress(UnicodeDecodeError):
            return _read_document(parse_xml(xml))
    try:
        return _read_document(parse_xml(as_utf8(xml), is_utf8=True))
    except UnicodeDecodeError as error:
        raise ScoreError(
            "malformed_xml", "the XML refers to a character that does not exist. Export the score again."
        ) from error


def as_utf8(xml: bytes | bytearray) -> bytes:
    """The document in UTF-8, whatever its declaration still says."""
    declared = _OTHER_ENCODING.match(xml)
    return decode_text(bytes(xml), also=(declared[1].decode(),) if declared else ()).encode(errors="replace")


def _read_document(document: Node) -> Score:
    root = document.document_element()
    if root.name() in ("score-partwise", "score-timewise"):
        return perform(collect_musicxml(root))
    if root.name() == "museScore":
        return perform(collect_musescore(root))
    raise ScoreError("not_a_score", f"the XML holds <{root.name()[:40]}>, not a MusicXML or MuseScore score.")
