"""Music whose chords and keys people have labelled: POP909-CL, and the When in Rome corpus."""

import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from stavemill import formats
from stavemill.analysis.chords import QUALITIES
from stavemill.common import StavemillError
from stavemill.score import Meter, Score
from stavemill.score.bars import bar_edges, bar_meters, full_bar_ticks
from stavemill.score.chords import parse_chord

POP909, CHORALES, CLASSICAL = "POP909-CL", "Bach's chorales", "Songs, sonatas and quartets"
BANDS, MELODIES = "Lakh's files with chord names", "Lead sheets' melodies alone"


class Labelled(NamedTuple):
    name: str
    is_held_out: bool
    score: Score
    chords: list
    """Each one's start and end in ticks, its pitch classes as a frozenset, and its bass's pitch class."""
    keys: list
    """Each change's tick, and its key: the tonic's pitch class, plus 12 for minor."""


def pop909(folder):
    """The first track is the music and the second the chords. Songs from 451 on are held out."""
    import symusic

    for path in sorted(folder.rglob("*.mid")):
        file = symusic.Score(path)
        if len(file.tracks) < 2 or not file.key_signatures:
            continue
        labels = file.tracks[1].copy()
        del file.tracks[1]
        score = formats.read_bytes(file.dumps_midi(), path.name)
        blocks = {}
        for note in labels.notes:
            blocks.setdefault(note.time, []).append((note.pitch, note.end))
        chords = [
            (
                start,
                max(end for _, end in held),
                frozenset(pitch % 12 for pitch, _ in held),
                min(held)[0] % 12,
            )
            for start, held in sorted(blocks.items())
        ]
        keys = [
            (each.time, (7 * each.key + 9 * each.tonality) % 12 + 12 * each.tonality)
            for each in file.key_signatures
        ]
        yield Labelled(path.stem, int(path.stem) > 450, score, chords, keys)


def when_in_rome(folder):
    """Analyses that have their score beside them. Composers from N on are held out."""
    for path in sorted(folder.rglob("analysis.txt")):
        if path.with_name("score.mxl").exists():
            name = path.parent.relative_to(folder)
            composer = next(part for part in name.parts if ",_" in part)
            yield from _analysed(
                str(name), composer >= "N", path.with_name("score.mxl"), path.read_text("utf-8")
            )


def chorales(folder):
    """When in Rome's analyses of Bach's chorales, on music21's scores. Those from 186 on are held out."""
    from music21.common import getCorpusFilePath
    from music21.corpus.chorales import ChoraleListRKBWV

    listed = ChoraleListRKBWV().byRiemenschneider
    for path in sorted(folder.glob("**/Bach,*/Chorales/*/analysis.txt")):
        number = int(path.parent.name)
        if (score := getCorpusFilePath() / "bach" / f"bwv{listed[number]['bwv']}.mxl").exists():
            yield from _analysed(f"chorale {number}", number > 185, score, path.read_text("utf-8"))


def _analysed(name, is_held_out, path, text):
    score, numbers = _as_written(path)
    if len(numbers) != len(score.barlines):
        return
    edges, meters = bar_edges(score), bar_meters(score, score.barlines)
    bar_of = {number: bar for bar, number in reversed(list(enumerate(numbers)))}
    changes = {}
    for number, beat, key, figure in _roman_numerals(text):
        if (bar := bar_of.get(number)) is not None:
            meter = meters[bar]
            is_compound = meter.numerator % 3 == 0 and meter.numerator > 3
            beat_ticks = 4 * score.resolution / meter.denominator * (3 if is_compound else 1)
            start = edges[bar] if bar else edges[1] - full_bar_ticks(meter, score.resolution)
            changes[max(round(start + (beat - 1) * beat_ticks), 0)] = _meaning(figure, key)
    starts = sorted(changes)
    spans = zip(starts, [*starts[1:], score.end_tick], strict=False)
    chords = [(start, end, *changes[start][1:]) for start, end in spans if changes[start]]
    keys = [(start, changes[start][0]) for start in starts if changes[start]]
    if _fits(score, chords):
        yield Labelled(name, is_held_out, score, chords, keys)


def _as_written(path):
    """The score without its repeats and jumps, which the analyses do not follow, and its bars' numbers."""
    with zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("xml") and "META-INF" not in name)
        root = ElementTree.fromstring(archive.read(name))
    for measure in root.iter("measure"):
        measure[:] = [child for child in measure if child.tag not in ("barline", "direction", "sound")]
    numbers = [measure.get("number") for measure in root.find("part")]
    return formats.read_bytes(ElementTree.tostring(root), "score.musicxml"), numbers


def _roman_numerals(text):
    """The bar number, beat, key and figure of each chord in RomanText. music21's parser takes seconds a piece."""
    bars, key = {}, None
    for line in text.splitlines():
        if copy := re.match(r"m(\d+)(?:-(\d+))? *= *m(\d+)", line):
            first, last, source = int(copy[1]), int(copy[2] or copy[1]), int(copy[3])
            for offset in range(last - first + 1):
                bars[first + offset] = bars.get(source + offset, [])
                key = bars[first + offset][-1][1] if bars[first + offset] else key
        elif bar := re.match(r"m(\d+)a? (.*)", line):
            beat, chords = 1.0, bars.setdefault(int(bar[1]), [])
            for word in bar[2].split():
                if place := re.fullmatch(r"b(\d+(?:\.\d+)?)[.\d]*", word):
                    beat = float(place[1])
                elif re.fullmatch(r"[A-Ga-g][#b-]*:", word):
                    key = word[0] + word[1:-1].replace("b", "-")
                elif key and not re.search(r"[|:?]", word):
                    chords.append((beat, key, word))
    return [(str(number), *chord) for number, chords in bars.items() for chord in chords]


@cache
def _meaning(figure, key):
    """The key's number, the chord's pitch classes and its bass, or None for a figure that music21 cannot read."""
    from music21.pitch import Pitch

    if not (chord := _on_c(figure, key[0].islower())):
        return None
    tonic = Pitch(key).pitchClass
    pitches = [(pitch + tonic) % 12 for pitch in chord]
    return tonic + 12 * key[0].islower(), frozenset(pitches), pitches[0]


@cache
def _on_c(figure, is_minor):
    from music21 import exceptions21, roman

    raised = roman.Minor67Default.CAUTIONARY
    try:
        chord = roman.RomanNumeral(figure, "c" if is_minor else "C", sixthMinor=raised, seventhMinor=raised)
    except exceptions21.Music21Exception:
        return None
    return [pitch.pitchClass for pitch in chord.pitches]


def karaoke(folder):
    """Lakh's band files that carry chord names among their lyrics, as `%Am7`. Artists from N on are held out."""
    import symusic

    for path in sorted(folder.rglob("*.mid")):
        if len(re.findall(rb"(?s)\xff\x05.%[A-G]", path.read_bytes())) < 20:
            continue
        try:
            file, score = symusic.Score(path), formats.read(path)
        except (RuntimeError, StavemillError):
            continue
        names = sorted(
            {(text.time, text.text) for track in file.tracks for text in track.lyrics if text.text[:1] == "%"}
        )
        chords = []
        for (start, name), (end, _) in zip(names, [*names[1:], (score.end_tick, "")], strict=False):
            with suppress(StavemillError):
                if (chord := parse_chord(name[1:])).pitch_classes:
                    chords.append((start, end, frozenset(chord.pitch_classes), chord.bass))
        if _fits(score, chords):
            yield Labelled(path.stem, path.parent.name.upper() >= "N", score, chords, [])


def block_chords(n_pieces=120):
    """Made-up progressions of plain held chords, which leave no doubt. Every other piece is held out."""
    random = np.random.default_rng(0)
    for number in range(n_pieces):
        beats = int(random.choice([2, 3, 4, 4, 4, 5, 6]))
        length, voicing = int(random.choice([1, beats, beats, 2 * beats])), random.integers(3)
        notes, chords = [], []
        for start in range(0, 64, length):
            root = int(random.integers(12))
            steps = list(QUALITIES.values())[random.choice([0, 0, 0, 1, 1, *range(len(QUALITIES))])]
            tones = [(root + step) % 12 for step in steps]
            bass = int(random.choice([root, root, root, *tones]))
            close = [48 + bass + (tone - bass) % 12 for tone in tones]
            pitches = (close, [36 + bass, *(60 + tone for tone in tones)], [pitch + 12 for pitch in close])[
                voicing
            ]
            notes += [(12 * start, 12 * length, pitch) for pitch in pitches]
            chords.append((12 * start, 12 * (start + length), frozenset(tones), bass))
        score = Score.from_notes(12, *zip(*notes, strict=True), meters=(Meter(0, beats, 4),))
        yield Labelled(f"blocks {number}", number % 2 == 1, score, chords, [])


def lead_sheets(folder):
    """Melodies, labelled with their own chord symbols. Files whose names start from N on are held out."""
    for path in sorted(folder.glob("scores/leadsheets/**/*.mxl")):
        with suppress(StavemillError):
            score = formats.read(path)
            ends = [*(tick for tick, _ in score.chords[1:]), score.end_tick]
            chords = [
                (tick, end, frozenset(chord.pitch_classes), chord.bass)
                for (tick, chord), end in zip(score.chords, ends, strict=False)
                if chord.pitch_classes
            ]
            if chords:
                yield Labelled(path.stem, path.name.upper() >= "N", replace(score, chords=()), chords, [])


def _fits(score, chords):
    """Whether the chords hold 70% of the notes. If not, they are of another edition, or transposed."""
    notes = score.select(~score.is_drum)
    in_force = (
        np.searchsorted([chord[0] for chord in chords], notes.onset + score.resolution // 8, "right") - 1
    )
    return (
        chords
        and np.mean([pitch % 12 in chords[at][2] for pitch, at in zip(notes.pitch, in_force, strict=True)])
        >= 0.7
    )


def by_beat(piece, edges):
    """For each beat, an index into the piece's chords, or -1. The label is the one just before its middle."""
    ticks = edges[:-1] + np.diff(edges) * 49 // 100
    starts, ends = np.array([chord[:2] for chord in piece.chords]).T
    index = np.searchsorted(starts, ticks, "right") - 1
    return np.where(ticks < ends[index], index, -1)


def by_bar(piece, edges):
    """The labelled key in the middle of each bar."""
    ticks, keys = np.array(piece.keys).T
    return keys[(np.searchsorted(ticks, (edges[:-1] + edges[1:]) // 2, "right") - 1).clip(0)]


def read_collections(**folders):
    """The labelled pieces of each collection whose folder is given."""
    readers = {
        POP909: (pop909, "pop909"),
        CHORALES: (chorales, "when_in_rome"),
        CLASSICAL: (when_in_rome, "when_in_rome"),
        BANDS: (karaoke, "lakh"),
        MELODIES: (lead_sheets, "corpus"),
    }
    return {
        name: list(read(folders[option])) for name, (read, option) in readers.items() if folders.get(option)
    }
