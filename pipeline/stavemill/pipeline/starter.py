"""The starter corpus: about a thousand scores from the installed music21 package, as a source folder.

music21's corpus/license.txt gives its terms. Left out are the collections that state tighter ones (Essen is
non-commercial and of unclear status) and files that carry a publisher's copyright (the Monteverdi madrigals).
"""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from stavemill.common import StavemillError
from stavemill.common.outputs import Outputs
from stavemill.common.text import decode_text

CORPUS_TERMS = (
    "music21 corpus terms: distributed with its encoders' permission; commercial use may be restricted"
)
N_FIDDLE_TUNES = 570
_VIOLIN, _VIOLA, _CELLO, _VOICES = 40, 41, 42, 52
_QUARTET = (_VIOLIN, _VIOLIN, _VIOLA, _CELLO)
_CHOIR = (_VOICES,) * 4
_CHORALE_PARTS = ["Soprano", "Alto", "Tenor", "Bass"]
_PART_LIST = re.compile(r"<part-list>.*?</part-list>", re.DOTALL)


class _Row(NamedTuple):
    path: str
    title: str
    composer: str
    genres: str
    license: str = CORPUS_TERMS


class _Work(NamedTuple):
    pattern: str
    title: str
    programs: tuple[int, ...] = ()
    """One for each part, where the files leave them out or get them wrong."""
    license: str = CORPUS_TERMS


def _quartet(pattern: str, number: str) -> _Work:
    return _Work(pattern, f"String Quartet, {number}", _QUARTET)


_CLASSICAL = {
    "Ludwig van Beethoven": [
        *(_quartet(f"beethoven/opus18no{n}.mxl", f"Op. 18 No. {n}") for n in (3, 4, 5)),
        _quartet("beethoven/opus18no1/*.mxl", "Op. 18 No. 1"),
        *(_quartet(f"beethoven/opus59no{n}/*.mxl", f"Op. 59 No. {n}") for n in (1, 2, 3)),
        *(_quartet(f"beethoven/opus{n}.mxl", f"Op. {n}") for n in (74, 132, 133)),
    ],
    "Joseph Haydn": [_quartet(f"haydn/opus{n}no1/*.mxl", f"Op. {n} No. 1") for n in (1, 74)],
    "Wolfgang Amadeus Mozart": [
        *(_quartet(f"mozart/k{n}/*.mxl", f"K. {n}") for n in (80, 155, 156, 458)),
        _Work("mozart/k545/*.mxl", "Piano Sonata, K. 545"),
    ],
    "Robert Schumann": [
        _quartet("schumann_robert/opus41no1/*.mxl", "Op. 41 No. 1"),
        _Work("schumann_robert/opus48no2.mxl", "Aus meinen Tränen sprießen, Op. 48 No. 2"),
    ],
    "Clara Schumann": [
        _Work(f"schumann_clara/polonaise_op1n{n}.mxl", f"Polonaise, Op. 1 No. {n}") for n in (1, 2, 3, 4)
    ],
    "Arcangelo Corelli": [
        _Work("corelli/opus3no1/1grave.xml", "Trio Sonata, Op. 3 No. 1", (_VIOLIN, _VIOLIN, _CELLO), "cc-by")
    ],
    "Carl Philipp Emanuel Bach": [_Work("cpebach/h186.mxl", "Keyboard Sonata, H. 186")],
    "George Frideric Handel": [_Work("handel/rinaldo/*.mxl", "Lascia ch'io pianga")],
    "Giuseppe Verdi": [_Work("verdi/laDonnaEMobile.mxl", "La donna è mobile")],
    "Carl Maria von Weber": [
        _Work("weber/concertino_clarinet.mxl", "Concertino, Op. 26", (), "publicdomain")
    ],
    "Vicente Lusitano": [_Work("lusitano/allor_che_ignuda.mxl", "Allor che ignuda", (), "cc-zero")],
}


def write_starter_corpus(folder: Path) -> Path:
    """Write the starter scores and their metadata.csv, unless they are all there already.

    Args:
        folder: Where to write them. It is made if need be, and returned.
    """
    table = folder / "metadata.csv"
    if table.exists():
        paths = [row.get("path") for row in csv.DictReader(io.StringIO(decode_text(table.read_bytes())))]
        if paths and all(path and (folder / path).exists() for path in paths):
            return folder
    corpus = _corpus_folder()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_Row._fields)
    outputs = Outputs(folder, remedy="Move it away, or choose another folder.")
    for collection in (_classical, _chorales, _fiddle_tunes):
        for row, data in collection(corpus):
            outputs.write(row.path, data)
            writer.writerow(row)
    # The table comes last, so a folder that has one was once whole.
    outputs.write(table.name, text.getvalue().encode())
    return folder


def _corpus_folder() -> Path:
    spec = find_spec("music21")
    corpus = Path(spec.origin).parent / "corpus" if spec and spec.origin else None
    if corpus is None or not (corpus / "bach").is_dir():
        raise StavemillError(
            "The starter scores come from music21's corpus, which is not installed. "
            "Run `pip install --force-reinstall music21`, or give a folder of scores."
        )
    return corpus


def _classical(corpus: Path) -> Iterator[tuple[_Row, bytes]]:
    for composer, works in _CLASSICAL.items():
        for work in works:
            for file in sorted(corpus.glob(work.pattern)):
                movement = re.match(r"movement(\d+)", file.stem)
                title = f"{work.title}, movement {movement[1]}" if movement else work.title
                path = Path("classical", file.relative_to(corpus)).with_suffix(".mxl").as_posix()
                data = _compressed(_with_programs(_document(file), work.programs))
                yield _Row(path, title, composer, "classical", work.license), data


def _chorales(corpus: Path) -> Iterator[tuple[_Row, bytes]]:
    from music21.corpus.chorales import ChoraleListRKBWV

    listed = ChoraleListRKBWV().byBWV
    for file in sorted(corpus.glob("bach/bwv*.mxl")):
        document = _document(file)
        if re.findall("<part-name[^>]*>(.*?)<", document) == _CHORALE_PARTS:
            number = file.stem.removeprefix("bwv")
            title = f"{listed[number]['title'] if number in listed else 'Chorale'}, BWV {number}"
            row = _Row(f"chorales/{file.name}", title, "Johann Sebastian Bach", "religious music")
            yield row, _compressed(_with_programs(document, _CHOIR))


def _fiddle_tunes(corpus: Path) -> Iterator[tuple[_Row, bytes]]:
    """An even spread of Ryan's Mammoth Collection (1883), a book of tunes for the violin."""
    files = sorted(corpus.glob("ryansMammoth/*.abc"), key=lambda file: file.name)
    for index in sorted({n * len(files) // N_FIDDLE_TUNES for n in range(N_FIDDLE_TUNES)}):
        tune = decode_text(files[index].read_bytes()).replace("\r\n", "\n")
        title, composer = (_field(tune, tag) for tag in "TC")
        # The book prints a tune's country where a composer's name would go.
        if not composer or composer.lower() in ("scotch", "irish", "english"):
            composer = "Traditional"
        row = _Row(f"fiddle/{files[index].name}", title, composer.title(), "folk")
        yield row, re.sub("(?m)^K:", f"%%MIDI program {_VIOLIN}\nK:", tune, count=1).encode()


def _field(tune: str, tag: str) -> str:
    found = re.search(f"(?m)^{tag}:(.*)", tune)
    # A stray colon follows some t's in these files, as in "Leviat:han".
    return found[1].strip(' ."').replace("t:", "t") if found else ""


def _document(file: Path) -> str:
    """The MusicXML of a corpus file, without its XML declaration. A few of them are UTF-16."""
    data = file.read_bytes()
    if file.suffix == ".mxl":
        with zipfile.ZipFile(file) as archive:
            data = archive.read(max(archive.infolist(), key=lambda member: member.file_size))
    text = decode_text(data)
    return text[text.index("<score-partwise") :]


def _with_programs(document: str, programs: tuple[int, ...]) -> str:
    def rewrite(found: re.Match[str]) -> str:
        part_list = ElementTree.fromstring(found[0])
        for part, program in zip(part_list.findall("score-part"), programs, strict=True):
            for old in part.findall("midi-instrument"):
                part.remove(old)
            if part.find("score-instrument") is None:
                added = ElementTree.SubElement(part, "score-instrument", id=f"{part.get('id')}-I1")
                ElementTree.SubElement(added, "instrument-name").text = part.findtext("part-name")
            for instrument in part.findall("score-instrument"):
                midi = ElementTree.SubElement(part, "midi-instrument", id=instrument.attrib["id"])
                ElementTree.SubElement(midi, "midi-program").text = str(program + 1)
        return ElementTree.tostring(part_list, "unicode")

    return _PART_LIST.sub(rewrite, document, count=1) if programs else document


def _compressed(document: str) -> bytes:
    container = '<container><rootfiles><rootfile full-path="score.xml"/></rootfiles></container>'
    members = {"META-INF/container.xml": container, "score.xml": document}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            # A bare ZipInfo has a fixed date, so the bytes are the same every time.
            member = zipfile.ZipInfo(name)
            archive.writestr(
                member, f'<?xml version="1.0" encoding="UTF-8"?>\n{text}', zipfile.ZIP_DEFLATED, 1
            )
    return buffer.getvalue()
