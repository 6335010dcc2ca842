"""Paired differences in a table for a paper, against scipy's tests."""

import pandas as pd
import pytest
from scipy import stats

import fairloop
from fairloop import FairloopError


@pytest.fixture(scope="module")
def studied(small, tmp_path_factory):
    options = {"model": ["als", "pop"], "strategy": ["target:0.5", "shift:2"], "frontier": False, "figures": False}
    return fairloop.audit(**small, **options, export_format="parquet", output=tmp_path_factory.mktemp("study"))


def ndcg_of_listeners(result, loop):
    return pd.read_parquet(result.folder / f"export/seed-0/round-0/{loop}.listeners.parquet")["ndcg/all"].dropna()


@pytest.mark.parametrize(
    ("against", "row", "own", "theirs"),
    [
        ("none", ("als", "shift:2"), "als.shift-2", "als.none"),
        ("strategy=shift:2", ("als", "target:0.5"), "als.target-0-5", "als.shift-2"),
        ("pop", ("als", "none"), "als.none", "pop.none"),
    ],
)
def test_a_difference_is_paired_by_listener(studied, against, row, own, theirs):
    table = studied.table("ndcg", against=against)
    found = table.frame.set_index(["model", "strategy"]).loc[row]
    own, theirs = ndcg_of_listeners(studied, own), ndcg_of_listeners(studied, theirs)
    test = stats.ttest_rel(own, theirs)
    assert found["ndcg difference"] == pytest.approx((own - theirs).mean(), abs=1e-6)
    assert [found["ndcg low"], found["ndcg high"]] == pytest.approx(list(test.confidence_interval()), abs=3e-4)
    assert found["ndcg p"] == pytest.approx(test.pvalue, abs=0.005)
    [cells] = (cells for cells in table.rows if tuple(cells[:2]) == row)
    assert cells[3].count("*") == sum(test.pvalue < level for level in (0.05, 0.01, 0.001))


def test_what_is_not_paired_by_listener_goes_by_the_seeds_and_says_so(small, studied):
    result = fairloop.audit(**small, model="als", strategy="balanced", seeds=3, frontier=False)
    table = result.table("gini@100", "strategy", against="none")
    by_seed = result.metrics.query("metric == 'gini' and k == 100 and group == 'all' and stage == 'shown'")
    by_seed = by_seed.pivot(index="seed", columns="strategy", values="value")
    assert table.frame["gini@100 p"].iloc[1] == pytest.approx(stats.ttest_rel(by_seed.balanced, by_seed.none).pvalue)
    assert "Gini index@100 are not paired by listener too" in table.caption
    one_seed = studied.table("gini@100", against="none")
    assert "*" not in "".join(row[3] for row in one_seed.rows)


def test_a_table_by_segment_has_each_segments_own_change(studied, cli):
    frame = studied.table("exposure", "activity,strategy", against="none").frame.dropna(subset="exposure p")
    rows = studied.segments.query("model == 'als' and by == 'activity' and metric == 'exposure' and group == 'female'")
    rows = frame.merge(rows, on=["segment", "strategy"])
    assert len(rows) == 8
    assert rows[["exposure difference", "exposure low"]].to_numpy() == pytest.approx(
        rows[["change", "change_low"]].to_numpy(), abs=1e-5
    )
    printed = cli(f"table {studied.folder} --by segment,strategy --against none")
    assert printed.startswith("| Segment | Strategy | Exposure@10, women | Difference | nDCG@10 | Difference |")
    assert "| mainstream: lowest quarter | shift:2 |" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [({"against": "ease"}, "It has: model als, pop; strategy none"), ({"by": "age"}, "its breakdowns: activity")],
)
def test_a_row_or_axis_that_is_not_there_is_refused(studied, options, message):
    with pytest.raises(FairloopError, match=message):
        studied.table(**options)
