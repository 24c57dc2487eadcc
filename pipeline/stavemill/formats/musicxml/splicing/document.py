"""Open a MusicXML file for editing, change its elements, and save it in the form in which it came."""

import io
import re
import zipfile
from collections.abc import Iterable
from functools import cache

from pugixml import pugi

from stavemill.formats.containers import ZIP_ERRORS, inflate, main_document, unzip_score
from stavemill.formats.errors import ScoreError
from stavemill.formats.musicxml.reader import make_partwise
from stavemill.formats.xml_scores import as_utf8
from stavemill.formats.xml_tree import Node, nodes_query

# Comments and white space are kept. Escapes such as &eacute; are never decoded, so they are saved as they were.
_VERBATIM = pugi.PARSE_FULL & ~pugi.PARSE_ESCAPES & ~pugi.PARSE_WCONV_ATTRIBUTE | pugi.PARSE_WS_PCDATA
_SAVED = pugi.FORMAT_RAW | pugi.FORMAT_NO_ESCAPES | pugi.FORMAT_NO_DECLARATION
_DECLARED_ENCODING = re.compile(rb"""\A(\s*<\?xml[^>]*?encoding\s*=\s*["'])[^"']*""")
_ZIP_LEVEL = 3
"""The default takes three times as long, for a file that is a third smaller."""
_CHILD_ORDER = {
    "note": "grace cue chord pitch unpitched rest duration tie instrument footnote level voice type dot accidental "
    "time-modification stem notehead notehead-text staff beam notations lyric play listen",
    "score-part": "identification part-link part-name part-name-display part-abbreviation "
    "part-abbreviation-display group score-instrument player midi-device midi-instrument",
}
_RANKS = {tag: {name: rank for rank, name in enumerate(order.split())} for tag, order in _CHILD_ORDER.items()}
_attributes_with_quotes = nodes_query("""//@*[contains(., '"')]""")


def cannot_splice(detail: str) -> ScoreError:
    return ScoreError("cannot_splice", detail)


def document_xml(data: bytes) -> bytes:
    """The XML of a .musicxml or .mxl file, in UTF-8."""
    xml = as_utf8(unzip_score(data) if data.startswith(b"PK") else data)
    return _DECLARED_ENCODING.sub(rb"\1UTF-8", xml, count=1)


def in_same_container(data: bytes, xml: bytes) -> bytes:
    """`xml` as the score of a file like `data`. A zip container keeps its other members, such as images."""
    if not data.startswith(b"PK"):
        return xml
    result = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
            main = main_document(data, old)
            for member in old.infolist():
                content = xml if member.filename == main else inflate(data, member)
                new.writestr(member, content, compresslevel=_ZIP_LEVEL)
    except ZIP_ERRORS as error:
        raise cannot_splice(
            f"a file in the zip container is damaged ({error}). Export the score again."
        ) from error
    return result.getvalue()


class Document:
    """A partwise document. A timewise one is turned into that, which is what notation programs open."""

    def __init__(self, xml: bytes) -> None:
        self._tree = pugi.XMLDocument()
        self._tree.load_buffer(xml, len(xml), _VERBATIM, pugi.ENCODING_UTF8)
        self.root = self._tree.document_element()
        if b"='" in xml:  # every attribute is saved in double quotes
            for found in _attributes_with_quotes(self.root):
                found.attribute().set_value(found.attribute().value().replace('"', "&quot;"))
        if self.root.name() == "score-timewise":
            make_partwise(self.root)
            remove(select(self.root, "measure"))
            remove(node for node in self._tree.children() if node.type() == pugi.NODE_DOCTYPE)
            self.root.set_name("score-partwise")
        self._spare = self.root.append_child("spare")

    def parse(self, xml: str) -> Node:
        """A new element, which is dropped on saving unless it has been moved into the score."""
        encoded = xml.encode()
        self._spare.append_buffer(encoded, len(encoded), pugi.PARSE_MINIMAL, pugi.ENCODING_UTF8)
        return self._spare.last_child()

    def save(self) -> bytes:
        self.root.remove_child(self._spare)
        # The parser drops the line breaks between the declaration, the doctype and the root.
        return b"".join(_printed(node) + b"\n" for node in self._tree.children())


def _printed(node: Node) -> bytes:
    writer = pugi.BytesWriter()
    node.print(writer, "", _SAVED, pugi.ENCODING_UTF8)
    return writer.getvalue()


def remove(nodes: Iterable[Node]) -> None:
    for node in list(nodes):
        node.parent().remove_child(node)


def put(parent: Node, child: Node) -> Node:
    """Move `child` into a <note> or a <score-part>, at the place that the schema gives it."""
    ranks = _RANKS[parent.name()]
    for sibling in parent.children():
        if ranks.get(sibling.name(), -1) > ranks[child.name()]:
            return parent.insert_move_before(child, sibling)
    return parent.append_move(child)


def notations_of(note: Node) -> Node:
    return note.child("notations") or put(note, note.append_child("notations"))


def remove_marks(marks: Iterable[Node]) -> None:
    """Remove elements from inside notes, along with each <notations> or <ornaments> that they leave empty."""
    for mark in list(marks):
        while mark.parent().name() != "note" and len(select(mark.parent(), "*")) == 1:
            mark = mark.parent()
        mark.parent().remove_child(mark)


def select(node: Node, path: str) -> list[Node]:
    """The elements at `path`, in the order of the document."""
    return [found.node() for found in _query(path)(node)]


_query = cache(nodes_query)
