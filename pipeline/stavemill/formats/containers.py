"""Take the score out of a zip container: .mxl or .mscz."""

import io
import struct
import zipfile

import deflate

from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import MAX_FILE_BYTES, MAX_ZIP_MEMBERS, check_limit
from stavemill.formats.xml_tree import nodes_query, parse_xml, string_query

ZIP_ERRORS = (zipfile.BadZipFile, deflate.DeflateError, struct.error, ValueError, RuntimeError, OverflowError)
"""zipfile lets the errors of each layer under it through."""
_INDEX = "META-INF/container.xml"
_DOCUMENT_SUFFIXES = (".xml", ".musicxml", ".mscx", ".msc")
# Scores shrink some 10 to 60 times, and a run of one byte 1,000 times.
_BOMB_RATIO = 600
_BOMB_BYTES = 16 * 2**20
_root_files = nodes_query("/*/rootfiles/rootfile/@full-path")
_text = string_query(".")


def unzip_score(data: bytes) -> bytes | bytearray:
    """The main document: the first score that the container's index lists, or else the first in it."""
    if len(data) > 46 * MAX_ZIP_MEMBERS:  # 46 bytes is the shortest entry in a zip directory
        check_limit(data.count(b"PK\x01\x02"), MAX_ZIP_MEMBERS, "files in its zip container")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return inflate(data, archive.getinfo(main_document(data, archive)))
    except ZIP_ERRORS as error:
        raise ScoreError(
            "malformed_zip",
            f"the zip container is damaged or cut short ({error}). Export or download the score again.",
        ) from error


def main_document(data: bytes, archive: zipfile.ZipFile) -> str:
    names = archive.namelist()
    documents = [
        name
        for name in names
        if name.lower().endswith(_DOCUMENT_SUFFIXES) and "META-INF/" not in name and "__MACOSX/" not in name
    ]
    if len(documents) != 1 and _INDEX in names:
        index = parse_xml(inflate(data, archive.getinfo(_INDEX)))
        listed = [name for name in map(_text, _root_files(index)) if name in archive.NameToInfo]
        documents = (
            [name for name in listed if name.lower().endswith(_DOCUMENT_SUFFIXES)] or documents or listed
        )
    if not documents:
        raise ScoreError("not_a_score", "the zip container holds no MusicXML or MuseScore document.")
    # MuseScore keeps each player's part in a folder, and may add XML files of its own beside the score.
    return min(documents, key=lambda name: (name.startswith("Excerpts/"), not name.endswith(".mscx")))


def inflate(data: bytes, member: zipfile.ZipInfo) -> bytes | bytearray:
    check_limit(member.file_size, MAX_FILE_BYTES, "bytes when unzipped")
    if member.file_size > _BOMB_BYTES:
        check_limit(member.file_size / (member.compress_size + 1), _BOMB_RATIO, "bytes for each zipped byte")
    # libdeflate is three times as fast as zipfile's zlib, and never writes more than the stated size.
    name_bytes, extra_bytes = struct.unpack_from("<26xHH", data, member.header_offset)
    start = member.header_offset + 30 + name_bytes + extra_bytes
    content: bytes | bytearray = data[start : start + member.compress_size]
    if member.compress_type == zipfile.ZIP_DEFLATED and member.file_size:
        content = deflate.deflate_decompress(content, member.file_size)
    if deflate.crc32(content) != member.CRC:
        raise zipfile.BadZipFile("wrong checksum, a password, or a compression other than deflate")
    return content
