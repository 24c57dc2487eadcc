"""What FluidSynth's own MIDI player strikes, asked of libfluidsynth as it plays. No sound is made."""

import ctypes
from ctypes import c_char_p, c_double, c_float, c_int, c_size_t, c_void_p
from ctypes.util import find_library
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stavemill.score import DRUMS

_SAMPLE_RATE = 8000
BLOCK_SECONDS = 64 / _SAMPLE_RATE
"""The player sends its events a block of samples at a time, so each may be this late."""
_SILENT = -1
"""The sound of a channel that has no instrument."""
_LONGEST_SECONDS = 3600
_NOTE_ON, _CONTROL, _PROGRAM, _SYSEX = 0x90, 0xB0, 0xC0, 0xF0
_DRUM_BANK, _COARSE_TUNE, _PLAYING = 128, 51, 1
_Callback = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)
_SIGNATURES = {
    "new_fluid_settings": (c_void_p,),
    "new_fluid_synth": (c_void_p, c_void_p),
    "new_fluid_player": (c_void_p, c_void_p),
    "delete_fluid_player": (None, c_void_p),
    "delete_fluid_synth": (None, c_void_p),
    "fluid_version_str": (c_char_p,),
    "fluid_set_log_function": (c_void_p, c_int, c_void_p, c_void_p),
    "fluid_settings_setnum": (c_int, c_void_p, c_char_p, c_double),
    "fluid_settings_setint": (c_int, c_void_p, c_char_p, c_int),
    "fluid_player_add_mem": (c_int, c_void_p, c_char_p, c_size_t),
    "fluid_player_set_playback_callback": (c_int, c_void_p, _Callback, c_void_p),
    "fluid_player_play": (c_int, c_void_p),
    "fluid_player_get_status": (c_int, c_void_p),
    "fluid_player_get_current_tick": (c_int, c_void_p),
    "fluid_midi_event_get_type": (c_int, c_void_p),
    "fluid_midi_event_get_channel": (c_int, c_void_p),
    "fluid_midi_event_get_key": (c_int, c_void_p),
    "fluid_midi_event_get_velocity": (c_int, c_void_p),
    "fluid_synth_sfload": (c_int, c_void_p, c_char_p, c_int),
    "fluid_synth_handle_midi_event": (c_int, c_void_p, c_void_p),
    "fluid_synth_get_channel_preset": (c_void_p, c_void_p, c_int),
    "fluid_preset_get_banknum": (c_int, c_void_p),
    "fluid_preset_get_num": (c_int, c_void_p),
    "fluid_synth_get_gen": (c_float, c_void_p, c_int, c_int),
    "fluid_synth_process": (c_int, c_void_p, c_int, c_int, c_void_p, c_int, c_void_p),
}


class Player:
    def __init__(self, soundfont: Path) -> None:
        self.soundfont = bytes(soundfont)
        self.library = library = ctypes.CDLL(find_library("fluidsynth"))
        for name, (result, *arguments) in _SIGNATURES.items():
            getattr(library, name).restype, getattr(library, name).argtypes = result, arguments
        for level in range(5):
            library.fluid_set_log_function(level, None, None)
        self.change_ticks: list[int] = []
        """Of the program changes and exclusive messages in the last file played."""
        self.version = library.fluid_version_str().decode()
        self.settings = library.new_fluid_settings()
        library.fluid_settings_setnum(self.settings, b"synth.sample-rate", _SAMPLE_RATE)
        # GS messages are addressed to device 16.
        numbers = {
            "device-id": 16,
            "reverb.active": 0,
            "chorus.active": 0,
            "polyphony": 1,
            "threadsafe-api": 0,
        }
        for name, value in numbers.items():
            library.fluid_settings_setint(self.settings, f"synth.{name}".encode(), value)
        # FluidSynth keeps a font's samples in memory for as long as any synthesiser has it open.
        library.fluid_synth_sfload(library.new_fluid_synth(self.settings), self.soundfont, 1)

    def strikes(self, data: bytes) -> NDArray[np.int64]:
        """A row for each note: tick, sounding pitch and sound."""
        library = self.library
        synth = library.new_fluid_synth(self.settings)
        library.fluid_synth_sfload(synth, self.soundfont, 1)
        player = library.new_fluid_player(synth)
        self.change_ticks = []
        rows: list[tuple[int, ...]] = []
        states: dict[int, tuple[int, ...]] = {}

        def state_of(channel: int) -> tuple[int, ...]:
            preset = library.fluid_synth_get_channel_preset(synth, channel)
            if not preset:
                return _SILENT, 0
            if library.fluid_preset_get_banknum(preset) == _DRUM_BANK:
                return DRUMS, 0
            tuning = round(library.fluid_synth_get_gen(synth, channel, _COARSE_TUNE))
            return library.fluid_preset_get_num(preset), tuning

        @_Callback
        def on_event(_: int, event: int) -> int:
            kind = library.fluid_midi_event_get_type(event)
            if kind == _NOTE_ON and library.fluid_midi_event_get_velocity(event):
                channel = library.fluid_midi_event_get_channel(event)
                if channel not in states:
                    states[channel] = state_of(channel)
                tick = library.fluid_player_get_current_tick(player)
                sound, tuning = states[channel]
                rows.append((tick, library.fluid_midi_event_get_key(event) + tuning, sound))
            elif kind in (_CONTROL, _PROGRAM, _SYSEX):
                library.fluid_synth_handle_midi_event(synth, event)
                states.clear()
                if kind != _CONTROL:
                    self.change_ticks.append(library.fluid_player_get_current_tick(player))
            return 0

        library.fluid_player_set_playback_callback(player, on_event, None)
        library.fluid_player_add_mem(player, data, len(data))
        library.fluid_player_play(player)
        for _ in range(_LONGEST_SECONDS):
            library.fluid_synth_process(synth, _SAMPLE_RATE, 0, None, 0, None)
            if library.fluid_player_get_status(player) != _PLAYING:
                break
        library.delete_fluid_player(player)
        library.delete_fluid_synth(synth)
        return np.array(rows, np.int64).reshape(-1, 3)
