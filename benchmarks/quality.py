"""Accuracy and the price of exposure on the real data. The tests assert the same figures."""

import numpy as np
import pandas as pd

import fairloop

PAPERS_ALS = {"confidence": "raw", "regularization": 0.01, "epochs": 50, "factors": 300, "init": "uniform"}


def real_sets(folder):
    hetrec, tracks = folder / "data/hetrec", folder / "data/lfm2b-tracks"
    return {
        "hetrec": {"plays": hetrec / "user_artists.dat", "labels": hetrec / "labels.tsv"},
        "lfm1b": {
            "plays": folder / "data/lfm1b-sample/plays.tsv.gz",
            "labels": folder / "data/lfm1b-sample/labels.tsv",
        },
        "tracks": {
            "plays": tracks / "interactions.tsv",
            "labels": tracks / "labels.tsv",
            "items": tracks / "tracks.tsv",
        },
    }


def value(result, metric, group="all", strategy="none", k=10, round=0):
    rows = result.metrics
    rows = rows[(rows.metric == metric) & (rows.group == group) & (rows.strategy == strategy) & (rows.k == k)]
    return rows[(rows.stage == "shown") & (rows["round"] == round)].value.mean()


def _audit(inputs, *strategies, **options):
    return fairloop.audit(**inputs, model="als", strategy=strategies, k=10, frontier=False, **options)


def gain_over_papers_als(inputs, strategy="none", **options):
    ours, theirs = _audit(inputs, strategy, **options), _audit(inputs, **options, **PAPERS_ALS)
    return value(ours, "ndcg", strategy=strategy) / value(theirs, "ndcg")


def losses_at_the_exposure_of_shift(inputs):
    """The nDCG@10 that `target` and `shift:7` lose for the same exposure, over seeds 0 to 4."""
    losses = []
    for seed in range(5):
        shifted = _audit(inputs, "shift:7", labelled_only=True, seed=seed)
        target = f"target:{value(shifted, 'exposure', 'promoted', 'shift:7'):.8f}"
        reached, none = _audit(inputs, target, labelled_only=True, seed=seed), value(shifted, "ndcg")
        losses.append(
            [1 - value(reached, "ndcg", strategy=target) / none, 1 - value(shifted, "ndcg", strategy="shift:7") / none]
        )
    return np.mean(losses, axis=0)


def loop_against_reference(folder, strategies, rounds):
    """Each figure of the authors' own loop, with our distance from it as a share of its tolerance."""
    files = {
        name: folder / f"reference/{file}.csv"
        for name, file in (("plays", "train"), ("test", "test"), ("labels", "labels"))
    }
    ours = fairloop.simulate(
        **files, protocol="chiir2021", strategy=strategies, seeds=1, rounds=rounds, frontier=False
    ).metrics
    both = pd.read_csv(folder / "reference/loop-expected.csv").merge(ours[ours.stage == "shown"])
    within = both.metric.map(
        {"share": 0.01, "hellinger_test": 0.01, "gini": 0.01, "first_position": 0.3, "ndcg": 0.005}
    )
    return both.assign(off=(both.value - both["mean"]).abs() / within.fillna(0.04 * both["mean"]))


def report(folder):
    sets = real_sets(folder)
    for name, inputs in sets.items():
        print(f"{name}: the default ALS has {gain_over_papers_als(inputs):.2f} times the nDCG@10 of the papers'")
        target, shift = losses_at_the_exposure_of_shift(inputs)
        print(f"{name}: target loses {target:.2%} and shift:7 {shift:.2%}, a ratio of {target / shift:.2f}")
    gain = gain_over_papers_als(sets["tracks"], "target:0.5", labelled_only=True)
    print(f"labelled tracks: target:0.5 has {gain:.2f} times the nDCG@10 of the papers' ALS with no strategy")
    loop = loop_against_reference(folder, ("shift:7", "shift:20"), 20)
    print(
        f"the authors' loop: {(loop.off <= 1).sum()} of {len(loop)} figures within tolerance, "
        f"the worst at {loop.off.max():.2f} of it"
    )


def spread_of_tastes(data):
    """The standard deviation of the listeners' shares of women, beyond what chance gives."""
    played, groups = data.plays.sign(), data.groups
    women, labelled = played @ (groups.codes == groups.names.index("female")), played @ groups.item_labelled
    shares, counts = (women / np.maximum(labelled, 1))[labelled >= 5], labelled[labelled >= 5]
    return np.sqrt(shares.var() - (shares * (1 - shares) / (counts - 1)).mean())
