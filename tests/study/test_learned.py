"""What a model has learned, apart from what its listeners have used up."""

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop.report.facts import findings
from fairloop.report.facts.results import by_model

pytestmark = pytest.mark.usefixtures("here")
QUICK = {"seeds": 1, "frontier": False, "k": 10, "by": "none", "worlds": False}


@pytest.fixture(scope="module")
def frozen(small):
    """A model that ignores the plays that it is given."""
    everything = {"min_item_users": 0, "min_user_items": 0}
    fitted = []

    def model(plays):
        fitted[:] = fitted or [fairloop.ALS(factors=8, epochs=3, regularization=5).fit(plays)]
        return fitted[0]

    return small | everything | {"model": model}


def test_a_model_that_cannot_learn_has_learned_nothing_though_its_lists_seem_to_lose(frozen):
    result = fairloop.simulate(**frozen, **QUICK, strategy="target:0.8", rounds=4, stop_after=2, organic=0.3)
    assert (result.lasting.high < -0.05).all()
    assert result.lasting[["learned", "learned_low", "learned_high"]].to_numpy().tolist() == [[0, 0, 0]] * 2


def test_a_strategy_that_changes_nothing_teaches_nothing(small):
    result = fairloop.simulate(**small, **QUICK, strategy="shift:0", rounds=2, stop_after=0)
    assert result.lasting.learned.tolist() == [0, 0]


@pytest.mark.parametrize("exclude", ["heard", "history"])
def test_learned_is_recomputed_from_the_export(small, exclude):
    options = {"organic": 0.3, "exclude": exclude, "export_format": "parquet", "output": "out", "figures": False}
    result = fairloop.simulate(**small, **QUICK, **options, strategy="target:0.7", rounds=2, stop_after=1)

    def exported(strategy, round, what):
        return pd.read_parquet(f"out/export/seed-0/round-{round}/als.{strategy}.{what}.parquet")

    loops, groups = ("target-0-7", "none"), pd.read_parquet("out/export/items.parquet").set_index("item").group
    heard = pd.concat(exported(loop, round, "played") for loop in loops for round in (0, 1)).set_index(["user", "item"])
    shares = []
    for loop in loops:
        lists = exported(loop, 2, "organic").sort_values(["user", "rank"])
        top = lists[~lists.set_index(["user", "item"]).index.isin(heard.index)].groupby("user").head(10)
        weights = (1 / np.log2(top.groupby("user").cumcount() + 2)).groupby(top["item"].map(groups)).sum()
        shares.append(weights["female"] / weights.drop("unlabelled").sum())
    assert pd.read_csv("out/lasting.csv").learned.item() == pytest.approx(shares[0] - shares[1], abs=1e-6)
    assert result.lasting.learned_low.item() > 0


def test_a_cost_does_not_turn_into_a_gain_because_none_has_used_up_its_hits(frozen):
    """The model is frozen, and the strategy shows its worst candidates first until round 4. That can only cost."""

    def worst_first(candidates):
        return -candidates.scores if candidates.round < 4 else candidates.scores

    loop = {"strategy": worst_first, "choice": "all", "rounds": 5, "ramp": 5}
    labels = frozen["labels"].replace({"gender": {"": "male"}})
    result = fairloop.simulate(**frozen | {"labels": labels}, **QUICK, **loop, depth=30)
    ndcg = result.changes.query("metric == 'ndcg' and group == 'all' and round == 4").set_index("stage").relative
    assert ndcg["common"] == 0 < ndcg["shown"]
    assert findings.cost_of(by_model(result.run)[0], "worst_first")[1].value == 0
    found = (
        result.metrics.query("metric == 'discovered' and stage == 'shown' and round > 0")
        .groupby("strategy")
        .value.mean()
    )
    cost = result.costs.set_index("metric").cost["discovered"]
    assert cost == pytest.approx(1 - found["worst_first"] / found["none"], abs=1e-5)
    assert cost > 0
