"""Candidates by what they add to the goals. Those of one kind add the same to every goal, so they share an offset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairloop.core.dataset import Catalogue
from fairloop.core.errors import FairloopError
from fairloop.core.groups import Attribute
from fairloop.core.limits import MAX_KINDS
from fairloop.data.spellings import value_key
from fairloop.formats.columns import column_key
from fairloop.goals.cells import Cell
from fairloop.goals.estimate import Question
from fairloop.goals.goal import Goal
from fairloop.goals.membership import attribute_of, question_of, values_inside
from fairloop.lookup import looked_up

NO_ITEM, NO_ARTIST = -1, -2  # in place of a kind; and of the code of a listener's value


def local_codes(attribute: Attribute, cells: Sequence[Cell]) -> np.ndarray:
    """For each cell, the code of the value that its listeners have, or NO_ARTIST."""
    codes = {value_key(value): code for code, value in enumerate(attribute.values) if attribute.labelled[code]}
    return np.array([codes.get(value_key(cell[column_key(attribute.name)]), NO_ARTIST) for cell in cells], np.int32)


@dataclass(frozen=True, eq=False)
class Kinds:
    """With the goals `female>=0.5` and `country=local>=0.1`, a woman with a known country is of one kind for her
    compatriots and of another for everybody else:

        kind = the item's own kind + the count of own kinds * (1 if it is local to the listener)
    """

    of_items: np.ndarray  # each item's own kind, and then NO_ITEM twice, for the negative numbers that are no item
    local: Sequence[Attribute]  # the attributes that some goal compares with the listener's
    # Goals by kinds:
    inside: np.ndarray  # the share that an item has in the goal's group
    labelled: np.ndarray  # and in what the goal is a share of
    missing: np.ndarray  # 1 where its label is still to be found
    questions: Sequence[Question | None]  # for each goal, what a label sample can estimate of it

    @classmethod
    def of(cls, goals: Sequence[Goal], catalogue: Catalogue) -> Kinds:
        attributes = [attribute_of(goal, catalogue) for goal in goals]
        tables = [values_inside(goal, catalogue) for goal in goals]
        of_items = np.zeros(len(catalogue.groups.codes), np.intp)
        for attribute, inside in zip(attributes, tables, strict=True):
            of_values = np.unique(inside + attribute.labelled, return_inverse=True)[1]
            states = 2 * of_values[attribute.codes] + attribute.missing
            combined = (states.max() + 1) * of_items + states
            of_items = (np.cumsum(np.bincount(combined) > 0) - 1)[combined]
        local = list(
            {
                attribute.name: attribute for attribute, goal in zip(attributes, goals, strict=True) if goal.local
            }.values()
        )
        own_kinds = of_items.max() + 1
        if (count := own_kinds << len(local)) > MAX_KINDS:
            raise FairloopError(
                f"The goals tell {count:,} kinds of items apart, past the limit of {MAX_KINDS:,}. Set fewer."
            )
        examples = np.zeros(own_kinds, np.intp)
        examples[of_items] = np.arange(len(of_items))
        examples, flags = np.tile(examples, 1 << len(local)), np.arange(count) // own_kinds
        labelled = np.array([attribute.labelled[attribute.codes[examples]] for attribute in attributes], float)
        inside = np.array(
            [table[attribute.codes[examples]] for attribute, table in zip(attributes, tables, strict=True)], float
        )
        for number, goal in enumerate(goals):
            if goal.local:
                inside[number] = labelled[number] * (flags >> local.index(attributes[number]) & 1)
        missing = np.array([attribute.missing[examples] for attribute in attributes], float)
        questions = [question_of(goal, catalogue) for goal in goals]
        return cls(np.append(of_items, [NO_ITEM] * 2).astype(np.int16), local, inside, labelled, missing, questions)

    @property
    def count(self) -> int:
        return self.inside.shape[1]

    def local_codes(self, cells: Sequence[Cell]) -> np.ndarray:
        """Cells by local attributes."""
        return np.array([local_codes(attribute, cells) for attribute in self.local], np.int32).reshape(-1, len(cells)).T

    def of_candidates(self, items: np.ndarray, local_codes: np.ndarray) -> np.ndarray:
        """`items` is lists by candidates, and `local_codes` lists by local attributes."""
        kinds, own_kinds = looked_up(self.of_items, items), self.count >> len(self.local)
        for number, attribute in enumerate(self.local):
            is_local = (attribute.codes.take(items, mode="clip") == local_codes[:, number, None]) & (items >= 0)
            kinds += is_local * np.int16(own_kinds << number)
        return kinds
