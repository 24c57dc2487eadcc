import pytest
from hypothesis import given
from hypothesis import strategies as st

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


@pytest.mark.parametrize("n_rows", [1, 4, 40])
@pytest.mark.parametrize("delimiter", ",;")
def test_a_sheet_with_one_accented_name_in_every_row(n_rows, delimiter):
    rows = [
        ("path", "split", "composer", "year"),
        *((f"{n}.mid", "train", "Dvořák", "1893") for n in range(n_rows)),
    ]
    sheet = "".join(f"{delimiter.join(row)}\n" for row in rows)
    assert decode_text(sheet.encode("cp1250")) == sheet


@given(st.sampled_from(["", "<?xml version='1.0' encoding='cp1251'?>", "\0" * 9, "a," * 150_000]), st.text())
def test_valid_utf_8_is_read_as_that(start, rest):
    text = f"{start}é{rest}"
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize(("declared", "encoding"), [("ISO-8859-2", "iso8859-2"), ("no-such-thing", "utf-8")])
def test_a_declared_encoding_is_heeded_if_it_exists(declared, encoding):
    text = f'<?xml version="1.0" encoding="{declared}"?><a>Święta</a>'
    assert decode_text(text.encode(encoding), also=(declared,)) == text
