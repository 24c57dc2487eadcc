"""What a synthesiser remembers for each channel of each port, in General MIDI 1 and 2, GS and XG."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto

import numpy as np

from stavemill.formats.limits import check_limit
from stavemill.formats.midi.chunks import CONTROL, DRUM_CHANNEL, PITCH_BEND, PROGRAM_CHANGE, SUSTAIN, SYSEX
from stavemill.formats.midi.events import MAX_OTHER_EVENTS, MAX_PORTS, MAX_TICK, Events, Ints
from stavemill.score import DRUMS

_BANK, _DATA_ENTRY, _INCREMENT, _DECREMENT = 0, 6, 96, 97
_NRPN_LOW, _NRPN_HIGH, _RPN_LOW, _RPN_HIGH = 98, 99, 100, 101
_ALL_SOUND_OFF, _RESET_CONTROLLERS = 120, 121
_ENDS_NOTES = (_ALL_SOUND_OFF, *range(123, 128))
"""All Notes Off is 123, and each change of mode after it implies it."""
_IS_FOLLOWED = np.isin(np.arange(128), (_BANK, SUSTAIN, _RESET_CONTROLLERS, *_ENDS_NOTES))
_IS_OF_PARAMETER = np.isin(np.arange(128), (_DATA_ENTRY, *range(_INCREMENT, _RPN_HIGH + 1)))
_BEND_RANGE, _COARSE_TUNING, _NO_PARAMETER = (0, 0), (0, 2), (127, 127)
WHEEL_CENTRE = 8192
_IN_TUNE = 64
_GM2_BANKS = {120: True, 121: False}
_BANK_IS_DRUMS: dict[str | None, dict[int, bool]] = {
    None: _GM2_BANKS,
    "GM": {},
    "GM2": _GM2_BANKS,
    "GS": {},
    "XG": dict.fromkeys(range(126), False) | _GM2_BANKS | {126: True, 127: True},
}
"""By the last reset, the banks that make a channel a drum kit or a pitched instrument. Others leave it as it is."""

# Each pattern is a message's data, in which the second byte names a device.
_RESET = re.compile(
    rb"(?P<GM>\x7e.\x09\x01)|(?P<GM2>\x7e.\x09\x03)|(?P<GS>\x41.\x42\x12[\x00\x40]\x00\x7f[\x00\x01\x7f])"
    rb"|(?P<XG>\x43[\x10-\x1f]\x4c\x00\x00[\x7e\x7f])",
    re.DOTALL,
)
_MASTER_TUNING = re.compile(
    rb"(?:\x7f.\x04\x04.|\x41.\x42\x12\x40\x00\x05|\x43[\x10-\x1f]\x4c\x00\x00\x06)([\0-\x7f])", re.DOTALL
)
_MASTER_VOLUME = re.compile(
    rb"(?:\x7f.\x04\x01.|\x41.\x42\x12\x40\x00\x04|\x43[\x10-\x1f]\x4c\x00\x00\x04)([\0-\x7f])", re.DOTALL
)
_GS_PART = re.compile(rb"\x41.\x42\x12\x40([\x10-\x2f])(.)([\0-\x7f]+)[\0-\x7f]", re.DOTALL)
_XG_PART = re.compile(rb"\x43[\x10-\x1f]\x4c\x08([\x00-\x0f])(.)([\0-\x7f]+)", re.DOTALL)
_GS_PART_CHANNELS = (DRUM_CHANNEL, *range(9), *range(10, 16))
_GS_SETTINGS = {
    1: {0x00: "bank", 0x01: "program", 0x15: "drums", 0x16: "key shift", 0x19: "volume"},
    2: {0x10: "bend range"},
}
"""By the high half of the address's middle byte, whose low half names the part."""
_XG_SETTINGS = {
    0x01: "bank", 0x03: "program", 0x07: "drums", 0x08: "key shift", 0x0B: "volume", 0x23: "bend range",
}  # fmt: skip


class Control(IntEnum):
    VOLUME = auto()
    EXPRESSION = auto()
    MASTER_VOLUME = auto()
    WHEEL = auto()
    BEND_RANGE = auto()


_AFTER_RESET_CONTROLLERS = {Control.EXPRESSION: 127, Control.WHEEL: WHEEL_CENTRE}
_AFTER_RESET = {
    Control.VOLUME: 100,
    Control.MASTER_VOLUME: 127,
    Control.BEND_RANGE: 2,
    **_AFTER_RESET_CONTROLLERS,
}

Setting = tuple[int, int, int, int, int, int]
"""A channel; the tick, track and index of an event; and the sound and semitones of tuning that hold from it on."""


@dataclass
class History:
    """What happened to the channels."""

    settings: list[Setting] = field(default_factory=list)
    silences: list[tuple[int, int]] = field(default_factory=list)
    """The channel and tick of each event that ends all of a channel's notes."""
    presses: list[tuple[int, int, int | None]] = field(default_factory=list)
    """The channel of each press of the sustain pedal, and the ticks at which it goes down and, if ever, up."""
    controls: dict[Control, list[tuple[int, int, int, int]]] = field(
        default_factory=lambda: {control: [] for control in Control}
    )
    """The channel, tick, event index and value of each setting, but for plain volume, expression and wheel events."""


@dataclass(slots=True)
class _Channel:
    is_drum: bool
    program: int = 0
    program_track: int = 0
    bank: int | None = None
    """It waits for the next program change."""
    tuning: int = 0
    key_shift: int = 0
    parameter: tuple[int, int] = _NO_PARAMETER
    is_registered: bool = False
    """Whether data entry goes to `parameter`, and not to one of the maker's own."""
    pedal_tick: int | None = None


def follow(events: Events, warnings: set[str], channels: Sequence[int] = ()) -> History:
    """Send a synthesiser everything but the notes, and record what it does to `channels`, or those with notes."""
    history = History()
    strikes = np.flatnonzero(events.is_strike)
    channels = channels or np.flatnonzero(np.bincount(events.channel.take(strikes))).tolist()
    first_onset = int(events.tick.take(strikes).min(initial=MAX_TICK))
    ports = {
        port: _Port([number for number in channels if number // 16 == port], first_onset, history, warnings)
        for port in {number // 16 for number in channels}
    }
    indices = _messages(events)
    columns = (events.tick, events.track, events.channel, events.kind, events.first, events.second)
    rows = zip(indices.tolist(), *(column[indices].tolist() for column in columns), strict=True)
    for index, tick, track, number, kind, first, second in rows:
        if port := ports.get(number // 16):
            port.index, port.tick, port.track = index, tick, track
            if kind == SYSEX:
                port.exclusive(events.sysex[index])
            elif number in port.channels and kind == CONTROL:
                port.control(number, first, second)
            elif number in port.channels:
                port.set(number, "program", first)
    for port in ports.values():
        for number, channel in port.channels.items():
            if channel.pedal_tick is not None:
                history.presses.append((number, channel.pedal_tick, None))
    return history


def _messages(events: Events) -> Ints:
    """The indices of the events that may matter, by tick and then by track."""
    controls = np.flatnonzero(events.kind == CONTROL)
    controller = events.first.take(controls)
    # Many files set parameters by the hundred. They matter only on a channel that is tuned or bent.
    is_tuning = (controller == _RPN_LOW) & (events.second.take(controls) == _COARSE_TUNING[1])
    is_tuned = np.zeros(16 * MAX_PORTS, np.bool_)
    is_tuned[events.channel.take(controls[is_tuning])] = True
    is_tuned[events.channel[(events.kind == PITCH_BEND) & (events.second != WHEEL_CENTRE >> 7)]] = True
    is_needed_parameter = _IS_OF_PARAMETER.take(controller) & is_tuned.take(events.channel.take(controls))
    followed = controls[_IS_FOLLOWED.take(controller) | is_needed_parameter]
    programs = np.flatnonzero(events.kind == PROGRAM_CHANGE)
    indices = np.concatenate([followed, programs, np.fromiter(events.sysex, np.int64)])
    return indices[np.lexsort((indices, events.tick[indices]))]


class _Port:
    """One synthesiser. `index`, `tick` and `track` are those of the event that it is handling."""

    def __init__(self, numbers: list[int], first_onset: int, history: History, warnings: set[str]) -> None:
        self.first_channel = numbers[0] - numbers[0] % 16
        self.first_onset, self.history, self.warnings = first_onset, history, warnings
        self.index, self.tick, self.track, self.master_tuning = 0, -1, -1, 0
        self.standard: str | None = None
        self.channels = {number: _Channel(is_drum=number % 16 == DRUM_CHANNEL) for number in numbers}
        for number in numbers:
            self.record(number)
            self.set_controls(number, _AFTER_RESET)

    def reset(self, standard: str | None) -> None:
        self.standard, self.master_tuning = standard, 0
        for number, before in self.channels.items():
            self.silence(number)
            self.lift_pedal(number)
            channel = self.channels[number] = _Channel(is_drum=number % 16 == DRUM_CHANNEL)
            if self.tick <= self.first_onset and before.program and before.program_track != self.track:
                # Sequencers save each track's program at tick 0, though they send it after the reset.
                self.warnings.add("reset_after_programs")
                channel.program, channel.program_track = before.program, before.program_track
            self.record(number)
            self.set_controls(number, _AFTER_RESET)

    def set_controls(self, number: int, values: dict[Control, int]) -> None:
        for control, value in values.items():
            self.history.controls[control].append((number, self.tick, self.index, value))

    def silence(self, number: int) -> None:
        if self.tick > self.first_onset:
            self.history.silences.append((number, self.tick))

    def record(self, number: int) -> None:
        channel = self.channels[number]
        sound, semitones = channel.program, self.master_tuning + channel.tuning + channel.key_shift
        if channel.is_drum:  # A drum's key is its name, which no tuning changes.
            sound, semitones = DRUMS, 0
        self.history.settings.append((number, self.tick, self.track, self.index, sound, semitones))

    def lift_pedal(self, number: int) -> None:
        channel = self.channels[number]
        if channel.pedal_tick is not None:
            self.history.presses.append((number, channel.pedal_tick, self.tick))
            channel.pedal_tick = None

    def control(self, number: int, controller: int, value: int) -> None:
        channel = self.channels[number]
        if controller == SUSTAIN:
            if value < 64:
                self.lift_pedal(number)
            elif channel.pedal_tick is None:
                channel.pedal_tick = self.tick
        elif controller == _BANK:
            channel.bank = value
        elif controller in _ENDS_NOTES:
            self.silence(number)
        elif controller == _RESET_CONTROLLERS:
            channel.parameter = _NO_PARAMETER
            self.set_controls(number, _AFTER_RESET_CONTROLLERS)
            self.lift_pedal(number)
        elif controller in (_NRPN_LOW, _NRPN_HIGH):
            channel.is_registered = False
        elif controller in (_RPN_LOW, _RPN_HIGH):
            high, low = channel.parameter
            channel.parameter = (value, low) if controller == _RPN_HIGH else (high, value)
            channel.is_registered = True
        elif channel.is_registered and channel.parameter == _COARSE_TUNING:
            steps = {_INCREMENT: channel.tuning + 1, _DECREMENT: channel.tuning - 1}
            channel.tuning = steps.get(controller, value - _IN_TUNE)
            self.record(number)
        elif channel.is_registered and channel.parameter == _BEND_RANGE and controller == _DATA_ENTRY:
            self.set_controls(number, {Control.BEND_RANGE: value})

    def set(self, number: int, name: str, value: int) -> None:
        channel = self.channels[number]
        if name == "bank":
            channel.bank = value
        elif name == "drums":
            channel.is_drum, channel.bank = value > 0, None
        elif name == "key shift":
            channel.key_shift = value - _IN_TUNE
        elif name == "volume":
            self.set_controls(number, {Control.VOLUME: value})
        elif name == "bend range":
            self.set_controls(number, {Control.BEND_RANGE: value - _IN_TUNE})
        else:
            channel.program = value
            channel.program_track = self.track
            if channel.bank is not None:
                channel.is_drum = _BANK_IS_DRUMS[self.standard].get(channel.bank, channel.is_drum)
        self.record(number)

    def exclusive(self, data: bytes) -> None:
        # One short message may change every channel.
        n_changes = len(self.history.settings) + len(self.history.controls[Control.MASTER_VOLUME])
        check_limit(n_changes, MAX_OTHER_EVENTS, "changes of sound")
        if found := _RESET.match(data):
            self.reset(found.lastgroup)
        elif found := _MASTER_TUNING.match(data):
            self.master_tuning = found[1][0] - _IN_TUNE
            for number in self.channels:
                self.record(number)
        elif found := _MASTER_VOLUME.match(data):
            for number in self.channels:
                self.set_controls(number, {Control.MASTER_VOLUME: found[1][0]})
        elif found := _GS_PART.match(data):
            block, part = divmod(found[1][0], 16)
            self.set_part(_GS_PART_CHANNELS[part], _GS_SETTINGS[block], found[2][0], found[3])
        elif found := _XG_PART.match(data):
            self.set_part(found[1][0], _XG_SETTINGS, found[2][0], found[3])

    def set_part(self, part: int, settings: dict[int, str], address: int, values: bytes) -> None:
        """A message's values go to successive addresses."""
        if self.first_channel + part in self.channels:
            for place, name in settings.items():
                if address <= place < address + len(values):
                    self.set(self.first_channel + part, name, values[place - address])
