from fractions import Fraction
from itertools import accumulate, permutations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairloop import FairloopError
from fairloop.strategies.fair import fair_minimums
from tests.helpers import audit, rerank, some_lists

SEVERAL = ["target:female=0.45,non-binary=0.2", "quota:female=0.45,non-binary=0.2"]
EVERY = ["none", "shift:3", "move-first", "balanced", "target:0.7", "quota:0.6", "fair:0.7", "calibrated", *SEVERAL]


@pytest.mark.parametrize(
    ("strategy", "before", "after"),
    [
        ("shift:2", "M1 M2 M3 F1 F2", "M1 M2 F1 M3 F2"),  # on a tie, the earlier item stays ahead
        ("shift:2", "M1 U1 X1 F1", "F1 U1 X1 M1"),
        ("move-first", "U1 M1 M2 N1 F1", "U1 N1 M1 M2 F1"),
        ("balanced", "F1 F2 F3 U1 M1 M2 F4", "F1 M1 F2 U1 M2 F3 F4"),
        ("balanced", "M1 M2 M3 F1", "F1 M1 M2 M3"),
        ("quota:0.5", "M1 M2 M3 F1 F2", "M1 F1 M2 F2 M3"),
        ("quota:1/3", "M1 M2 M3 M4 F1", "M1 M2 F1 M3 M4"),
        ("quota:female=0.5,non-binary=0.5", "M1 M2 F1 N1", "F1 N1 M1 M2"),  # place 0 must look ahead
        ("fair:0.5", "F1 F2 M1 M2", "F1 F2 M1 M2"),
        ("fair:0.5", "M1 M2 M3 M4 M5 M6 F1", "M1 M2 M3 M4 F1 M5 M6"),
        ("target:0.6", "M1 F1", "F1 M1"),
    ],
)
def test_cases_worked_by_hand(strategy, before, after):
    assert rerank({"a": before}, strategy) == {"a": after.split()}


def test_calibrated_follows_each_history_and_leaves_a_listener_without_one_alone():
    lists = dict.fromkeys("abc", "M1 M2 F1 F2")
    after = rerank(lists, "calibrated", {"a": "F3 M3 U1", "b": "F3", "c": "U1"})
    assert after == {"a": ["M1", "F1", "M2", "F2"], "b": ["F1", "F2", "M1", "M2"], "c": ["M1", "M2", "F1", "F2"]}


@pytest.mark.parametrize("strategy", EVERY)
@settings(max_examples=20)
@given(some_lists())
def test_what_every_reranker_promises(strategy, lists):
    history = dict.fromkeys(lists, "F6 M1 N6")
    after, cut = (rerank(lists, strategy, history, shown=4, n=n) for n in (None, 5))
    for user, scored in lists.items():
        old, new = list(scored), after[user]
        assert sorted(new) == sorted(old)
        assert cut[user] == new[:5]
        for letter in "FMN":
            assert [item for item in new if item[0] == letter] == [item for item in old if item[0] == letter]
        if not strategy.startswith("target"):
            assert all(new[place] == item for place, item in enumerate(old) if item[0] in "UX")
        if strategy not in ("balanced", *SEVERAL) and not strategy.startswith("target"):
            assert all(new.index(item) <= old.index(item) for item in old if item[0] in "FN")


@given(st.permutations(["F1", "F2", "F3", "N1", "N2", "M1"]), st.integers(0, 10), st.integers(0, 10))
def test_several_quotas_give_the_first_order_that_meets_them(items, women, others):
    shares = {"F": Fraction(women, 10), "N": Fraction(min(others, 10 - women), 10)}

    def meets(order):
        prefixes = product(shares, range(1, 7))
        return all(
            sum(i[0] == g for i in order[:r]) >= min(int(shares[g] * r), {"F": 3, "N": 2}[g]) for g, r in prefixes
        )

    best = next(filter(meets, permutations(items)))
    assert rerank({"a": items}, f"quota:female={shares['F']},non-binary={shares['N']}")["a"] == list(best)


@pytest.mark.parametrize("p", [0.3, 0.5, 0.8])
def test_fair_lists_fail_the_adjusted_table_at_most_one_time_in_ten(p):
    table = fair_minimums(10, p)
    failing = (
        draw
        for draw in product((0, 1), repeat=10)
        if any(n < least for n, least in zip(accumulate(draw), table, strict=True))
    )
    failure = sum(p ** sum(draw) * (1 - p) ** (10 - sum(draw)) for draw in failing)
    assert 0.02 < failure <= 0.1
    if p == 0.5:
        assert (table, round(failure, 4)) == ((0, 0, 0, 0, 1, 1, 1, 2, 2, 3), 0.0752)


def test_the_summary_counts_lists_that_ran_short_and_names_an_idle_strategy():
    summary = audit({"a": "M1 M2 M3 F1", "b": "F1 M1"}, strategy=["balanced", "shift:0"]).summary
    assert "In 1 of 2 lists the candidates ran short" in summary
    assert "shift:0: It changed no list" in summary


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("shuffle", "no strategy 'shuffle'"),
        ("balanced:3", "no strategy"),
        ("shift", "needs a number"),
        ("shift:-1", "at least 0"),
        ("target:50", "from 0 to 1"),
        ("target:nan", "from 0 to 1"),
        ("target:female=0.8,male=0.3", "more than 1"),
        ("quota:women=0.2,female=0.2", "overlap"),
        ("target:martian=0.2", "no labelled group"),
        ("calibrated", "--history"),
        ("div1", "changes training"),
    ],
)
def test_a_strategy_that_cannot_run_is_refused(strategy, message):
    with pytest.raises(FairloopError, match=message):
        rerank({"a": "M1 F1"}, strategy)
