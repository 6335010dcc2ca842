import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

import fairloop
from fairloop.core.config.read_options import FilterOptions, SplitOptions
from fairloop.data.prepare import filtered, split
from tests.helpers import LABELS, frame, groups_of, pairs


def test_the_filter_makes_one_pass_items_first():
    data = fairloop.load(frame({"a": "F1 M1 M2 U1", "b": "F1 M1", "c": "M2 M3"}), labels=LABELS)
    kept = filtered(data, FilterOptions(min_item_users=2, min_user_items=2), 0)
    assert set(pairs(kept)) == {
        ("a", "F1"),
        ("a", "M1"),
        ("a", "M2"),
        ("b", "F1"),
        ("b", "M1"),
    }  # M2 stays, with one left
    assert groups_of(kept) == {"F1": "female", "M1": "male", "M2": "male"}
    assert kept.plays.nnz + sum(kept.counts.values()) == data.plays.nnz
    loose = {"min_item_users": 1, "min_user_items": 1}
    assert "U1" not in groups_of(filtered(data, FilterOptions(labelled_only=True, **loose), 0))
    assert len(filtered(data, FilterOptions(sample_users=2, **loose), 0).users) == 2


@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=8), st.floats(0, 0.99), st.sampled_from(["random", "temporal"])
)
def test_a_split_loses_nothing_and_leaves_everybody_something_to_train_on(lengths, share, how):
    lengths = [3, 1, 1, 3, *lengths]
    plays = csr_matrix(np.arange(1, 13) * (np.arange(12) < np.array(lengths)[:, None]))
    train, test, times = split(plays, -plays.data, SplitOptions(split=how, test_share=share), np.random.default_rng(0))
    assert (train + test != plays).nnz == 0
    assert train.multiply(test).nnz == 0
    assert test.getnnz(axis=1).tolist() == [max(0, min(n - 1, round(share * n))) for n in lengths]
    assert np.array_equal(times, -train.data)
    if how == "temporal":  # the low counts were played last
        assert all(held.data.max(initial=0) < kept.data.min(initial=99) for held, kept in zip(test, train, strict=True))


def test_a_random_split_holds_out_every_item_equally_often():
    test = split(csr_matrix(np.ones((5000, 5))), None, SplitOptions(), np.random.default_rng(0))[1]
    assert test.getnnz(axis=0) == pytest.approx([1000] * 5, rel=0.1)


def test_generated_data_has_the_stated_make_up():
    data = fairloop.generate(3000, 1000, 60_000)
    listeners = np.sort(data.plays.getnnz(axis=0))
    assert data.plays.nnz == 60_000
    assert dict(zip(*np.unique(data.genders, return_counts=True), strict=True)) == {
        "": 200,
        "female": 184,
        "male": 600,
        "non-binary": 16,
    }
    assert listeners[-100:].sum() > 0.3 * 60_000
    assert data.plays.max() > 50 * np.median(data.plays.data)
