"""Whether the chord symbols of lead sheets are those that music21 reads."""

import random
from collections import Counter
from pathlib import Path

from stavemill.formats.containers import unzip_score
from stavemill.formats.musicxml.reader import collect_musicxml
from stavemill.formats.notation.perform import perform
from stavemill.formats.xml_tree import parse_xml
from stavemill.score import Chord


def as_written(path: Path) -> dict[float, Chord]:
    """By quarter note, with no repeat taken, since music21 takes none."""
    document = parse_xml(unzip_score(path.read_bytes()))
    written = collect_musicxml(document.document_element())
    written.signs.clear()
    written.endings.clear()
    score = perform(written)
    return {round(tick / score.resolution, 3): chord for tick, chord in score.chords}


def report(corpus: Path, n_files: int) -> None:
    import music21

    paths = sorted((corpus / "scores" / "leadsheets").rglob("*.mxl"))
    paths = random.Random(0).sample(paths, min(n_files, len(paths)))
    counts: Counter[str] = Counter()
    for path in paths:
        symbols = music21.converter.parse(path, forceSource=True).flatten().getElementsByClass("ChordSymbol")
        ours, theirs = as_written(path), {round(float(each.offset), 3): each for each in reversed(symbols)}
        counts["symbols"] += len(ours.keys() | theirs.keys())
        for time in ours.keys() & theirs.keys():
            chord, other = ours[time], theirs[time]
            lowest = (other.root().pitchClass, other.bass().pitchClass) if other.pitches else (None, None)
            counts["with music21's time, root and bass"] += (chord.root, chord.bass) == lowest
            counts["with its pitch classes"] += set(chord.pitch_classes) == set(other.pitchClasses)
    print(f"Chords of {len(paths)} lead sheets:", ", ".join(f"{n:,} {what}" for what, n in counts.items()))
