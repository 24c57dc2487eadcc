"""Parse XML with pugixml, and get values out of it in few calls.

A call from Python into the parser costs more than parsing the element did. So the readers fetch all the
fields of an element with one XPath `concat`, and decode each distinct result only once.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from pugixml import pugi

from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_XML_DEPTH, MAX_XML_TAGS, check_limit

Node = Any
"""A pugixml element, or an XPath result that stands for one."""
T = TypeVar("T")

SEPARATOR = "\x1f"
"""XML does not allow this character, so no field holds it."""
_LARGEST_NUMBER = 1e9
_OPTIONS = pugi.PARSE_CDATA | pugi.PARSE_ESCAPES | pugi.PARSE_EMBED_PCDATA | pugi.PARSE_DOCTYPE
_WEB_PAGE = re.compile(rb"(?i)<!doctype html|<html[\s>]")
_is_too_deep = pugi.XPathQuery("/*" * (MAX_XML_DEPTH + 1)).evaluate_boolean


def parse_xml(data: bytes | bytearray, is_utf8: bool = False) -> Node:
    """The document, which owns its elements. pugixml never loads a DTD or an external entity.

    With `is_utf8`, what the document declares as its encoding is passed over.
    """
    if len(data) > MAX_XML_TAGS:
        check_limit(data.count(b"<") + data.count(b"="), MAX_XML_TAGS, "XML tags and attributes")
    encoding = pugi.ENCODING_UTF8 if is_utf8 else pugi.ENCODING_AUTO
    document = pugi.XMLDocument()
    result = document.load_buffer(data, len(data), _OPTIONS, encoding)
    if (not result or document.child("html")) and _WEB_PAGE.search(data[:1000]):
        raise ScoreError("not_a_score", "this is a web page, not a score. Download the score again.")
    if not result:
        raise ScoreError(
            "malformed_xml",
            f"the XML is damaged or cut short at byte {result.offset:,} ({result.description().lower()}). "
            "Export or download the score again.",
        )
    if document.find_child(_defines_entities):
        raise ScoreError(
            "xml_entities", "the XML defines entities, which are not expanded. Export the score again."
        )
    if _is_too_deep(document):
        check_limit(MAX_XML_DEPTH + 1, MAX_XML_DEPTH, "levels of nested XML")
    return document


def _defines_entities(node: Node) -> bool:
    return node.type() == pugi.NODE_DOCTYPE and "<!ENTITY" in node.value()


def string_query(*paths: str) -> Callable[[Node], str]:
    """A function that gives the text at each path from a node, joined by `SEPARATOR`.

    A field such as "step, octave" runs the texts of several paths together.
    """
    joined = f",'{SEPARATOR}',".join(paths)
    return pugi.XPathQuery(f"concat({joined})" if len(paths) > 1 else f"concat({joined},'')").evaluate_string


def split_fields(text: str, count: int) -> list[str]:
    return list(map(str.strip, text.split(SEPARATOR, count - 1)))


def fields_query(*paths: str) -> Callable[[Node], list[str]]:
    """A function that gives the text at each path from a node, or "" where there is none."""
    query = string_query(*paths)
    count = len(paths)
    return lambda node: split_fields(query(node), count)


def number_query(expression: str) -> Callable[[Node], float]:
    return pugi.XPathQuery(expression).evaluate_number


def boolean_query(expression: str) -> Callable[[Node], bool]:
    return pugi.XPathQuery(expression).evaluate_boolean


def nodes_query(path: str) -> Callable[[Node], list[Node]]:
    """A function that gives the nodes at `path`, in the order of the document."""
    query = pugi.XPathQuery(path).evaluate_node_set

    def nodes(context: Node) -> list[Node]:
        found = query(context)
        if "|" in path:
            found.sort()
        return found[:]

    return nodes


def node_set_query(path: str) -> Callable[[Node], Any]:
    """Like `nodes_query` for one path, but with no Python call around it. Slice the result to get the nodes."""
    return pugi.XPathQuery(path).evaluate_node_set


def rich_text_query(path: str) -> Callable[[Node], str]:
    """A function that gives all the text at `path`, inside its markup too.

    XPath's own string value leaves that out when the parser embeds text in its elements.
    """
    pieces = nodes_query(f"({path})[1]/descendant-or-self::node()[not(self::sym)]")
    return lambda node: "".join([piece.node().value() for piece in pieces(node)])


class Memo(dict[str, T]):
    """A bounded cache of a pure function. Unlike `lru_cache`, a hit is a plain dictionary lookup."""

    def __init__(self, decode: Callable[[str], T]) -> None:
        self.decode = decode

    def __missing__(self, key: str) -> T:
        value = self.decode(key)
        if len(self) >= 10_000:
            self.clear()
        if len(key) < 200:
            self[key] = value
        return value


def number(text: str, what: str, default: float = 0.0) -> float:
    """The number that `text` spells, or `default` if it is empty."""
    if not text:
        return default
    try:
        value = float(text)
    except ValueError:
        value = float("nan")
    if not abs(value) <= _LARGEST_NUMBER:
        raise bad_value(text, what)
    return value


def bounded(text: str, what: str, low: int, high: int, default: int = 0) -> int:
    value = round(number(text, what, default))
    if text and not low <= value <= high:
        raise bad_value(text, what)
    return value


def bad_value(text: str, what: str) -> ScoreError:
    return ScoreError("malformed_score", f"{text[:40]!r} is not a valid {what}. Export the score again.")
