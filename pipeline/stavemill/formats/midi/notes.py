"""Pair each key's strikes with its releases, and give each note the sound that its channel had."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.limits import MAX_NOTES, check_limit
from stavemill.formats.midi.chunks import NOTE_ON
from stavemill.formats.midi.events import INDEX_BITS, Events, Ints
from stavemill.formats.midi.synthesiser import History

NEVER = 2**62
LONG_NOTE_QUARTERS = 4
_KEY_BITS = 19
"""A key is a pitch on one of the 16 channels of 256 ports."""
_INDEX_MASK = 2**INDEX_BITS - 1


class Notes(NamedTuple):
    onset: Ints
    end: Ints
    """`NEVER` if nothing in the file ends it."""
    pitch: Ints
    velocity: Ints
    track: Ints
    channel: Ints
    sound: Ints


def play_notes(events: Events, history: History, resolution: int, warnings: set[str]) -> Notes:
    """The notes, by track, channel and key."""
    start, stop = _pair(events, resolution, warnings)
    channel = events.channel[start]
    if history.silences:
        silenced_channel, silence = np.array(history.silences).T
        silence = _next(silenced_channel, silence, channel, _end_of_tick(events, start))
        stop = np.minimum(stop, silence)
    is_ended = stop < NEVER
    ender = np.where(is_ended, stop, 0)
    if (is_ended & (events.kind[ender] == NOTE_ON)).any():
        warnings.add("lost_note_off")

    settings = np.array(sorted(history.settings, key=lambda setting: setting[0]), np.int64).reshape(-1, 4)
    setting_channel, setting_index, sound, semitones = settings.T
    in_force = (setting_channel << INDEX_BITS | setting_index).searchsorted(
        channel << INDEX_BITS | start, "right"
    ) - 1
    return Notes(
        onset=events.tick[start],
        end=np.where(is_ended, events.tick[ender], NEVER),
        pitch=events.first[start] + semitones[in_force],
        velocity=events.second[start].astype(np.int64),
        track=events.track[start],
        channel=channel,
        sound=sound[in_force],
    )


def _pair(events: Events, resolution: int, warnings: set[str]) -> tuple[Ints, Ints]:
    """The index of each strike, and of the strike or release that ends it.

    Notes of one key that overlap end in the order in which they began. One that has no release of its own ends
    when any track next strikes or releases its key.
    """
    keyed = np.flatnonzero(events.kind <= NOTE_ON)
    key = events.channel << 7 | events.first
    packed = np.sort((events.track[keyed] << _KEY_BITS | key[keyed]) << INDEX_BITS | keyed)
    group, index = packed >> INDEX_BITS, packed & _INDEX_MASK
    strikes = events.kind[index] == NOTE_ON
    check_limit(int(np.count_nonzero(strikes)), MAX_NOTES, "notes")
    if strikes[::2].all() and not strikes[1::2].any() and np.array_equal(group[::2], group[1::2]):
        return index[::2], index[1::2]

    has_partner = _have_partners(group, strikes)
    start, stop = index[strikes & has_partner], index[~strikes & has_partner]
    is_shifted = _are_shifted(group[strikes & has_partner], events.tick[start], events.tick[stop], resolution)
    if is_shifted.any():
        warnings.add("lost_note_off")
    start, stop = index[strikes], np.full(np.count_nonzero(strikes), NEVER)
    stop[has_partner[strikes]] = np.where(is_shifted, NEVER, index[~strikes & has_partner])
    if (is_open := stop == NEVER).any():
        stop[is_open] = _next(key[keyed], keyed, key[start[is_open]], _end_of_tick(events, start[is_open]))
    return start, stop


def _are_shifted(group: Ints, onset: Ints, end: Ints, resolution: int) -> NDArray[np.bool_]:
    """Which notes seem to have been given the release of the next, because a lost one turns up much later.

    They form a chain in which each overlaps the next, as legato notes may. It gives itself away by a long note
    that goes on well after its key is struck again. A short chain needs one that is twice as long.
    """
    overlap = np.where(group[1:] == group[:-1], end[:-1] - onset[1:], 0)
    quarters = (end[:-1] - onset[:-1]) / resolution
    suspects = np.flatnonzero(
        (quarters > LONG_NOTE_QUARTERS) & (overlap > resolution // 8) & (onset[1:] > onset[:-1])
    )
    if not len(suspects):
        return np.zeros(len(group), np.bool_)
    chain = np.append(0, np.cumsum(overlap <= 0))
    n_notes = np.bincount(chain)[chain[suspects]]
    is_proof = np.where(quarters[suspects] > 2 * LONG_NOTE_QUARTERS, n_notes > 2, n_notes > 5)
    return np.isin(chain, chain[suspects[is_proof]])


def _have_partners(group: Ints, strikes: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which strikes and releases of each rising `group` match, taken as opening and closing brackets.

    Those that are left are a strike whose release was lost, and a release with nothing to end. Without them,
    the nth strike goes with the nth release.
    """
    step = np.where(strikes, 1, -1)
    depth = step.cumsum()
    # Setting each group far below the one before, or above it, restarts a running minimum there.
    apart = group << INDEX_BITS + 1
    before, after = depth - step - apart, depth + apart
    was_shallower = np.minimum.accumulate(before) < before
    gets_shallower = np.minimum.accumulate(after[::-1])[::-1] < after
    return np.where(strikes, gets_shallower, was_shallower)


def _end_of_tick(events: Events, index: Ints) -> Ints:
    """The last event at the tick of each. What else happens at a note's own tick does not end it."""
    return events.tick.searchsorted(events.tick[index], "right") - 1


def _next(group: Ints, index: Ints, in_group: Ints, after: Ints) -> Ints:
    """Among the events `index`, the first of each group `in_group` that follows `after`, or `NEVER`."""
    packed = np.append(np.sort(group << INDEX_BITS | index), NEVER)
    found = packed[packed[:-1].searchsorted(in_group << INDEX_BITS | after, "right")]
    return np.where(found >> INDEX_BITS == in_group, found & _INDEX_MASK, NEVER)
