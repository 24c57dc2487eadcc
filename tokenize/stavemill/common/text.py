"""Turning bytes into text."""


def decode_text(data: bytes) -> str:
    """Text that does not say its encoding. Valid UTF-8 is always read as that, and a byte-order mark is dropped.

    A guess improves with length, so decode the texts of one file together.
    """
    from bs4 import UnicodeDammit

    # An empty bytes object would make it log a warning.
    return UnicodeDammit(data or "", user_encodings=["utf-8"]).unicode_markup or ""  # type: ignore[arg-type]
