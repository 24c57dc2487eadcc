"""What the channels remember, and how notes end."""

import pytest

from stavemill.formats import read_midi
from stavemill.score import DRUMS, Pedal
from tests.formats.made_scores import notes_of
from tests.formats.midi.files import GM2_ON, GM_ON, GS_RESET, NOTE, XG_ON, gs, midi_file, note_on, sysex, text

PORT_1 = "00 ff210101"
SOUNDS = {
    "program in a set-up track": (["00 c028", NOTE], [40]),
    "program in a later track": ([NOTE * 2, "00 c028 60 c029"], [40, 41]),
    "each track's own program": (["00 c028" + NOTE, "00 c029" + NOTE], [40, 41]),
    "program after the note": (["00 903c40 00 c028 60 803c00" + NOTE], [0, 40]),
    "a kit is not a program": (["00 c910" + note_on(9)], [DRUMS]),
    "ports": (["00 c028" + NOTE, PORT_1 + NOTE * 2], [0, 40, 0]),
    "ports by name": ([text(9, b"A") + "00 c028" + NOTE, text(9, b"B") + NOTE * 2], [0, 40, 0]),
    "a track changes port": (["00 ff210100 00 c028" + NOTE + PORT_1 + NOTE], [40, 0]),
    "drums on each port": ([PORT_1 + note_on(9)], [DRUMS]),
    "a set-up track without a port": (["00 c028", PORT_1 + NOTE], [40]),
    "GS drums": ([gs("40111501") + NOTE + gs("40111500") + NOTE], [DRUMS, 0]),
    "GS drums on one port": ([gs("40111502") + NOTE, PORT_1 + NOTE], [0, DRUMS]),
    "GS channel 10 pitched": ([gs("40101500") + "00 c928" + note_on(9)], [40]),
    "GS channel 16": ([gs("401f1501") + note_on(15)], [DRUMS]),
    "GS tone": ([gs("4011000828") + NOTE], [40]),
    "GS bank 127": ([sysex(GS_RESET) + "00 b0007f 00 c028" + NOTE], [40]),
    "GS bank 120": ([sysex(GS_RESET) + "00 b00078 00 c028" + NOTE], [40]),
    "bank 127 with no reset": (["00 b0007f 00 c028" + NOTE], [40]),
    "XG effects kit": ([sysex(XG_ON) + "00 b0007e 00 c000" + NOTE], [DRUMS]),
    "a bank waits for its program": ([sysex(XG_ON) + "00 b0007f" + NOTE + "00 c000" + NOTE], [0, DRUMS]),
    "XG channel 10 pitched": ([sysex(XG_ON) + "00 b90000 00 c928" + note_on(9)], [40]),
    "XG channel 10 with no bank": ([sysex(XG_ON) + "00 c908" + note_on(9)], [DRUMS]),
    "XG part mode": ([sysex(XG_ON) + sysex("43104c08020703") + "00 c208" + note_on(2)], [DRUMS]),
    "GM2 channel 10 pitched": ([sysex(GM2_ON) + "00 b90079 00 c928" + note_on(9)], [40]),
    "GM2 and back": ([sysex(GM2_ON) + "00 b00078 00 c000" + NOTE + "00 b00079 00 c028" + NOTE], [DRUMS, 40]),
    "GM has no banks": ([sysex(GM_ON) + "00 b00078 00 c028" + NOTE], [40]),
    "a reset": (["00 c028" + NOTE + gs("40111501") + NOTE + sysex(GS_RESET) + NOTE], [40, DRUMS, 0]),
    "a reset in the program's track": (["00 c028" + sysex(GM_ON) + NOTE], [0]),
}


@pytest.mark.parametrize(("tracks", "sounds"), SOUNDS.values(), ids=SOUNDS)
def test_sounds(tracks, sounds):
    score = read_midi(midi_file(*tracks))
    assert ([note[3] for note in notes_of(score)], score.warnings) == (sounds, ())


def test_an_opening_reset_spares_the_programs_of_other_tracks():
    score = read_midi(midi_file(sysex(GM_ON, delta="10"), "00 c028 60 903c40 60 803c00"))
    assert (score.program.tolist(), score.warnings) == ([40], ("reset_after_programs",))


COARSE = "00 b06500 00 b06402"
PITCHES = {
    "low byte first": (["00 b06402 00 b06500 00 b00634" + NOTE], [48]),
    "from another track": ([NOTE * 2, COARSE + "60 b00642"], [60, 62]),
    "while a note sounds": (["00 903c40" + COARSE + "10 b00642 50 803c00" + NOTE], [60, 62]),
    "by steps": ([COARSE + "00 b06000 00 b06000" + NOTE + "00 b06100" + NOTE], [62, 61]),
    "bend range": (["00 b06500 00 b06400 00 b0060c" + NOTE], [60]),
    "a maker's own parameter": ([COARSE + "00 b06301 00 b06208 00 b00650" + NOTE], [60]),
    "parameter closed": ([COARSE + "00 b00642 00 b0657f 00 b0647f 00 b00650" + NOTE], [62]),
    "controllers reset": ([COARSE + "00 b00642 00 b07900 00 b00650" + NOTE], [62]),
    "system reset": ([COARSE + "00 b00642" + NOTE + sysex(GM_ON) + NOTE], [62, 60]),
    "master and channel": ([sysex("7f7f04040043") + COARSE + "00 b00642" + NOTE + note_on(1)], [65, 63]),
    "never drums": ([sysex("7f7f04040043") + "00 b96500 00 b96402 00 b90642" + note_on(9)], [60]),
    "GS key shifts": ([gs("40000541") + gs("40111634") + NOTE], [49]),
    "XG key shifts": ([sysex("43104c00000641") + sysex("43104c0800084c") + NOTE], [73]),
}


@pytest.mark.parametrize(("tracks", "pitches"), PITCHES.values(), ids=PITCHES)
def test_tuning(tracks, pitches):
    score = read_midi(midi_file(*tracks))
    assert (score.pitch.tolist(), set(score.duration), score.warnings) == (pitches, {96}, ())


def test_a_note_tuned_out_of_range_is_dropped():
    score = read_midi(midi_file(NOTE + COARSE + "00 b00600" + NOTE))
    assert (score.pitch.tolist(), score.warnings) == ([60], ("pitch_out_of_range",))


def keys(spelling):
    """`+2` strikes middle C on beat 2, and `-3` releases it on beat 3."""
    events, now = [], 0
    for word in spelling.split():
        delta, now = round(96 * (float(word[1:]) - now)), float(word[1:])
        events.append(f"{0x80 | delta >> 7:02x}{delta & 127:02x} 903c{'40' if word[0] == '+' else '00'}")
    return " ".join(events)


LOST, UNENDED = ("lost_note_off",), ("unended_note",)
ENDS = {
    "overlap": ([keys("+0 +1 -2 -4")], [(0, 2), (1, 3)], ()),
    "struck before the release": ([keys("+0 +8 -8 +16 -16 -24")], [(0, 8), (8, 8), (16, 8)], ()),
    "long legato": ([keys("+0 +8 -8.125 +16 -16.125 -24")], [(0, 8.125), (8, 8.125), (16, 8)], ()),
    "slurred whole notes": ([keys("+0 +4 -4.5 +8 -8.5 -12")], [(0, 4.5), (4, 4.5), (8, 4)], ()),
    "lost in a long run": (
        [keys("+0 +1 -1.5 +2 -2.5 +3 -3.5 +8 -8.5 +9 -9.5 -10")],
        [(0, 1), *((beat, 0.5) for beat in (1, 2, 3, 8, 9))],
        LOST,
    ),
    "a spare release": ([keys("-0 +0 -1 -2 +3 -4")], [(0, 1), (3, 1)], ()),
    "one release for two": ([keys("+0 +0 -1 +8 -9")], [(0, 1), (0, 1), (8, 1)], ()),
    "two lost": ([keys("+0 -1 +2 +3 +4 -5 +9 -10")], [(0, 1), (2, 1), (3, 1), (4, 1), (9, 1)], LOST),
    "lost, then found": ([keys("+0 +1 -2 +9 -10 +20 -21 -30")], [(0, 1), (1, 1), (9, 1), (20, 1)], LOST),
    "released by another track": ([keys("+0"), keys("-3")], [(0, 3)], ()),
    "two tracks on one key": ([keys("+0 -4"), keys("+1 -2")], [(0, 4), (1, 1)], ()),
    "never ended": ([keys("+0") + "8140 ff2f00", "8400 ff2f00"], [(0, 2)], UNENDED),
    "struck as its track ends": ([keys("+1"), "8300 ff2f00"], [(1, 3)], UNENDED),
    "in a track that goes on for days": ([keys("+0") + "ffffff7f ff2f00"], [(0, 16)], UNENDED),
    "all sound off": ([keys("+0") + "60 b07800" + keys("+1 -2")], [(0, 1), (2, 1)], ()),
    "a change of mode": ([keys("+0 -4"), "60 b07f00"], [(0, 1)], ()),
    "a system reset": ([keys("+0 -4"), sysex(GM_ON, delta="60")], [(0, 1)], ()),
    "another channel's notes off": ([keys("+0 -4"), "60 b17b00"], [(0, 4)], ()),
    "another port's notes off": ([keys("+0 -4"), PORT_1 + "60 b07b00"], [(0, 4)], ()),
    "notes off as it begins": (["00 c000" + keys("+0 -1 +1 -2"), "60 b07b00"], [(0, 1), (1, 1)], ()),
}


@pytest.mark.parametrize(("tracks", "times", "warnings"), ENDS.values(), ids=ENDS)
def test_ends(tracks, times, warnings):
    score = read_midi(midi_file(*tracks))
    assert ([note[:2] for note in notes_of(score)], score.warnings) == (times, warnings)


PEDALS = {
    "half way is down": (["00 b0403f 10 b04040 10 b0407f 10 b0403f" + NOTE], [(0, 16, 48)]),
    "both hands": (["00 b0407f 30 b04000", NOTE, NOTE, note_on(1)], [(0, 0, 48), (1, 0, 48)]),
    "never lifted": (["00 b0407f" + NOTE + "20 ff2f00"], [(0, 0, 128)]),
    "controllers reset": (["00 b0407f 30 b07900" + NOTE], [(0, 0, 48)]),
    "another port": ([PORT_1 + "00 b0407f", NOTE], []),
}


@pytest.mark.parametrize(("tracks", "presses"), PEDALS.values(), ids=PEDALS)
def test_pedal(tracks, presses):
    score = read_midi(midi_file(*tracks))
    assert (score.pedals, set(score.duration)) == (tuple(Pedal(*press) for press in presses), {96})
