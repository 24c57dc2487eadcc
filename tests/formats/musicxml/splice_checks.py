"""Random edits of a MusicXML file, and checks of the result that share no code with the splicer."""

import re
from bisect import bisect_right
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from math import lcm
from xml.etree import ElementTree

import numpy as np

from stavemill.formats.musicxml.reader import collect_musicxml
from stavemill.formats.musicxml.splicing.document import document_xml
from stavemill.formats.notation.perform import trace_performance
from stavemill.formats.xml_tree import parse_xml
from stavemill.score import Score, Track
from stavemill.score.bars import bar_edges
from stavemill.score.edits import difference
from stavemill.score.score import NOTE_COLUMNS
from stavemill.score.ticks import at_resolution

TASKS = ("rewrite", "accompany", "continue")
NEW_TRACKS = [
    Track(0, False, "piano"),
    Track(71, False, "clarinet"),
    Track(60, False, "horn"),
    Track(66, False, "tenor-saxophone"),
    Track(33, False, "electric-bass"),
    Track(42, False, "cello"),
    Track(0, True, "drums"),
]
RHYTHMS = [(12,), (6, 6), (4, 4, 4), (9, 3), (3, 3, 6), (24,), (18, 6), (36,)]
"""In twelfths of a quarter note, as a model writes them."""


def with_notes(score, keep, rows, tracks=None):
    """The score's notes where `keep` is true, and (onset, duration, pitch, velocity, track) rows."""
    new = np.array(rows, np.int64).reshape(-1, 5).T
    columns = {
        name: np.append(getattr(score, name)[keep], own) for name, own in zip(NOTE_COLUMNS, new, strict=True)
    }
    merged = Score.from_notes(score.resolution, **columns)
    return replace(
        score, tracks=tracks or score.tracks, **{name: getattr(merged, name) for name in NOTE_COLUMNS}
    )


def random_notes(edges, step, pitches, track, chance):
    """Rests, notes and chords in the bars between `edges`. Some are held over a bar line."""
    rows, free = [], 0
    for start, stop in pairwise(edges):
        now = start + -(-max(free - start, 0) // (12 * step)) * 12 * step
        while now + 3 * step <= stop:
            for length in chance.choice(RHYTHMS) if now + 12 * step <= stop else (3,):
                end = min(now + length * step, edges[-1] if (stop - start) % (12 * step) == 0 else stop)
                if now < end and chance.random() < 0.9:
                    chord = set(chance.choices(pitches, k=chance.choice([1, 1, 1, 3])))
                    rows += [(now, end - now, pitch, 80, track) for pitch in chord]
                free = now = now + length * step
    return rows


def random_edit(data, before, task, chance, n_bars=4):
    score = at_resolution(before, lcm(before.resolution, 12))
    edges, step = bar_edges(score).tolist(), score.resolution // 12
    everything = np.ones(len(score), bool)

    def notes_for(track, own_edges):
        pitches = score.pitch[score.track == track].tolist()
        return random_notes(own_edges, step, pitches, track, chance)

    if task == "continue":
        new_edges = [edges[-1] + bar * (edges[-1] - edges[-2]) for bar in range(n_bars + 1)]
        rows = [row for track in range(len(score.tracks)) for row in notes_for(track, new_edges)]
        after = with_notes(score, everything, rows)
        return difference(before, replace(after, barlines=np.array([*edges[:-1], *new_edges[:-1]])))
    played = performance_of(data)
    edges[-1] = edges[-2] + played.bar_ticks[played.order[-1]] * score.resolution // before.resolution
    if task == "accompany":
        track = chance.choice(NEW_TRACKS)
        pitches = (
            [36, 38, 42, 49] if track.is_drum else range(40, 62) if 32 < track.program < 44 else range(50, 78)
        )
        rows = random_notes(edges, step, pitches, len(score.tracks), chance)
        after = with_notes(score, everything, rows, (*score.tracks, track))
        return difference(before, after, range(len(edges) - 1))
    first = chance.randrange(max(len(edges) - n_bars, 1))
    own_edges = edges[first : first + n_bars + 1]
    parts = chance.sample(range(len(score.tracks)), chance.choice([1, 1, len(score.tracks)]))
    gone = np.isin(score.track, parts) & (score.onset >= own_edges[0]) & (score.onset < own_edges[-1])
    rows = [row for track in parts for row in notes_for(track, own_edges)]
    return difference(before, with_notes(score, ~gone, rows), range(first, first + len(own_edges) - 1), parts)


def performance_of(data):
    tree = parse_xml(document_xml(data), is_utf8=True)
    return trace_performance(collect_musicxml(tree.document_element()))


def tree_of(data):
    return ElementTree.fromstring(document_xml(data))


def note_rows(score, part_of_track):
    """(onset, duration, pitch, part), with times in quarter notes. A drum hit has no length to keep."""
    durations = np.where(score.is_drum, 0, score.duration)
    columns = (score.onset.tolist(), durations.tolist(), score.pitch.tolist(), score.track.tolist())
    return [
        (Fraction(onset, score.resolution), Fraction(duration, score.resolution), pitch, part_of_track[track])
        for onset, duration, pitch, track in zip(*columns, strict=True)
    ]


def wrong_notes(data, before, edit, result):
    """Notes that are missing from the result, and notes that should not be there.

    A bar that the edit changes has, on every pass, the notes of the first pass that was chosen. Lengths are
    compared too, but for notes that are held over a jump or into another pass of a changed bar.
    """
    old, new = performance_of(data), performance_of(result)
    n_parts = len(tree_of(data).findall(".//score-part"))
    owners = [*old.track_parts, *range(n_parts, n_parts + len(edit.new_tracks))]
    added, removed = note_rows(edit.added, owners), note_rows(before.select(edit.removed), owners)
    edges = [Fraction(tick, before.resolution) for tick in before.barlines.tolist()]
    edges.append(edges[-1] + Fraction(old.bar_ticks[old.order[-1]], before.resolution))
    order = [*old.order, -1]

    def bar_at(time):
        return bisect_right(edges, time) - 1

    def bars_of(row):
        return range(bar_at(row[0]), bar_at(row[0] + max(row[1] - Fraction(1, 10**9), 0)) + 1)

    changed = {(row[3], order[bar]) for row in added for bar in bars_of(row)}
    changed |= {(row[3], order[bar_at(row[0])]) for row in removed}
    source = {order[bar]: bar for bar in reversed(edit.bars or ())} | {-1: len(old.order)}

    def is_copy(part, bar):
        return (part, order[bar]) in changed and source[order[bar]] != bar

    # A tie that leaves a bar with two successors is read as reaching both, so notes are compared in two halves.
    steps = set(pairwise(order))
    n_successors = Counter(bar for bar, _ in steps)
    forks = [edges[bar + 1] for bar, written in enumerate(old.order) if n_successors[written] > 1]

    def halves(row):
        onset, duration, *rest = row
        cuts = [onset, *(fork for fork in forks if onset < fork < onset + duration), onset + duration]
        return [(start, stop - start, *rest) for start, stop in pairwise(cuts)]

    def split(rows):
        """The notes of the bars that are as the edit has them, and each bar's onsets."""
        direct, onsets = Counter(), {}
        for row in (half for whole in rows for half in halves(whole)):
            bar = bar_at(row[0])
            if row[0] > edges[bar]:  # on the bar line, a note may be struck on one pass and tied on another
                onsets.setdefault((row[3], bar), Counter())[row[0] - edges[bar], row[2]] += 1
            beside_copy = any(
                is_copy(row[3], each) for each in range(max(bar - 1, 0), min(bar + 1, len(order)))
            )
            if not (is_copy(row[3], bar) or (beside_copy and row[0] == edges[bar])):
                direct[row] += 1
        return direct, onsets

    expected, wanted_onsets = split([*note_rows(before.select(~edit.removed), owners), *added])
    found, found_onsets = split(note_rows(new.score, new.track_parts))
    missing, extra = expected - found, found - expected
    for row in list(missing):
        for other in [each for each in extra if (each[0], *each[2:]) == (row[0], *row[2:])]:
            if any(is_copy(row[3], bar) for bar in bars_of(max(row, other))):
                missing.pop(row, None)
                del extra[other]
    for part, written in changed:
        for bar in (bar for bar, each in enumerate(order) if each == written):
            wanted, got = (
                wanted_onsets.get((part, source[written]), Counter()),
                found_onsets.get((part, bar), Counter()),
            )
            if bar != source[written]:
                missing.update((edges[bar] + offset, 0, pitch, part) for offset, pitch in wanted - got)
                extra.update((edges[bar] + offset, 0, pitch, part) for offset, pitch in got - wanted)
    return sorted(missing), sorted(extra)


def canonical(element):
    text = (element.text or "").strip()
    return element.tag, sorted(element.attrib.items()), text, [canonical(child) for child in element]


def without(element, tags):
    """A copy without these descendants, nor the containers that held only them."""
    element = deepcopy(element)
    for parent in reversed(list(element.iter())):
        for child in list(parent):
            if child.tag in tags or (
                child.tag in ("notations", "ornaments", "technical", "attributes", "barline")
                and not len(child)
            ):
                parent.remove(child)
    return element


def but_for_edges(measure, original):
    """What may not change even at the edge of an edit: all but lines, bar styles and the ends of ties."""
    lines = ("tie", "tied", "slur", "glissando", "slide", "wavy-line", "hammer-on", "pull-off")
    has_tails = original.find("note/tie[@type='stop']") is not None
    tails = {
        ElementTree.tostring(note.find("pitch"))
        for note in original.iterfind("note[pitch]/tie[@type='stop']/..")
    }
    measure = without(
        measure, {*lines, "measure-style"} | ({"chord", "beam", "lyric", "notations"} if has_tails else set())
    )
    return [
        canonical(child)
        for child in measure
        if child.tag != "note"
        or not has_tails
        or (child.find("pitch") is not None and ElementTree.tostring(child.find("pitch")) not in tails)
    ]


def timed_marks(part):
    """For each measure, its chord symbols and directions, each with its time in quarter notes."""
    divisions, by_measure = 1, []
    for measure in part:
        now, marks = 0, []
        for child in measure:
            divisions = Fraction(child.findtext("divisions") or divisions)
            if child.tag in ("harmony", "direction"):
                time = now + Fraction(child.findtext("offset") or 0) / divisions
                marks.append((float(time), canonical(without(child, {"offset"}))))
            elif child.tag in ("note", "backup", "forward") and child.find("chord") is None:
                now += (
                    Fraction(child.findtext("duration") or 0)
                    / divisions
                    * (-1 if child.tag == "backup" else 1)
                )
        by_measure.append(marks)
    return by_measure


def has_marks(old, new):
    """Whether the old marks are among the new ones, in their order and on time."""
    remaining = iter(new)
    return all(any(mark == other and abs(time - at) < 0.03 for at, other in remaining) for time, mark in old)


def letters_sung(measure):
    return Counter(
        re.sub(r"\s", "", "".join(text.text or "" for text in measure.iterfind("note/lyric/text")))
    )


def loose_ends(part):
    """How many slurs and hairpins lack a start or a stop."""
    balance = Counter()
    for end in (*part.iter("slur"), *part.iter("wedge")):
        step = {"stop": -1, "continue": 0}.get(end.get("type"), 1)
        balance[end.tag, end.get("number", "1")] += step
    return sum(map(abs, balance.values()))


def loose_ties(data):
    """How many written ties meet no other end on any pass."""
    tree = parse_xml(document_xml(data), is_utf8=True)
    written = collect_musicxml(tree.document_element())
    played = trace_performance(written)
    starts, now = {}, 0
    for bar in played.order:
        starts.setdefault(bar, []).append(now)
        now += played.bar_ticks[bar] / played.score.resolution
    n_loose = 0
    for part in written.parts:
        ends = {"tie_start": [], "tie_stop": []}
        for kind, own in ends.items():
            for bar, offset, duration, pitch in part.notes[part.notes[kind] != 0][
                ["bar", "offset", "duration", "pitch"]
            ].tolist():
                at = offset + duration * (kind == "tie_start")
                own.append({(round(start + at, 4), pitch) for start in starts.get(bar, ())})
        for own, others in (ends.values(), reversed(ends.values())):
            met = set().union(*others)
            n_loose += sum(not (places & met) for places in own)
    return n_loose


def compare_documents(data, before, edit, result):
    """The faults of the result's elements, and counts of the measures outside the edit and of those that differ."""
    old, new, played = tree_of(data), tree_of(result), performance_of(data)
    faults, counts = [], Counter()
    heading = [
        [canonical(child) for child in root if child.tag not in ("part", "part-list")] for root in (old, new)
    ]
    listings = [
        [canonical(without(each, {"score-instrument", "midi-instrument"})) for each in root.find("part-list")]
        for root in (old, new)
    ]
    if heading[0] != heading[1] or listings[1][: len(listings[0])] != listings[0]:
        faults.append("the heading changed")
    chosen = {played.order[bar] for bar in edit.bars or ()}
    edited_parts = {played.track_parts[track] for track in edit.parts}
    for index, (old_part, new_part) in enumerate(zip(old.findall("part"), new.findall("part"), strict=False)):
        marks = [timed_marks(part) for part in (old_part, new_part)] if index in edited_parts else None
        for bar, (was, now) in enumerate(zip(old_part, new_part, strict=False)):
            where = f"part {index}, measure {was.get('number')}"
            if marks and bar in chosen:
                if not has_marks(marks[0][bar], marks[1][bar]):
                    faults.append(f"{where} lost a mark")
                if letters_sung(was) != letters_sung(now):
                    faults.append(f"{where} lost a lyric")
                continue
            counts["outside"] += 1
            if canonical(was) == canonical(now):
                continue
            counts["mended"] += 1
            kept, got = but_for_edges(was, was), but_for_edges(now, was)
            if (
                len(edit.new_bars) and bar == len(old_part) - 1
            ):  # it loses its final bar line, and may be filled up
                kept, got = ([each for each in own if each[0] != "barline"] for own in (kept, got))
                got = got[: len(kept)]
            if kept != got:
                faults.append(f"{where} changed")
        if loose_ends(new_part) > loose_ends(old_part):
            faults.append(f"part {index} has a broken slur or hairpin")
    if loose_ties(result) > loose_ties(data):
        faults.append("a tie is broken")
    return faults, counts


def faults_of(data, before, edit, result):
    missing, extra = wrong_notes(data, before, edit, result)
    faults, _ = compare_documents(data, before, edit, result)
    return faults + [
        f"{name} {notes[:3]}" for name, notes in (("missing", missing), ("extra", extra)) if notes
    ]
