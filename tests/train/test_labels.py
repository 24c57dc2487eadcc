import pyarrow as pa
import pytest

from stavemill.tokenize.labels import read_labels
from stavemill.train.labels import MAX_LIFT, song_weights


def songs(n_common, n_rare):
    rows = [{"genres": ["classical"]}] * n_common + [{"genres": ["metal"]}] * n_rare
    return pa.Table.from_pylist([{**row, "instruments": ["piano"], "n_tokens": 500} for row in rows])


@pytest.mark.parametrize(("balance", "share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_balance_lifts_a_rare_genre(balance, share):
    table = songs(90, 10)
    assert read_labels("genre", table).shares(song_weights(table, balance, 0))["metal"] == pytest.approx(
        share
    )


def test_one_song_is_never_lifted_without_bound():
    assert song_weights(songs(9_999, 1), 1, 0).max() == MAX_LIFT


def test_balance_lifts_a_rare_instrument_by_half_as_much():
    rows = [{"instruments": ["piano"]}] * 90 + [{"instruments": ["tuba"]}] * 10
    table = pa.Table.from_pylist([{**row, "genres": ["folk"], "n_tokens": 500} for row in rows])
    assert read_labels("instrument", table).shares(song_weights(table, 1, 0))["tuba"] == pytest.approx(0.25)
