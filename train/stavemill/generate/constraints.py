"""Decoding constraints on parts: which may play and what, so that a piece keeps to the instruments asked for."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.score import DRUMS, INSTRUMENTS
from stavemill.score.instruments import INSTRUMENT_OF_SOUND
from stavemill.tokenize import Encoding

Mask = NDArray[np.bool_]

CHORD_SIZE = 4
"""A part that can hold this many notes plays chords."""
_LOWEST_ENGRAVED = 12
"""Notation has no octave below C0."""
_PLAYABLE_AT_ONCE = dict.fromkeys((*range(56, 61), *range(64, 80)), 1) | dict.fromkeys(
    (*range(40, 44), 110), 2
)
"""By program, for one player who blows or bows. Files often give them a whole section's chords."""
_NEVER = 2**62


class Limits(NamedTuple):
    lowest: int
    highest: int
    at_once: int
    drums: tuple[int, ...] = ()
    """The only keys that it may strike, if any are given."""


def limits_by_sound(stored: Mapping[str, Mapping[str, Any]]) -> list[Limits]:
    """From a run's `limits`. An instrument without any gets those of a piano, or of General MIDI's drum kit."""
    found = []
    for sound, instrument in enumerate(INSTRUMENT_OF_SOUND):
        usual = Limits(27, 87, 6) if sound == DRUMS else Limits(21, 108, 10)
        lowest, highest, at_once, *_ = usual._replace(**stored.get(INSTRUMENTS[instrument], {}))
        lowest = lowest if sound == DRUMS else max(lowest, _LOWEST_ENGRAVED)
        highest = max(highest, lowest)
        at_once = min(at_once, _PLAYABLE_AT_ONCE.get(sound, at_once), highest - lowest + 1)
        found.append(Limits(lowest, highest, at_once))
    return found


def in_range(limits: Limits, lowest: int, highest: int) -> Limits:
    return limits._replace(
        lowest=lowest, highest=highest, at_once=min(limits.at_once, highest - lowest + 1), drums=()
    )


def too_many_parts(encoding: Encoding, instrument: int, room: int) -> StavemillError:
    remedy = "" if encoding.parts_per_sound > 1 else ", or train on a dataset built with --encoding ensemble"
    return StavemillError(
        f"The {encoding.name} encoding cannot keep that many {INSTRUMENTS[instrument]} parts apart. "
        f"Ask for at most {room}{remedy}."
    )


class PartConstraints:
    """This base class constrains nothing: any part may play any note at any time. Times are in steps."""

    n_silent = 0
    """How many parts have yet to play."""
    is_entering = False
    """Whether only those may play the next note."""

    def __init__(self, encoding: Encoding) -> None:
        self.parts_per_sound = encoding.parts_per_sound

    def earliest(self, part: int | None = None) -> int:
        """When a part, or by default any, can next start a note."""
        return 0

    def sounds(self, now: int) -> Mask:
        """[sounds]: whether a part with that program, or on drums, can start a note."""
        return np.ones(DRUMS + 1, np.bool_)

    def can_play(self, part: int, now: int) -> bool:
        return True

    def pitches(self, part: int, now: int) -> Mask:
        return np.ones(128, np.bool_)

    def call_in(self, now: int) -> bool:
        """Give the next note to a part that has yet to play, if one can."""
        return False

    def call_back(self, since: int) -> None:
        """Make the parts that have been silent since then play again."""

    def play(self, part: int, pitch: int, now: int, end: int) -> None:
        """Note that a part has struck a note."""


class BandConstraints(PartConstraints):
    """Keeps a piece to a band, and each part to its limits. At least one part plays.

    Args:
        encoding: The run's.
        limits: By sound.
        own_limits: By part, for those that have their own.
        parts: Those that the piece has already.
        silent: Those of them that must play.
        seats: An instrument for each new part that must play.
        taken: Numbers that no new part may have.
        others: The instruments from which unasked parts may come.
        spare: How many unasked parts may join.
    """

    def __init__(
        self,
        encoding: Encoding,
        limits: Sequence[Limits],
        own_limits: Mapping[int, Limits],
        parts: Iterable[int] = (),
        silent: Iterable[int] = (),
        seats: Iterable[str] = (),
        taken: Iterable[int] = (),
        others: Iterable[str] = (),
        spare: int = 0,
    ) -> None:
        super().__init__(encoding)
        self.limits, self.own_limits, self.silent, self.spare = limits, own_limits, set(silent), spare
        self.seats = Counter(INSTRUMENTS.index(name) for name in seats)
        self.others = np.isin(INSTRUMENT_OF_SOUND, [INSTRUMENTS.index(name) for name in others])
        self.sounding: dict[int, dict[int, int]] = {part: {} for part in parts}
        """By part and pitch: when the note ends."""
        self.free_at = dict.fromkeys(self.sounding, 0)
        self.is_unused = np.zeros((DRUMS + 1, self.parts_per_sound), np.bool_)
        self.is_unused[encoding.numbers[encoding.instrument_tokens]] = True
        self.is_unused.flat[[*self.sounding, *taken]] = False
        for instrument, count in self.seats.items():
            # Several programs have one name, but to an encoding that merges parts a name is one part.
            room = self.is_unused[instrument == INSTRUMENT_OF_SOUND].sum() if self.parts_per_sound > 1 else 1
            if count > room:
                raise too_many_parts(encoding, instrument, room)
        self._recount()

    def _recount(self) -> None:
        is_empty = not (self.sounding or self.seats.total())
        self.n_silent = 1 if is_empty else len(self.silent) + self.seats.total()
        welcome = np.isin(INSTRUMENT_OF_SOUND, list(+self.seats))
        if self.spare and (is_empty or not self.is_entering):
            welcome |= self.others
        self.can_join: Mask = welcome & self.is_unused.any(axis=1)
        """The sounds of which a new part may start."""
        self.has_vacancy = bool(self.can_join.any())
        self.playing: Collection[int] = self.silent if self.is_entering else self.free_at

    def limits_of(self, part: int) -> Limits:
        return self.own_limits.get(part) or self.limits[part // self.parts_per_sound]

    def n_sounding(self, part: int, now: int) -> int:
        return sum(end > now for end in self.sounding[part].values())

    def earliest(self, part: int | None = None) -> int:
        if part is not None:
            return self.free_at.get(part, 0)
        return 0 if self.has_vacancy else min((self.free_at[part] for part in self.playing), default=_NEVER)

    def sounds(self, now: int) -> Mask:
        sounds = self.can_join.copy()
        for part in self.playing:
            if self.free_at[part] <= now:
                sounds[part // self.parts_per_sound] = True
        return sounds

    def can_play(self, part: int, now: int) -> bool:
        if part in self.playing:
            return self.free_at[part] <= now
        return self.has_vacancy and bool(
            self.can_join[part // self.parts_per_sound] and self.is_unused.flat[part]
        )

    def pitches(self, part: int, now: int) -> Mask:
        limits, pitches = self.limits_of(part), np.zeros(128, np.bool_)
        pitches[list(limits.drums) or slice(limits.lowest, limits.highest + 1)] = True
        for pitch, end in self.sounding.get(part, {}).items():
            if end > now:
                pitches[pitch] = False
        return pitches

    def call_in(self, now: int) -> bool:
        self.is_entering = True
        self._recount()
        if self.earliest() > now:
            self.is_entering = False
            self._recount()
        return self.is_entering

    def call_back(self, since: int) -> None:
        if resting := {
            part for part, ends in self.sounding.items() if max(ends.values(), default=0) <= since
        }:
            self.silent |= resting
            self._recount()

    def play(self, part: int, pitch: int, now: int, end: int) -> None:
        is_new = part not in self.sounding
        if is_new:
            instrument = int(INSTRUMENT_OF_SOUND[part // self.parts_per_sound])
            if self.seats[instrument]:
                self.seats[instrument] -= 1
            else:
                self.spare -= 1
            self.is_unused.flat[part] = False
        self.hold(part, pitch, now, end)
        if is_new or part in self.silent:
            self.silent.discard(part)
            self.is_entering = False
            self._recount()

    def hold(self, part: int, pitch: int, now: int, end: int) -> None:
        """Note that a part sounds a pitch until `end`."""
        sounding = {each: until for each, until in self.sounding.get(part, {}).items() if until > now}
        sounding[pitch] = max(end, sounding.get(pitch, 0))
        at_once = self.limits_of(part).at_once
        self.sounding[part] = sounding
        self.free_at[part] = sorted(sounding.values())[-at_once] if len(sounding) >= at_once else 0
