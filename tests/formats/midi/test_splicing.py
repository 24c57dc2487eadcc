import io
import struct
from dataclasses import replace
from itertools import chain

import mido
import numpy as np
import pytest

from benchmarks.edits import EDITS, changes_outside, events, heard
from stavemill.formats import ScoreError, read_midi
from stavemill.formats.midi.splicing import cut_midi
from stavemill.formats.splicing import splice
from stavemill.generate.tasks.merging import add_notes
from stavemill.score import Score, Track
from stavemill.score.edits import difference
from stavemill.score.ticks import at_resolution
from tests.formats.midi.files import GS_RESET, NOTE, gs, midi_file, note_on, sysex, text

BAR = 4 * 96


def sequenced(seed):
    """A band as a sequencer saves it, with a mix, bends, lyrics and a closing reset."""
    random = np.random.default_rng(seed)
    resolution, is_one_track = int(random.choice([8, 96, 100, 480])), seed % 3 == 0
    message, end = mido.Message, 32 * resolution
    reset = message("sysex", data=bytes.fromhex(GS_RESET))
    words = [(tick, mido.MetaMessage("lyrics", text="la")) for tick in random.integers(end, size=9).tolist()]
    tracks = [[(0, reset), (0, mido.MetaMessage("set_tempo", tempo=600_000)), *words, (end + 50, reset)]]
    for channel in random.permutation(16)[: random.choice([1, 3, 6, 16])].tolist():
        rows = [(0, message("program_change", channel=channel, program=int(random.integers(8))))]
        for tick in random.integers(end, size=12).tolist():
            number, value = int(random.choice([1, 7, 10, 11, 64, 91])), int(random.integers(30, 128))
            rows.append((tick, message("control_change", channel=channel, control=number, value=value)))
            rows.append(
                (tick + 1, message("pitchwheel", channel=channel, pitch=int(random.integers(-700, 700))))
            )
        if random.random() < 0.3:
            rows.append((end // 2, message("program_change", channel=channel, program=50)))
        for pitch in random.permutation(np.arange(36, 80))[:24].tolist():
            onset = int(random.integers(31)) * resolution
            rows.append((onset, message("note_on", channel=channel, note=pitch, velocity=pitch)))
            stop = min(onset + int(random.integers(1, 3 * resolution)), end)
            rows.append(
                (
                    stop,
                    message(random.choice(["note_on", "note_off"]), channel=channel, note=pitch, velocity=0),
                )
            )
        tracks.append(rows)
    midi = mido.MidiFile(type=int(not is_one_track), ticks_per_beat=resolution)
    for rows in [list(chain(*tracks))] if is_one_track else tracks:
        rows.sort(key=lambda row: row[0])
        deltas = np.diff([tick for tick, _ in rows], prepend=0).tolist()
        midi.tracks.append([each.copy(time=delta) for (_, each), delta in zip(rows, deltas, strict=True)])
    midi.save(file=(buffer := io.BytesIO()))
    return buffer.getvalue()


@pytest.mark.parametrize("task", EDITS)
@pytest.mark.parametrize("seed", range(24))
def test_outside_an_edit_the_events_are_equal_and_inside_are_the_new_notes(task, seed):
    data = sequenced(seed)
    before = read_midi(data)
    after = EDITS[task](np.random.default_rng(seed), before)
    edit = difference(before, after)
    spliced = splice(data, "song.mid", before, edit)
    back = read_midi(spliced)
    assert not changes_outside(events(data), events(spliced), before, edit)
    assert heard(back, back.resolution) == heard(after, back.resolution)
    kept = before.select(~edit.removed)
    assert heard(kept, back.resolution, drum_lengths=True) <= heard(back, back.resolution, drum_lengths=True)
    for marks in ("meters", "tempos"):
        assert getattr(at_resolution(back, after.resolution), marks) == getattr(after, marks)


def edited(data, rows, track=0, remove=(), sound=Track(73, name="Flute"), resolution=96):  # noqa: B008
    """The file with notes of (onset, length, pitch) added to a track, or with None to a new part."""
    before = read_midi(data)
    kept = at_resolution(before.select(~np.isin(np.arange(len(before)), remove)), resolution)
    new = Score.from_notes(resolution, *np.array(rows).reshape(-1, 3).T, tracks=[sound])
    after = add_notes(kept, new, {} if track is None else {0: track}, (), {})
    return splice(data, "song.mid", before, difference(before, after))


def sent(data, prefix, track=-1):
    """The tick and bytes, in hex, of a track's events that begin so."""
    return [(tick, each.hex()) for tick, each in events(data)[1][track] if each.hex().startswith(prefix)]


def test_only_the_bends_of_removed_notes_go():
    scoop = "00 e00030 00 903c40 30 e00038 30 803c00"
    data = midi_file(f"{scoop} {scoop} 00 903e40 60 803e00")
    result = edited(data, [(96, 96, 64)], remove=[1])
    # The new note is in tune, and the last one hears the wheel where the removed note left it.
    assert sent(result, "e") == [(0, "e00030"), (48, "e00038"), (96, "e00040"), (192, "e00038")]


def test_a_channel_that_is_tuned_by_its_wheel_or_key_shift_still_sounds_the_pitch_asked_for():
    for tuning in ("00 e07f7f", gs("40111643")):
        data = midi_file(f"{tuning} {NOTE} {NOTE} {NOTE}")
        result = edited(data, [(96, 96, 70)], remove=[1])
        own = read_midi(data).pitch[0]
        assert own != 60 and read_midi(result).pitch.tolist() == [own, 70, own]


def test_a_new_note_never_ends_a_held_one():
    result = edited(midi_file("00 903c40 8300 803c00"), [(96, 96, 60)])
    assert sent(result, "8") == [(BAR, "803c00")] * 2


def test_a_note_that_only_a_removed_strike_ended_gets_a_release():
    data = midi_file(f"00 903c40 60 903c40 60 803c00 {NOTE}")
    assert read_midi(edited(data, [], remove=[1])).duration.tolist() == [96, 96]


def test_a_new_part_takes_a_free_channel_at_the_level_of_the_band():
    tracks = [f"00 b{n}07{level:02x} 00 b{n}5b20 {note_on(n)}" for n, level in enumerate((30, 40, 120))]
    result = edited(midi_file(*tracks, "00 b30700 30 b30700"), [(0, 96, 72)], None)
    assert sent(result, "b") == [(0, "b40728"), (0, "b45b20")]
    assert read_midi(result).tracks[-1].name.lower() == "flute"


def test_a_new_part_is_set_up_again_after_a_reset_and_follows_a_fade():
    fading = f"00 b0077f {NOTE} " * 8 + f"00 b00720 {NOTE} " * 6
    result = edited(
        midi_file(sysex(GS_RESET, "10"), "60 b00a40" + fading), [(96, 96, 72), (13 * 96, 96, 72)], None
    )
    assert read_midi(result).tracks[-1].program == 73
    assert sent(result, "b10b")[-1] == (13 * 96, "b10b20")


def test_with_no_free_channel_a_new_part_takes_a_port_and_the_channel_of_its_own_program():
    data = midi_file(*(f"00 c{n:x}{70 + n:02x} {note_on(n)}" for n in range(16)))
    result = edited(data, [(0, 96, 72)], None)
    assert sent(result, "ff21") == [(0, "ff210101")] and sent(result, "9") == [(0, "934840")]
    again = read_midi(edited(result, [(0, 96, 74)], None, sound=Track(1)))
    assert [track.program for track in again.tracks] == [
        *(track.program for track in read_midi(data).tracks),
        73,
        1,
    ]


def test_a_new_part_joins_the_port_that_the_music_is_on():
    result = edited(midi_file("00 ff210102" + NOTE), [(0, 96, 72)], None)
    assert sent(result, "ff21") == [(0, "ff210102")]


def test_new_drums_leave_the_kit_and_its_volume_alone():
    result = edited(
        midi_file(NOTE, "00 c918 00 b90730" + note_on(9)), [(0, 96, 36)], None, sound=Track(0, True)
    )
    assert [each[:2] for _, each in sent(result, "")] == ["ff", "99", "89"]


def test_a_continuation_is_heard_after_a_fade_and_before_the_closing_events():
    closing = f"00 b00700 {sysex(GS_RESET)} 00 ff51030f4240 10 ff050178 10 b07b00"
    data = midi_file(f"00 c028 00 b00750 00 b0407f {NOTE} {NOTE} {NOTE} {NOTE} {closing}")
    result = edited(data, [(BAR, BAR, 67)])
    back = read_midi(result)
    assert (back.duration[-1], back.program[-1], back.tempos) == (BAR, 40, ())
    assert sent(result, "b007")[-1] == (BAR, "b00750") and sent(result, "b040")[-1] == (BAR, "b04000")
    assert [sent(result, kind)[0][0] for kind in ("f0", "ff51", "b07b", "ff05")] == [
        2 * BAR,
        2 * BAR,
        2 * BAR + 32,
        BAR + 16,
    ]


def test_notes_that_had_faded_to_nothing_stay_unheard_around_a_continuation():
    faded = "00 b00700 8200 903e40 60 904040 60 904140 60 803e00 00 804000 00 804100"
    data = midi_file(f"{NOTE} " * 4 + "00 903c40 20 803c00" + faded)
    assert read_midi(edited(data, [(768, 96, 72)])).pitch.tolist() == [60] * 5 + [72]


def test_a_faded_note_that_is_never_released_stays_unheard_in_a_continuation():
    data = midi_file(f"{NOTE} " * 4 + "00 903c40 20 803c00 00 b00700 20 903e40 10 ff0100")
    assert read_midi(edited(data, [(768, 96, 72)])).pitch.tolist() == [60] * 5 + [72]


def test_long_ticks_are_divided_to_hold_the_new_notes_and_short_ones_are_kept():
    for division, expected in ((4, 12), (100, 100)):
        result = edited(midi_file(NOTE, division=division), [(100, 100, 72)], None, resolution=300)
        assert read_midi(result).resolution == expected


def test_a_file_that_counts_frames_keeps_its_seconds():
    data = midi_file(f"{NOTE} {NOTE}", division=0xE728)
    back = read_midi(edited(data, [(192, 100, 72)], remove=[1], resolution=1000))
    assert (back.onset.tolist(), back.duration.tolist()) == ([0, 192], [192, 100])


def test_other_chunks_and_untouched_tracks_are_kept_byte_for_byte():
    running = "00 913c40 60 3c00"
    data = midi_file(NOTE, running)
    data = data[:14] + b"XFIH\0\0\0\2ab" + data[14:] + b"XFKM\0\0\0\2cd"
    wrapped = b"RIFF" + struct.pack("<I", len(data) + 12) + b"RMIDdata" + struct.pack("<I", len(data)) + data
    for given in (data, wrapped):
        result = edited(given, [(0, 96, 72)], None)
        assert result[12:].startswith(data[12:-10]) and result.endswith(b"XFKM\0\0\0\2cd")
        assert len(read_midi(result)) == 3


def test_a_damaged_track_is_refused_only_if_it_must_change():
    data = midi_file(NOTE, note_on(1) + "00 ff057f")
    assert len(read_midi(edited(data, [(0, 96, 72)]))) == 3
    with pytest.raises(ScoreError, match=r"song\.mid: its track 2 is damaged.*save it again"):
        edited(data, [(0, 96, 72)], track=1)


def test_an_edit_of_other_notes_is_refused():
    other = read_midi(midi_file(NOTE))
    other = replace(other, pitch=other.pitch + 1)
    with pytest.raises(ScoreError, match="other notes"):
        splice(midi_file(NOTE), "song.mid", other, difference(other, other))


def test_cutting_ends_the_notes_and_the_pedal_and_drops_what_follows():
    data = midi_file(f"00 b0407f {text(5, b'a')} 00 903c40 8400 803c00 {text(5, b'b')} {NOTE} 00 b04000")
    result = cut_midi(data, read_midi(data), BAR)
    assert [each for tick, each in sent(result, "") if tick] == ["803c00", "b04000"]
    assert read_midi(result).duration.tolist() == [BAR]
