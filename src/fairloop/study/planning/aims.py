"""A run's goals, and those of its strategies, checked against the data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.config.settings import ListSettings, RunSettings
from fairloop.core.dataset import Catalogue, Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.groups import SURFACE
from fairloop.core.label_sample import BLANK_SAMPLE
from fairloop.core.system.runner import Runner
from fairloop.data.dimensions import Crossing, Dimension, Naming
from fairloop.data.labels.sample import with_sample, with_stored_sample
from fairloop.formats.columns import column_key
from fairloop.goals.bounds import Bounds, Survey
from fairloop.goals.cells import Cells, Visits
from fairloop.goals.goal import Goal
from fairloop.goals.membership import check_still_known, is_further, with_known_group
from fairloop.strategies.strategy import Aim
from fairloop.study.planning.columns import Columns


def wanted_columns(aims: Iterable[Aim], own_attribute: str) -> list[str]:
    """Those that the lists and --listeners are read with, before it is known which of the two has them."""
    goals = [goal for aim in aims for goal in aim.goals]
    local = (goal.attribute or own_attribute for goal in goals if goal.may_be_local)
    return list(dict.fromkeys([*(name for goal in goals for name in goal.scope_columns), *local]))


def with_attributes(data: Dataset, aims: Iterable[Aim]) -> Dataset:
    """With the label columns that the goals name. The label files are then let go, since workers are sent the data."""
    attribute = data.groups.attribute
    names = {
        column_key(goal.attribute): str(goal.attribute)
        for aim in aims
        for goal in aim.goals
        if is_further(goal, attribute)
    }
    assert data.further_labels
    return replace(data.further_labels.added_to(data, list(names.values())), further_labels=None)


def with_label_sample(data: Dataset, settings: RunSettings | ListSettings, aims: Iterable[Aim]) -> Dataset:
    """That of --sampled, or else the one that a policy was fitted with."""
    if settings.sampled is not None:
        catalogue, reading = with_sample(data.catalogue, settings.sampled, settings.reading)
        notes = [] if catalogue.sample and catalogue.sample.answered.any() else [BLANK_SAMPLE]
        return replace(data, catalogue=catalogue, readings=(*data.readings, reading)).noting(notes)
    if stored := next((aim.sample for aim in aims if aim.sample), None):
        data = replace(data, catalogue=with_stored_sample(data.catalogue, stored, settings.reading))
        return data.noting(["The estimates rest on the label sample that the policy was fitted with."])
    return data


@dataclass(frozen=True, eq=False)
class Aims:
    """For the lists of one recommender."""

    run: Aim | None  # what every strategy is judged by
    goals: Mapping[str, Goal]  # all but those of a policy, by their text, with their groups as the labels spell them
    stored: Sequence[Bounds]  # those of a policy
    cells: Cells
    survey: Survey
    notes: Sequence[str]  # that a user should read beside the results

    @classmethod
    def of(
        cls,
        aims: Sequence[Aim],
        run: Aim | None,
        data: Dataset,
        recommender: str,
        columns: Columns,
        same: Sequence[str],
        runner: Runner,
    ) -> Aims:
        """A goal that cannot apply to the data is refused now."""
        written = [goal for aim in aims if not aim.stored for goal in aim.goals]
        goals = {goal.text: with_known_group(goal, data.catalogue, same) for goal in written}
        stored, lists = [aim.stored for aim in aims if aim.stored], data.lists.get(recommender)
        check_still_known([goal for bounds in stored for goal in bounds.goals], data.catalogue)
        surface, of_lists = lists.surface if lists else None, columns.of_lists.get(recommender, {})
        parts: dict[str, Naming | Dimension] = {SURFACE: of_lists[SURFACE]} if surface else {}
        if not surface and any(bounds.by_surface for bounds in stored):
            raise FairloopError(
                "The policy has offsets for each surface. Name the lists' column of those with --surface."
            )
        for goal in (*goals.values(), *(goal for bounds in stored for goal in bounds.goals)):
            for name in goal.columns:
                if column_key(name) not in map(column_key, [*parts, *filter(None, [surface])]):
                    parts |= _column(goal, name, of_lists, columns.of_listeners)
        cells, visits = Cells.of(Crossing(parts), lists or len(data.users), runner)
        survey = Survey(cells.values, visits, surface, same)
        notes = [
            note for goal in goals.values() if goal.local for note in survey.without_local_artists(goal, data.catalogue)
        ]
        settled = cls(run, goals, stored, cells, survey, [*notes, *_note_on_a_crawler(visits, recommender)])
        for aim in aims:
            settled.bounds(aim, data.catalogue, data.plays)
        return settled

    def goals_of(self, aim: Aim) -> Sequence[Goal]:
        return aim.stored.goals if aim.stored else [self.goals[goal.text] for goal in aim.goals]

    def bounds(self, aim: Aim, catalogue: Catalogue, history: csr_matrix | None) -> Bounds:
        return aim.stored or self.survey.bounds(self.goals_of(aim), catalogue, history)

    def named_groups(self) -> list[Goal]:
        """A goal for each group that the tables have no rows for otherwise."""
        goals = (*self.goals.values(), *(goal for bounds in self.stored for goal in bounds.goals))
        return list({goal.group: goal for goal in goals if goal.attribute or len(goal.groups) > 1}.values())


def _column(
    goal: Goal, name: str, of_lists: Mapping[str, Naming], of_listeners: Mapping[str, Dimension]
) -> dict[str, Naming | Dimension]:
    matches: list[dict[str, Naming | Dimension]] = [
        {key: column for key, column in columns.items() if column_key(key) == column_key(name)}
        for columns in (of_lists, of_listeners)
    ]
    if all(matches):
        raise goal.refusal(f"both the lists and --listeners have a column {name}. Rename one.")
    if not any(matches):
        raise goal.refusal(f"it needs each list's {name}. Give a column of that name, in the lists or in --listeners.")
    return dict([next(iter((matches[0] or matches[1]).items()))])


def _note_on_a_crawler(visits: Visits, recommender: str) -> list[str]:
    """It gives no exact share, which would be a figure about one listener."""
    lists = np.bincount(visits.listeners, visits.lists)
    if not lists.any() or lists.max() < max(lists.sum() / 20, 50 * np.median(lists[lists > 0])):
        return []
    return [
        f"One listener has at least a twentieth of the lists of {recommender}, and weighs as much in every figure. "
        "If that is a crawler or a shared account, leave it out with --where."
    ]
