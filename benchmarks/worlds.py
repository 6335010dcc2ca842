"""Whether a gain lasts, in six worlds, on the real tracks; and the 2021 protocol on a sample of its own data."""

import fairloop
from benchmarks.measure import show, table
from benchmarks.quality import real_sets


def lasting(folder):
    inputs = real_sets(folder)["tracks"] | {"labelled_only": True, "strategy": "target:0.5", "frontier": False}
    loop = {"rounds": 12, "stop_after": 5, "k": 10, "by": "none"}
    grid = fairloop.simulate(**inputs, **loop, vary={"organic": [0.5, 0.7], "memory": 3}).lasting
    recent = fairloop.simulate(**inputs, **loop, organic=0.5, memory=3, exclude="recent").lasting
    table("Points of exposure that women gain from target:0.5 in rounds 0 to 5", "world", "round 6", "round 12")
    for name, rows in *grid.groupby("scenario", sort=False), ("organic=0.5 memory=3 exclude=recent", recent):
        rows = rows.set_index("round")[["gain", "low", "high"]] * 100
        show(name, *("{:+.1f} ({:+.1f} to {:+.1f})".format(*rows.loc[round]) for round in (6, 12)))


def sample(folder):
    inputs = real_sets(folder)["lfm1b"] | {"seeds": 3, "frontier": False}
    metrics = "first_position@100:female", "first_position@100:male", "share@100:female", "hellinger_test@100"
    result = fairloop.audit(**inputs, protocol="chiir2021", strategy=())
    print(result.table([*metrics, "test_share:female", "precision@1", "precision@10", "ndcg@100"], "model"))
    loop = fairloop.simulate(**inputs | {"seeds": 1}, protocol="bauer2023", strategy="combined")
    print(loop.table(metrics, "strategy", round="mean"))
