"""`spread` against `target` on the real data, and a saved policy when the scores change."""

import numpy as np

import fairloop
from benchmarks.measure import show, table
from benchmarks.quality import real_sets, value

GOALS = {"tracks": 0.5, "hetrec": 0.73, "lfm1b": 0.5}
# From the lists that a policy was fitted on, and those of a retrained model.
CHANGES = {
    "times 100": lambda lists, retrained: lists.assign(model_score=100 * lists.model_score),
    "sigmoid": lambda lists, retrained: lists.assign(model_score=1 / (1 + np.exp(-lists.model_score))),
    "retrained": lambda lists, retrained: retrained,
}


def exposure_of(lists):
    top = lists[lists["rank"] <= 10]
    weights = (1 / np.log2(top["rank"] + 1)).groupby(top.group).sum().drop(["unlabelled", "mixed"], errors="ignore")
    return 1 - weights["male"] / weights.sum()


def requests_of(lists, count, seed=0):
    """The listeners in a random order, again and again."""
    starts = np.flatnonzero(lists["rank"] == 1)
    users = lists.user.to_numpy()[starts]
    items, scores = (np.split(lists[name].to_numpy(), starts[1:]) for name in ("item", "model_score"))
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(len(users)) for _ in range(-(-count // len(users)))])[:count]
    each = {row: (users[row], items[row].tolist(), scores[row].tolist()) for row in set(order)}
    return [each[row] for row in order]


def breadth(inputs, goal, **options):
    """Against `target`, times the effective women and further points of nDCG lost; against `none`, the men listed."""
    target, spread = f"target:{goal}", f"spread:{goal}"
    result = fairloop.audit(**inputs, model="als", strategy=[target, spread], seeds=5, k=10, frontier=False, **options)
    listed = "artist_coverage" if "items" in inputs else "coverage"
    return (
        value(result, "effective_artists", "female", spread) / value(result, "effective_artists", "female", target),
        100 * (value(result, "ndcg", "all", target) - value(result, "ndcg", "all", spread)) / value(result, "ndcg"),
        value(result, listed, "male", spread) / value(result, listed, "male"),
    )


def spread(folder):
    table("spread against target", "data", "items", "effective women", "further loss, points", "men listed")
    for name, inputs in real_sets(folder).items():
        for only in True, False:
            show(name, "labelled" if only else "all", *breadth(inputs, GOALS[name], labelled_only=only))


def drift(folder):
    inputs = real_sets(folder)["tracks"]
    labels = {name: inputs[name] for name in ("labels", "items")}
    lists, retrained = (
        fairloop.recommend(**inputs, n=100, labelled_only=True, **more).lists
        for more in ({}, {"factors": 32, "alpha": 4})
    )
    table("A goal of 0.4 on the labelled tracks", "strategy", "scores", "frozen", "batch", "service after 10,000")
    for strategy in "target:0.4", "spread:0.4":
        saved = fairloop.rerank(lists, **labels, strategy=strategy).policy
        for name, change in CHANGES.items():
            changed, policy = change(lists, retrained), fairloop.Policy(saved, **labels)
            batches = [fairloop.rerank(changed, **labels, policy=saved, frozen=how).lists for how in (True, False)]
            for request in requests_of(changed, 10_000):
                policy.rerank(*request)
            show(strategy, name, *map(exposure_of, batches), policy.status()["exposure"]["promoted"]["value"])
        kept = np.sum([_left_alone(lists, labels, saved, seed) for seed in range(20)], axis=0)
        show(strategy, "unchanged: trials of 20 with the frozen lists", "", *kept)


def _left_alone(lists, labels, saved, seed):
    requests, policy = requests_of(lists, 20_000, seed), fairloop.Policy(saved, **labels)
    batch = fairloop.rerank(lists[lists.user.isin([request[0] for request in requests[:1000]])], **labels, policy=saved)
    for request in requests:
        policy.rerank(*request)
    return batch.policy.rule == saved.rule, policy.status()["refits"] == 0
