"""Re-rankers and metrics against the time of our own top 100, and a saved policy on one list."""

from timeit import repeat

import numpy as np
import pyarrow as pa

import fairloop
from benchmarks.kernels import PAPERS
from benchmarks.measure import FIRST, generated, show, table, timed
from fairloop.core.block import ListBlock, ListIndex, block_ranges
from fairloop.core.config.read_options import SplitOptions
from fairloop.core.dataset import popularity
from fairloop.core.system.runner import Runner
from fairloop.data.prepare import split
from fairloop.goals.bounds import Bounds
from fairloop.metrics.sums import Gauge
from fairloop.models.scorers import make_lister
from fairloop.strategies.context import Context
from fairloop.strategies.offered import Offered
from fairloop.strategies.registry import choose_strategy
from fairloop.strategies.reranking import Reranking
from fairloop.strategies.strategy import Fitting
from fairloop.study.listing.evaluate import Job, evaluate
from fairloop.study.listing.sources import Audience, SuppliedSource

STRATEGIES = ("shift:7", "move-first", "balanced", "target:0.5", "spread:0.5", "quota:0.5", "fair:0.5", "calibrated")
SEVERAL = ("target:female=0.45,non-binary=0.05", "quota:female=0.45,non-binary=0.05")


class InMemory:
    longest, scored = 100, True

    def __init__(self, model, plays):
        lister, self._blocks = make_lister(model, np.zeros(plays.shape[1], int), 100), []
        for rows in block_ranges(plays.shape[0]):
            top = lister.top(rows, plays[rows.start : rows.stop])
            self._blocks.append(ListBlock(ListIndex.of(rows), top.items, top.scores.astype(float), None))
        self.count, self.blocks = plays.shape[0], len(self._blocks)

    def block(self, number):
        return self._blocks[number]


def run():
    made = generated((*FIRST[:2], FIRST[2] * 5 // 4))
    data = fairloop.load(made.plays_table(), labels=made.labels_table())
    plays, held_out, _ = split(data.plays, None, SplitOptions(), np.random.default_rng(0))
    model = fairloop.ALS(factors=200, epochs=4, **PAPERS).fit(plays)
    top = timed(model.top, 100, plays, repeats=3)[0]
    source, runner = SuppliedSource(Audience(data.users, plays, held_out), InMemory(model, plays)), Runner()
    context, gauge = Context(data.catalogue, 10), Gauge(data.catalogue, (1, 10, 100), 10, popularity(plays))

    def fit(strategy):
        bounds = strategy.aim and Bounds.on_all_lists(strategy.aim.goals)
        return strategy.start().fit(Fitting(context, Offered(source, context, True, runner), bounds, strategy.shares))

    def reorder(rule, number):
        return rule.reorder(Reranking(source.block(source.lists(number)), context), 100)

    def rerank(strategy):
        rule = fit(strategy)
        return list(runner.map(reorder, ((rule, number) for number in range(source.blocks))))

    def measure(strategy):
        result = evaluate(Job(source, context, gauge, [fit(strategy)]), runner)
        return result.before_reranking.tally.rows(), result.by_rule[0].tally.rows()

    table(
        f"220,000 lists of 100; the top 100 takes {top:.2f} s",
        "strategy",
        "fit and re-rank s",
        "of top 100",
        "with all metrics s",
        "of top 100",
        "one list of 200, µs",
    )
    items, scores = [str(item) for item in range(200)], np.linspace(1, 0, 200).tolist()
    sample = {"user": ["a"] * 200, "item": items, "score": scores}
    for name in (*STRATEGIES, *SEVERAL):
        alone, whole = (timed(job, choose_strategy(name), repeats=3)[0] for job in (rerank, measure))
        saved = fairloop.rerank(
            pa.table(sample), labels=made.labels_table(), history=pa.table(sample).drop("score"), strategy=name
        ).policy
        policy, history = (fairloop.Policy(saved, made.labels_table()), items[:50] if name == "calibrated" else None)
        one = (
            min(
                repeat(
                    lambda policy=policy, history=history: policy.rerank("a", items, scores, history=history),
                    number=1000,
                    repeat=5,
                )
            )
            * 1000
        )
        show(name, alone, alone / top, whole, whole / top, one)
