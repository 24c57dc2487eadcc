import pytest

from stavemill.common.text import decode_text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("path,title\na.mid,ARERÊ_Ê_Ê\n", "utf-8"),
        ("path,composer\na.mid,Dvořák\n", "cp1250"),
        ("© 1996 Müller", "latin-1"),
        ("Copyright © 1998 by Midi Music\nPiano\nBass\nDrums", "latin-1"),
        ("Fauré", "utf-8-sig"),
        ("Fauré", "utf-16"),
        ("ピアノ", "shift_jis"),
        ("", "utf-8"),
    ],
)
def test_text_comes_back(text, encoding):
    assert decode_text(text.encode(encoding)) == text
