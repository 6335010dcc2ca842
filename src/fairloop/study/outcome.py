"""What a strategy reached beside what was asked, and whose label is most worth finding."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from fairloop.core.dataset import Catalogue
from fairloop.core.groups import PROMOTED
from fairloop.metrics.tally import Row
from fairloop.strategies.labelled import Context, members
from fairloop.strategies.registry import Strategy
from fairloop.study.evaluate import Outcome

_TO_LABEL = 100_000  # more than a day of MusicBrainz look-ups


def describe(
    strategy: Strategy, goals: Mapping[str, Fraction], outcome: Outcome, rows: Sequence[Row], context: Context
) -> dict[str, Any]:
    """`reached` is always exposure, since that is what differs from a count of places."""
    groups = context.groups
    at_shown = {(row.metric, row.group): row.value for row in rows if row.k == outcome.tally.gauge.shown}

    def reached(name: str) -> float:
        parts = [PROMOTED] if name == PROMOTED else np.array(groups.names)[members(groups, name)]
        return float(sum(at_shown.get(("exposure", part), 0) for part in parts))

    return {
        "goal": strategy.goal_metric,
        "asked": {name: float(goal) for name, goal in goals.items()},
        "reached": {name: reached(name) for name in goals or [PROMOTED]},
        "changed": at_shown.get(("changed", "all"), 0.0),
        "lists": int(outcome.tally.moments["changed"].totals[1].max()),
        "short": outcome.short,
        "shown": outcome.tally.gauge.shown,
        "trains": bool(strategy.train),
        "ramps": strategy.ramps,
    }


def to_label(exposure: np.ndarray, item_plays: np.ndarray | None, catalogue: Catalogue) -> list[dict[str, Any]]:
    """The unlabelled artists by exposure, then by plays."""
    artists = catalogue.artists
    plays = np.zeros(len(exposure)) if item_plays is None else catalogue.credits.T @ item_plays
    order = np.lexsort((-plays, -exposure))
    order = order[artists.codes[order] == len(catalogue.groups.names) - 1]
    covered = np.cumsum(exposure[order]) / (exposure[order].sum() or 1)
    order = order[:_TO_LABEL]
    texts = (column.take(order).to_pylist() for column in (artists.ids.ids, artists.names, artists.mbids))
    columns = zip(*texts, exposure[order].tolist(), covered.tolist(), plays[order].tolist(), strict=False)
    return [
        dict(zip(("artist", "name", "mbid", "exposure_of_all", "cumulative", "plays"), row, strict=True))
        for row in columns
    ]
