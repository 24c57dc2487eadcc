"""Tell a score's format from its contents, since files are often renamed."""

import re

from stavemill.formats.midi.chunks import find_header, is_riff_midi

HEAD_BYTES = 4096
_ZIP = b"PK\x03\x04"
_BYTE_ORDER_MARK_AND_SPACE = b"\xef\xbb\xbf\xfe\xff \t\r\n"
_XML_ROOT = re.compile(rb"<(score-partwise|score-timewise|museScore|mei)[\s>]")
_MUSPY_FIELDS = (re.compile(rb'"resolution"\s*:\s*\d'), re.compile(rb'"(schema_version|tempos|tracks)"\s*:'))
_KERN_START = re.compile(rb"(?:!![^\r\n]*+\s++)*(?:\*\*\S++\t++)*?\*\*kern\s")
_ABC_START = re.compile(rb"%abc|(?:(?:%|[A-WYZ]:)[^\r\n]*+\s++)*X:")
_ABC_FIELDS = (re.compile(rb"(?:^|[\r\n])[ \t]*X:"), re.compile(rb"[\r\n][ \t]*K:"))


def sniff(head: bytes) -> str | None:
    """The usual suffix of the score that starts with these bytes, or None for any other kind of file."""
    head = head[:HEAD_BYTES]
    text = _as_ascii(head)
    if head.startswith(_ZIP):
        if b"score_style.mss" in head:
            return ".mscz"
        # An EPUB book has the same index as a score.
        if b"vnd.recordare.musicxml" in head or (b"META-INF/container.xml" in head and b"epub" not in head):
            return ".mscz" if b".mscx" in head else ".mxl"
        return None
    if is_riff_midi(head) or find_header(head) >= 0:
        return ".mid"
    if text.startswith(b"<") and (root := _XML_ROOT.search(text)):
        return {b"museScore": ".mscx", b"mei": ".mei"}.get(root[1], ".musicxml")
    if _KERN_START.match(text):
        return ".krn"
    if text.startswith(b"{") and all(field.search(text) for field in _MUSPY_FIELDS):
        return ".json"
    if _ABC_START.match(text) and all(field.search(text) for field in _ABC_FIELDS):
        return ".abc"
    return None


def likely_suffix(data: bytes) -> str | None:
    """As `sniff`, for a file that is said to be a score. Less is then enough to choose its reader."""
    if suffix := sniff(data):
        return suffix
    if data.startswith(_ZIP):
        return ".mxl"
    text = _as_ascii(data[: 16 * HEAD_BYTES])
    if text.startswith(b"<") and (root := _XML_ROOT.search(text)) and root[1] == b"mei":
        return ".mei"
    if all(field.search(text) for field in _ABC_FIELDS):
        return ".abc"
    return {b"<": ".musicxml", b"{": ".json"}.get(text[:1])


def _as_ascii(head: bytes) -> bytes:
    """Without its zero bytes, UTF-16 spells markup as ASCII does."""
    return head.replace(b"\0", b"").lstrip(_BYTE_ORDER_MARK_AND_SPACE)
