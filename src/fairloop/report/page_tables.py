"""The report's tables, as text for the page, the notebook and the terminal alike."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.settings import RerankSettings
from fairloop.data.catalogue import PROMOTED_GENDERS
from fairloop.metrics.definitions import METRICS, OVER_ITEMS
from fairloop.report.results import Estimate, Results, percent, signed
from fairloop.runs.records import RunRecord
from fairloop.study.describe import option_words

_ARTISTS = 5  # who gain, and who lose


@dataclass(frozen=True)
class Line:
    """One metric: for each strategy, its value and its interval."""

    title: str
    about: str
    cells: list[tuple[str, str]]
    brief: str = ""  # its title in the terminal, if it is shown there


def _cell(estimate: Estimate | None, style: str, bounds: tuple[float, float] = (-np.inf, np.inf)) -> tuple[str, str]:
    if estimate is None or estimate.value != estimate.value:
        return "", ""
    low, high = np.clip([estimate.low, estimate.high], *bounds)
    return signed(format(estimate.value, style if estimate.value else style.lstrip("+"))), signed(
        f"{low:{style}} to {high:{style}}"
    ) if low < high else ""


def comparison(results: Results) -> list[Line]:
    k, who, deep = results.shown, results.people(results.lead), results.deepest
    # These have no lists before re-ranking, so a change against them would be 0 and say nothing.
    training = {s for s in results.strategies if results.outcomes(s, results.round)[0].only_trains}

    def line(title: str, metric: str, group: str, style: str, brief: str = "", k: int | None = None) -> Line:
        about, bounds = (
            (METRICS[metric].about, METRICS[metric].bounds)
            if metric in METRICS
            else (OVER_ITEMS.get(metric, "Your own metric."), (-np.inf, np.inf))
        )
        estimates = (
            None
            if metric in ("changed", "score_loss") and s in training
            else results.get(metric, group, s, results.round, k=k)
            for s in results.strategies
        )
        return Line(title, about, [_cell(estimate, style, bounds) for estimate in estimates], brief)

    def lines() -> Iterator[Line]:
        yield line(f"Exposure of {who}", "exposure", results.lead, ".1%", f"{results.lead}\nexposure")
        yield line(
            f"{who[:1].upper()}{who[1:]}, of all exposure", "exposure_of_all", results.lead, ".1%", "of all\nexposure"
        )
        if results.members(PROMOTED) != results.members(results.lead):
            yield line("Exposure of the promoted groups", "exposure", PROMOTED, ".1%", "promoted\nexposure")
        yield line(f"Share of {who}", "share", results.lead, ".1%")
        yield line(f"First position of {who}, in the top {deep}", "first_position", results.lead, ".2f", k=deep)
        yield line(f"nDCG@{k}", "ndcg", ALL, ".4f", f"nDCG@{k}")
        paired = [
            _cell(results.change("ndcg", ALL, s, results.round, relative=True), "+.1%") for s in results.strategies
        ]
        yield Line("Change in nDCG", "Against no strategy, on the same listeners.", paired, "nDCG\nchange")
        worst = [_cell(Estimate(results.worst_tenth("ndcg", s)), "+.4f") for s in results.strategies]
        yield Line("Worst-hit tenth, nDCG", "The mean change in nDCG for the tenth of listeners who lose most.", worst)
        yield line(f"Precision@{k}", "precision", ALL, ".4f")
        yield line("Score given up", "score_loss", ALL, ".2%", "" if results.get("ndcg") else "score\nloss")
        worst = [
            _cell(None if s in training else Estimate(results.worst_tenth("score_loss", s)), ".2%")
            for s in results.strategies
        ]
        yield Line(
            "Worst-hit tenth, score", "The mean score given up by the tenth of listeners who give up most.", worst
        )
        yield line("Lists changed", "changed", ALL, ".1%", "lists\nchanged")
        yield line("Distance from history", "hellinger", ALL, ".3f")
        yield line("Items covered", "coverage", ALL, ",.0f")
        yield line(f"Items covered, {who}", "coverage", results.lead, ",.0f")
        yield line(
            "Gini index, of the items listed at all" if results.only_listed else "Gini index", "gini", ALL, ".3f"
        )
        for metric in sorted(set(results.table("metrics")["metric"].unique()) - METRICS.keys() - OVER_ITEMS.keys()):
            yield line(metric, metric, ALL, ".4g")
        if results.last_round:
            for title, metric, group, stage, brief in (
                (f"The model's own exposure of {who}", "exposure", results.lead, "organic", "organic\nat end"),
                ("Discovered", "discovered", ALL, "shown", ""),
            ):
                cells = [
                    _cell(results.get(metric, group, s, results.last_round, stage), ".1%", (0, 1))
                    for s in results.strategies
                ]
                about = METRICS[metric].about if metric == "discovered" else "Before any re-ranking."
                yield Line(f"{title}, round {results.last_round}", about, cells, brief)

    return [one for one in lines() if any(value for value, _ in one.cells)]


def movers(results: Results) -> Iterator[dict[str, Any]]:
    """For each strategy, the artists who gain and lose most, in round 0 of the first seed."""
    table = results.table("artists")
    for strategy, rows in table[table["seed"] == results.settings.seed].groupby("strategy", sort=False):
        sides = {"Gain": rows[rows["change"] > 0], "Lose": rows[rows["change"] < 0]}
        yield {
            "strategy": strategy,
            "top": min(10, len(sides["Gain"])),
            "part": percent(sides["Gain"]["part"].head(10).sum()),
            "sides": {
                side: [
                    (row.name or row.artist, row.group, f"{row.none:.2%}", f"{row.value:.2%}")
                    for row in some.head(_ARTISTS).itertuples()
                ]
                for side, some in sides.items()
            },
        }


def assumptions(record: RunRecord) -> Iterator[str]:
    s, data = record.settings, record.data
    yield (
        f"Exposure weighs place r, from 0, by 1 / log2(r + 2), in the top {s.shown}. It stands in for attention, "
        "which was not observed."
    )
    yield (
        f"The labels are taken as given, and none is guessed. Promoted: {', '.join(s.promote)}. "
        "Unlabelled items keep their places under every re-ranker."
    )
    yield (
        "An interval is the wider of the 95% intervals over listeners and over seeds. "
        "It says nothing about missing or wrong labels."
    )
    if data.split:
        yield (
            f"Kept: items with at least {s.min_item_users} listeners, "
            f"then listeners with at least {s.min_user_items} items. "
            f"A {s.split} split holds out {s.test_share:.0%} of each listener's items. Seeds: {s.seeds}."
        )
    for key, tuned in record.tuned.items():
        picked = ", ".join(f"{name} {value:g}" for name, value in tuned.settings.items())
        yield f"{tuned.model}, tuned on a validation split for seed {key.split()[0]}: {picked}."
    for model, options in record.model_options.items():
        when = ", before tuning" * any(tuned.model == model for tuned in record.tuned.values())
        yield f"{model}{when}: {', '.join(f'{name} {value}' for name, value in options.items())}."
    if record.command == "simulate":
        yield (
            f"The listeners are simulated, not observed. They choose by “{s.choice}”, "
            f"a listen adds {s.plays_per_listen} plays, and the "
            f"model is retrained {'from scratch' if s.retrain == 'cold' else 'from its last factors'} each round."
        )
        if s.exclude == "heard":
            yield (
                "A held-out item that has been heard stops counting, so accuracy falls by itself. "
                "Compare it only within a round."
            )


def chosen_strategy(results: Results) -> str:
    """The run's first target, or else its first re-ranker, or else the default target."""
    outcomes = {strategy: results.outcomes(strategy, 0)[0] for strategy in results.strategies[1:]}
    rerankers = [strategy for strategy, outcome in outcomes.items() if not outcome.trains]
    return next((s for s in rerankers if outcomes[s].goal == "exposure"), rerankers[0] if rerankers else "target:0.5")


def apply_command(results: Results) -> str:
    s, strategy = results.settings, chosen_strategy(results)
    recs = [reading.name for reading in results.record.inputs if reading.role == "recs"]
    supplied = [model for model in results.record.models if model not in s.model]
    own = dict(zip(supplied, recs, strict=False)).get(results.model) if len(supplied) == len(recs) else None
    own = own or "YOUR_LISTS.csv"
    words = ["fairloop", "rerank", own, "--labels", s.labels, "--strategy", strategy]
    defaults = RerankSettings().model_dump(mode="json") | {"promote": list(PROMOTED_GENDERS)}
    for name in (
        "items",
        "level",
        "credit",
        "attribute",
        "promote",
        "columns",
        "header",
        "encoding",
        "decimal",
        "list_id",
        "ranks",
        "shown",
        "seed",
    ):
        if (value := dict(s).get(name)) and value != defaults[name]:
            words += option_words(name, value)
    rule = results.outcomes(strategy, 0)[0].rule if strategy in results.strategies else {"kind": "offsets"}
    if not rule or rule["kind"] == "calibrated":
        words += ["--history", next((r.name for r in results.record.inputs if r.role == "plays"), "PLAYS.csv")]
    return shlex.join([*words, *(["--save-policy", "policy.json"] if rule else []), "-o", "reranked.csv"])
