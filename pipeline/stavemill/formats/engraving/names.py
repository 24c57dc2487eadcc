"""The names that are printed beside the staves."""

import re
from collections import Counter
from collections.abc import Sequence

from stavemill.formats.notation.programs import guess_sound
from stavemill.score import INSTRUMENTS, Track

# Each instrument's usual name, where that is not just its own with capitals.
_USUAL_NAMES = {
    "bass": "Acoustic Bass", "contrabass": "Double Bass", "nylon-string-guitar": "Classical Guitar",
    "steel-string-guitar": "Acoustic Guitar", "church-organ": "Pipe Organ", "voices": "Voice", "brasses": "Brass",
    "synth-brasses": "Synth Brass", "lead": "Synth Lead", "pad": "Synth Pad", "bag-pipe": "Bagpipes",
}  # fmt: skip
_ABBREVIATIONS = {
    "Acoustic": "Ac.", "Electric": "El.", "Classical": "Cl.", "Synth": "Syn.", "Double": "D.", "English": "Eng.",
    "Soprano": "S.", "Alto": "A.", "Tenor": "T.", "Baritone": "Bar.", "Guitar": "Gtr.", "Piano": "Pno.",
    "Saxophone": "Sax.", "Strings": "Str.", "Trumpet": "Tpt.", "Trombone": "Tbn.", "Clarinet": "Cl.",
    "Bassoon": "Bsn.", "Violin": "Vln.", "Violoncello": "Vc.", "Harpsichord": "Hpd.", "Vibraphone": "Vib.",
    "Glockenspiel": "Glock.", "Effects": "FX",
}  # fmt: skip
_LONGEST_NAME, _LONGEST_SHORT_NAME, _LONGEST_WHOLE_WORD = 20, 12, 7
_PLACEHOLDER = re.compile(
    r"((unnamed|untitled|new|midi) )?(track|trk|spur|piste|ch|channel|staff)?[ #.\d-]*", re.I
)
_ROLE = re.compile(r"((lead|backing) )?(melod(y|ie|ia)|vocals?|voice|solo|harmony)( \d+)?", re.I)


def usual_name(track: Track) -> str:
    return _USUAL_NAMES.get(track.instrument) or track.instrument.replace("-", " ").title()


def staff_names(tracks: Sequence[Track], is_sequenced: bool) -> list[str]:
    """A name for each part, numbered where several have the same.

    The names in notation are meant to be printed. A sequencer's are often codes or credits, so they are kept only
    if they plainly name an instrument or a role.
    """
    names = [_own_name(track.name.strip(), is_sequenced) or usual_name(track) for track in tracks]
    numbered: list[str] = []
    totals, numbers = Counter(names), Counter[str]()
    for name in names:
        while totals[name] > 1 and f"{name} {numbers[name] + 1}" in totals:
            numbers[name] += 1
        numbers[name] += 1
        numbered.append(f"{name} {numbers[name]}" if totals[name] > 1 else name)
    return numbered


def _own_name(name: str, is_sequenced: bool) -> str | None:
    if _PLACEHOLDER.fullmatch(name) or name.rstrip("0123456789 ") in INSTRUMENTS:
        return None
    if not is_sequenced:
        return name
    if _ROLE.fullmatch(name):
        return name.title()
    is_plain = len(name) <= _LONGEST_NAME and name[0].isupper() and not name.isupper()
    return name if is_plain and guess_sound(name) else None


def short_name(name: str) -> str:
    """For the lines after the first. It keeps the part's number."""
    if len(name) <= _LONGEST_WHOLE_WORD:
        return name
    words = [
        _ABBREVIATIONS.get(word) or (word if len(word) <= _LONGEST_WHOLE_WORD else f"{word[:4]}.")
        for word in re.sub(r"(?<=\w) *\(.*?\)", "", name).split()
    ]
    while len(words) > 2 and len(" ".join(words)) > _LONGEST_SHORT_NAME:
        del words[-2]
    return " ".join(words)
