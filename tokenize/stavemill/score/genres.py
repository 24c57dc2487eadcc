"""MuseScore's genres, under every spelling that its pages and PDMX use."""

GENRES = (
    "r&b, funk & soul", "rock", "folk", "metal", "new age", "world music", "classical",
    "religious music", "blues", "pop", "jazz", "darkwave", "comedy", "soundtrack", "electronic",
    "hip hop", "reggae & ska", "disco", "experimental", "country",
)  # fmt: skip
"""MuseScore's genres. A dataset may have others of the user's own."""


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


_BY_LETTERS = {_letters(genre): genre for genre in GENRES}


def canonical_genre(name: str) -> str:
    """The MuseScore genre that `name` spells, or else the user's own genre in lower case."""
    return _BY_LETTERS.get(_letters(name)) or " ".join(name.lower().split())
