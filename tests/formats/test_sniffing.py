import io
import zipfile
from pathlib import Path

import pytest

from stavemill.formats import ScoreError, read_bytes, to_midi, to_musicxml, to_muspy_json
from stavemill.formats.sniffing import sniff
from tests.formats.made_scores import melody

CASES = Path(__file__).parent / "cases"
TUNE = melody(1, [1, 1], [60, 62])
MSCX = (CASES / "baseline.mscx").read_bytes()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


SCORES = [
    (".mid", to_midi(TUNE)),
    (".mid", b"RIFF\0\0\0\0RMIDdata\0\0\0\0" + to_midi(TUNE)),
    (".json", b"\xef\xbb\xbf\n" + to_muspy_json(TUNE)),
    (".musicxml", to_musicxml(TUNE)),
    (".musicxml", to_musicxml(TUNE).decode().replace("UTF-8", "UTF-16").encode("utf-16")),
    (".mscx", MSCX),
    (".mscz", zipped({"META-INF/container.xml": "<container/>", "a.mscx": MSCX})),
    (".mxl", (CASES / "mxl_utf16.mxl").read_bytes()),
    (".abc", b"% A reel\r\n\r\nX:1\r\nK:C\r\nCD"),
]


@pytest.mark.parametrize(("suffix", "data"), SCORES, ids=[suffix for suffix, _ in SCORES])
def test_the_contents_decide_whatever_the_suffix(suffix, data):
    assert sniff(data) == suffix
    pitches = read_bytes(data, "a" + suffix).pitch.tolist()
    for name in ("a.mid", "a.RMI", "a.json", "a.xml", "a.mscz", "a.abc", "a.txt", "a"):
        assert read_bytes(data, name).pitch.tolist() == pitches != []


@pytest.mark.parametrize(
    "data",
    [
        b"# Tunes\nA file starts with MThd, or like this:\nX:1\nK:C\n",
        b'{"resolution": 300, "title": "A scan"}',
        b"RIFF\0\0\0\0WAVEfmt ",
        b"<html><body>Not found</body></html>",
        zipped({"mimetype": "application/epub+zip", "META-INF/container.xml": ""}),
        zipped({"a.mid": to_midi(TUNE), "b.mscx": MSCX}),
        b"",
    ],
    ids=range(7),
)
def test_other_files_are_not_taken_for_scores(data):
    assert sniff(data) is None


def test_a_file_said_to_be_a_score_needs_less_evidence():
    assert len(read_bytes(b"My own tunes.\n\nX:1\nK:C\nCD", "a.mid")) == 2
    for data, reason in {b"%PDF": "unsupported_format", b"<html/>": "not_a_score"}.items():
        with pytest.raises(ScoreError) as raised:
            read_bytes(data, "a.pdf")
        assert raised.value.reason == reason
