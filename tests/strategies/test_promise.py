"""A policy keeps its goal when the scores change, and leaves the lists alone when they do not."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import fairloop
from benchmarks.promise import CHANGES, exposure_of, requests_of
from fairloop import exposure
from fairloop.strategies import kernels
from fairloop.strategies.offsets import contenders, shape
from tests.helpers import LABELS, as_lists, frame, value

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(scope="module")
def world():
    data = fairloop.generate(5000, 400, 80_000)
    inputs = {"plays": data.plays_table(), "labels": data.labels_table(), "epochs": 3, "n": 40}
    lists = fairloop.recommend(**inputs, factors=8, regularization=5).lists
    return data.labels_table(), lists, fairloop.recommend(**inputs, factors=16, alpha=1, seed=1).lists


@pytest.fixture(scope="module", params=["target:0.5", "spread:0.5"])
def saved(request, world):
    return fairloop.rerank(world[1], labels=world[0], strategy=request.param).policy


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.slow
def test_a_batch_and_a_service_find_their_way_back_to_the_goal(world, saved, change):
    labels, lists = world[0], CHANGES[change](*world[1:])
    held, frozen = (fairloop.rerank(lists, labels=labels, policy=saved, frozen=how) for how in (False, True))
    assert exposure_of(held.lists) == pytest.approx(0.5, abs=0.002)
    assert abs(exposure_of(frozen.lists) - 0.5) > 0.02
    assert ("fitted again" in held.summary, "misses its goal" in frozen.summary) == (True, True)
    assert held.policy.rule.shape == saved.rule.shape
    policy = fairloop.Policy(saved, labels, window=2000)
    for number, request in enumerate(requests_of(lists, 5000)):
        policy.rerank(*request)
        if number % 500 == 0:
            policy.status()  # waits for a fit, so that a busy machine changes nothing
    status = policy.status()
    assert status["exposure"]["promoted"]["value"] == pytest.approx(0.5, abs=0.02)
    assert status["refits"] > 0


def test_unchanged_lists_get_the_frozen_lists_and_eight_threads_lose_no_count(world, saved):
    labels, lists = world[0], world[1][world[1].user < "3"]
    frozen = fairloop.rerank(lists, labels=labels, policy=saved, frozen=True).lists
    assert fairloop.rerank(lists, labels=labels, policy=saved, n=40).lists.equals(frozen)
    policy, requests = fairloop.Policy(saved, labels), requests_of(lists, lists.user.nunique())
    with ThreadPoolExecutor(8) as pool:
        served = dict(pool.map(lambda request: (request[0], policy.rerank(*request)), requests))
    status = policy.status()
    assert served == as_lists(frozen)
    assert (status["served"], status["window"], status["refits"], status["missed"]) == (
        len(served),
        len(served),
        0,
        False,
    )
    assert status["exposure"]["promoted"]["value"] == pytest.approx(exposure_of(frozen))
    assert status["known"] == pytest.approx((lists.group != "unlabelled").mean())


def test_no_request_waits_for_a_kernel_to_compile(world, saved, monkeypatch):
    called = set()

    def noting(kernel):
        return lambda *given: called.add((kernel, *map(numba.typeof, given))) or kernel(*given)

    for module in kernels, contenders, shape, exposure:
        for name, kernel in vars(module).items():
            if numba.extending.is_jitted(kernel):
                monkeypatch.setattr(module, name, noting(kernel))
    policy, rehearsed = fairloop.Policy(saved, world[0], window=1000), set(called)
    for user, items, scores in requests_of(world[1], 1100):
        policy.rerank(user, items, np.multiply(scores, 100))
    assert policy.status()["refits"] > 0
    assert called == rehearsed


def test_a_frozen_service_reports_its_miss(world, saved):
    policy = fairloop.Policy(saved, world[0], frozen=True)
    for user, items, scores in requests_of(world[1], 600):
        policy.rerank(user, items, np.multiply(scores, 100))
    assert (policy.status()["missed"], policy.status()["refits"]) == (True, 0)


def test_a_handful_of_listeners_is_never_corrected_however_many_lists_they_have():
    saved = fairloop.rerank(frame({"a": {"M1": 2, "F1": 1}}), labels=LABELS, strategy="target:0.6").policy
    few = fairloop.rerank(frame({f"u{n}": {"M1": 200, "F1": 1} for n in range(9)}), labels=LABELS, policy=saved)
    assert (set(few.lists.query("rank == 1")["item"]), "too few listeners" in few.summary) == ({"M1"}, True)
    policy = fairloop.Policy(saved, LABELS)
    assert {policy.rerank(number % 9, ["M1", "F1"], [200, 1])[0] for number in range(1000)} == {"M1"}
    assert policy.status()["refits"] == 0


def test_a_floor_that_is_met_without_an_offset_is_no_miss(world):
    saved = fairloop.rerank(world[1], labels=world[0], strategy="target:0.05").policy
    assert "applied as they are" in fairloop.rerank(world[2], labels=world[0], policy=saved).summary


def test_audit_takes_a_policy(world, saved, cli):
    saved.save("policy.json")
    CHANGES["times 100"](*world[1:]).to_csv("recs.csv", index=False)
    world[0].to_pandas().to_csv("labels.csv", index=False)
    line = "audit --recs recs.csv --labels labels.csv --policy policy.json --no-figures --no-frontier"
    for more, kept in ("-o held", True), ("--frozen -o frozen", False):
        cli(f"{line} {more}")
        result = fairloop.open_run(more.split()[-1])
        assert result.info["strategies"] == ["none", "policy"]
        assert (abs(value(result, "exposure", "promoted", 10, "policy") - 0.5) < 0.002) == kept
        assert ("misses its goal" in result.summary) != kept


def test_a_policy_of_format_1_takes_its_goal_from_its_strategy(released):
    policies = [fairloop.SavedPolicy.open(file) for file in sorted(Path("policies").glob("*.json"))]
    assert [bool(policy.goal) for policy in policies] == [policy.strategy.startswith("target") for policy in policies]
    assert {"female": 0.4, "non-binary": 0.03} in [policy.goal for policy in policies]


def test_a_goal_that_no_offsets_could_reach_is_no_miss():
    saved = fairloop.rerank(frame({"a": {"M1": 2, "F1": 1}}), labels=LABELS, goal="female>=0.9", shown=1).policy
    lists = {f"u{n}": {"M1": 2, "F1" if n % 2 else "M2": 1} for n in range(200)}
    assert "applied as they are: they give 50.0%" in fairloop.rerank(frame(lists), labels=LABELS, policy=saved).summary
