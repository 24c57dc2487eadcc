"""A MIDI file's meters, keys and tempos."""

from typing import TypeVar

from stavemill.formats.midi.chunks import KEY, METER, TEMPO
from stavemill.formats.midi.events import MetaEvent
from stavemill.score import Key, Meter, Tempo

Change = TypeVar("Change", Meter, Key, Tempo)
_SHORTEST_BEAT = 7
"""As a power of two: a 128th note."""


def read_signatures(
    metas: list[MetaEvent], end_tick: int, warnings: set[str]
) -> tuple[list[Meter], list[Key], list[Tempo]]:
    meters, keys, tempos = [], [], []
    for _, tick, kind, body in metas:
        if kind == TEMPO and len(body) >= 3 and any(body[:3]):
            # A tempo is stored as whole microseconds; rounding gives 90 back, and not 89.99995.
            tempos.append(Tempo(tick, round(60e6 / int.from_bytes(body[:3]), 3)))
        elif kind == METER and len(body) >= 2 and body[0] > 0 and body[1] <= _SHORTEST_BEAT:
            meters.append(Meter(tick, body[0], 2 ** body[1]))
        elif kind == KEY and len(body) >= 2 and body[1] <= 1 and (body[0] <= 7 or body[0] >= 256 - 7):
            keys.append(Key(tick, int.from_bytes(body[:1], signed=True), "minor" if body[1] else "major"))
        elif kind in (TEMPO, METER, KEY):
            warnings.add("invalid_signature")
    return _changes(meters, end_tick), _changes(keys, end_tick), _changes(tempos, end_tick)


def _changes(events: list[Change], end_tick: int) -> list[Change]:
    """The last event at each tick of the music, if it changes anything."""
    latest = {event.tick: event for event in events if event.tick < max(end_tick, 1)}
    changes: list[Change] = []
    for tick in sorted(latest):
        if not changes or latest[tick][1:] != changes[-1][1:]:
            changes.append(latest[tick])
    return changes


def without_pickup(meters: list[Meter], resolution: int) -> list[Meter]:
    """MIDI has no pickups, so notation programs give a short first bar a meter of its own."""
    if len(meters) < 2 or meters[0].tick > 0:
        return meters
    first, second = (4 * resolution * meter.numerator / meter.denominator for meter in meters[:2])
    if meters[1].tick == first < second:
        return [meters[1]._replace(tick=0), *meters[2:]]
    return meters
