"""Score formats that are not read, and how to convert each to one that is."""

import os
from collections import Counter
from collections.abc import Iterable

_WITH_MUSESCORE = "Convert with MuseScore: mscore -o SONG.mxl FILE"
_EXPORT = "Export MusicXML from that program"
_FORMATS = (
    ("Guitar Pro", (".gp", ".gp3", ".gp4", ".gp5", ".gpx", ".gtp"), _WITH_MUSESCORE),
    ("Power Tab", (".ptb",), _WITH_MUSESCORE),
    ("Capella", (".cap", ".capx"), _WITH_MUSESCORE),
    ("Sibelius", (".sib",), _EXPORT),
    ("Finale", (".mus", ".musx"), _EXPORT),
    ("Dorico", (".dorico",), _EXPORT),
    ("NoteWorthy Composer", (".nwc", ".nwctxt"), "Export MIDI from that program"),
    ("LilyPond", (".ly",), "Add a \\midi block, and run lilypond to get MIDI"),
)
_BY_SUFFIX = {suffix: (program, remedy) for program, suffixes, remedy in _FORMATS for suffix in suffixes}


def describe_unread(names: Iterable[str]) -> list[str]:
    """A sentence and a remedy for each such format among the files `names`."""
    counts = Counter(_BY_SUFFIX.get(os.path.splitext(name)[1].lower()) for name in names)
    return [
        f"{known[0]} files are not read{f' ({count:,} of them)' if count > 1 else ''}. {known[1]}."
        for known, count in counts.most_common()
        if known
    ]
