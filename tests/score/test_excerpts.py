from stavemill.score import Key, Meter, Pedal, Tempo
from stavemill.score.excerpts import excerpt
from tests.formats.made_scores import full_score


def test_an_excerpt_starts_at_0_with_what_is_in_force():
    passage = excerpt(full_score(), 12, 60)
    assert passage.onset.tolist() == [0, 0, 12, 36, 36]
    assert passage.duration.tolist() == [4, 36, 6, 12, 1]
    assert passage.barlines.tolist() == [0, 36]
    assert passage.meters == (Meter(0, 3, 4), Meter(36, 6, 8))
    assert passage.pedals == (Pedal(0, 0, 12), Pedal(0, 12, 48))
    ending = excerpt(full_score(), 48, 200)
    assert (ending.keys, ending.tempos) == ((Key(0, -3, "minor"),), (Tempo(0, 132.5),))
