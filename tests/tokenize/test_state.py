import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stavemill.tokenize import get_encoding
from stavemill.tokenize.filling import draw_question, with_countdown
from stavemill.tokenize.state import NO_KEY, States, Tracker
from stavemill.tokenize.vocabulary import Vocabulary
from stavemill.tokenize.windows import cut_window, place_window
from tests.tokenize.strategies import note_rows, scores

BARRED = ["compact", "ensemble", "performance"]
DRAWS = st.lists(st.floats(0, 0.999), min_size=6, max_size=6)


def cued_window(encoding, score, draws):
    """A vocabulary, a window of the score, and that window as a question or else counted down."""
    vocabulary, song = Vocabulary(encoding.vocabulary, {}).with_cues(), encoding.encode(score)
    span = place_window(encoding, song.tokens, draws[0], 250)
    music = cut_window(encoding, song.tokens, song.signatures, *span, 0).tokens
    if question := draw_question(encoding, vocabulary.cues, music, draws[1:]):
        return vocabulary, music, np.r_[0, question.given, vocabulary.cues.answer, question.answer]
    return vocabulary, music, np.r_[0, with_countdown(encoding, vocabulary.cues, music)]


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
            held["part"] = None
        field = {"pitch": "note", "drum": "note", "gap": "cue", "bars-left": "cue"}.get(kind, kind)
        held[field] = name
        own = by_part.setdefault((held.get("instrument"), held.get("part") or "part_1"), {})
        own |= {"note": {"part's pitch": name}, "velocity": {"part's velocity": name}}.get(field, {})
        now = start + int((held.get("position") or "_0").split("_")[1])
        if held.get("position") and held.get("duration"):
            end = now - start + int(held["duration"].split("_")[1])
            held["note's end"] = end if end < length else "beyond the bar"
        else:
            held["note's end"] = None
        if kind == "pitch":
            heard.append((now, now + int(held["duration"].split("_")[1]), int(value) % 12))
        sounding = {pitch_class for onset, end, pitch_class in heard if onset <= now < end}
        yield now * 48 // steps_per_beat, held | own | in_key(heard, sounding, held | own)


def in_key(heard, sounding, held):
    votes = {0: 6, 2: 3, 4: 5, 5: 4, 7: 5, 8: 1, 9: 5, 11: 3}
    _, key = max((sum(votes.get((each - key) % 12, 0) for _, _, each in heard), key) for key in range(12))
    fields = {"key": key if heard else None}
    for field, source in (("note's degree", "note"), ("part's degree", "part's pitch")):
        kind, _, pitch = held.get(source, "").partition("_")
        fields[field] = (int(pitch) - key) % 12 if kind == "pitch" else None
    degrees = {(each - key) % 12 for each in sounding}
    for low in (0, 4, 8):
        fields[f"sounding degrees {low} to {low + 3}"] = frozenset(degrees & {*range(low, low + 4)})
    return fields


@pytest.mark.parametrize("name", BARRED)
@settings(max_examples=25)
@given(score=scores(), draws=DRAWS)
def test_the_state_is_what_the_tokens_so_far_say(name, score, draws):
    encoding = get_encoding(name)
    vocabulary, _, tokens = cued_window(encoding, score, draws)
    states = States(encoding, vocabulary)
    # The second of two windows that lie end to end.
    state = Tracker(states, 2).read(np.tile(tokens, 2), np.repeat([0, 1], len(tokens)))[:, len(tokens) :]
    clock, fields = zip(*by_hand(vocabulary, tokens, encoding.steps_per_beat), strict=True)
    assert state[0].tolist() == list(clock) and 0 <= state[1:].min() <= state[1:].max() < states.n_rows
    for field, rows in zip(states.fields, state[1:].tolist(), strict=True):
        values = [each.get(field) for each in fields]
        assert len(set(zip(rows, values, strict=True))) == len(set(rows)) == len(set(values)), field


@pytest.mark.parametrize("name", BARRED)
@settings(max_examples=10)
@given(score=scores(), draws=DRAWS)
def test_a_token_at_a_time_gives_the_state_of_the_whole(name, score, draws):
    encoding = get_encoding(name)
    vocabulary, _, tokens = cued_window(encoding, score, draws)
    states, first = States(encoding, vocabulary), 1 + int(np.argmax(tokens == vocabulary.cues.answer))
    whole, tracker = Tracker(states, 1).read(tokens, 0 * tokens), Tracker(states, 3)
    tracker.read(np.tile(tokens[:first], 3), np.repeat([0, 1, 2], first))
    for offset in range(first, len(tokens)):
        assert (tracker.read(tokens[[offset, offset]], np.array([0, 2])) == whole[:, [offset]]).all()


@pytest.mark.parametrize("name", BARRED)
@given(score=scores(), draws=DRAWS)
def test_a_question_and_its_answer_are_the_whole_bars_of_their_window(name, score, draws):
    encoding = get_encoding(name)
    vocabulary, music, _ = cued_window(encoding, score, draws)
    if question := draw_question(encoding, vocabulary.cues, music, draws[1:]):
        whole, given_notes, answer = map(encoding.decode, (music, question.given, question.answer))
        whole = whole if music[-1] == 1 else whole.select(whole.onset < whole.barlines[-1])
        assert len(given_notes) and len(answer)
        assert sorted(note_rows(given_notes) + note_rows(answer)) == note_rows(whole)
        assert question.parts.tolist() == encoding.notes(question.answer)[1].tolist()


def test_a_stated_key_holds_until_the_notes_outvote_it():
    encoding, name = get_encoding("compact"), "D major / B minor"
    vocabulary = Vocabulary(encoding.vocabulary, {}).with_controls({"key": [name]})
    in_d_flat = [
        "bar",
        "position_0",
        "instrument_0",
        "duration_12",
        *["pitch_61", "pitch_65", "pitch_68"] * 9,
    ]
    tokens = np.r_[vocabulary.prefix({"key": [name]}), [*map(vocabulary.tokens.index, in_d_flat)]]
    states = States(encoding, vocabulary)
    keys = Tracker(states, 1).read(tokens, 0 * tokens)[states.row_of("key")] - states.first_key
    assert keys[[0, 1, 9, -1]].tolist() == [NO_KEY, 2, 2, 1]
