import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stavemill.inputs.fields import NO_KEY
from stavemill.inputs.layout import Infill, Layout
from stavemill.inputs.masking import draw_mask
from stavemill.inputs.reader import CLOCK, FIRST_FIELD, KEY, Reader
from stavemill.inputs.spec import RELEASED
from stavemill.tokenize import get_encoding
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.tokenize.windows import cut_window, place_window
from tests.tokenize.strategies import note_rows, scores

BARRED = ["compact", "ensemble", "performance"]
DRAWS = st.lists(st.floats(0, 0.999), min_size=6, max_size=6)


def reader_for(encoding, **controls):
    vocabulary = Vocabulary(encoding.vocabulary, {}).with_controls(controls).with_tokens(RELEASED.cues)
    return Reader(Layout(RELEASED.narrowed(encoding, True, True, True), encoding, vocabulary))


def read(reader, tokens):
    row = reader.open(len(tokens))
    row.read(np.asarray(tokens))
    return row


def cued_window(encoding, score, draws):
    """A reader, a window of the score, and that window laid out for infilling or else counted down."""
    reader, song = reader_for(encoding), encoding.encode(score)
    span = place_window(encoding, song.tokens, draws[0], 250)
    music = cut_window(encoding, song.tokens, song.signatures, *span, 0).tokens
    if masked := draw_mask(encoding, music, draws[1:]):
        return (
            reader,
            music,
            reader.layout.window({}, masked.missing, Infill(masked.given, masked.gap)).tokens,
        )
    return reader, music, reader.layout.window({}, music, last_bar=4).tokens


def by_hand(vocabulary, tokens, steps_per_beat):
    """The clock and what is in force after each token, from the tokens' names."""
    held, by_part, heard = {}, {}, []
    start = length = meter = 0
    for name in (vocabulary.tokens[token] for token in tokens):
        kind, _, value = name.partition("_")
        if name == "start-of-answer":
            held, by_part = {"section": name}, {}
            start = length = meter = 0
        elif kind == "bar":
            start, length = start + length, meter
            held |= {"position": None, "cue": None}
        elif kind == "meter":
            length = meter = int(value.split("/")[0]) * 4 * steps_per_beat // int(value.split("/")[1])
        elif kind == "length":
            length = int(value)
        elif kind == "instrument":
            held["place"] = None
        field = {"pitch": "note", "drum": "note", "gap": "cue", "bars-left": "cue", "part": "place"}.get(
            kind, kind
        )
        held[field] = name
        own = by_part.setdefault((held.get("instrument"), held.get("place") or "part_1"), {})
        own |= {"note": {"part_pitch": name}, "velocity": {"velocity": name}}.get(field, {})
        now = start + int((held.get("position") or "_0").split("_")[1])
        if held.get("position") and held.get("duration"):
            end = now - start + int(held["duration"].split("_")[1])
            held["note_end"] = end if end < length else "beyond the bar"
        else:
            held["note_end"] = None
        if kind == "pitch":
            heard.append((now, now + int(held["duration"].split("_")[1]), int(value) % 12))
        sounding = {pitch_class for onset, end, pitch_class in heard if onset <= now < end}
        yield (
            now * 48 // steps_per_beat,
            held | {"velocity": None} | own | in_key(heard, sounding, held | own),
        )


def in_key(heard, sounding, held):
    votes = {0: 6, 2: 3, 4: 5, 5: 4, 7: 5, 8: 1, 9: 5, 11: 3}
    _, key = max((sum(votes.get((each - key) % 12, 0) for _, _, each in heard), key) for key in range(12))
    fields = {"key": key if heard else None}
    for field, source in (("note_degree", "note"), ("part_degree", "part_pitch")):
        kind, _, pitch = held.get(source, "").partition("_")
        fields[field] = (int(pitch) - key) % 12 if kind == "pitch" else None
    degrees = {(each - key) % 12 for each in sounding}
    for low, name in ((0, "low"), (4, "middle"), (8, "high")):
        fields[f"sounding_{name}"] = frozenset(degrees & {*range(low, low + 4)})
    return fields


@pytest.mark.parametrize("name", BARRED)
@settings(max_examples=25)
@given(score=scores(), draws=DRAWS)
def test_the_state_is_what_the_tokens_so_far_say(name, score, draws):
    encoding = get_encoding(name)
    reader, _, tokens = cued_window(encoding, score, draws)
    columns = read(reader, tokens).columns
    clock, fields = zip(*by_hand(reader.layout.vocabulary, tokens, encoding.steps_per_beat), strict=True)
    assert columns[:, CLOCK].tolist() == list(clock)
    assert 0 <= columns[:, FIRST_FIELD:].min() <= columns[:, FIRST_FIELD:].max() < reader.tables.n_rows
    for field, rows in zip(reader.layout.spec.fields, columns[:, FIRST_FIELD:].T.tolist(), strict=True):
        values = [each.get(field) for each in fields]
        assert len(set(zip(rows, values, strict=True))) == len(set(rows)) == len(set(values)), field


@pytest.mark.parametrize("name", BARRED)
@settings(max_examples=10)
@given(score=scores(), draws=DRAWS)
def test_a_token_at_a_time_gives_the_state_of_the_whole(name, score, draws):
    encoding = get_encoding(name)
    reader, _, tokens = cued_window(encoding, score, draws)
    whole, row = read(reader, tokens), reader.open(len(tokens))
    for token in tokens:
        row.read(np.array([token]))
    assert (row.columns == whole.columns).all() and (row.recalled == whole.recalled).all()
    with pytest.raises(IndexError):
        row.read(tokens[:1])


@pytest.mark.parametrize("name", BARRED)
@given(score=scores(), draws=DRAWS)
def test_given_and_missing_notes_are_the_whole_bars_of_their_window(name, score, draws):
    encoding = get_encoding(name)
    _, music, _ = cued_window(encoding, score, draws)
    if masked := draw_mask(encoding, music, draws[1:]):
        whole, given_notes, answer = map(encoding.decode, (music, masked.given, masked.missing))
        whole = whole if music[-1] == 1 else whole.select(whole.onset < whole.barlines[-1])
        assert len(given_notes) and len(answer)
        assert sorted(note_rows(given_notes) + note_rows(answer)) == note_rows(whole)
        assert masked.parts.tolist() == encoding.notes(masked.missing)[1].tolist()


def test_a_stated_key_holds_until_the_notes_outvote_it():
    encoding, name = get_encoding("compact"), "D major / B minor"
    reader = reader_for(encoding, key=[name])
    vocabulary = reader.layout.vocabulary
    in_d_flat = [
        "bar",
        "position_0",
        "instrument_0",
        "duration_12",
        *["pitch_61", "pitch_65", "pitch_68"] * 9,
    ]
    tokens = np.r_[vocabulary.prefix({"key": [name]}), [*map(vocabulary.tokens.index, in_d_flat)]]
    keys = read(reader, tokens).columns[:, KEY]
    assert keys[[0, 1, 9, -1]].tolist() == [NO_KEY, 2, 2, 1]
