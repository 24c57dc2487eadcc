"""MIDI files spelt out in hex, at 96 (0x60) ticks to a quarter note."""

import struct

NOTE = "00 903c40 60 803c00"
GM_ON, GM2_ON = "7e7f0901", "7e7f0903"
GS_RESET, XG_ON = "4110421240007f0041", "43104c00007e00"


def midi_file(*tracks, division=96, midi_format=1, n_tracks=None):
    bodies = [bytes.fromhex(track + "00 ff2f00") for track in tracks]
    header = b"MThd" + struct.pack(">IHHH", 6, midi_format, n_tracks or len(tracks), division)
    return header + b"".join(b"MTrk" + struct.pack(">I", len(body)) + body for body in bodies)


def sysex(data, delta="00"):
    return f"{delta} f0{len(bytes.fromhex(data)) + 1:02x}{data}f7"


def gs(address_and_values):
    checksum = -sum(bytes.fromhex(address_and_values)) % 128
    return sysex(f"41104212{address_and_values}{checksum:02x}")


def text(kind, data):
    return f"00 ff{kind:02x}{len(data):02x}{data.hex()}"


def note_on(channel):
    return f"00 9{channel:x}3c40 60 8{channel:x}3c00"
