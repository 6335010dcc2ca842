"""What only a log of what was shown can tell: its clicks, and the arms of an online test."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from fairloop.clicks.impressions import MOST_ROWS, Impressions, numbered
from fairloop.clicks.learning import Weight, learn, weights_of_rows
from fairloop.clicks.model import ClickModel
from fairloop.core.attention import PlaceWeights
from fairloop.core.groups import SURFACE, Groups, lead_group
from fairloop.core.limits import LEAST_IN_SEGMENT
from fairloop.core.system.runner import Runner
from fairloop.core.system.streams import stream
from fairloop.metrics.arms import ArmRow
from fairloop.moments import Moments, relative_difference
from fairloop.runs.records import Clicks, OnlineTest
from fairloop.study.arms import read_test
from fairloop.study.planning.plan import Plan


class OfLog(NamedTuple):
    clicks: Clicks | None = None
    model: ClickModel | None = None
    weights: Sequence[Weight] = ()
    test: OnlineTest | None = None
    arms: Sequence[ArmRow] = ()


def read_log(plan: Plan, has_clicks: bool, runner: Runner) -> OfLog:
    of_log = _with_clicks(plan) if has_clicks and plan.data.lists else OfLog()
    if plan.design:
        test, arms = read_test(plan, plan.design, runner)
        of_log = of_log._replace(test=test, arms=arms)
    return of_log


def _with_clicks(plan: Plan) -> OfLog:
    surfaces = list(dict.fromkeys(cell.get(SURFACE) for log in plan.data.lists for cell in plan.aims[log].cells.values))
    rows = Impressions.joined(_sampled(plan, surfaces))
    model, weights, lessons = learn(rows, surfaces, plan.data.catalogue, plan.seeds[0], plan.threads)
    clicks = Clicks(lessons=lessons)
    if model:
        cells = [{SURFACE: name or ""} for name in surfaces]
        rows = rows[rows.places < plan.base.listing.shown]
        as_run, as_learned = (
            weights_of_rows(rows, PlaceWeights(attention, cells))
            for attention in (plan.base.listing.attention, model.attention)
        )
        with_curve = np.isin(rows.surfaces, [surfaces.index(surface.name) for surface in model.surfaces])
        _compare(clicks, rows, as_run, as_learned, with_curve, plan.data.groups)
    return OfLog(clicks, model, weights)


def _sampled(plan: Plan, surfaces: list[str | None]) -> Iterator[Impressions]:
    """Whole blocks of listeners in a seeded order, until there are enough rows."""
    blocks = [(log, number) for log, lists in plan.data.lists.items() for number in range(lists.blocks)]
    rows = 0
    for place in stream(plan.seeds[0], "impressions").permutation(len(blocks)):
        log, number = blocks[place]
        lists, cells = plan.data.lists[log].block(number), plan.aims[log].cells
        of_cells = np.array([surfaces.index(cell.get(SURFACE)) for cell in cells.values])
        yield (impressions := Impressions.of(lists, of_cells[cells.of_lists(lists.index)]))
        if (rows := rows + len(impressions)) >= MOST_ROWS:
            return


def _compare(
    clicks: Clicks,
    rows: Impressions,
    as_run: np.ndarray,
    as_learned: np.ndarray,
    with_curve: np.ndarray,
    groups: Groups,
) -> None:
    """The two weights of each row. Only on a surface `with_curve` can it be said which places are equal."""
    by_name, listeners = groups.labelled_groups(), numbered(rows.listeners)
    inside = groups.item_shares(by_name[lead_group(groups.attribute, compress(groups.names, groups.promoted))])[
        rows.items
    ]
    labelled = groups.item_shares(groups.labelled)[rows.items]
    totals = [
        np.bincount(listeners, part * values * with_curve)
        for part in (inside, labelled - inside)
        for values in (rows.clicks, as_learned)
    ]
    if min(np.count_nonzero(totals[1]), np.count_nonzero(totals[3])) < LEAST_IN_SEGMENT:
        return
    clicks.exposure = inside @ as_run / (labelled @ as_run), inside @ as_learned / (labelled @ as_learned)
    difference, half = Moments.of(totals).estimate(relative_difference)
    if np.isfinite(difference + half):
        clicks.appeal = 1 + float(difference), 1 + float(difference - half), 1 + float(difference + half)
