from pathlib import Path

import pytest

from stavemill.formats.losses import unread_marks
from stavemill.score.score import SourceFile
from tests.formats.midi.files import NOTE, midi_file, text
from tests.formats.own_files import abc_tune, band, song

CASES = Path(__file__).with_name("cases")


@pytest.mark.parametrize(
    ("data", "marks"),
    [
        (band(), ["lyrics", "mix", "pitch bends"]),
        (midi_file(f"00 b00000 00 b00100 00 e00040 00 b0407f {text(5, b'')} {NOTE}"), []),
        (
            midi_file(f"00 b00008 00 b00120 {text(6, b'Verse')} {NOTE}"),
            ["markers", "modulation", "sound banks"],
        ),
        (midi_file(text(1, b"@KMIDI KARAOKE FILE") + NOTE), ["lyrics"]),
        (song(), ["lyrics", "repeat signs"]),
        (song().decode().replace("UTF-8", "UTF-16").encode("utf-16"), ["lyrics", "repeat signs"]),
        (abc_tune(), ["lyrics", "slurs", "grace notes"]),
        (b'X:1\nT:Air (slow)\nK:C\n"C(add9)"(3ABc d2| % {no}\n', []),
        (
            b"**kern\t**text\n*M4/4\t*\n(4c\tla\n4d)\t.\n=:|!\t=:|!\n*-\t*-\n",
            ["lyrics", "slurs", "repeat signs"],
        ),
        ((CASES / "baseline.mscx").read_bytes(), []),
        ((CASES / "grace_notes.mscx").read_bytes(), ["grace notes"]),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_what_a_score_cannot_hold_is_named(data, marks):
    assert unread_marks(SourceFile("mine", data)) == marks
