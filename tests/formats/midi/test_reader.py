import io
import random
from itertools import accumulate

import mido
import pytest

from stavemill.formats import ScoreError, read_midi, to_midi
from stavemill.formats.midi.chunks import split_file
from stavemill.formats.midi.events import read_events
from stavemill.score import Key, Meter, Tempo
from tests.formats.made_scores import full_score, mutations, notes_of
from tests.formats.midi.files import NOTE, midi_file, text

LONGEST_WAIT = "ffffff7f b00000"


@pytest.mark.parametrize("seed", range(5))
def test_events_are_those_that_another_library_wrote(seed):
    chance, file = random.Random(seed), mido.MidiFile()
    kinds = [
        lambda value, **more: mido.Message("note_on", channel=value % 2, note=value, velocity=9, **more),
        lambda value, **more: mido.Message("control_change", channel=15, control=value, **more),
        lambda value, **more: mido.Message("program_change", program=value, **more),
        lambda value, **more: mido.Message("aftertouch", value=value, **more),
        lambda value, **more: mido.Message("sysex", data=[value] * 2 * value, **more),
        lambda value, **more: mido.MetaMessage("lyrics", text="\xe9" * 2 * value, **more),
    ]
    expected = []
    for track in range(3):
        deltas = [chance.getrandbits(chance.choice([0, 0, 7, 8, 14, 15, 22])) for _ in range(200)]
        messages = [chance.choice(kinds)(chance.randrange(128), time=delta) for delta in deltas]
        file.tracks.append(mido.MidiTrack(messages))
        for tick, message in zip(accumulate(deltas), messages, strict=True):
            if not message.is_meta:
                expected.append((tick, track, bytes(message.bytes())))
    file.save(file=(buffer := io.BytesIO()))

    events = read_events(split_file(buffer.getvalue(), set()).tracks, set())
    found = []
    columns = (events.tick, events.track, events.channel, events.kind, events.first, events.second)
    for index, (tick, track, channel, kind, *data) in enumerate(zip(*columns, strict=True)):
        if index in events.sysex:
            found.append((tick, track, b"\xf0" + events.sysex[index]))
        elif kind < 0xF0:
            found.append(
                (tick, track, bytes([kind | channel, *(data[:1] if kind in (0xC0, 0xD0) else data)]))
            )
    assert found == expected


def lengthened(data):
    return data[:18] + (9999).to_bytes(4) + data[22:]


ONE, TWO = [(0, 1, 60, 0)], [(0, 1, 60, 0), (1, 1, 60, 0)]
REAL_FILES = {
    "wrapped": (b"RIFF\0\0\0\0RMIDdata\0\0\0\0" + midi_file(NOTE) + b"junk", ONE, ()),
    "another chunk first": (midi_file(NOTE).replace(b"MTrk", b"XFIH\0\0\0\1xMTrk"), ONE, ()),
    "bytes over 127": (midi_file("00 b007ff 00 903cff 60 3c00"), ONE, ()),
    "and under running status": (midi_file("00 b00740 00 903c40 60 3c00 00 3cff 60 3c00"), TWO, ()),
    "running status after text": (midi_file("00 903c40 00 ff0101aa 60 3c00"), ONE, ()),
    "running status of one byte": (midi_file("00 c005 00 ff0100 00 00" + NOTE), ONE, ()),
    "an escape": (midi_file(NOTE + "00 f702f301" + NOTE), TWO, ()),
    "bytes after a track's end": (midi_file(NOTE + "00 ff2f00 0000"), ONE, ()),
    "notes after a track's end": (midi_file(NOTE + "00 ff2f00" + NOTE), ONE, ("unplayed_midi_data",)),
    "an uncounted track": (midi_file(NOTE, NOTE, n_tracks=1), ONE, ("unplayed_midi_data",)),
    "a long wrapper": (b"RIFF\0\0\0\0RMIDLIST" + bytes(5000) + midi_file(NOTE), ONE, ()),
    "no end of track": (midi_file(NOTE)[:21] + b"\x08" + bytes.fromhex(NOTE), ONE, ()),
    "absurd time after the music": (midi_file(NOTE + LONGEST_WAIT * 20), ONE, ()),
    "drum hit": (midi_file("00 992640 00 892600", division=1), [(0, 1, 38, 128)], ("zero_length_note",)),
    "zero tempo and meter": (
        midi_file("00 ff5103000000 00 ff580400091808" + NOTE),
        ONE,
        ("invalid_signature",),
    ),
    "smpte": (midi_file(NOTE, division=0xE804), [(0, 2, 60, 0)], ("smpte_time",)),
    "cable messages": (midi_file(NOTE + "00 f8 00 f20102 00 f305" + NOTE), TWO, ("illegal_midi_event",)),
    "last track too long": (lengthened(midi_file(NOTE)), ONE, ("wrong_track_length",)),
    "a track breaks off": (
        midi_file(NOTE + "00 ff017f" + NOTE, "60 903c40 60 3c00"),
        TWO,
        ("damaged_track",),
    ),
    "a delta of five bytes": (midi_file(NOTE + "8080808000 903c40"), ONE, ("damaged_track",)),
}


@pytest.mark.parametrize(("data", "notes", "warnings"), REAL_FILES.values(), ids=REAL_FILES)
def test_what_real_files_do(data, notes, warnings):
    score = read_midi(data)
    assert (notes_of(score), score.warnings) == (notes, warnings)


@pytest.mark.parametrize(
    ("encoding", "title", "part"),
    [
        ("utf-8", "ARERÊ_Ê_Ê", "Flûte"),
        ("cp1252", "Für Elise, Stück für Klavier", "Querflöte"),
        ("shift_jis", "さくらさくら", "ピアノ"),
        ("cp1251", "Подмосковные вечера", "Гитара"),
    ],
)
def test_names_are_read_in_their_own_encoding(encoding, title, part):
    score = read_midi(
        midi_file(text(3, title.encode(encoding)), text(3, part.encode(encoding) + b"\0") + NOTE)
    )
    assert (score.title, score.tracks[0].name) == (title, part)


def test_signatures_repeated_in_each_track_count_once():
    signatures = "00 ff580403021808 00 ff5902fe01 00 ff51030a2c2b"
    score = read_midi(midi_file(signatures + NOTE * 4, signatures + NOTE))
    assert (score.meters, score.keys) == ((Meter(0, 3, 4),), (Key(0, -2, "minor"),))
    assert (score.tempos, score.barlines.tolist()) == ((Tempo(0, 90),), [0, 288])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"<html>Not found</html>", "not_a_score"),
        (b"MThd\0", "malformed_midi"),
        (midi_file(NOTE)[:-6], "malformed_midi"),
        (midi_file(NOTE, n_tracks=2), "malformed_midi"),
        (midi_file(NOTE, division=0), "malformed_midi"),
        (midi_file("00 ff01ffffff7f" + NOTE), "malformed_midi"),
        (midi_file(NOTE, NOTE, midi_format=2), "unsupported_format"),
        (midi_file(LONGEST_WAIT + NOTE), "too_large"),
        (midi_file(LONGEST_WAIT * 9 + NOTE), "malformed_midi"),
        (
            midi_file(LONGEST_WAIT * 16 + "10 b00000" + NOTE),
            "malformed_midi",
        ),  # 2**32 ticks, which wraps to 0
        (midi_file("00 ff580401071808 82808000 b00000" + NOTE), "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_a_typed_error_with_their_name(data, reason):
    with pytest.raises(ScoreError, match=r"^a\.mid: ") as raised:
        read_midi(data, "a.mid")
    assert raised.value.reason == reason


def test_mutated_files_give_that_error_or_a_score_that_reads_back():
    outcomes = set()
    for data in mutations(to_midi(full_score()), 1000):
        try:
            score = read_midi(data)
        except ScoreError as error:
            outcomes.add(error.reason)
        else:
            outcomes.add("read")
            assert notes_of(read_midi(to_midi(score))) == notes_of(score)
    assert {"read", "malformed_midi", "not_a_score"} <= outcomes


@pytest.mark.parametrize(
    ("first", "words", "title"),
    [
        (b"Soft Karaoke", [b"@LENGL", b"@TMorning Air ", b"@TAnn Able", b"\\La"], "Morning Air"),
        (b"track 1", [b"@TMorning Air"], "Morning Air"),
        (b"Soft karaoke", [b"@LENGL", b"La"], None),
        (b"Evening Air", [b"@T", b"@TAnn Able"], "Evening Air"),
    ],
)
def test_a_karaoke_file_has_its_title_among_the_words(first, words, title):
    lyrics = text(3, b"Words") + "".join(text(1, each) for each in words)
    assert read_midi(midi_file(text(3, first) + text(1, b"@KMIDI KARAOKE FILE"), lyrics, NOTE)).title == title
