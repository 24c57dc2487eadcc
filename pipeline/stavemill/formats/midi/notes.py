"""Pair each key's strikes with its releases, and give each note the sound that its channel had.

Several numbers are packed into one wherever that lets one sort or search stand for a loop over channels or keys.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.limits import MAX_NOTES, check_limit
from stavemill.formats.midi.chunks import NOTE_ON
from stavemill.formats.midi.events import Events, Ints
from stavemill.formats.midi.synthesiser import History, Setting

NEVER = 2**62
LONG_NOTE_QUARTERS = 4
_KEY_BITS = 19
"""A key is a pitch on one of the 16 channels of 256 ports."""
_INDEX_BITS = 25
"""An event takes at least two bytes of a file that has at most 2**26."""
TICK_BITS = 33


class Notes(NamedTuple):
    onset: Ints
    end: Ints
    """`NEVER` if nothing in the file ends it."""
    pitch: Ints
    velocity: Ints
    track: Ints
    channel: Ints
    sound: Ints
    strike: Ints
    """The index of the event that starts it."""


class _Strokes(NamedTuple):
    """The strikes of keys and their releases, by track, channel and pitch, then in time."""

    event: Ints
    group: Ints
    """The track and the key."""
    is_strike: NDArray[np.bool_]


def _sort_strokes(events: Events) -> _Strokes:
    keyed = np.flatnonzero(events.kind <= NOTE_ON)
    group = (events.track.astype(np.int32) << 12 | events.channel) << 7 | events.first
    packed = group.take(keyed).astype(np.int64) << _INDEX_BITS | keyed
    packed.sort()
    index = packed & (2**_INDEX_BITS - 1)
    return _Strokes(index, packed >> _INDEX_BITS, events.is_strike.take(index))


def play_notes(events: Events, history: History, resolution: int, warnings: set[str]) -> Notes:
    """The notes, by track, channel and pitch.

    Those of one key that overlap end in the order in which they began. One that has no release of its own ends
    when any track next strikes or releases its key.
    """
    from stavemill.formats.midi.loops import pair_strokes

    strokes = _sort_strokes(events)
    strikes = np.flatnonzero(strokes.is_strike)
    check_limit(len(strikes), MAX_NOTES, "notes")
    tick, group, start = (
        events.tick.take(strokes.event),
        strokes.group.take(strikes),
        strokes.event.take(strikes),
    )
    onset, key = tick.take(strikes), group & (2**_KEY_BITS - 1)
    channel = key >> 7

    end = np.full(len(strikes), NEVER)
    pair_strokes(strokes.group, strokes.is_strike, tick, end)
    is_shifted = _are_shifted(group, onset, end, resolution)
    end[is_shifted] = NEVER
    open_notes = np.flatnonzero(end == NEVER)
    if history.silences:
        silenced, silence_tick = np.array(history.silences).T
        end = np.minimum(end, _next_tick(silenced, silence_tick, channel, onset))
    if len(open_notes):
        next_strike = _next_tick(key, onset, key[open_notes], onset[open_notes])
        is_release = ~strokes.is_strike
        release_key = strokes.group[is_release] & (2**_KEY_BITS - 1)
        next_release = _next_tick(release_key, tick[is_release], key[open_notes], onset[open_notes])
        released = np.minimum(end[open_notes], next_release)
        if is_shifted.any() or (next_strike < released).any():
            warnings.add("lost_note_off")
        end[open_notes] = np.minimum(released, next_strike)

    track = group >> _KEY_BITS
    sound, semitones = _settings_of(history.settings, channel, onset, track, start)
    velocity = events.second.take(start).astype(np.int64)
    return Notes(onset, end, (key & 127) + semitones, velocity, track, channel, sound, start)


def _are_shifted(group: Ints, onset: Ints, end: Ints, resolution: int) -> NDArray[np.bool_]:
    """Which notes seem to have been given the release of the next, because a lost one turns up much later.

    They form a chain in which each overlaps the next, as legato notes may. It gives itself away by a long note
    that goes on well after its key is struck again. A short chain needs one that is twice as long.
    """
    links = np.flatnonzero((group[1:] == group[:-1]) & (end[:-1] > onset[1:]) & (end[:-1] < NEVER))
    quarters, overlap = (end[links] - onset[links]) / resolution, end[links] - onset[links + 1]
    is_suspect = (
        (quarters > LONG_NOTE_QUARTERS) & (overlap > resolution // 8) & (onset[links + 1] > onset[links])
    )
    is_shifted = np.zeros(len(group), np.bool_)
    if is_suspect.any():
        chain = np.cumsum(np.diff(links, prepend=-2) > 1)
        n_notes = np.bincount(chain)[chain] + 1
        is_proof = is_suspect & np.where(quarters > 2 * LONG_NOTE_QUARTERS, n_notes > 2, n_notes > 5)
        shifted = links[np.isin(chain, chain[is_proof])]
        is_shifted[shifted] = is_shifted[shifted + 1] = True
    return is_shifted


def _next_tick(group: Ints, tick: Ints, in_group: Ints, after: Ints) -> Ints:
    """For each of `in_group`, the first of that group's ticks that is later than `after`, or `NEVER`."""
    packed = np.append(np.sort(group << TICK_BITS | tick), NEVER)
    found = packed.take(packed.searchsorted(in_group << TICK_BITS | after, "right"))
    return np.where(found >> TICK_BITS == in_group, found & (2**TICK_BITS - 1), NEVER)


def _settings_of(
    settings: list[Setting], channel: Ints, onset: Ints, track: Ints, index: Ints
) -> tuple[Ints, Ints]:
    """Each note's sound and tuning. All changes at its tick count, unless its own track makes one of them."""
    table = np.array(sorted(settings, key=itemgetter(0)), np.int64).reshape(-1, 6)
    of_channel, tick, by_track, at_index, sound, semitones = table.T.copy()
    moment = (of_channel << TICK_BITS) + tick
    own_moment = channel << TICK_BITS | onset
    in_force = moment.searchsorted(own_moment, "right") - 1
    tied = np.flatnonzero(moment.take(in_force) == own_moment)
    if len(tied):
        # The file's own order then decides, in which the changes of a note's track stand on either side of it.
        in_order = moment.searchsorted(moment) << _INDEX_BITS | at_index
        after = in_order.searchsorted(moment.searchsorted(own_moment[tied]) << _INDEX_BITS | index[tied])
        around = np.stack([after - 1, np.minimum(after, in_force[tied])])
        is_own = ((by_track[around] == track[tied]) & (tick[around] == onset[tied])).any(axis=0)
        in_force[tied[is_own]] = after[is_own] - 1
    return sound.take(in_force), semitones.take(in_force)
