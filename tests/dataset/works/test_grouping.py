import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stavemill.dataset import shares_work
from stavemill.dataset.works import grouping
from stavemill.dataset.works.fingerprints import same_work
from stavemill.dataset.works.grouping import FINGERPRINT_WIDTH, connected_labels, group_works, matching_pairs
from tests.dataset.works.pieces import prints, tune


def random_rows(n_rows, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (n_rows, FINGERPRINT_WIDTH), np.uint8)


def versions(originals, share, seed=1):
    kept = np.random.default_rng(seed).random(originals.shape) < share
    return np.where(kept, originals, random_rows(len(originals), seed + 100))


def lowest_rows(labels):
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first[inverse].tolist()


def components(n_rows, first, second):
    graph = coo_array((np.ones(len(first)), (first, second)), (n_rows, n_rows))
    return lowest_rows(connected_components(graph)[1])


def families():
    originals = random_rows(100)
    return np.concatenate(
        (originals, versions(originals[:60], 0.45), versions(originals[:30], 0.1, 2), originals[:9])
    )


def test_buckets_find_what_comparing_all_pairs_finds():
    rows = families()
    first, second = np.triu_indices(len(rows), 1)
    match = same_work(rows[first], rows[second])
    assert group_works(rows).tolist() == components(len(rows), first[match], second[match])
    assert len(set(group_works(rows))) == 130


def test_every_pair_given_is_a_direct_match():
    rows = families()
    first, second = matching_pairs(rows)
    assert len(first) == 69
    assert (first < second).all() and same_work(rows[first], rows[second]).all()


def test_the_order_of_rows_does_not_matter():
    rows = np.concatenate((families(), versions(random_rows(1, 5).repeat(300, 0), 0.47)))
    order = np.random.default_rng(0).permutation(len(rows))
    assert lowest_rows(group_works(rows[order])[np.argsort(order)]) == group_works(rows).tolist()


def test_crowded_buckets_take_few_comparisons_a_row(monkeypatch):
    """Half the rows are versions of one piece, and the rest have a figure in common."""
    compared = []
    monkeypatch.setattr(grouping, "same_work", lambda a, b: compared.append(len(a)) or same_work(a, b))
    piece, figure = (random_rows(1, seed).repeat(10_000, 0) for seed in (3, 4))
    labels = group_works(np.concatenate((versions(piece, 0.8), versions(figure, 0.2, 2))))
    assert labels.tolist() == [0] * 10_000 + list(range(10_000, 20_000))
    assert sum(compared) < 20 * len(labels)


def test_shares_work_marks_the_songs_that_are_known():
    songs, known = prints(map(tune, (1, 2, 3, 3))), prints(map(tune, (9, 2)))
    assert shares_work(songs, known).tolist() == [False, True, False, False]
    assert shares_work(songs, known[:0]).tolist() == [False] * 4
    assert shares_work(songs[:0], known).tolist() == group_works(songs[:0]).tolist() == []


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=40))
def test_connected_labels_agree_with_scipy(pairs):
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    assert connected_labels(30, first, second).tolist() == components(30, first, second)
