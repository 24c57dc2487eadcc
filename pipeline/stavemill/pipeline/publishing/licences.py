"""Which licences let a score's notes be passed on, and the names that the Hub and Croissant know them by."""

import re
from collections.abc import Collection

EVERY_LICENCE = "all"

# Matched against the whole of `_letters(licence)`, so that "CC BY-NC" and "not public domain" are not taken.
_JURISDICTION = "(?:international|universal|unported|generic)?"
_VERSION = f"(?:[1-4][05]?)?{_JURISDICTION}"
_OPEN_LICENCES = {
    "cc0-1.0": rf"(?:cc0|cczero|creativecommonszero|creativecommonscc0|publicdomainzero)v?{_VERSION}",
    "public-domain": rf"(?:publicdomain(?:mark)?|(?:cc)?pdm?){_VERSION}",
    "cc-by": rf"(?:ccby|licensesby|creativecommonsattribution){_VERSION}",
    "cc-by-sa": rf"(?:ccbysa|licensesbysa|creativecommonsattributionsharealike){_VERSION}",
    "mit": "mit",
    "bsd": "0bsd|bsd(?:[23]clause)?",
    "apache-2.0": "apache(?:v|version)?20?",
    "unlicense": "(?:the)?unlicense",
}
_SPDX_IDS = (
    "MIT", "Apache-2.0", "Unlicense", "0BSD", "BSD-2-Clause", "BSD-3-Clause", "GPL-2.0", "GPL-3.0",
)  # fmt: skip
_ADDRESSES = {
    "cc0-1.0": "https://creativecommons.org/publicdomain/zero/1.0/",
    "public-domain": "https://creativecommons.org/publicdomain/mark/1.0/",
}
_IN_COPYRIGHT = "https://rightsstatements.org/vocab/InC/1.0/"
_NOT_EVALUATED = "https://rightsstatements.org/vocab/CNE/1.0/"
_ON_THE_HUB = {
    "cc0-1.0", "mit", "bsd", "apache-2.0", "unlicense", "cc-by-2.0", "cc-by-2.5", "cc-by-3.0", "cc-by-4.0",
    "cc-by-sa-3.0", "cc-by-sa-4.0",
}  # fmt: skip


def _letters(licence: str) -> str:
    """A name or a Creative Commons address, without case, separators or the word "licence"."""
    text = re.sub(
        r"^\s*https?://(?:www\.)?creativecommons\.org/|/(?:deed|legalcode)\S*$", "", licence.casefold()
    )
    return re.sub(r"\blicen[cs]e\b|[\s.,_/()‐–-]", "", text)


def open_family(licence: str | None) -> str | None:
    """The open licence that the text names: one that allows copies and adaptations for any purpose."""
    letters = _letters(licence or "")
    return next((name for name, pattern in _OPEN_LICENCES.items() if re.fullmatch(pattern, letters)), None)


def allows_sharing(licence: str | None, also: Collection[str] = ()) -> bool:
    """Whether the licence is open, or is among `also`, which the publisher vouches for."""
    named = {_letters(each) for each in also}
    return EVERY_LICENCE in named or bool(open_family(licence)) or _letters(licence or "not stated") in named


def _creative_commons(licence: str) -> tuple[str, str] | None:
    """The terms and the version, such as "by-nc" and "4.0". A version that is not stated is empty."""
    letters = _letters(licence).replace("creativecommonsattribution", "ccby").replace("sharealike", "sa")
    letters = letters.replace("noncommercial", "nc").replace("noderivatives", "nd")
    found = re.fullmatch(rf"(?:cc|licenses)(by)(nc)?(sa|nd)?(?:([1-4])([05])?)?{_JURISDICTION}", letters)
    if not found:
        return None
    return "-".join(filter(None, found.group(1, 2, 3))), f"{found[4]}.{found[5] or 0}" if found[4] else ""


def licence_url(licence: str) -> str:
    """The licence's own address, or else that of the statement that its rights were not evaluated."""
    family = open_family(licence)
    if family in _ADDRESSES:
        return _ADDRESSES[family]
    if terms := _creative_commons(licence):
        return f"https://creativecommons.org/licenses/{'/'.join(filter(None, terms))}/"
    for name in _SPDX_IDS:
        if _letters(name) == _letters(licence) or name.lower() == family:
            return f"https://spdx.org/licenses/{name}.html"
    if re.fullmatch(r"https?://\S+", licence):
        return licence
    return _IN_COPYRIGHT if _letters(licence) == "allrightsreserved" else _NOT_EVALUATED


def hub_licence(licence: str) -> str:
    """Its id on the Hugging Face Hub, which takes "other" for the rest."""
    terms = _creative_commons(licence)
    name = "-".join(["cc", *terms]) if terms else open_family(licence)
    return name if name in _ON_THE_HUB else "other"
