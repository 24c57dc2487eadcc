"""Damaged and hostile files give one typed error, and never a crash."""

import pickle
import random
import re
import socket
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from stavemill.formats import ScoreError, limits, read, read_bytes
from tests.formats.musescore.test_reader import CASES as MUSESCORE_CASES
from tests.formats.musicxml.test_reader import CASES as MUSICXML_CASES
from tests.formats.notation.builders import chord, measure, mscx, musicxml, note, zipped
from tests.formats.notation.test_expression import as_musescore, as_musicxml

CASES = Path(__file__).parent / "cases"
GOOD = musicxml([note("C4")] * 4)
START = '<barline location="left"><repeat direction="forward"/></barline>'


def end_repeat(times):
    return f'<barline><repeat direction="backward" times="{times}"/></barline>'


def stating_size(container, size):
    """The container with a false unzipped size in its directory."""
    at = container.index(b"PK\x01\x02") + 24
    return container[:at] + struct.pack("<I", size) + container[at + 4 :]


def entity_bomb():
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    return f'<!DOCTYPE score-partwise [<!ENTITY e0 "ha">{entities}]>'.encode() + musicxml(
        [note("C4")], name="&e9;"
    )


REFUSED = {
    "empty": (lambda: b"", "empty_file"),
    "blank": (lambda: b" \n", "malformed_xml"),
    "truncated XML": (lambda: GOOD[:-30], "malformed_xml"),
    "truncated container": (lambda: zipped({"a.xml": GOOD})[:-30], "malformed_zip"),
    "truncated XML in a container": (lambda: zipped({"a.xml": GOOD[:-30]}), "malformed_xml"),
    "container with no score": (lambda: zipped({"a.pdf": "%PDF"}), "not_a_score"),
    "bzip2 container": (lambda: zipped({"a.xml": GOOD}, zipfile.ZIP_BZIP2), "malformed_zip"),
    "web page": (lambda: b"<!DOCTYPE html><html><meta charset=utf-8><title>Just a moment...", "not_a_score"),
    "well-formed web page": (lambda: b"<html><body/></html>", "not_a_score"),
    "other XML": (lambda: b"<svg/>", "not_a_score"),
    "zip bomb": (lambda: zipped({"a.xml": b" " * 20_000_000}), "too_large"),
    "zip bomb that states a huge size": (lambda: stating_size(zipped({"a.xml": GOOD}), 2**31), "too_large"),
    "zip bomb that states a small size": (
        lambda: stating_size(zipped({"a.xml": b" " * 10**6}), 9),
        "malformed_zip",
    ),
    "too many members": (
        lambda: zipped({f"{n}.xml": "" for n in range(limits.MAX_ZIP_MEMBERS + 1)}),
        "too_large",
    ),
    "too many tags": (lambda: b"<" * (limits.MAX_XML_TAGS + 1), "too_large"),
    "entity expansion": (entity_bomb, "xml_entities"),
    "deep nesting": (lambda: musicxml([note("C4") + "<a>" * 200_000 + "</a>" * 200_000]), "too_large"),
    "a million passes": (lambda: musicxml([note("C4") + end_repeat(1_000_000)]), "too_large"),
    "a million passes in MuseScore": (
        lambda: mscx(measure(chord(60), marks="<endRepeat>1000000</endRepeat>")),
        "too_large",
    ),
    "nested repeats": (
        lambda: musicxml([START + note("C4")] * 6 + [note("C4") + end_repeat(99)] * 6),
        "too_large",
    ),
    "a huge chord, repeated": (
        lambda: musicxml([note("C4", before="<chord/>") * 5000 + end_repeat(1000)]),
        "too_large",
    ),
    "an endless note": (lambda: musicxml([note("C4", 10**8)]), "too_large"),
    "an endless bar": (lambda: mscx(measure(chord(60), attribute='len="99999999/1"')), "too_large"),
    "no divisions to a quarter": (lambda: musicxml([note("C4")], divisions=0), "malformed_score"),
    "a negative duration": (lambda: musicxml([note("C4", -4)]), "malformed_score"),
    "a duration that is no number": (lambda: musicxml([note("C4", "nan")]), "malformed_score"),
    "no parts": (lambda: b"<score-partwise/>", "malformed_score"),
}


@pytest.mark.parametrize(("make", "reason"), REFUSED.values(), ids=REFUSED)
def test_refusal_names_the_file_and_the_reason(make, reason):
    with pytest.raises(ScoreError) as caught:
        read_bytes(make(), "song.mxl")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.reason == reason
    assert str(error).startswith("song.mxl: ")


def test_paths_that_cannot_be_read(tmp_path):
    with (tmp_path / "huge.xml").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    (tmp_path / "song.pdf").write_bytes(b"%PDF")
    for name, reason in {
        "huge.xml": "too_large",
        "gone.xml": "unreadable_file",
        "song.pdf": "unsupported_format",
    }.items():
        with pytest.raises(ScoreError, match=name) as caught:
            read(tmp_path / name)
        assert caught.value.reason == reason


@pytest.mark.parametrize("name", ["A.XML", "a.mxl", "a.mscz"])
def test_contents_decide_among_notation_formats(name):
    for data in (
        GOOD,
        zipped({"a.xml": GOOD}),
        zipped({"a.xml": GOOD}, zipfile.ZIP_STORED),
        b"\xef\xbb\xbf" + GOOD,
    ):
        assert len(read_bytes(data, name)) == 4


def test_nothing_external_is_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/partwise.dtd"
        assert len(read_bytes(f'<!DOCTYPE score-partwise SYSTEM "{url}">'.encode() + GOOD, "a.xml")) == 4
        with pytest.raises(ScoreError, match="entities"):
            read_bytes(
                f'<!DOCTYPE a [<!ENTITY x SYSTEM "{url}">]>'.encode() + musicxml([""], name="&x;"), "a.xml"
            )
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


ODD_VALUES = [
    b"",
    b"0",
    b"-1",
    b"1",
    b"2",
    b"0.001",
    b"1e-320",
    b"999999999",
    b"1e99",
    b"x",
    b"1/0",
    b"-3/4",
    b"&#31;",
]
VALUE = re.compile(rb'(?<=>)[^<\s][^<]*(?=</)|(?<==")[^"]*')
ELEMENT = re.compile(rb"(?s)(?=(<([\w-]+)(?: [^>]*)?(?:/>|(?<!/)>.*?</\2>)))")


def mutate(data, rng):
    """Mostly keep the XML well formed, so that the damage reaches the readers."""
    for _ in range(rng.randint(1, 4)):
        kind = rng.random()
        spans = [found.span() for found in VALUE.finditer(data)]
        if kind < 0.05 or data.startswith(b"PK") or not spans:
            at = rng.randrange(len(data))
            data = data[:at] + rng.randbytes(rng.randint(0, 2)) + data[at + rng.randint(0, 2) :]
        elif kind < 0.6:
            start, stop = rng.choice(spans)
            data = data[:start] + rng.choice(ODD_VALUES) + data[stop:]
        elif elements := [found.span(1) for found in ELEMENT.finditer(data)][1:]:
            (start, stop), other = rng.choice(elements), data[slice(*rng.choice(elements))]
            data = data[:start] + rng.choice([b"", other, other + data[start:stop]]) + data[stop:]
    return data


def check_mutations(seed, count):
    """Read mutated scores, and return how many were still scores."""
    originals = [path.read_bytes() for path in sorted(CASES.iterdir()) if path.suffix != ".json"]
    originals += [case[0] for case in (*MUSICXML_CASES.values(), *MUSESCORE_CASES.values())]
    sketch = "=90+p+<:2 sfz+Ped:2 rit.:2+pizz. f+>:1+) a_tempo cresc."
    originals += [as_musicxml(sketch, program=40), as_musescore(sketch, program=40)] * 10
    rng, n_read = random.Random(seed), 0
    for _ in range(count):
        try:
            score = read_bytes(mutate(rng.choice(originals), rng), "mutant.xml")
        except ScoreError:
            continue
        n_read += 1
        assert (score.onset >= 0).all() and (score.duration > 0).all() and (np.diff(score.barlines) > 0).all()
        assert all(
            ((column >= 0) & (column < 128)).all() for column in (score.pitch, score.velocity, score.program)
        )
        for changes in (score.meters, score.keys, score.tempos):
            assert [change.tick for change in changes] == sorted({max(change.tick, 0) for change in changes})
    return n_read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_mutations_give_a_score_or_the_error(seed):
    assert 300 < check_mutations(seed, 1000) < 1000
