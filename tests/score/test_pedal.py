import random

from stavemill.score import Pedal, Score, Track
from stavemill.score.pedal import join_pedals, sustained
from stavemill.score.ticks import at_resolution


def test_presses_that_overlap_are_one_and_those_that_touch_are_two():
    presses = [
        Pedal(1, 2, 3),
        Pedal(0, 6, 9),
        Pedal(0, 0, 6),
        Pedal(0, 1, 2),
        Pedal(0, 8, 12),
        Pedal(1, 5, 5),
    ]
    assert join_pedals(presses) == (Pedal(0, 0, 6), Pedal(0, 6, 12), Pedal(1, 2, 3))


def test_the_pedal_moves_with_the_resolution():
    score = Score.from_notes(2, [0], 1, 60, pedals=(Pedal(0, 1, 4),))
    assert at_resolution(score, 6).pedals == (Pedal(0, 3, 12),)


def test_a_note_released_under_the_pedal_sounds_until_it_lifts_or_the_key_is_struck_again():
    chance = random.Random(0)
    places = [(onset, pitch, track) for onset in range(40) for pitch in (60, 61) for track in range(4)]
    onset, pitch, track = zip(*chance.sample(places, 60), strict=True)
    pedals = (Pedal(1, 3, 10), Pedal(1, 10, 20), Pedal(1, 30, 60), Pedal(2, 5, 25), Pedal(3, 0, 60))
    tracks = [Track(), Track(), Track(), Track(0, True)]
    score = Score.from_notes(4, onset, chance.choices(range(1, 5), k=60), pitch, track, tracks, pedals=pedals)

    notes = list(zip(score.onset, score.onset + score.duration, score.pitch, score.track, strict=True))
    expected = []
    for onset, end, pitch, track in notes:
        lifts = [up for index, down, up in pedals if index == track != 3 and down < end < up]
        strikes = [other[0] for other in notes if other[2:] == (pitch, track) and other[0] > onset]
        expected.append((max(end, min(lifts + strikes)) if lifts else end) - onset)
    assert sustained(score).duration.tolist() == expected != score.duration.tolist()
    assert sustained(score).pedals == ()
