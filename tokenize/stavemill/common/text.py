"""Turning bytes into text."""

import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress

# The encodings in common use. Left to choose among all, chardet takes a short sheet for EBCDIC.
_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256",
    "cp1258", "cp874", "mac-roman", "koi8-r", "iso8859-5", "iso8859-7", "cp932", "euc-jp", "gb18030", "big5", "cp949",
)  # fmt: skip
_SURE_RATIO = 1.2
"""How far chardet's best guess must lead. In a trial on 504 sheets, this cut the wrong guesses from 73 to 10."""


def decode_text(data: bytes, also: tuple[str, ...] = (), among: tuple[str, ...] = _ENCODINGS) -> str:
    """Text that does not say its encoding. Valid UTF-8 is read as that, and a byte-order mark is dropped.

    A guess improves with length, so decode the texts of one file together. `also` names further candidates,
    such as one that the text declares, and `among` replaces the usual ones.
    """
    if data.isascii():  # The same result, without the cost of the call for each of a corpus's texts.
        return data.decode()
    import chardet
    from chardet.registry import lookup_encoding

    candidates = [*among, *filter(lookup_encoding, also)]
    guess = chardet.detect(data, max_bytes=len(data), include_encodings=candidates)
    return data.decode(guess["encoding"] or "utf-8", "replace")


def decode_if_sure(data: bytes, also: tuple[str, ...] = ()) -> str | None:
    """As `decode_text`, but None if another encoding that gives other letters is nearly as likely."""
    with suppress(UnicodeDecodeError):
        return data.decode("utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
    import chardet

    # Plain ASCII cells fit every encoding equally well, and would drown the few that tell them apart.
    sample = b"\n".join(sorted({cell for cell in re.split(rb"[\r\n\t,;]", data) if not cell.isascii()}))
    best, *others = chardet.detect_all(sample, ignore_threshold=True, include_encodings=[*_ENCODINGS, *also])
    close = [guess for guess in others if guess["confidence"] * _SURE_RATIO > best["confidence"]]
    try:
        readings = {data.decode(guess["encoding"] or "utf-8") for guess in (best, *close)}
    except UnicodeDecodeError:
        return None
    return readings.pop() if len(readings) == 1 else None


def as_text(name: str) -> str:
    """A file name as valid Unicode, with any bytes that are not UTF-8 escaped."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
