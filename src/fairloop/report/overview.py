"""The short tables that follow the answers, on the page, in the notebook and in the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairloop.core.groups import ALL
from fairloop.report.facts.findings import cost_of, goal_rows, goes_by_clicks
from fairloop.report.facts.lasting import learned, mean_costs
from fairloop.report.facts.results import Estimate, Results, over_seeds, percent, signed
from fairloop.report.words import online_test
from fairloop.report.words.answers import Answers
from fairloop.report.words.glossary import COST_TITLES, explained
from fairloop.report.words.goals import by_shortfall
from fairloop.runs.records import GoalRow

_SEGMENTS = 4  # of one goal
_OF_STRATEGIES, _OF_RECOMMENDERS = ("Lists changed", "Test size: gain", "Test size: cost"), "nDCG from the first"
_DETAILS = *_OF_STRATEGIES, _OF_RECOMMENDERS  # columns that only the page has


class Cell(NamedTuple):
    text: str = ""
    small: str = ""  # its interval, or a word of explanation


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]  # the first column names the row

    @classmethod
    def of(cls, header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Grid:
        """Without the columns that are empty."""
        filled = [place for place in range(len(header)) if any(row[place].text for row in rows)]
        return cls(list(header), list(map(list, rows)))._with_columns(filled)

    def in_brief(self) -> Grid:
        """For a terminal."""
        return self._with_columns([place for place, title in enumerate(self.header) if title not in _DETAILS])

    def _with_columns(self, places: Sequence[int]) -> Grid:
        return Grid([self.header[place] for place in places], [[row[place] for place in places] for row in self.rows])


def cell(estimate: Estimate | None, style: str, bounds: tuple[float, float] = (-np.inf, np.inf)) -> Cell:
    if estimate is None or np.isnan(estimate.value):
        return Cell()
    low, high = np.clip([estimate.low, estimate.high], *bounds)
    text = format(estimate.value + 0.0, style if estimate.value else style.lstrip("+"))
    return Cell(signed(text), signed(f"{low:{style}} to {high:{style}}") if low < high else "")


def _in_points(estimate: Estimate | None) -> Cell:
    return cell(estimate and Estimate(100 * estimate.value, 100 * estimate.low, 100 * estimate.high), "+.1f")


def goals(answers: Answers) -> Grid | None:
    """Each goal in the segments that lack most, now and under the pick. None where the answers have said it all."""
    results, pick = answers.results, answers.pick.strategy
    now, after = goal_rows(results, "none"), goal_rows(results, pick) if pick else []
    if results.only_tests or (len(now) <= 1 and all(goal.is_plain_floor for goal in results.record.goals)):
        return None
    picked, rows = {(row.goal, row.segment): row for row in after}, []

    def judged(row: GoalRow | None) -> Cell:
        return Cell("too few listeners" if row.value is None else percent(row.value), row.verdict) if row else Cell()

    for goal in results.record.goals:
        segments = by_shortfall(goal, now)
        for row in segments[:_SEGMENTS]:
            where = "" if row.segment == ALL else row.segment
            wanted = Cell("" if row.wanted is None else percent(row.wanted))
            rows.append([Cell(goal.text, where), wanted, judged(row), judged(picked.get((goal.text, row.segment)))])
        if len(segments) > _SEGMENTS:
            rows.append(
                [Cell(goal.text, f"{len(segments) - _SEGMENTS} more segments are in goals.csv"), Cell(), Cell(), Cell()]
            )
    return Grid.of(("Goal", "Wanted", "Now", f"With {pick}"), rows)


def strategies(answers: Answers) -> Grid:
    results, rows = answers.results, []
    unit = "expected_clicks" if goes_by_clicks(results) else "ndcg" if results.get("ndcg") else "score_loss"
    for strategy in results.strategies:
        cost, outcome = cost_of(results, strategy), results.outcomes(strategy, results.round)[0]
        cost = cost if cost and strategy != "none" and cost[0] == unit else None
        sizes = (
            results.of_change("arm_size", metric, strategy, group)
            for metric, group in (("exposure", results.lead), ("ndcg" if unit == "score_loss" else unit, ALL))
        )
        rows.append(
            [
                Cell(strategy, explained(results, strategy).whole),
                cell(results.get(results.headline, results.lead, strategy, results.round), ".1%", (0, 1)),
                cell(cost and cost[1], ".1%"),
                Cell(cell(results.get("effective_artists", results.lead, strategy, results.round), ",.0f").text),
                Cell()
                if outcome.only_trains
                else Cell(cell(results.get("changed", ALL, strategy, results.round), ".0%").text),
                *(Cell("" if np.isnan(size) else f"{float(f'{size:.2g}'):,.0f}") for size in sizes),
            ]
        )
    header = (
        "Strategy",
        "Exposure",
        COST_TITLES[unit],
        "Effective artists",
        *_OF_STRATEGIES,
    )
    return Grid.of(header, rows)


def arms(results: Results) -> Grid | None:
    """An online test: a row for each arm and measure."""
    rows = []
    for row in online_test.rows(results):
        is_share = row.metric.startswith("exposure")
        level = ".1%" if is_share else ",.3f" if abs(row.control) < 100 else ",.0f"
        scale, step = (100, "+.1f") if is_share else (1, f"+{level}")
        what = f"{online_test.title(results, row)}{'; changes in points' if is_share else ''}"
        rows.append(
            [
                Cell(row.arm, what),
                Cell(format(row.control, level)),
                Cell(format(row.value, level)),
                cell(Estimate(scale * row.change, scale * row.low, scale * row.high), step),
                Cell() if is_share else cell(Estimate(row.relative), "+.1%"),
                cell(Estimate(scale * row.smallest), step.lstrip("+")),
            ]
        )
    return Grid.of(("Arm", "Control", "This arm", "Change", "Relative", "Smallest visible"), rows) if rows else None


def recommenders(everybody: Sequence[Results]) -> Grid:
    def against_first(results: Results, metric: str, group: str) -> Estimate | None:
        rows = results.rows(metric, group, table="comparisons")
        rows = rows[(rows["strategy"] == "none") & (rows["round"] == 0)]
        return over_seeds(*rows[["change", "low", "high"]].to_numpy().T) if len(rows) else None

    about = {"pop": "The most played, for everybody.", "random": "Drawn by lot."}
    rows = [
        [
            Cell(results.model, about.get(results.model, "") if results.is_baseline else ""),
            cell(results.get(results.headline, results.lead), ".1%", (0, 1)),
            _in_points(against_first(results, "exposure", results.lead)),
            _in_points(results.get("exposure_gap", results.lead)),
            cell(results.get("ndcg"), ".3f", (0, 1)),
            cell(against_first(results, "ndcg", ALL), "+.3f"),
        ]
        for results in everybody
    ]
    return Grid.of(
        ("Recommender", "Exposure", "Points from the first", "Points from histories", "nDCG", _OF_RECOMMENDERS),
        rows,
    )


def worlds(results: Results) -> Grid:
    """For each strategy and world: its cost while it acted, and what is left in the last round."""
    rows = []
    for world in results.worlds:
        costs = {
            cost.strategy: Estimate(cost.cost, cost.low, cost.high)
            for cost in mean_costs(world)
            if cost.metric == "discovered"
        }
        for strategy in world.strategies[1:]:
            was_withdrawn = world.last_applied < world.last_round
            shown = world.change("exposure", world.lead, strategy, world.last_round) if was_withdrawn else None
            rows.append(
                [
                    Cell(strategy, world.scenario.name if len(results.worlds) > 1 else ""),
                    cell(costs.get(strategy), ".1%"),
                    _in_points(learned(world, strategy, world.last_round)),
                    _in_points(shown),
                ]
            )
    rows.sort(key=lambda row: (*results.strategies, row[0].text).index(row[0].text))
    return Grid.of(("Strategy", "Discoveries lost", "Points learned", "Points shown after withdrawal"), rows)
