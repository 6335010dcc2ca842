"""Reading an online test: each listener's totals, and the arms against the control."""

from collections.abc import Iterator
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import chdtrc

from fairloop.core.attention import PlaceWeights
from fairloop.core.block import ListBlock
from fairloop.core.groups import ALL
from fairloop.core.label_sample import added_up
from fairloop.core.limits import LEAST_IN_SEGMENT
from fairloop.core.system.runner import Runner
from fairloop.exposure import exposure_by_row
from fairloop.goals.bounds import NO_BOUND
from fairloop.goals.estimate import Question
from fairloop.goals.judgement import ByList, Evidence
from fairloop.goals.kinds import Kinds
from fairloop.goals.terms import Terms
from fairloop.metrics.arms import ArmRow, InArm, against
from fairloop.metrics.sums import LEADS, by_listener
from fairloop.moments import Z
from fairloop.runs.records import GoalRow, OnlineTest
from fairloop.study.listing.sources import Audience
from fairloop.study.planning.design import NO_ARM, SEVERAL, Design
from fairloop.study.planning.plan import Plan

_LABELLED = "labelled"


class _Totals(NamedTuple):
    """Of some listeners."""

    listeners: np.ndarray
    exposure: dict[str, np.ndarray]  # of each lead group, and of the labelled
    outcomes: dict[str, np.ndarray]  # the clicks among them
    entries: csr_matrix | None  # as `LabelSample.of_lists`, added up by arm
    evidence: list[Evidence]  # by arm, for the run's goals


def read_test(plan: Plan, design: Design, runner: Runner) -> tuple[OnlineTest, list[ArmRow]]:
    exposure, outcomes, entries = dict[str, np.ndarray](), dict[str, np.ndarray](), None
    judged: dict[str, list[GoalRow]] = {name: [] for name in design.names}
    for log in plan.data.lists:
        terms, evidence = _terms(plan, log), list[Evidence]()
        shared = runner.share((plan, log, terms))
        for block in runner.map(_totals, ((shared, number) for number in range(plan.data.lists[log].blocks))):
            for so_far, new in (exposure, block.exposure), (outcomes, block.outcomes):
                for name, values in new.items():
                    so_far.setdefault(name, np.zeros(len(plan.data.users)))[block.listeners] += values
            entries = block.entries if entries is None else entries + block.entries
            evidence = list(map(add, evidence, block.evidence, strict=True)) if evidence else block.evidence
        for of_arm, evidence_of_arm in zip(judged.values(), evidence, strict=False):
            assert terms
            of_arm += _judged(terms, evidence_of_arm)
    members = [design.arms == number for number in range(len(design.names))]
    figures = dict(_figures(plan, members, exposure, outcomes, entries))
    rows = [
        against(name, *key, of_arms[number], of_arms[0])
        for number, name in enumerate(design.names[1:], 1)
        for key, of_arms in figures.items()
        if np.isfinite(of_arms[number].value + of_arms[0].value)
    ]
    sizes = np.array([flags.sum() for flags in members])
    left_out = {
        "in several arms": (design.arms == SEVERAL).sum(),
        "with lists in no arm": (design.arms == NO_ARM).sum(),
    }
    test = OnlineTest(
        control=design.names[0],
        listeners=dict(zip(design.names, sizes.tolist(), strict=True)),
        left_out={reason: int(number) for reason, number in left_out.items() if number},
        goals=judged,
    )
    if design.shares is not None:
        planned = design.shares * sizes.sum()
        test.split_chance = float(chdtrc(len(sizes) - 1, ((sizes - planned) ** 2 / planned).sum()))
    return test, rows


def _terms(plan: Plan, log: str) -> Terms | None:
    aims, catalogue = plan.aims[log], plan.data.catalogue
    if not aims.run:
        return None
    bounds = aims.bounds(aims.run, catalogue, plan.data.plays)
    return Terms(bounds, Kinds.of(bounds.goals, catalogue), aims.cells.values)


def _judged(terms: Terms, evidence: Evidence) -> Iterator[GoalRow]:
    """The bounds for which an arm has enough listeners. Those are a sample, so a miss within their noise is open."""
    for bound, share in zip(terms.bounds.bounds, evidence.shares(terms), strict=True):
        if share.listeners >= LEAST_IN_SEGMENT:
            goal = terms.bounds.goals[bound.goal]
            verdict = share.verdict(bound.wanted, goal.floor, bound.leeway)
            verdict = "open" if verdict == "missed" and share.low <= bound.wanted <= share.high else verdict
            yield GoalRow(goal.text, bound.where, bound.wanted, share.value, share.low, share.high, verdict)


def _figures(
    plan: Plan,
    members: list[np.ndarray],
    exposure: dict[str, np.ndarray],
    outcomes: dict[str, np.ndarray],
    entries: csr_matrix | None,
) -> Iterator[tuple[tuple[str, str], list[InArm]]]:
    """By metric and group, for each arm. One that rests on too few listeners is NaN."""

    def in_arms(numerators: np.ndarray, denominators: np.ndarray) -> list[InArm]:
        enough = [np.count_nonzero(denominators[flags]) >= LEAST_IN_SEGMENT for flags in members]
        return [
            InArm.of(numerators[flags], denominators[flags]) if given else InArm(np.nan, np.nan, 2)
            for flags, given in zip(members, enough, strict=True)
        ]

    sample = plan.data.catalogue.sample
    for group in (group for group in exposure if group != _LABELLED):
        yield ("exposure", group), (among_labelled := in_arms(exposure[group], exposure[_LABELLED]))
        if sample and entries is not None:
            question = Question.of(sample, sample.groups.labelled_groups()[group])
            yield (
                ("exposure_estimate", group),
                [
                    _estimated(question, row, labelled)
                    for row, labelled in zip(entries.toarray(), among_labelled, strict=True)
                ],
            )
    for name, totals in outcomes.items():
        yield (name, ALL), in_arms(totals, np.ones(len(totals)))


def _estimated(question: Question, entries: np.ndarray, among_labelled: InArm) -> InArm:
    """The arms share one sample, whose error is counted in each. That errs towards finding no difference."""
    if np.isnan(among_labelled.value) or (estimate := question.estimate(entries)) is None:
        return InArm(np.nan, np.nan, 2)
    low, high = estimate.over_listeners(Z * np.sqrt(among_labelled.variance))
    return InArm(estimate.value, (max(high - estimate.value, estimate.value - low) / Z) ** 2, among_labelled.listeners)


def _totals(shared: tuple[Plan, str, Terms | None], number: int) -> _Totals:
    plan, log, terms = shared
    assert plan.design
    lists, catalogue, listing = plan.data.lists[log].block(number), plan.data.catalogue, plan.base.listing
    index, groups, cells = lists.index, catalogue.groups, plan.aims[log].cells
    items = lists.items[:, : listing.shown]
    block = Audience(plan.data.users, None).block(lists, listing.shown, cells.of_lists(index))
    weights = PlaceWeights(listing.attention, cells.values).of_lists(block.cells, items.shape[1])
    labels = np.where(items >= 0, groups.label_codes[items], np.int16(-1))
    by_label = exposure_by_row(
        labels, weights, len(groups.labels), index.listener_of_list.astype(np.int32), len(index.distinct)
    )
    wanted = {name: flags for name, flags in groups.labelled_groups().items() if name in LEADS}
    exposure = {
        name: by_label @ (groups.shares @ flags) for name, flags in (wanted | {_LABELLED: groups.labelled}).items()
    }
    outcomes = {name: by_listener(index, values) for name, values in _outcomes(lists)}
    arms, count, evidence = plan.design.arms[index.listeners], len(plan.design.names), []
    entries = added_up(catalogue.sample.of_lists(items, weights), arms, count) if catalogue.sample else None
    if terms:
        by_list = ByList.of(terms, block, items, weights)
        for arm in range(count):
            of_arm = by_list._replace(bounds=np.where(arms[:, None] == arm, by_list.bounds, NO_BOUND))
            evidence.append(Evidence.of(of_arm, len(terms.bounds.bounds)))
    return _Totals(index.distinct, exposure, outcomes, entries, evidence)


def _outcomes(lists: ListBlock) -> Iterator[tuple[str, np.ndarray]]:
    """Each list's total, over all its places."""
    if lists.clicks is not None:
        yield "clicks", lists.clicks.sum(axis=1, dtype=float)
    for name in lists.carried.table.column_names if lists.carried else ():
        assert lists.carried
        values = np.append(np.nan_to_num(lists.carried.table[name].to_numpy()), 0)  # the last is for END
        yield name, values[lists.carried.rows].sum(axis=1, dtype=float)
