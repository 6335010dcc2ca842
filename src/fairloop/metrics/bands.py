"""The exposure under each rule for mixed bands."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np

from fairloop.core.dataset import Catalogue
from fairloop.core.groups import MixedRule
from fairloop.data.labels.grouping import grouped, is_mixed
from fairloop.goals.estimate import Question


class UnderRule(NamedTuple):
    rule: str
    group: str
    exposure: float


def under_each_rule(exposure: np.ndarray, catalogue: Catalogue) -> Iterator[UnderRule]:
    """From each item's exposure; with a label sample, by its estimate. Nothing where no artist is a mixed band."""
    sample = catalogue.sample
    known_groups, exposure = (sample.groups, sample.of_items(exposure)) if sample else (catalogue.groups, exposure)
    if not any(is_mixed(label, known_groups.attribute) for label in known_groups.labels):
        return
    for rule in get_args(MixedRule):
        groups = grouped(
            known_groups.attribute, known_groups.labels, known_groups.label_codes, known_groups.promote, rule
        )
        totals = groups.totals(exposure)
        for name, wanted in groups.labelled_groups().items():
            if sample and (estimate := Question.of(replace(sample, groups=groups), wanted).estimate(exposure)):
                yield UnderRule(rule, name, estimate.value)
            elif not sample and (labelled := totals @ groups.labelled):
                yield UnderRule(rule, name, float(totals @ wanted / labelled))
