"""Cut the voices of an ABC tune into shared bars. Voices run together in time, however each is barred."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from itertools import count, groupby, pairwise

import numpy as np

from stavemill.formats.abc.sections import part_order
from stavemill.formats.abc.tune import Tune
from stavemill.formats.abc.voice import DRUM_CHANNEL, Voice
from stavemill.formats.limits import MAX_PART_BARS, check_limit
from stavemill.formats.notation.places import pair_lines, place_of
from stavemill.formats.notation.programs import sound_or_piano
from stavemill.formats.notation.values import sounding_key
from stavemill.formats.notation.words import add_expression, apply_meaning
from stavemill.formats.notation.written import (
    EPSILON,
    EVERY_PASS,
    Change,
    Ending,
    Sound,
    WrittenPart,
    WrittenScore,
    pack_note,
    place_notes,
)


def written_scores(tune: Tune) -> list[WrittenScore]:
    """The tune as one score, or as several if its voices repeat at different times."""
    voices = [voice for voice in tune.voices.values() if voice.has_started]
    check_limit(len(voices) * max((len(v.barlines) for v in voices), default=0), MAX_PART_BARS, "bars in all")
    repeating = next((voice for voice in voices if voice.repeat_ends), None)
    groups = defaultdict(list)
    for voice in voices:
        # A voice with no repeat signs follows those of the others, unless it is longer, and so written out.
        follows = repeating and not voice.repeat_ends and voice.time <= repeating.time + EPSILON
        groups[tuple((repeating if repeating and follows else voice).repeat_ends.items())].append(voice)
    if len(groups) > 1:
        tune.warnings.add("unequal_voices")
    channels = _default_channels(tune)
    return [_written_score(tune, group, channels) for group in groups.values()] or [
        WrittenScore(title=tune.title, composer=tune.composer, warnings=tune.warnings)
    ]


def _default_channels(tune: Tune) -> dict[Voice, int]:
    """Voices that name no channel take the free ones in turn, as in abc2midi."""
    named = {
        DRUM_CHANNEL,
        *(voice.channel for voice in tune.voices.values() if voice.notes and voice.notes[0].channel),
    }
    free = (channel for channel in count(1) if channel not in named)
    unnamed = [voice for voice in tune.voices.values() if not (voice.notes and voice.notes[0].channel)]
    return dict(zip(unnamed, free, strict=False))


def _written_score(tune: Tune, voices: list[Voice], channels: dict[Voice, int]) -> WrittenScore:
    score = WrittenScore(title=tune.title, composer=tune.composer, warnings=tune.warnings)
    repeating = next((voice for voice in voices if voice.repeat_ends), voices[0])
    endings = max((voice.endings for voice in voices), key=len)
    labels = {label: time for voice in reversed(voices) for label, time in voice.labels.items()} | tune.labels
    cuts = [*repeating.repeat_starts, *repeating.repeat_ends, *labels.values()]
    edges = _barlines(voices, cuts + [time for ending in endings for time in ending[:2]], score.warnings)
    n_bars = len(edges) - 1

    def bar_at(time: float) -> int:
        return place_of(time, edges)[0]

    for time in repeating.repeat_starts:
        score.signs[bar_at(time)].start_repeat = True
    for time, n_passes in repeating.repeat_ends.items():
        score.signs[bar_at(time) - 1].end_repeat = n_passes
    score.endings = [Ending(bar_at(start), bar_at(stop) - 1, passes) for start, stop, passes in endings]
    _trim_last_endings(score)

    for voice in voices:
        score.parts.append(_part(tune, voice, channels.get(voice), edges, score))
        score.tempos += [Change(*place_of(time, edges), tempo) for time, tempo in voice.tempos.items()]
        for time, meaning in voice.signs:
            # Words after the last bar line are for the last bar, but there is nothing to land on.
            is_landing = meaning in ("segno", "coda")
            apply_meaning(score.signs[bar_at(time) if is_landing else min(bar_at(time), n_bars - 1)], meaning)
    score.tempos += [Change(0, 0.0, tune.tempo)] if tune.tempo else []
    meters = max(voices, key=lambda voice: len(voice.barlines)).meters
    score.meters = _changes(meters, edges)
    keys = next((voice for voice in voices if not voice.is_drum), voices[0]).keys
    score.keys = [
        sounding_key(bar, offset, key.fifths, key.mode or "", 0, shift)
        for bar, offset, (key, shift), _ in _changes(keys, edges)
    ]
    if tune.part_order:
        score.order = part_order(
            tune.part_order, {label: bar_at(t) for label, t in labels.items()}, score, n_bars
        )
    return score


def _changes(by_time: Mapping[float, object], edges: list[float]) -> list[Change]:
    """Those that alter the value. Of several at one place, the last counts."""
    by_place = {place_of(round(time, 11), edges): value for time, value in by_time.items()}
    changes = [Change(*place, value) for place, value in by_place.items()]
    return [next(equal) for _, equal in groupby(changes, key=lambda change: change.value)]


def _barlines(voices: list[Voice], cuts: list[float], warnings: set[str]) -> list[float]:
    """Those of the voice that has the most, then of any that goes on longer, and one at each of `cuts`."""
    edges = max((voice.barlines for voice in voices), key=len).copy()
    if any(voice.barlines != edges for voice in voices):
        warnings.add("unequal_voices")
        longest = max(voices, key=lambda voice: voice.time)
        edges += [time for time in longest.barlines if time > edges[-1] + EPSILON]
    for time in cuts:
        index = bisect_left(edges, time - EPSILON)
        if index < len(edges) and edges[index] > time + EPSILON:
            edges.insert(index, time)
    return edges


def _trim_last_endings(score: WrittenScore) -> None:
    """Nothing marks where a last ending stops, so it is no longer than the one before it."""
    endings = score.endings
    firsts = {ending.first for ending in endings if 1 not in ending.passes}
    for index, (first, last, passes) in enumerate(endings):
        if index and 1 not in passes and last + 1 not in firsts:
            before = endings[index - 1]
            if last - first <= before.last - before.first:
                # Tune books close a last ending with a repeat sign that means nothing.
                score.signs[last].end_repeat = 0
            endings[index] = Ending(first, min(last, first + before.last - before.first), passes)


def _part(
    tune: Tune, voice: Voice, default_channel: int | None, edges: list[float], score: WrittenScore
) -> WrittenPart:
    notes = [] if voice.is_muted else voice.notes
    part = WrittenPart(voice.name, bar_lengths=[stop - start for start, stop in pairwise(edges)])
    first_times = {note.channel: note.time for note in reversed(notes)}
    slots = {channel: slot for slot, channel in enumerate(sorted(first_times, key=first_times.__getitem__))}
    packed = [
        pack_note(
            note.quarters,
            note.pitch,
            sound=slots[note.channel],
            tie_start=EVERY_PASS if note.starts_tie else 0,
            tie_stop=note.stops_tie,
        )
        for note in notes
    ]
    times, starts = np.array([note.time for note in notes]), np.array(edges[:-1])
    bars = starts.searchsorted(times + EPSILON) - 1
    offsets = times - starts[bars]
    part.notes = place_notes(packed, bars, np.where(offsets < EPSILON, 0, offsets))

    part.sounds = [Sound(0, True)] * max(len(slots), 1)
    for channel, slot in slots.items():
        if channel != DRUM_CHANNEL:
            changes = [c for c in tune.programs if c.target in (None, voice, channel or default_channel)]
            is_late = all(change.time > first_times[channel] + EPSILON for change in changes)
            part.sounds[slot] = (
                sound_or_piano(score.warnings, voice.name) if is_late else Sound(changes[0].program)
            )
            part.sound_changes += [
                Change(*place_of(time, edges), part.sound_index(Sound(program)), slot)
                for time, program, _ in changes
            ]

    part.chords = [Change(*place_of(time, edges), chord) for time, chord in voice.chords]
    for time, instruction in voice.instructions:
        add_expression(score, part, *place_of(time, edges), None, instruction)
    for kind, lines in (("hairpin", part.hairpins), ("pedal", part.pedals)):
        lines += pair_lines(
            [(*place_of(t, edges), value, 1) for t, own, value in voice.line_ends if own == kind]
        )
    return part
