"""Fitting `target`: the offsets at which every goal just holds.

Sorting by score plus offsets maximises, in every list, the weighted score plus the multipliers times the exposure. So
no lists with the same exposure have a higher weighted score.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from fairloop.core.limits import LEAST_LISTENERS
from fairloop.exposure import exposure_by_row
from fairloop.goals.bounds import Bounds
from fairloop.goals.judgement import ROUNDING, Share
from fairloop.strategies.offered import SAMPLE, Lined, Offered
from fairloop.strategies.offsets.contenders import Contenders
from fairloop.strategies.offsets.multipliers import held_attributes, tie_numbers
from fairloop.strategies.offsets.rule import TIES, Offsets, layout_of, with_ties
from fairloop.strategies.offsets.solver import Problem, Trial, approach, minimise, settle
from fairloop.strategies.shares import shares_under

PASSED_BY = 0.002  # at most, of a bound that binds
HELD_WITHIN = 0.003  # of the unlabelled items' own exposure
_MANY = 1000  # lists
# Steps by a sample take every so many blocks. A larger sample would save nothing, and a smaller would need more steps.
_LEAST_STRIDE, _MOST_STRIDE = 8, 40
_ESTIMATES = 8  # at most so many fits, where a label sample estimates a goal
_TIE_SPREAD, _TIE_ATTEMPTS = 0.2, 3
# A goal's multiplier may be so many times the widest range of a list's scores, which counts up to so many usual ranges.
_BEYOND, _WIDEST = 16, 2.0**20
# No round numbers, so that an offset never lands exactly on a difference of round scores, where rounding would decide.
_COLD_STEP, _WARM_STEP = np.pi**-2, np.pi**-4


def unfitted(offered: Offered, bounds: Bounds) -> Offsets:
    """The rule that changes no list."""
    surfaces = len(bounds.surfaces)
    multipliers = (0.0,) * (len(bounds.bounds) + surfaces * (1 + max(held_attributes(bounds))))
    seed, units = offered.context.seed, (1.0,) * surfaces
    return Offsets(bounds=bounds, multipliers=multipliers, units=units, by_score=offered.by_score, seed=seed)


def fit_target(offered: Offered, bounds: Bounds) -> Offsets:
    def fit() -> Offsets:
        rule = unfitted(offered, bounds)
        return solved(offered, rule.model_copy(update={"units": usual_ranges(offered, rule)}))

    return offered.once(("target", bounds.key), fit)


def usual_ranges(offered: Offered, rule: Offsets) -> tuple[float, ...]:
    """For each surface, the median range of a list's contending scores, which no outlier moves."""
    parts, terms = offered.lined_up(rule), offered.context.terms(rule.bounds)
    ranges = np.concatenate([part.contenders.ranges for part in parts])
    surfaces = terms.surface_of_scope[terms.scope_of_cell][np.concatenate([part.cells for part in parts])]
    of_surfaces = (ranges[(surfaces == number) & (ranges > 0)] for number in range(len(rule.units)))
    # The limit keeps offsets finite, whatever a service is sent.
    return tuple(
        min(float(np.median(surface_ranges)), 1e290) if len(surface_ranges) else unit
        for surface_ranges, unit in zip(of_surfaces, rule.units, strict=True)
    )


def solved(
    offered: Offered, rule: Offsets, slack: float = 1, free: np.ndarray | None = None, parts: Sequence[Lined] = ()
) -> Offsets:
    """The rule with the multipliers that meet its bounds, sought from those that it has.

    `slack` widens the windows, for a fit that is only a step on the way. Only the `free` multipliers move.
    `parts` are the rule's contenders, where the caller has lined them up already.
    """
    bounds, parts = rule.bounds, parts or offered.lined_up(rule)
    if not any(offered.context.kinds(bounds.goals).questions):
        return _solved(offered, parts, rule, slack, free, None)
    # The estimate moves a little with the lists, as other missing artists come and go. So it is taken again, and from
    # the third fit on only where it has got worse, which ends the back and forth.
    missing = _missing_parts(shares_under(rule, bounds, offered))
    for attempt in range(_ESTIMATES):
        rule = _solved(offered, parts, rule, slack, free, missing)
        if slack > 1:
            break
        shares = shares_under(rule, bounds, offered)
        lacking = np.array([*map(Share.shortfall, shares, bounds.wanted, bounds.floors, strict=True)])
        moves = np.ones(len(shares), bool) if free is None else free[: len(shares)].copy()
        moves[list(rule.strained)] = False
        short = moves & (lacking > ROUNDING)
        if attempt == 0:
            too_far = moves & rule.acts() & (lacking < -PASSED_BY)
            if not (short | too_far).any():
                break
            missing = _missing_parts(shares)
        elif short.any():
            missing = np.where(short, _missing_parts(shares), missing)
        else:
            break
    return rule


def _missing_parts(shares: Sequence[Share]) -> np.ndarray:
    """As `Multipliers.of_the_missing` takes them."""
    return np.transpose(
        [(estimate.inside, estimate.labelled) if (estimate := share.estimated) else (np.nan,) * 2 for share in shares]
    )


def _solved(
    offered: Offered,
    parts: Sequence[Lined],
    rule: Offsets,
    slack: float,
    free: np.ndarray | None,
    missing: np.ndarray | None,
) -> Offsets:
    first_step = _WARM_STEP if any(rule.multipliers) and free is None else _COLD_STEP
    if (stride := _stride(parts)) > 2:
        rule = _Search(offered, rule, parts[::stride], 2 * slack, free, missing).best(first_step)
        first_step = _WARM_STEP
    search = _Search(offered, rule, parts, slack, free, missing)
    rule = search.best(first_step)
    pools = search.pools_without_a_fit(rule)
    rule = _borrowing(rule, pools, search.lists)
    if search.lists[pools].any():
        rule = _Search(offered, rule, parts, slack, search.free & ~pools, missing).best(_WARM_STEP)
    return rule


def _stride(parts: Sequence[Lined]) -> int:
    """Every so many blocks make a sample."""
    return min(len(parts), sum(len(part.cells) for part in parts) // SAMPLE)


def _borrowing(rule: Offsets, pools: np.ndarray, lists: np.ndarray) -> Offsets:
    """These pools take the mean multiplier of the segments beside them, by each one's count of lists."""
    multipliers = list(rule.multipliers)
    for pool in np.flatnonzero(pools).tolist():
        lenders = np.setdiff1d(rule.bounds.beside_pool(pool), rule.strained).astype(int)
        multipliers[pool] = float(lists[lenders] @ np.take(multipliers, lenders) / max(1, lists[lenders].sum()))
    strained = tuple(number for number in rule.strained if not pools[number])
    return rule.model_copy(update={"multipliers": tuple(multipliers), "strained": strained})


def conflicts(offered: Offered, bounds: Bounds) -> dict[int, list[int]]:
    """For each strained bound that could be met by itself, the goals that stand in its way."""
    rule, layout = fit_target(offered, bounds), layout_of(bounds, offered.context)
    goals, surfaces = layout.terms.goal_of_bound, layout.terms.surface_of_bound
    strained = np.isin(np.arange(len(goals)), rule.strained)
    unmoved, rivals_of = unfitted(offered, bounds).model_copy(update={"units": rule.units}), {}
    for goal in np.unique(goals[strained]) if len(bounds.goals) > 1 else ():
        alone = solved(offered, unmoved, free=np.append(goals == goal, np.ones(layout.hold_count, bool)))
        for number in (number for number in rule.strained if goals[number] == goal and number not in alone.strained):
            others = (goals != goal) & (surfaces == surfaces[number])
            rivals = others & strained if (others & strained).any() else others & rule.acts()
            rivals_of[number] = np.unique(goals[rivals]).tolist()
    return rivals_of


class _Attempt(NamedTuple):
    rule: Offsets
    outside: np.ndarray  # for each multiplier, the exposure by which its window is missed


class _Search:
    """On some blocks, whose contenders are in memory."""

    def __init__(
        self,
        offered: Offered,
        rule: Offsets,
        parts: Sequence[Lined],
        slack: float,
        free: np.ndarray | None,
        missing: np.ndarray | None,
    ) -> None:
        self._offered, self._rule, self._parts, self._missing = offered, rule, parts, missing
        self._layout = layout = layout_of(rule.bounds, offered.context)
        self._weights = [offered.context.place_weights.of_lists(part.cells, offered.shown) for part in parts]
        self._heaviest = np.max([weights.max(axis=0) for weights in self._weights], axis=0)  # of each place
        self._scopes = [layout.terms.scope_of_cell[part.cells] for part in parts]
        self._units = np.array(rule.units)[layout.surfaces]  # of each multiplier
        self._scope_units = np.array(rule.units)[layout.terms.surface_of_scope]
        as_given = reduce(
            np.add,
            map(
                self._by_kind, (part.contenders.given_kinds for part in parts), self._scopes, self._weights, strict=True
            ),
        )
        self._missing_shares = tuple(layout.missing_shares(as_given).round(4).tolist())
        self._held = layout.sums(as_given) * layout.is_hold
        # The holds keep the missing exposure about where it is, so the dual takes what it adds as a constant.
        surplus, labelled = self._of_the_missing(as_given)
        self._constant, self._sizes = surplus - self._held, layout.bases(as_given) + labelled
        self.free = np.ones(len(layout.is_hold), bool) if free is None else free
        self._widths = slack * np.where(layout.is_hold, HELD_WITHIN, PASSED_BY)
        ranges = (
            part.contenders.ranges / self._scope_units[scopes] for part, scopes in zip(parts, self._scopes, strict=True)
        )
        self._span = float(np.clip(max(scaled.max() for scaled in ranges), 1, _WIDEST))
        by_scope = np.bincount(np.concatenate(self._scopes), minlength=len(self._scope_units))
        self.lists, self._may_tie = layout.totals(by_scope), by_scope.sum() >= LEAST_LISTENERS  # of each multiplier

    def pools_without_a_fit(self, rule: Offsets) -> np.ndarray:
        """Flags the multipliers of `others` where it is empty, or is a few lists that cannot meet their bound."""
        pools = np.zeros(len(self.lists), bool)
        for number in np.flatnonzero(self.free & ~self._layout.is_hold & (self.lists < LEAST_LISTENERS)).tolist():
            unfit = number in rule.strained or not self.lists[number]
            pools[number] = unfit and bool(rule.bounds.beside_pool(number))
        return pools

    def best(self, first_step: float) -> Offsets:
        """First, all listeners get the same multipliers. That mostly lands.

        It cannot where lists tie. Under `pop`, say, all lists swap the same two artists at the same offset, and the
        share jumps from 38% to 45%, over a goal of 40%. Then each listener's multipliers are lowered by a seeded
        amount, so that the lists turn one by one. The spread of those amounts is widened until it lands.
        """
        whole_list = self._heaviest.sum() if self._may_tie and not self._rule.tie_spreads else np.inf
        alike = attempt = self._attempt(self._rule, first_step, give_up_at=whole_list)
        spread_out = list[_Attempt]()
        while self._may_tie and self._jumps(attempt) and len(spread_out) < _TIE_ATTEMPTS:
            spreads = self._tie_spreads(attempt)
            start = attempt.rule.multipliers + (spreads - (attempt.rule.tie_spreads or 0)) / 2
            update = {"tie_spreads": tuple(spreads.tolist()), "multipliers": tuple(start.tolist())}
            step = max((spreads / self._units).max(), 1e-4) / np.pi
            spread_out.append(attempt := self._attempt(attempt.rule.model_copy(update=update), step))
        if not spread_out:
            return alike.rule
        nearest = min(spread_out, key=lambda tried: tried.outside.sum())
        return (nearest if nearest.outside.sum() < alike.outside.sum() else self._attempt(alike.rule, _WARM_STEP)).rule

    def _jumps(self, attempt: _Attempt) -> bool:
        """Among few lists, a single one that turns can miss a window by as much as its first place weighs."""
        return bool((attempt.outside > np.where(self.lists < _MANY, self._heaviest.max(), 0)).any())

    def _tie_spreads(self, attempt: _Attempt) -> np.ndarray:
        """For the holds and the binding goals of each surface that has one: a small part of its largest multiplier, or
        ten times the spread that was not enough.
        """
        layout, rule, largest = self._layout, attempt.rule, np.zeros(len(attempt.rule.units))
        np.maximum.at(largest, layout.surfaces, rule.multipliers / self._units * ~layout.is_hold)
        binds = ~layout.is_hold & ((np.array(rule.multipliers) > 0) | (attempt.outside > 0))
        moves = self.free & (binds | (layout.is_hold & np.isin(layout.surfaces, layout.surfaces[binds])))
        so_far = np.array(rule.tie_spreads or 0.0)
        wanted = np.maximum(_TIE_SPREAD * largest[layout.surfaces], 10 * so_far / self._units)
        return np.maximum(moves * self._units * np.clip(wanted, 1e-4, _TIE_SPREAD), so_far)

    def _attempt(self, rule: Offsets, first_step: float, give_up_at: float = np.inf) -> _Attempt:
        """Where minimising meets a jump of more exposure than `give_up_at`, or misses a window by more, it gives up."""
        layout, start = self._layout, rule.multipliers / self._units
        blocks = [
            _Block(part.contenders, scopes, weights, self._ties(rule, part, scopes))
            for part, scopes, weights in zip(self._parts, self._scopes, self._weights, strict=True)
        ]
        highest = self._span * _BEYOND * np.where(layout.is_hold, 2 * len(rule.bounds.goals), 1)
        room = np.append(
            np.where(rule.bounds.floors, 1 - rule.bounds.wanted, rule.bounds.wanted), np.zeros(layout.hold_count)
        )
        with self._offered.passes(blocks) as add_up:
            problem = Problem(
                trial=partial(self._trial, add_up),
                widths=self._widths,
                is_hold=layout.is_hold,
                # A little inside each window, so that rounding does not leave a bound just short.
                aims=np.minimum(self._widths / 8, room / 2),
                sizes=self._sizes,
                lowest=np.where(self.free, np.where(layout.is_hold, -highest, 0), start),
                highest=np.where(self.free, highest, start),
                give_up_at=give_up_at,
            )
            trial = problem.trial(np.clip(start, problem.lowest, problem.highest))
            if (stride := _stride(self._parts)) >= _LEAST_STRIDE:
                trial = approach(
                    problem, trial, partial(self._trial, _scaled_up(blocks, min(stride, _MOST_STRIDE))), first_step
                )
            trial = minimise(problem, trial, first_step)
            trial = trial if (problem.outside(trial) > give_up_at).any() else settle(problem, trial)
        update = {
            "multipliers": tuple(np.where(self.free, trial.multipliers * self._units, rule.multipliers).tolist()),
            # Past twice the widest range of scores, a multiplier has already brought in every candidate that it can.
            "strained": tuple(np.flatnonzero(~layout.is_hold & (trial.multipliers > 2 * self._span)).tolist()),
            "missing": self._missing_shares,
            "unheld": float(np.nan_to_num(np.abs(trial.residuals[layout.is_hold & self.free])).max(initial=0).round(6)),
        }
        return _Attempt(rule.model_copy(update=update), problem.outside(trial))

    def _ties(self, rule: Offsets, part: Lined, scopes: np.ndarray) -> np.ndarray | None:
        if not rule.tie_spreads:
            return None
        numbers = tie_numbers(self._offered.hashes(TIES, part.listeners), self._layout.term_count)
        return self._layout.tie_offsets(np.array(rule.tie_spreads), scopes, numbers)

    def _trial(self, add_up: _AddUp, multipliers: np.ndarray) -> Trial:
        layout = self._layout
        sums = add_up(partial(self._sums, layout.offsets(multipliers * self._units)))
        by_kind, totals = sums[:, :-1], sums[:, -1] / self._scope_units
        surpluses, (surplus, labelled) = layout.sums(by_kind), self._of_the_missing(by_kind)
        bases = np.where(layout.is_hold, np.maximum(self._sizes, 1e-3), layout.bases(by_kind) + labelled)
        with np.errstate(invalid="ignore"):
            residuals = (surpluses + surplus - self._held) / bases
        return Trial(multipliers, totals.sum() + self._constant @ multipliers, surpluses + self._constant, residuals)

    def _of_the_missing(self, by_kind: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
        return (0, 0) if self._missing is None else self._layout.of_the_missing(by_kind, self._missing)

    def _sums(self, offsets: np.ndarray, block: _Block) -> np.ndarray:
        """For each scope, the exposure of each kind, and then the lists' totals."""
        placed = block.contenders.placed(*with_ties(offsets, block.scopes, block.ties), block.weights)
        # Totals count from those of the first trial, or an outlier among the scores would round all else away.
        block.first_totals = placed.totals if block.first_totals is None else block.first_totals
        totals = np.bincount(block.scopes, placed.totals - block.first_totals, len(offsets))
        return np.column_stack([self._by_kind(placed.kinds, block.scopes, block.weights), totals])

    def _by_kind(self, kinds: np.ndarray, scopes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The exposure of scopes by kinds."""
        return exposure_by_row(kinds, weights, self._layout.terms.kinds.count, scopes, len(self._scope_units))


@dataclass
class _Block:
    contenders: Contenders
    scopes: np.ndarray
    weights: np.ndarray
    ties: np.ndarray | None
    first_totals: np.ndarray | None = None


type _AddUp = Callable[[Callable[[_Block], np.ndarray]], np.ndarray]  # what a function gives for each block


def _scaled_up(blocks: Sequence[_Block], stride: int) -> _AddUp:
    """From every so many blocks to them all."""
    some = blocks[::stride]
    scale = sum(len(block.scopes) for block in blocks) / sum(len(block.scopes) for block in some)
    return lambda function: scale * np.sum([function(block) for block in some], axis=0)
