"""The loop: what a model learns, how early a verdict holds, real later listening, and the papers' protocols."""

from dataclasses import replace

import pandas as pd

import fairloop
from benchmarks.measure import SEED, show, table
from benchmarks.quality import real_sets

QUICK = {"frontier": False, "k": 10, "by": "none"}
# Of generated data: the strategy, its last round, the seeds, and any other option.
SETTINGS = [
    ("target:0.5", 3, 3, {}),
    ("target:0.5", 1, 2, {}),
    ("spread:0.5", 3, 2, {}),
    ("target:0.8", 2, 2, {"choice": "all"}),
    ("shift:7", 3, 3, {}),
    ("move-first", 2, 2, {"choice": "cascade"}),
    ("balanced", 3, 2, {"plays_per_listen": 1}),
    ("target:0.5", 3, 2, {"model": "ease"}),
    ("target:0.5", 2, 3, {"model": "pop"}),
    ("target:0.5", 3, 2, {"retrain": "warm"}),
    ("target:0.5", 3, 2, {"exclude": "history"}),
    ("upweight:3", 2, 2, {}),
]


def lasting(folder):
    options = {"labelled_only": True, "strategy": "target:0.5", "rounds": 10, "stop_after": 3, "seeds": 2}
    table("Points for women from target:0.5 in rounds 0 to 3: as shown / learned", "world", 4, 6, 10)
    for name in "lfm1b", "tracks":
        left = fairloop.simulate(**real_sets(folder)[name], **QUICK, **options, vary={"memory": 3}).lasting
        for world, rows in left.groupby("scenario", sort=False):
            rows = rows.set_index("round")[["gain", "learned"]] * 100
            show(f"{name}, {world}", *("{:+.1f} / {:+.1f}".format(*rows.loc[round]) for round in (4, 6, 10)))


def cut_short(result, rounds):
    """The result that a shorter run would have given. A round does not depend on how many follow it."""
    record = result.run.record
    scenarios = [scenario.model_copy(update={"rounds": rounds}) for scenario in record.scenarios]
    return fairloop.Result(replace(result.run, record=record.model_copy(update={"scenarios": scenarios})))


def verdicts():
    table("The verdict at the earliest round allowed, and after twice as many", "setting", "earliest", "twice as long")
    for number, (strategy, last, seeds, options) in enumerate(SETTINGS):
        data, earliest = fairloop.generate(1000, 1500, 40_000, seed=SEED + number), last + 5
        inputs = {"plays": data.plays_table(), "labels": data.labels_table(), "factors": 32, "regularization": 20}
        loop = {"strategy": strategy, "stop_after": last, "rounds": 2 * earliest, "seeds": seeds}
        result = fairloop.simulate(**inputs, **QUICK, **loop, **options)
        found = (run.answers["lasting"] for run in (cut_short(result, earliest), result))
        show(
            f"{strategy} to round {last} {options or ''}",
            *(f"{one['verdict']} {[*one['fates'].values()]}" for one in found),
        )


def replay(folder):
    inputs = real_sets(folder)["hetrec"] | {"plays": folder / "data/hetrec/first_tagged.tsv.gz"}
    loop = {"split_at": "2009-01-01", "organic": "replay", "rounds": 5, "plays_per_listen": 1, "min_item_users": 2}
    strategies = ["target:0.8", "spread:0.8", "balanced"]
    result = fairloop.simulate(**inputs, **QUICK, **loop, model=["als", "pop"], strategy=strategies)
    print(pd.Series(result.info["data"] | result.info["data"]["replay"]).drop(["groups", "read", "replay"]).to_string())
    print(result.table(["exposure", "ndcg"], round=0), result.table(["newcomers", "ndcg"], against="none"), sep="\n")


def sample(folder):
    inputs = real_sets(folder)["lfm1b"] | {"seeds": 3, "frontier": False}
    metrics = "first_position@100:female", "first_position@100:male", "share@100:female", "hellinger_test@100"
    result = fairloop.audit(**inputs, protocol="chiir2021", strategy=())
    print(result.table([*metrics, "test_share:female", "precision@1", "precision@10", "ndcg@100"], "model"))
    options = {"protocol": "bauer2023", "strategy": ["balanced", "combined"], "seeds": 1, "rounds": 10}
    loop = fairloop.simulate(**inputs | options)
    for round in 0, 10, "mean":
        print(loop.table([*metrics[:3], "ndcg@10", "coverage@10", "gini@100"], "strategy", round=round))
