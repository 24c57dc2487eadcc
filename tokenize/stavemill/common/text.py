"""Turning bytes into text."""

import os

# The encodings in common use. Left to choose among all, chardet takes a short sheet for EBCDIC.
_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256",
    "cp1258", "cp874", "mac-roman", "koi8-r", "iso8859-5", "iso8859-7", "cp932", "euc-jp", "gb18030", "big5", "cp949",
)  # fmt: skip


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


def as_text(name: str) -> str:
    """A file name as valid Unicode, with any bytes that are not UTF-8 escaped."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
