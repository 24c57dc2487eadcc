"""Turning bytes into text."""

import os


def decode_text(data: bytes) -> str:
    """Text that does not say its encoding. Valid UTF-8 is always read as that, and a byte-order mark is dropped.

    A guess improves with length, so decode the texts of one file together.
    """
    from bs4 import UnicodeDammit

    # An empty bytes object would make it log a warning.
    return UnicodeDammit(data or "", user_encodings=["utf-8"]).unicode_markup or ""  # type: ignore[arg-type]


def as_text(name: str) -> str:
    """A file's name as valid text, which on a disk it need not be. Bytes that are not UTF-8 are escaped."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
