"""ALS and top-k beside `implicit`, and their distance from the machine's limits."""

import time

import numpy as np

import fairloop
from benchmarks import peer
from benchmarks.measure import FIRST, HETREC, SECOND, SEED, generated, name, show, table, timed
from fairloop.core.config.model_options import ALSOptions
from fairloop.core.system.threads import in_order, thread_count
from fairloop.models.als import confidences
from fairloop.models.scorers import Factors

PAPERS = {"confidence": "raw", "regularization": 0.01, "init": "uniform"}


def machine_limits():
    """Floating-point operations and bytes read, a second, on all cores."""
    cores, square = thread_count(None), np.ones((2500, 2500), np.float32)
    arrays = [np.ones(200_000_000, np.float32) for _ in range(cores)]
    multiply = timed(lambda: list(in_order(lambda _: square @ square, range(cores), None)), repeats=3)[0]
    read = timed(lambda: list(in_order(lambda a: a @ a, arrays, None)), repeats=3)[0]
    return cores * 2 * 2500**3 / multiply, cores * arrays[0].nbytes / read


def start_for(plays, factors):
    rng = np.random.default_rng(SEED)
    return tuple(rng.random((count, factors), np.float32) / 100 for count in plays.shape)


def large():
    flops, bandwidth = machine_limits()
    table(
        f"Limits: {flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s",
        "work",
        "fairloop s",
        "implicit s",
        "ratio",
        "agreement",
        "of the limits",
    )
    for size, factors in (FIRST, 200), (SECOND, 300):
        plays = generated(size).plays
        start, ours, theirs = start_for(plays, factors), [], []
        model = fairloop.ALS(
            factors=factors, epochs=6, progress=lambda *_, log=ours: log.append(time.perf_counter()), **PAPERS
        ).fit(plays, start)
        other = peer.fit(plays, factors, 6, 0.01, start, lambda *_, log=theirs: log.append(time.perf_counter()))
        epoch, their_epoch = np.median(np.diff(ours)), np.median(np.diff(theirs))
        apart = abs(peer.loss(plays, model, 0.01) / peer.loss(plays, other, 0.01) - 1)
        work = 2 * 14 * plays.nnz * factors + 5 * sum(plays.shape) * factors**2
        limits = (
            f"{work / epoch / flops:.0%} of the products, "
            f"{2 * plays.nnz * factors * 4 / epoch / bandwidth:.0%} of the bandwidth"
        )
        show(
            f"ALS epoch, {name(size)}, {factors} factors",
            epoch,
            their_epoch,
            their_epoch / epoch,
            f"loss within {apart:.5%}",
            limits,
        )
        seconds, lists = timed(Factors(other.user_factors, other.item_factors).top, 100, plays, repeats=2)
        their_seconds, their_lists = peer.fastest_top(other, plays.astype(np.float32))
        limits = f"{2 * size[0] * size[1] * factors / seconds / flops:.0%} of the products"
        show(
            f"Top 100, {name(size)}",
            seconds,
            their_seconds,
            their_seconds / seconds,
            f"{(lists == their_lists).mean():.3%} of places",
            limits,
        )


def fits():
    table("A whole fit, default settings", "data", "factors", "fairloop s", "implicit s", "ratio", "losses differ by")
    for size in HETREC, FIRST:
        plays = generated(size).plays
        confidence, repeats = confidences(plays, ALSOptions()), 5 if size == HETREC else 1
        for factors in 32, 64, 100, 128:
            start = start_for(plays, factors)
            ours, model = timed(fairloop.ALS(factors=factors).fit, plays, start, repeats=repeats)
            theirs, other = timed(peer.fit, confidence, factors, 10, 60, start, repeats=repeats)
            show(
                name(size),
                factors,
                ours,
                theirs,
                theirs / ours,
                f"{abs(peer.loss(confidence, model, 60) / peer.loss(confidence, other, 60) - 1):.5%}",
            )


def whole_round():
    table(
        "One round under --protocol chiir2021, from tables to all metrics",
        "factors",
        "fairloop s",
        "implicit's fit and recommend s",
        "ratio",
    )
    data = generated((*FIRST[:2], FIRST[2] * 5 // 4), unlabelled=0)
    everybody = {"min_item_users": 0, "min_user_items": 0}  # so that both sides train on the same size
    options = {
        "labels": data.labels_table(),
        "protocol": "chiir2021",
        "strategy": "shift:7",
        "rounds": 0,
        "seeds": 1,
        "frontier": False,
    }
    plays, table_ = generated(FIRST, unlabelled=0).plays.astype(np.float32), data.plays_table()
    for factors in 200, 300:
        ours = timed(fairloop.simulate, table_, factors=factors, **options, **everybody)[0]
        theirs = timed(lambda factors=factors: peer.top(peer.fit(plays, factors, 50, 0.01), plays, exclude=False))[0]
        show(factors, ours, theirs, theirs / ours)
