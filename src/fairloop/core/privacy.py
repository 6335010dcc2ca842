"""The one rule for what a run may publish: no figure rests on so few listeners that they could be told apart."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.limits import LEAST_IN_SEGMENT


def least_listeners(listed: float) -> int:
    """Behind a figure about all lists. Where so few have one that nothing could be published, all is."""
    return LEAST_IN_SEGMENT if listed >= LEAST_IN_SEGMENT else 1


def publishable(listeners: np.ndarray, overlapping: bool) -> np.ndarray:
    """Flags the segments whose figure may be given, from how many listeners each one's rests on.

    The total less those that are given tells the figure of the rest, so the rest must be nobody, or enough:

        listeners    500   60   25    3
        given        yes   yes  no    no

    Where segments are `overlapping`, as days are, all of the rest may be the same few listeners.
    """
    given = listeners >= LEAST_IN_SEGMENT
    rest = listeners[~given].max(initial=0) if overlapping else listeners[~given].sum()
    if 0 < rest < LEAST_IN_SEGMENT and given.any():
        given[np.flatnonzero(given)[listeners[given].argmin()]] = False
    return given


def may_give_plays(plays: Sequence[csr_matrix], listeners: int) -> bool:
    """Whether enough of a run's listeners have any for their totals to be given. Each matrix is listeners by items."""
    return int(np.count_nonzero(sum(matrix.getnnz(axis=1) for matrix in plays))) >= least_listeners(listeners)
