"""What every strategy must do, ours and a user's."""

import numpy as np
import pandas as pd
import pytest

import fairloop
from examples.own_strategy import long_tail
from fairloop.strategies.registry import STRATEGIES, choose_strategy
from tests.helpers import value

RERANKERS = [
    "target:0.6",
    "spread:0.6",
    "shift:7",
    "move-first",
    "balanced",
    "quota:0.6",
    "fair:0.6",
    "calibrated",
    long_tail,
]
SPECS = [*RERANKERS, "upweight:4", "div1", "div2", "combined", "upweight:2+target:0.6"]
COMPANY = "quota:female=0.3,non-binary=0.3"
each = pytest.mark.parametrize("spec", SPECS, ids=lambda spec: getattr(spec, "__name__", spec))


@pytest.fixture(scope="module")
def shallow(small):
    """Lists of 20 from 200 items, so that it matters which candidates a strategy is offered."""
    return small | {"model": "als", "depth": 20}


@pytest.fixture(scope="module")
def together(shallow):
    return fairloop.audit(**shallow, strategy=[*SPECS, COMPANY], threads=3)


def test_no_strategy_is_missing_here():
    written = {spec.partition(":")[0] for spec in SPECS if isinstance(spec, str)}
    assert {name.partition(":")[0].rstrip("[") for name in STRATEGIES} - written == {"none"}


@each
def test_it_does_not_depend_on_its_company_or_the_threads(spec, shallow, together):
    alone = fairloop.audit(**shallow, strategy=spec, frontier=False, threads=1).metrics
    assert len(alone.merge(together.metrics)) == len(alone)


@each
def test_it_lifts_the_promoted_groups(spec, together):
    name = choose_strategy(spec).name
    assert value(together, "exposure", "promoted", 10, name) > value(together, "exposure", "promoted", 10)


@each
def test_its_lists_are_full_and_new_and_a_reranker_without_goals_leaves_the_unlabelled_in_place(spec, shallow):
    none, own = (fairloop.recommend(**shallow, strategy=one).lists for one in (None, spec))
    assert own.groupby("user")["rank"].agg(list).tolist() == [list(range(1, 11))] * own.user.nunique()
    assert not own.duplicated(["user", "item"]).any()
    assert own.astype({"user": int, "item": int}).merge(shallow["plays"]).empty
    strategy, in_place = choose_strategy(spec), own[own.group == "unlabelled"].equals(none[none.group == "unlabelled"])
    assert in_place == (not strategy.trains and not strategy.aim)


@each
def test_if_it_can_be_saved_its_policy_gives_its_lists(spec, shallow):
    lists, inputs = (
        fairloop.recommend(**shallow, n=20).lists,
        {"labels": shallow["labels"], "history": shallow["plays"]},
    )
    if choose_strategy(spec).trains:
        with pytest.raises(fairloop.FairloopError, match="changes training"):
            fairloop.rerank(lists, strategy=spec, **inputs)
        return
    fitted = fairloop.rerank(lists, strategy=spec, **inputs)
    assert (fitted.policy is None) == (spec is long_tail)
    assert spec is long_tail or fairloop.rerank(lists, policy=fitted.policy, **inputs).lists.equals(fitted.lists)


def test_upweight_multiplies_the_confidence_of_promoted_plays(small):
    plays, raw = small["plays"], small | {"confidence": "raw"}
    promoted = small["labels"].query("gender in ('female', 'non-binary')")["item"]
    tripled = plays.assign(plays=np.where(plays["item"].isin(promoted), 3, 1) * plays["plays"])
    expected = fairloop.recommend(**raw | {"plays": tripled}).lists
    pd.testing.assert_frame_equal(fairloop.recommend(**raw, strategy="upweight:3").lists, expected)


def test_in_a_chain_the_reranker_starts_from_the_trained_lists(together):
    chain = "upweight:2+target:0.6"
    assert value(together, "exposure", "promoted", 10, chain) == pytest.approx(0.6, abs=0.002)
    organic = (value(together, "exposure", "promoted", 10, name, "organic") for name in ("none", chain, "upweight:4"))
    assert next(organic) < next(organic) < next(organic)
    with pytest.raises(fairloop.FairloopError, match="A changes training and B re-ranks"):
        choose_strategy("target:0.5+upweight:2")
