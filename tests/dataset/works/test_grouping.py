import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from benchmarks import copies
from stavemill.dataset import shares_work
from stavemill.dataset.works import group_works, motif_index, strengths
from stavemill.dataset.works.components import connected_labels
from stavemill.dataset.works.fingerprints import join_fingerprints, samples_of
from stavemill.dataset.works.grouping import _join_by_mean_strength, find_works
from stavemill.dataset.works.matching import Matches
from stavemill.dataset.works.sketches import SKETCH_WIDTH, likeness
from tests.dataset.works.pieces import arranged, power_chords, prints, song, stepwise, tune


def random_rows(n_rows, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (n_rows, SKETCH_WIDTH), np.uint8)


def versions(originals, share, seed=1):
    kept = np.random.default_rng(seed).random(originals.shape) < share
    return np.where(kept, originals, random_rows(len(originals), seed + 100))


def same_work(first, second):
    return likeness(first, second, False)[0] >= 1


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
    first, second, _ = find_works(rows).matches
    assert len(first) == 60
    assert (first < second).all() and same_work(rows[first], rows[second]).all()


def test_the_order_of_rows_does_not_matter():
    rows = np.concatenate((families(), versions(random_rows(1, 5).repeat(300, 0), 0.47)))
    order = np.random.default_rng(0).permutation(len(rows))
    assert lowest_rows(group_works(rows[order])[np.argsort(order)]) == group_works(rows).tolist()


def test_crowded_buckets_take_few_comparisons_a_row(monkeypatch):
    """Half the rows are versions of one piece, and the rest have a figure in common."""
    compared = []
    monkeypatch.setattr(strengths, "likeness", lambda *rows: compared.append(len(rows[0])) or likeness(*rows))
    piece, figure = (random_rows(1, seed).repeat(10_000, 0) for seed in (3, 4))
    labels = group_works(np.concatenate((versions(piece, 0.8), versions(figure, 0.2, 2))))
    assert labels.tolist() == [0] * 10_000 + list(range(10_000, 20_000))
    assert sum(compared) < 20 * len(labels)


def test_a_long_chain_does_not_swallow_a_collection():
    """Each row is a close version of the last, and like nothing further off. Ten are of one piece."""
    chain = [random_rows(1)]
    for seed in range(200):
        chain.append(versions(chain[-1], 0.3 + seed % 7 / 20, seed + 1))
    labels = group_works(np.concatenate((versions(chain[0].repeat(10, 0), 0.95, 999), *chain)))
    assert not labels[:10].any() and np.bincount(labels).max() <= 20


@pytest.mark.parametrize(("n_melodies", "n_notes"), [(150, 600), (60, 150), (20, 2000)])
def test_melodies_that_share_only_their_steps_stay_apart_and_their_copies_are_found(n_melodies, n_notes):
    melodies, rng = [stepwise(seed, n_notes) for seed in range(n_melodies)], np.random.default_rng(0)
    labels = group_works(prints([*melodies, *(copies.edited(each, rng) for each in melodies[:10])]))
    assert labels.tolist() == [*range(n_melodies), *range(10)]


def test_songs_of_repeated_power_chords_stay_apart_and_their_copies_are_found():
    songs, rng = [power_chords(seed) for seed in range(20)], np.random.default_rng(0)
    rows = prints([*songs, *(copies.shortened(each, rng) for each in songs[:5])])
    assert len(set(group_works(rows[:20, :SKETCH_WIDTH]))) < 10
    assert group_works(rows).tolist() == [*range(20), *range(5)]


def test_the_motif_index_gives_the_same_pairs_in_parts_and_batches(monkeypatch):
    samples = samples_of(prints([arranged(song(seed % 5), seed) for seed in range(20)]))

    def pairs():
        batches = motif_index.motif_matches(samples, np.ones(len(samples), np.bool_))
        return sorted(row for batch in batches for row in zip(*batch, strict=True))

    whole = pairs()
    held = [set(row[row > 0] >> 4) for row in samples["motifs"]]
    sharing = {(one, other) for other in range(20) for one in range(other) if held[one] & held[other]}
    assert {row[:2] for row in whole} == sharing
    for name, size in (
        ("_KEYS_AT_ONCE", 999),
        ("_ROWS_AT_ONCE", 3),
        ("_ROWS_IN_A_PASS", 7),
        ("_MEETINGS_AT_ONCE", 50),
    ):
        monkeypatch.setattr(motif_index, name, size)
    assert pairs() == whole
    monkeypatch.setattr(motif_index, "_MOST_MEETINGS", 300)
    assert 0 < sum(row[2] for row in pairs()) < sum(row[2] for row in whole)


def test_joining_by_mean_strength_agrees_with_scipy():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        first, second = np.triu_indices(30, 1)
        strength = np.where(rng.random(len(first)) < 0.2, rng.uniform(0.3, 4, len(first)), 0)
        groups = np.arange(30)
        _join_by_mean_strength(groups, Matches(first, second, strength).where(strength > 0))
        assert groups.tolist() == lowest_rows(fcluster(linkage(4 - strength, "average"), 3, "distance"))


def test_fingerprints_of_version_1_still_guard():
    known = prints(map(tune, (1, 2)))
    songs = prints(map(tune, (2, 3)))
    old = known[:, :SKETCH_WIDTH]
    assert shares_work(songs, old).tolist() == [True, False]
    assert shares_work(songs[:, :SKETCH_WIDTH], known).tolist() == [True, False]
    assert shares_work(songs, join_fingerprints([old, songs[1:]])).tolist() == [True, True]


def test_shares_work_marks_the_songs_that_are_known():
    songs, known = prints(map(tune, (1, 2, 3, 3))), prints(map(tune, (9, 2)))
    assert shares_work(songs, known).tolist() == [False, True, False, False]
    assert shares_work(songs, known[:0]).tolist() == [False] * 4
    assert shares_work(songs[:0], known).tolist() == group_works(songs[:0]).tolist() == []


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=40))
def test_connected_labels_agree_with_scipy(pairs):
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    assert connected_labels(30, first, second).tolist() == components(30, first, second)
