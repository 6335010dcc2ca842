"""What a strategy reached, beside what was asked of it and of the run."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from fairloop.core.groups import ALL, PROMOTED
from fairloop.core.limits import LEAST_LISTENERS
from fairloop.core.privacy import least_listeners, publishable
from fairloop.data.dimensions import OTHERS
from fairloop.goals.bounds import Bound, Bounds
from fairloop.goals.judgement import ROUNDING, Evidence, Share, Verdict, worst
from fairloop.goals.membership import members
from fairloop.metrics.changes import finite
from fairloop.metrics.tally import Row
from fairloop.runs.records import GoalRow, Outcome, Unmet
from fairloop.strategies.context import Context
from fairloop.strategies.offsets.promise import Check
from fairloop.strategies.offsets.rule import Offsets
from fairloop.strategies.own import OwnRule
from fairloop.strategies.rules import Rule
from fairloop.strategies.strategy import Shares, Strategy
from fairloop.study.listing.evaluate import RuleTotal

_COARSE = 0.02  # of the exposure
TOO_FEW = "small segments"
# Of a rule. These have an entry for each surface or segment, however few its listeners are.
_NOT_RECORDED = {"shape", "bounds", "multipliers", "units", "tie_spreads", "shape_sizes", "strained", "missing"}


class Fitted(NamedTuple):
    strategy: Strategy
    rule: Rule
    origins: Mapping[str, float]  # where the ramp of each bound or share starts
    bounds: Bounds | None  # its own, at full strength
    ramped: Bounds | None
    shares: Shares  # after the ramp
    check: Check | None
    conflicts: Mapping[int, Sequence[int]]  # by bound, the goals in its way


class Judged:
    """A strategy's lists, against the run's bounds and its own."""

    def __init__(
        self, fitted: Fitted, run: Bounds | None, evidence: Sequence[Evidence], context: Context, listeners: int
    ) -> None:
        """`evidence` is for the bounds that `bounds_to_judge` gives."""
        self._fitted, self._run, self._listeners, self._round = fitted, run, listeners, context.round
        self._least = least_listeners(listeners)
        judged = zip(bounds_to_judge(fitted, run), evidence, strict=True)
        self._shares = {bounds.key: sums.shares(context.terms(bounds)) for bounds, sums in judged}

    def _given(self, bounds: Bounds) -> np.ndarray:
        """Flags the bounds whose figures may be published."""
        listeners = np.array([share.listeners for share in self._shares[bounds.key]])
        given, goals = np.ones(len(listeners), bool), np.array([bound.goal for bound in bounds.bounds])
        for goal in np.unique(goals) if self._least > 1 else ():
            given[goals == goal] = publishable(listeners[goals == goal], overlapping=True)
        return given

    def _row(self, bounds: Bounds, bound: Bound, share: Share, given: bool) -> GoalRow:
        goal = bounds.goals[bound.goal]
        verdict = share.verdict(bound.wanted, goal.floor, bound.leeway)
        if given or (bound.where == ALL and not share.listeners):
            value, low, high = map(finite, share[:3])
            return GoalRow(goal.text, bound.where, bound.wanted, value, low, high, verdict)
        named = bound.where == ALL or share.listeners >= self._least
        return GoalRow(goal.text, bound.where if named else TOO_FEW, goal.share, None, None, None, verdict)

    def rows(self) -> list[GoalRow]:
        """Where the run and the strategy have the same goal, it stands once. So do its small segments, by the worst."""
        rows: dict[tuple[str, str], GoalRow] = {}
        for bounds in bounds_to_judge(self._fitted, self._run):
            for bound, share, given in zip(bounds.bounds, self._shares[bounds.key], self._given(bounds), strict=True):
                if bound.segment == OTHERS and not share.listeners:
                    continue
                row = self._row(bounds, bound, share, given)
                first = rows.setdefault((row.goal, row.segment), row)
                if row.segment == TOO_FEW and worst([row.verdict, first.verdict]) != first.verdict:
                    rows[row.goal, row.segment] = row
        return list(rows.values())

    def _lacking(self) -> float:
        if not (run := self._run):
            return 0
        lacking, given = 0.0, self._given(run)
        for number, share in enumerate(self._shares[run.key]):
            shortfall = share.shortfall(run.bounds[number].wanted, run.floors[number])
            if shortfall > ROUNDING and not _is_small_pool(run, number, share):
                # The shortfall of a few listeners would tell their share, and so would the exact one of the rest.
                coarse = np.ceil(shortfall / _COARSE) * _COARSE if shortfall > _COARSE / 2 else 1 / self._listeners
                lacking += (
                    shortfall if given[number] else 1 / self._listeners if share.listeners < self._least else coarse
                )
        return lacking

    def _verdict(self, bounds: Bounds | None) -> Verdict | None:
        """Lists that show nobody who has a label or could have one are left out."""
        if not bounds:
            return None
        return worst(
            share.verdict(bounds.bounds[number].wanted, bounds.floors[number], bounds.bounds[number].leeway)
            for number, share in enumerate(self._shares[bounds.key])
            if not (_is_small_pool(bounds, number, share) or np.isnan(share.least))
        )

    def _unmet(self) -> list[Unmet]:
        fitted, unmet = self._fitted, []
        if not (fitted.bounds and (ramped := fitted.ramped)) or (fitted.check and not fitted.check.refitted):
            return []
        for number, (bound, share) in enumerate(zip(ramped.bounds, self._shares[fitted.bounds.key], strict=True)):
            goal = ramped.goals[bound.goal]
            # A policy leaves alone the bounds that are within its tolerance, or have too few listeners here.
            tried = not fitted.check or (isinstance(fitted.rule, Offsets) and number in fitted.rule.strained)
            if tried and share.shortfall(bound.wanted, goal.floor) > ROUNDING:
                row, rivals = (
                    self._row(ramped, bound, share, self._given(fitted.bounds)[number]),
                    [ramped.goals[rival].text for rival in fitted.conflicts.get(number, ())],
                )
                unmet.append(
                    Unmet(
                        goal=goal,
                        segment=row.segment,
                        wanted=row.wanted,
                        reached=row.value,
                        conflicts=rivals,
                        small_pool=_is_small_pool(ramped, number, share),
                    )
                )
        return unmet

    def _check(self) -> Check | None:
        if not (check := self._fitted.check):
            return None
        bounds = self._fitted.bounds
        assert bounds
        given = set(compress(bounds.names, self._given(bounds)))
        shown = {
            name: exposure
            for name, exposure in check.exposure.items()
            if name in given and exposure.listeners >= self._least
        }
        return check.model_copy(update={"exposure": shown})

    def outcome(self, total: RuleTotal, rows: Sequence[Row], longest: int) -> Outcome:
        catalogue, exposure = total.tally.gauge.catalogue, total.tally.exposure()
        groups = catalogue.groups
        fitted, strategy, shown = self._fitted, self._fitted.strategy, total.tally.gauge.shown
        at_shown = {(row.metric, row.group): row.value for row in rows if row.k == shown}
        asked = {name: float(share) for name, share in fitted.shares.items()}
        for bound in fitted.ramped.bounds if fitted.ramped else ():
            if fitted.ramped and (goal := fitted.ramped.goals[bound.goal]).is_plain_floor:
                asked[goal.group] = bound.wanted

        def reached(name: str) -> float:
            parts = [PROMOTED] if name == PROMOTED else np.array(groups.names)[members(groups, name)]
            metric = "exposure_estimate" if ("exposure_estimate", PROMOTED) in at_shown else "exposure"
            return float(sum(at_shown.get((metric, part), 0) for part in parts))

        stored = not self._round and not isinstance(fitted.rule, OwnRule)
        return Outcome(
            goal=strategy.goal_metric,
            asked=asked,
            reached={name: reached(name) for name in asked or [PROMOTED] if ("exposure", PROMOTED) in at_shown},
            changed=at_shown.get(("changed", ALL), 0.0),
            lists=int(total.tally.moments["changed"].totals[1].max()),
            short=total.short,
            shown=shown,
            trains=strategy.trains,
            reranks=strategy.reranks,
            ramps=strategy.ramps,
            rule=fitted.rule.model_dump(mode="json", exclude=_NOT_RECORDED) if stored else None,
            spread=strategy.spread,
            check=self._check(),
            unmet=self._unmet(),
            lacking=self._lacking(),
            verdict=self._verdict(self._run),
            own_verdict=self._verdict(fitted.bounds),
            longest=longest,
            labelled_yet_missing=exposure[catalogue.missing & groups.item_labelled].sum() / (exposure.sum() or 1),
        )


def bounds_to_judge(fitted: Fitted, run: Bounds | None) -> list[Bounds]:
    return list({bounds.key: bounds for bounds in (run, fitted.bounds) if bounds}.values())


def _is_small_pool(bounds: Bounds, number: int, share: Share) -> bool:
    """The few listeners who are left over beside the segments. They stand in the way of no strategy or policy."""
    return share.listeners < LEAST_LISTENERS and bool(bounds.beside_pool(number))
