"""`--ramp`: a goal is approached from where the recommender's own first lists stand."""

from collections.abc import Mapping
from fractions import Fraction
from functools import partial

import numpy as np

from fairloop.goals.bounds import Bounds
from fairloop.strategies.offered import Offered
from fairloop.strategies.reranking import Reranking
from fairloop.strategies.rules import Keep
from fairloop.strategies.shares import shares_under
from fairloop.strategies.strategy import Shares


def ramp_origins(bounds: Bounds | None, shares: Shares, offered: Offered) -> dict[str, float]:
    """Each bound's exposure; or else each group's mean share of a list's labelled places."""
    if bounds:
        by_name = zip(bounds.names, shares_under(Keep(), bounds, offered), strict=True)
        return {name: share.value for name, share in by_name if share.listeners}
    if not shares:
        return {}
    by_list = np.concatenate(offered.map(partial(_shares_of_places, tuple(shares))))
    return dict(zip(shares, (by_list.sum(axis=0) / max(1, len(by_list))).tolist(), strict=True))


def _shares_of_places(names: tuple[str, ...], lists: Reranking) -> np.ndarray:
    """Lists by groups, for the lists that show a labelled item."""
    classes = lists.context.item_classes(names).take(lists.block.items[:, : lists.places(lists.context.shown)])
    counts = np.stack([(classes == number).sum(axis=1) for number in range(len(names) + 1)], axis=1)
    counts = counts[counts.any(axis=1)]
    return counts[:, :-1] / counts.sum(axis=1, keepdims=True)


def ramped_shares(shares: Shares, origins: Mapping[str, float], strength: Fraction) -> Shares:
    """In exact fractions, since a quota's floors depend on them."""
    starts = {group: min(share, Fraction(int(origins[group] * 10**9), 10**9)) for group, share in shares.items()}
    return {group: starts[group] + strength * (share - starts[group]) for group, share in shares.items()}
