"""What goals cost on the real data."""

import pandas as pd

import fairloop
from benchmarks.measure import show, table
from benchmarks.quality import real_sets, value

FOR_WOMEN = {"tracks": 0.5, "lfm1b": 0.5, "hetrec": 0.85}
TOGETHER = "female>=0.5", "country=local>=history each country", "country=US<=0.4"


def with_countries(folder):
    """The tracks, with the country of every artist and listener."""
    tracks, inputs = folder / "data/lfm2b-tracks", real_sets(folder)["tracks"]
    labels = [inputs["labels"], tracks / "countries.tsv"]
    return inputs | {"labels": labels, "listeners": tracks / "listeners.tsv", "same": "country:UK=GB"}


def costs(result, strategy):
    """The part of the score that it gives up, and the part of nDCG@10 that it loses."""
    return value(result, "score_loss", "all", strategy), 1 - value(result, "ndcg", "all", strategy) / value(
        result, "ndcg"
    )


def audited(inputs, goal, seeds=5, strategy=None):
    return fairloop.audit(
        **inputs, strategy=strategy, goal=goal, model="als", seeds=seeds, k=10, frontier=False, by="none"
    )


def on_other_listeners(inputs, goal, group):
    """For policies fitted on half of the listeners: the other half's exposure and effective artists."""
    reading = {name: inputs[name] for name in ("labels", "items") if name in inputs}
    lists = fairloop.recommend(inputs["plays"], **reading, n=300, depth=300, min_item_users=5).lists
    first = pd.factorize(lists.user)[0] % 2 == 0
    for strategy in "target", "spread":
        policy = fairloop.rerank(lists[first], **reading, goal=goal, strategy=strategy).policy
        result = fairloop.audit(recs=lists[~first], **reading, policy=policy, frozen=True, frontier=False, k=10)
        yield (
            result.goals.query("strategy == 'policy'").value.item(),
            value(result, "effective_artists", group, "policy"),
        )


def run(folder):
    sets, countries = real_sets(folder), with_countries(folder)
    table(
        "Unlabelled items kept, five seeds", "data", "strategy", "score lost %", "nDCG@10 lost %", "effective artists"
    )
    cases = {name: (sets[name], f"promoted>={goal}", "female") for name, goal in FOR_WOMEN.items()}
    cases["countries"] = countries, "country=SE+NO+FI+DE+FR+NL+IT+ES+PL>=0.3", "country=SE+NO+FI+DE+FR+NL+IT+ES+PL"
    cases["three goals"] = countries, TOGETHER, "female"
    for name, (inputs, goal, group) in cases.items():
        result = audited(inputs, goal)
        for strategy in "target", "spread":
            lost = (100 * cost for cost in costs(result, strategy))
            show(name, strategy, *lost, value(result, "effective_artists", group, strategy))
    table(
        "Fitted on half of the listeners, applied to the rest",
        "data",
        "target: share",
        "effective",
        "spread: share",
        "effective",
    )
    for name in "tracks", "lfm1b", "countries":
        show(name, *(figure for pair in on_other_listeners(*cases[name]) for figure in pair))
