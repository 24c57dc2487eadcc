"""Tell an ABC file's prose from its music, and spell out the accents in its text."""

import html
import re
import unicodedata
from collections.abc import Container, Iterator

_BLOCK_START = re.compile(r"(?:%%|I:)\s*begin(?:text|ps|svg|ml|js)")
_BLOCK_END = re.compile(r"(?:%%|I:)\s*end(?:text|ps|svg|ml|js)")
_WORD = re.compile(r'"[^"]*"|![^!| ]*!|\+[^+| ]*\+|\[[A-Za-z]:[^\[\]]*\]|([^\W\d_]+)')
_STRAY_LETTER = re.compile(r"[^A-Za-gkuvxyz]")  # k, u and v are usual decorations
_MAY_BE_PROSE = re.compile(r"[h-tw]")
_ACCENTS = {
    "`": "\u0300", "'": "\u0301", "^": "\u0302", "~": "\u0303", '"': "\u0308", "c": "\u0327", "u": "\u0306",
    "v": "\u030c", "H": "\u030b",
}  # fmt: skip
_LETTERS = {
    "ss": "ß", "AE": "Æ", "ae": "æ", "OE": "Œ", "oe": "œ", "AA": "Å", "aa": "å", "/O": "Ø", "/o": "ø",
    "%": "%", "&": "&", "\\": "\\",
}  # fmt: skip
_ESCAPE = re.compile(
    rf"\\(?:u(?P<code>(?![dD][89a-fA-F])[0-9a-fA-F]{{4}})|(?P<whole>{'|'.join(map(re.escape, _LETTERS))})"
    rf"|(?P<accent>[{re.escape(''.join(_ACCENTS))}])(?P<letter>[A-Za-z]))|(?P<entity>&#?\w{{1,8}};)"
)


def music_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line and its number, but for blocks of text or PostScript."""
    in_block = False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if in_block:
            in_block = not _BLOCK_END.match(line)
        elif _BLOCK_START.match(line):
            in_block = True
        else:
            yield number, line


def without_prose(line: str, symbols: Container[str]) -> str:
    """The line less its unquoted words, or nothing if it is a sentence.

    Words give themselves away by letters that mean nothing in music, unless they are among `symbols`.
    """
    if not _MAY_BE_PROSE.search(line):
        return line
    words = [word for word in _WORD.findall(line) if word]
    prose = {
        word
        for word in words
        if sum(letter not in symbols for letter in _STRAY_LETTER.findall(word)) >= max(2, 0.3 * len(word))
    }
    if not prose:
        return line
    share = sum(len(word) for word in words if word in prose) / sum(map(len, words))
    if share >= (0.5 if "|" in line else 0.25):
        return ""
    return _WORD.sub(lambda found: "" if found[1] in prose else found[0], line)


def unescaped(text: str) -> str:
    r"""Text with its accents, which ABC writes as `\'e`, `&eacute;` or `\u00e9`."""
    return unicodedata.normalize("NFC", _ESCAPE.sub(_character, text))


def _character(escape: re.Match[str]) -> str:
    if escape["code"]:
        return chr(int(escape["code"], 16))
    if escape["accent"]:
        return escape["letter"] + _ACCENTS[escape["accent"]]
    return _LETTERS[escape["whole"]] if escape["whole"] else html.unescape(escape["entity"])
