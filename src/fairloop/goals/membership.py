"""Which items are in a goal's group."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import Catalogue
from fairloop.core.groups import PROMOTED, Attribute, Groups
from fairloop.core.names import first_few
from fairloop.data.labels.genders import gender_of
from fairloop.data.labels.grouping import belongs, canonical, is_gendered
from fairloop.data.spellings import Spellings, value_key
from fairloop.formats.columns import column_key
from fairloop.goals.estimate import Question
from fairloop.goals.goal import LOCAL, Goal, whole_names

_LISTED = 20  # values, in a message


def members(groups: Groups, name: str) -> np.ndarray:
    """For each group of the run's own attribute, whether this name covers it."""
    if name.casefold() == PROMOTED:
        return groups.promoted
    name = canonical(name, is_gendered(groups.attribute))
    return np.array([belongs(group, name, groups.attribute) for group in groups.names]) & groups.labelled


def all_members(groups: Groups, names: Sequence[str]) -> np.ndarray:
    return np.any([np.zeros(len(groups.names), bool), *(members(groups, name) for name in names)], axis=0)


def is_further(goal: Goal, own_attribute: str) -> bool:
    return goal.attribute is not None and column_key(goal.attribute) != column_key(own_attribute)


def attribute_of(goal: Goal, catalogue: Catalogue) -> Attribute:
    further = is_further(goal, catalogue.groups.attribute)
    return catalogue.further[column_key(goal.attribute)] if further else catalogue.attribute


def _values_named(names: Sequence[str], goal: Goal, catalogue: Catalogue) -> np.ndarray:
    """For each value of the goal's attribute, its share in these groups together."""
    if not is_further(goal, catalogue.groups.attribute):
        return catalogue.groups.shares @ all_members(catalogue.groups, names)
    attribute = attribute_of(goal, catalogue)
    keys = {value_key(canonical(name, column_key(attribute.name) == "gender")) for name in names}
    return np.array([value_key(value) in keys for value in attribute.values], float) * attribute.labelled


def values_inside(goal: Goal, catalogue: Catalogue) -> np.ndarray:
    """For each value of the goal's attribute, its share in the group. For a local group, the listener decides."""
    return _values_named(() if goal.local else goal.groups, goal, catalogue)


def can_be_estimated(goal: Goal, own_attribute: str) -> bool:
    """A label sample is of the run's own attribute, and does not know to whom an artist is local. It says too little
    of the histories, and a share of labelled histories can only be set against one of labelled lists.
    """
    return not (goal.local or goal.share is None or is_further(goal, own_attribute))


def question_of(goal: Goal, catalogue: Catalogue) -> Question | None:
    if catalogue.sample is None or not can_be_estimated(goal, catalogue.groups.attribute):
        return None
    return Question.of(catalogue.sample, all_members(catalogue.sample.groups, goal.groups))


def with_known_group(goal: Goal, catalogue: Catalogue, same: Sequence[str]) -> Goal:
    """The goal with its group as the labels spell it. A group that they do not hold is refused."""
    attribute = attribute_of(goal, catalogue)
    spellings, further = Spellings.of(attribute.name, same), is_further(goal, catalogue.groups.attribute)
    gendered = is_gendered(",".join(map(column_key, attribute.name.split(","))))
    known_groups = (
        (attribute.values, attribute.labelled) if further else (catalogue.groups.names, catalogue.groups.labelled)
    )
    values = list(compress(*known_groups))

    def is_held(name: str) -> bool:
        return bool(_values_named([spellings.name(name)], goal, catalogue).any())

    def spelled(name: str) -> str:
        name = canonical(spellings.name(name), gendered)
        return next((value for value in (*values, PROMOTED) if value_key(value) == value_key(name)), name)

    if goal.may_be_local and not is_held(LOCAL):
        if gendered and goal.attribute is None:
            raise goal.refusal("say what is local, as in country=local.")
        return goal.model_copy(update={"attribute": attribute.name, "groups": (LOCAL,), "local": True})
    names = whole_names(goal.groups, "+", is_held)
    for name in names:
        # A gender that nobody here has may stand beside one that somebody has.
        known = (gendered and gender_of(name) and any(map(is_held, names))) or (name == PROMOTED and not further)
        if not (known or is_held(name)):
            listed = first_few(values, _LISTED)
            other = " For another column, write it as in country=SE." if goal.attribute is None else ""
            raise goal.refusal(
                f"there is no labelled group {name!r} in {attribute.name}, only {listed or 'blanks'}.{other}"
            )
    goal = goal.model_copy(
        update={"attribute": attribute.name if further else None, "groups": tuple(map(spelled, names))}
    )
    if further and (values_inside(goal, catalogue) == attribute.labelled).all():
        raise goal.refusal(
            f"every artist whose {attribute.name} is filled in is in this group, so its share is always 100%. A blank "
            "is an unknown value: give the others one too, such as false."
        )
    return goal


class Histories(NamedTuple):
    """For each row of plays, how many of its items are in a goal's group, are labelled, and are missing."""

    inside: np.ndarray
    labelled: np.ndarray
    missing: np.ndarray

    @classmethod
    def of(cls, goal: Goal, catalogue: Catalogue, history: csr_matrix, local_codes: np.ndarray) -> Histories:
        """`local_codes` has each row's own value of the attribute, which only a local group goes by."""
        attribute, count = attribute_of(goal, catalogue), history.shape[0]
        rows, codes = np.repeat(np.arange(count), np.diff(history.indptr)), attribute.codes[history.indices]
        inside = codes == local_codes[rows] if goal.local else values_inside(goal, catalogue)[codes]
        flags = inside, attribute.labelled[codes], attribute.missing[history.indices]
        return cls(*(np.bincount(rows, of_plays, count) for of_plays in flags))

    def shares(self) -> tuple[np.ndarray, np.ndarray]:
        """The group's share of the labelled items, and whether there are any."""
        return self.inside / np.maximum(self.labelled, 1), self.labelled > 0

    def ranges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The least and the most that it could be with no label missing, and whether there is any item to go by."""
        whole = self.labelled + self.missing
        return self.inside / np.maximum(whole, 1), (self.inside + self.missing) / np.maximum(whole, 1), whole > 0


def check_still_known(goals: Sequence[Goal], catalogue: Catalogue) -> None:
    """For a policy's goals. A ceiling on a value that the labels now spell otherwise would seem to be met."""
    for goal in goals:
        if is_further(goal, catalogue.groups.attribute) and not (goal.local or values_inside(goal, catalogue).any()):
            values = ", ".join(attribute_of(goal, catalogue).values[:-1][:_LISTED])
            raise goal.refusal(
                f"the labels no longer have {goal.group}, only {values or 'blanks'}. If they spell it otherwise, add "
                f"--same {goal.attribute}:THEIRS={goal.groups[0]}."
            )
