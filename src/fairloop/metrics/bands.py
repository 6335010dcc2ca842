"""The exposure under each rule for mixed bands."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

import numpy as np

from fairloop.core.dataset import Catalogue
from fairloop.core.groups import PROMOTED, MixedRule
from fairloop.data.grouping import grouped, is_mixed


class UnderRule(NamedTuple):
    rule: str
    group: str
    exposure: float


def under_each_rule(exposure: np.ndarray, catalogue: Catalogue) -> Iterator[UnderRule]:
    """From each item's exposure. Nothing where no artist is a mixed band."""
    own = catalogue.groups
    if not any(is_mixed(label, own.attribute) for label in own.labels):
        return
    for rule in get_args(MixedRule):
        groups = grouped(own.attribute, own.labels, own.label_codes, own.promote, rule)
        totals = groups.totals(exposure)
        if labelled := totals @ groups.labelled:
            for code in np.flatnonzero(groups.labelled):
                yield UnderRule(rule, groups.names[code], float(totals[code] / labelled))
            yield UnderRule(rule, PROMOTED, float(totals @ groups.promoted / labelled))
