"""Read tunes in ABC notation."""

import codecs
import re

from stavemill.formats.errors import ScoreError
from stavemill.formats.limits import check_limit
from stavemill.score import Score

MAX_TUNE_BYTES = 2**20
_TUNE_START = re.compile(rb"^(?=[ \t]*X:)", re.MULTILINE)
_SHARED_LINE = re.compile(rb"^(?:[CILM]:|%%).*\n", re.MULTILINE)


def split_tunes(data: bytes) -> list[bytes]:
    """Each tune of a file, with the fields that the file's header sets for all of them."""
    header, *tunes = _TUNE_START.split(b"\n".join(data.removeprefix(codecs.BOM_UTF8).splitlines()) + b"\n")
    if len(tunes) < 2:
        return [data]
    shared = b"".join(_SHARED_LINE.findall(header[:4096]))
    return [shared + tune for tune in tunes]


def read_abc(data: bytes, name: str = "") -> Score:
    """Read one tune. Chord symbols and grace notes give no notes, and repeats are unrolled."""
    # Here, so that splitting a tune book does not wait for music21 to load.
    from stavemill.formats.abc.tune import collect_tune
    from stavemill.formats.notation.perform import perform

    try:
        if (n_tunes := len(split_tunes(data))) > 1:
            detail = (
                f"the file holds {n_tunes} tunes. Use `split_tunes`, or `pipeline convert`, to read each."
            )
            raise ScoreError("several_tunes", detail)
        check_limit(len(data), MAX_TUNE_BYTES, "bytes in one ABC tune")
        return perform(collect_tune(data.decode("utf-8-sig", "replace")))
    except ScoreError as error:
        raise ScoreError(error.reason, error.detail, name) from None
