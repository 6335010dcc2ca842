"""A policy holds under the traffic of a real service."""

import copy
import pickle
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import fairloop
from benchmarks.traffic import GOALS, Traffic, month, serve
from examples.service import server


@pytest.fixture(scope="module")
def saved():
    return Traffic().fitted()


@pytest.fixture
def traffic():
    """With the labels that the policy was fitted on, and other lists."""
    fresh = Traffic()
    fresh.rng = np.random.default_rng(1)
    return fresh


@pytest.fixture
def policy(saved, traffic):
    return fairloop.Policy(saved, traffic.labels, window=2000)


@pytest.fixture
def frozen(saved, traffic):
    return fairloop.Policy(saved, traffic.labels, frozen=True, window=2000)


def causes(policy, surface="home"):
    return {
        row["goal"]: row["cause"] for row in policy.status()["goals"] if row["surface"] == surface and row["missed"]
    }


def with_radio(policy, traffic):
    serve(policy, traffic.requests(100, "radio"))
    return policy


@pytest.mark.parametrize("crawlers", [1, 10, 49])
def test_a_crawler_counts_once(policy, frozen, traffic, crawlers):
    serve(policy, traffic.requests(1500))
    only_men = traffic.requests(1)[0]
    only_men = only_men._replace(
        scores=[score - 3 * traffic.women[item] for item, score in zip(*only_men[1:3], strict=True)]
    )
    serve(policy, [only_men._replace(user=f"crawler {number % crawlers}") for number in range(6000)])
    status, requests = policy.status(), traffic.requests(300)
    assert (status["served"], status["window"]) == (7500, 1500 + crawlers)
    assert traffic.share(serve(policy, requests)) == pytest.approx(traffic.share(serve(frozen, requests)), abs=0.001)


def test_audiences_that_take_turns_get_the_frozen_lists(policy, frozen, traffic):
    for audience in -1, 1, -1, 1:
        requests = traffic.requests(2000, audience=audience)
        served = serve(policy, requests)
        assert abs(traffic.share(served) - 0.4) > 0.04
        assert served == serve(frozen, requests)
    assert causes(policy) == {}


def test_quick_turns_of_very_different_audiences_bring_it_back_to_the_stored_offsets():
    traffic = Traffic(swing=0.5)
    saved = traffic.fitted(surfaces=["home"])
    policy, frozen = (fairloop.Policy(saved, traffic.labels, frozen=how, window=2000) for how in (False, True))
    turns = [traffic.requests(200, audience=(-1) ** number) for number in range(16)]
    served = [serve(policy, requests) for requests in turns]
    assert policy.status()["refits"] > 0
    assert served[-6:] == [serve(frozen, requests) for requests in turns[-6:]]


def test_it_does_not_strain_after_a_goal_that_the_candidates_cannot_reach(policy, frozen, traffic):
    for request in traffic.requests(600):
        kept = [0, *np.flatnonzero(~traffic.women[request.items[1:]]) + 1]
        serve(policy, [request._replace(items=np.take(request.items, kept), scores=np.take(request.scores, kept))])
    assert causes(policy)["female>=0.4"] == "short of the goal"
    assert traffic.share(serve(policy, traffic.requests(300))) == pytest.approx(0.4, abs=0.06)


def test_lists_without_a_listener_each_count(policy, traffic):
    serve(policy, [request._replace(user=None) for request in traffic.requests(80)])
    assert policy.status()["window"] == 80


@pytest.mark.parametrize("odd", [{"n": 2.0}, {"scores": [10**400, 1]}, {"scores": ["high", 1]}])
def test_an_odd_request_is_refused_in_words(policy, odd):
    with pytest.raises(fairloop.FairloopError, match="must be"):
        policy.rerank("u", [1, 2], **{"scores": [2, 1]} | odd, context={"surface": "home"})


def test_constant_scores_get_offsets_of_their_own_and_move_no_others(policy, frozen, traffic):
    serve(policy, traffic.requests(500))
    fallback = [request._replace(scores=[9, *[1] * 39]) for request in traffic.requests(2000)]
    fallback += [request.as_fallback() for request in traffic.requests(1000)]
    assert traffic.share(serve(policy, fallback)[500:]) == pytest.approx(0.4, abs=0.04)
    assert traffic.share(serve(frozen, fallback[-200:])) > 0.8
    requests = traffic.requests(500)
    assert serve(policy, requests) == serve(frozen, requests)


def test_blank_scores_move_no_others_either(policy, frozen, traffic):
    for user, items, _, _ in traffic.requests(1500):
        policy.rerank(user, items, [None] * len(items), ordered=True, context={"surface": "home"})
        policy._watch.wait()
    assert policy.status()["refits"] > 0
    requests = traffic.requests(100)
    assert serve(policy, requests) == serve(frozen, requests)


def test_it_is_judged_and_corrected_on_the_places_that_are_served(traffic):
    def women_first_or_last(requests):
        """The first few places are cheap to give to women, and the others dear."""
        for request in requests:
            women = np.flatnonzero(traffic.women[request.items])
            scores = np.array(request.scores)
            scores[women[3:]] -= 3
            yield request._replace(scores=scores)

    requests = list(women_first_or_last(traffic.requests(1000)))
    rows = [(one.user, "home", *pair) for one in requests for pair in zip(one.items, one.scores, strict=True)]
    table = pd.DataFrame(rows, columns=["user", "surface", "item", "score"])
    saved = fairloop.rerank(table, labels=traffic.labels, goal="female>=0.42").policy
    policy, frozen = (fairloop.Policy(saved, traffic.labels, frozen=how, window=2000) for how in (False, True))
    requests = list(women_first_or_last(traffic.requests(3000)))
    as_stored = traffic.share(serve(frozen, requests[:1000], n=3))
    assert as_stored > 0.55
    assert frozen.status()["goals"][0]["value"] == pytest.approx(as_stored)
    assert causes(frozen) == {"female>=0.42": "past the goal"}
    assert traffic.share(serve(policy, requests, n=3)[1000:]) == pytest.approx(0.42, abs=0.02)


@pytest.mark.parametrize(("tilt", "scale"), [(0.52, 1), (0.9, 1), (0.4, 1.6), (0.4, 0.01)])
@pytest.mark.slow
def test_after_a_real_change_it_is_within_two_points_in_two_windows(policy, frozen, traffic, tilt, scale):
    serve(policy, traffic.requests(1000))
    traffic.tilt, traffic.scale = tilt, scale
    serve(policy, traffic.requests(4000))
    requests, on_radio = traffic.requests(2000), traffic.requests(50, "radio")
    assert abs(traffic.share(serve(frozen, requests)) - 0.4) > 0.03
    assert traffic.share(serve(policy, requests)) == pytest.approx(0.4, abs=0.02)
    assert serve(policy, on_radio) == serve(frozen, on_radio)
    ours, theirs = (one.offsets().groupby("surface").offset.std() for one in (policy, frozen))
    assert (ours == theirs).to_dict() == {"home": False, "radio": True}


def test_it_goes_back_to_the_stored_offsets_once_a_change_has_passed(policy, frozen, traffic):
    traffic.scale = 100
    serve(policy, traffic.requests(500))
    traffic.scale = 1
    serve(policy, traffic.requests(5000))
    requests = traffic.requests(200)
    assert policy.status()["refits"] > 0
    assert serve(policy, requests) == serve(frozen, requests)


def test_a_small_miss_that_comes_and_goes_is_corrected_in_the_end(saved, traffic):
    policy, traffic.tilt, traffic.swing = fairloop.Policy(saved, traffic.labels, window=1000), 0.51, 0.14
    days = [[serve(policy, traffic.requests(900, audience=side)) for side in (-1, 1)] for _ in range(10)]
    assert traffic.share(np.reshape(days[:2], (-1, 10))) < 0.375
    assert traffic.share(np.reshape(days[-3:], (-1, 10))) == pytest.approx(0.4, abs=0.015)


def test_the_status_says_when_it_cannot_tell(policy, traffic):
    assert (policy.status()["missed"], causes(policy)) == (True, dict.fromkeys(GOALS, "too few listeners"))
    serve(policy, traffic.requests(1000))
    assert (causes(policy), causes(policy, "radio")) == ({}, dict.fromkeys(GOALS, "too few listeners"))
    assert not with_radio(policy, traffic).status()["missed"]
    half_new = [one._replace(items=[f"new:{n}" if n % 2 else n for n in one.items]) for one in traffic.requests(200)]
    serve(policy, half_new)
    assert (policy.status()["missed"], causes(policy)) == (True, dict.fromkeys(GOALS, "ids without labels"))


def test_a_surface_without_offsets_is_a_miss_while_it_is_in_use_and_so_is_a_silent_one(saved, traffic):
    policy = fairloop.Policy(saved, traffic.labels, window=500, frozen=True)
    serve(with_radio(policy, traffic), [*traffic.requests(200), *traffic.requests(5, "car")])
    assert not policy.status()["missed"]
    serve(policy, traffic.requests(50, "car"))
    assert (policy.status()["missed"], causes(policy, "car")) == (True, dict.fromkeys(GOALS, "unknown surface"))
    serve(policy, traffic.requests(5100))
    assert (causes(policy), causes(policy, "car")) == ({}, {})
    assert causes(policy, "radio") == dict.fromkeys(GOALS, "no recent lists")


def test_the_status_gives_each_goal_on_each_surface_as_it_was_served(frozen, traffic):
    served = {"home": serve(frozen, traffic.requests(400))}
    traffic.tilt = 1
    served["radio"] = serve(frozen, traffic.requests(400, "radio"))
    rows = {(row["goal"], row["surface"]): row for row in frozen.status()["goals"]}
    for (goal, surface), row in rows.items():
        assert row["value"] == pytest.approx(traffic.share(served[surface], *GOALS[goal][:2]))
    assert [rows["female>=0.4", surface]["verdict"] for surface in served] == ["met", "missed"]
    assert (len(rows), causes(frozen), causes(frozen, "radio")["female>=0.4"]) == (4, {}, "short of the goal")


def test_one_policy_holds_two_goals_where_a_second_would_undo_the_first(traffic):
    labels = traffic.labels.assign(country=np.where(traffic.women, "US", traffic.labels.country))
    table, goals = traffic.table(500, ["home"]), ["female>=0.4", "country=SE>=0.3"]
    first = fairloop.rerank(table, labels=labels, goal=goals[0]).lists.drop(columns=["model_score", "group"])
    chained, together = (
        fairloop.rerank(lists, labels=labels, goal=goal, n=10).lists
        for lists, goal in ((first, goals[1]), (table, goals))
    )
    women = [traffic.share(lists["item"].to_numpy(int).reshape(-1, 10)) for lists in (chained, together)]
    assert women[0] < 0.38 < 0.4 <= women[1]


def test_ids_with_a_lone_surrogate_are_served_and_fitted_on(policy, traffic):
    traffic.scale = 100
    requests = [
        one._replace(user=f"\ud800{one.user}", items=[*one.items[:-1], "\udcff"]) for one in traffic.requests(900)
    ]
    assert traffic.share(serve(policy, requests)[300:]) == pytest.approx(0.4, abs=0.04)
    assert policy.status()["window"] == 900


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda policy: pickle.loads(pickle.dumps(policy))])
def test_a_copy_goes_on_with_the_offsets_as_they_are(policy, frozen, traffic, copied):
    traffic.scale = 100
    serve(policy, traffic.requests(150))
    twin, requests = copied(policy), traffic.requests(20)
    assert serve(twin, requests) == serve(policy, requests) != serve(frozen, requests)
    assert (twin.status()["served"], policy.status()["served"]) == (20, 170)


def test_eight_threads_lose_no_count_while_it_fits(policy, traffic):
    traffic.scale = 100
    requests = [request for surface in ("home", "radio", "car") for request in traffic.requests(800, surface)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda one: policy.rerank(*one[:3], context={"surface": one.surface}), requests))
    status = policy.status()
    assert (status["served"], status["window"], status["unknown_surfaces"]) == (2400, 1600, {"car": 800})
    assert status["refits"] > 0


@pytest.mark.slow
def test_five_days_with_a_crawler_a_fallback_a_new_model_and_a_new_surface():
    misses = month(days=5, hourly=200, window=2000)[0].abs()
    assert misses["default"].max() <= 0.02 < misses["frozen"].max()
    assert (misses["default"] - misses["frozen"]).max() <= 0.01


@pytest.mark.slow
def test_the_example_serves_two_surfaces_and_goals_from_two_processes(policy, frozen, traffic):
    requests = [
        *traffic.requests(130),
        *traffic.requests(10, "radio"),
        traffic.requests(1)[0]._replace(surface='a"\\n'),
    ]
    with server(policy) as running:
        threading.Thread(target=running.serve_forever).start()
        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{running.server_port}", trust_env=False, timeout=120
            ) as client:
                asked = (
                    {"user": u, "items": i, "scores": s, "context": {"surface": at}, "n": 10}
                    for u, i, s, at in requests
                )
                served = [client.post("/rerank", json=one).json()["items"] for one in asked]
                assert client.post("/rerank", content=b"{").status_code == 400
                text = client.get("/metrics").text
        finally:
            running.shutdown()
            for worker in running.workers:
                worker.shutdown()
    assert served == serve(frozen, requests)
    samples = {family.name: family.samples for family in text_string_to_metric_families(text)}
    counts = [sample.value for sample in samples["fairloop_served"]]
    assert (sum(counts), min(counts) > 50) == (141, True)
    missed = Counter((one.labels["surface"], one.value) for one in samples["fairloop_missed"])
    assert missed == {("home", 0): 4, ("radio", 1): 4, ('a"\\n', 0): 2}
