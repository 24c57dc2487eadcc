"""Turning bytes into text."""

import logging
import os

# When one of these is guessed, the text is nearly always Windows-1252: in Lakh, a © is enough to suggest them.
_RARE = ("iso8859-3", "iso8859-4", "iso8859-10", "iso8859-14", "iso8859-16", "cp720", "cp737", "koi8-t")
_DOS = ("cp437", "cp850", "cp852")

# Its warning of a byte that it had to replace names no file, and would be printed amid a command's output.
logging.getLogger("bs4").addHandler(logging.NullHandler())


def decode_text(data: bytes, may_be_dos: bool = False) -> str:
    """Text that does not say its encoding. Valid UTF-8 is always read as that, and a byte-order mark is dropped.

    A guess improves with length, so decode the texts of one file together.
    """
    if data.isascii():  # The same result, without the cost of the call for each of a corpus's texts.
        return data.decode()
    from bs4 import UnicodeDammit

    unlikely = _RARE if may_be_dos else _RARE + _DOS
    return UnicodeDammit(data, user_encodings=["utf-8"], exclude_encodings=unlikely).unicode_markup or ""


def as_text(name: str) -> str:
    """A file's name as valid text, which on a disk it need not be. Bytes that are not UTF-8 are escaped."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
