"""Over the rounds: what each strategy costs while it acts, and what is left of its gain once it is withdrawn."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fairloop.formats.write import write_table
from fairloop.report.facts.results import Estimate, Results, in_every_scenario, over_seeds
from fairloop.runs.run import Run


class Left(NamedTuple):
    scenario: str
    model: str
    strategy: str
    round: int
    group: str
    gain: float  # in exposure, against `none`
    low: float
    high: float
    left: float  # as a part of the gain in the last round in which it acted
    learned: float  # the gain on common candidates
    learned_low: float
    learned_high: float


class Cost(NamedTuple):
    scenario: str
    model: str
    strategy: str
    metric: str
    rounds: int  # in which it acted
    none: float
    value: float
    cost: float  # 1 - value / none
    low: float
    high: float


def learned(results: Results, strategy: str, round: int) -> Estimate | None:
    """The exposure that the strategy's model gives the lead group beyond that of `none`, on common candidates."""
    return results.change("exposure", results.lead, strategy, round, "learned")


def gains_left(results: Results) -> Iterator[Left]:
    for strategy in results.strategies[1:]:
        full = results.change("exposure", results.lead, strategy, results.last_applied)
        for round in range(results.last_applied + 1, results.last_round + 1):
            if gain := results.change("exposure", results.lead, strategy, round):
                left = gain.value / full.value if full and full.sign > 0 else np.nan
                key = results.scenario.name, results.model, strategy, round, results.lead
                kept = learned(results, strategy, round) or Estimate(np.nan)
                yield Left(*key, gain.value, gain.low, gain.high, left, kept.value, kept.low, kept.high)


def mean_costs(results: Results) -> Iterator[Cost]:
    """The loss in a metric's mean over the rounds in which a strategy acted.

    `discovered` counts what a round's lists led to, and so is read a round later. nDCG and precision are as Ferraro et
    al. (2021) report them, with an interval over the seeds. Where heard items are left out, those two flatter a
    strategy, since `none` uses up its hits sooner.
    """
    for metric, delay in ("ndcg", 0), ("precision", 0), ("discovered", 1):
        rows = results.rows(metric, table="changes")
        rows = rows[(rows["stage"] == "shown") & rows["round"].between(delay, results.last_applied + delay)]
        for strategy, by_round in rows.groupby("strategy", sort=False):
            none, value, low, high = by_round.groupby("seed")[["none", "value", "low", "high"]].mean().to_numpy().T
            if none.all():
                ends = (-high, -low) if metric == "discovered" else np.full((2, len(none)), np.nan)
                cost = over_seeds(*np.array([none - value, *ends]) / none.mean())
                key = results.scenario.name, results.model, str(strategy), metric, by_round["round"].nunique()
                yield Cost(*key, none.mean(), value.mean(), cost.value, cost.low, cost.high)


def lasting(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        [row for results in in_every_scenario(run) for row in gains_left(results)], columns=Left._fields
    )


def costs(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        [row for results in in_every_scenario(run) for row in mean_costs(results)], columns=Cost._fields
    )


def write_lasting(run: Run, folder: Path) -> None:
    for table in (lasting, costs) if run.record.command == "simulate" else ():
        write_table(folder / f"{table.__name__}.csv", [pa.Table.from_pandas(table(run), preserve_index=False)])
