"""Learning one surface's attention from its clicks, with no propensities.

Clicks fall down a list partly because the items get worse. So a place is only ever set against other places at which
the same thing was shown: the same item to the same listener where the log has enough of that, and otherwise the same
item, with the listener's appetite and the score allowed for.

    expected clicks = weight of the place * factor of the score's bin * factor of the listener * factor of the stratum

The strata are those pairs or items. Each has a factor of its own, which drops out of the Poisson likelihood, and
Newton's method finds the rest.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.clicks.impressions import Impressions, numbered, sums_by
from fairloop.moments import Z

Basis = Literal["listeners and items", "items and scores", "items"]
_BINS = 10
_STEPS = 25  # at most
_PRECISE = 0.08  # a standard error, of the logarithm of a usual weight, at which the pairs suffice
_USELESS = 0.5  # and one beyond which there is no curve
_LISTENER_PRIOR = 5.0  # clicks, by which a listener's factor is drawn towards 1


class Fitted(NamedTuple):
    weights: np.ndarray  # with the first place at 1
    errors: np.ndarray  # of their logarithms
    basis: Basis
    moves: bool  # whether anything that was clicked was shown at several places

    @property
    def error(self) -> float:
        """Of a usual place, where those that weigh more count more."""
        return float(np.average(self.errors[1:], weights=np.minimum(self.weights[1:], 1)))

    @property
    def is_of_use(self) -> bool:
        return self.moves and self.error <= _USELESS

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weights * np.exp(-Z * self.errors), self.weights * np.exp(Z * self.errors)


def fit_curve(rows: Impressions, places: int, basis: Basis | None = None) -> Fitted:
    """On the best basis that the rows allow, unless one is given. There must be two places or more."""
    scored = not np.isnan(rows.scores).any()
    if basis in (None, "listeners and items"):
        pairs = numbered(rows.listeners.astype(np.int64) * (rows.items.max() + 1) + rows.items)
        by_pairs = _fit(rows, places, pairs, "listeners and items")
        if basis or by_pairs.error <= _PRECISE:
            return by_pairs
    return _fit(rows, places, numbered(rows.items), "items and scores" if scored else "items")


def _fit(every: Impressions, places: int, strata: np.ndarray, basis: Basis) -> Fitted:
    # Only a stratum that was clicked, and shown more than once, says anything.
    telling = ((np.bincount(strata, every.clicks) > 0) & (np.bincount(strata) > 1))[strata]
    rows, strata = every[telling], numbered(strata[telling])
    if not len(rows):
        return Fitted(np.ones(places), np.full(places, np.inf), basis, False)
    listeners, totals = numbered(rows.listeners), np.bincount(strata, rows.clicks)
    columns = [rows.places]
    if basis == "items and scores":
        edges = np.quantile(rows.scores, np.arange(1, _BINS) / _BINS)
        columns.append(places + np.searchsorted(edges, rows.scores))
    design = _indicators(columns, places + _BINS * (len(columns) - 1))
    penalty, free = _penalty(places, design.shape[1]), slice(1, None)  # the first place stays at 1
    logarithms, appetite = np.zeros(design.shape[1]), np.ones(listeners.max() + 1)
    for _ in range(_STEPS):
        rates = np.exp(design @ logarithms) * appetite[listeners]
        expected = rates * (totals / np.bincount(strata, rates))[strata]
        by_stratum = sums_by(design, strata, expected)
        means = csr_matrix(by_stratum.multiply(1 / totals[:, None]))
        information = (design.T @ design.multiply(expected[:, None]) - by_stratum.T @ means).toarray()
        slope = design.T @ (rows.clicks - expected) - penalty @ logarithms
        step = np.linalg.solve((information + penalty)[free, free], slope[free])
        logarithms[free] += np.clip(step, -1, 1)
        if basis != "listeners and items":
            as_usual = np.bincount(listeners, expected) / appetite
            appetite = (np.bincount(listeners, rows.clicks) + _LISTENER_PRIOR) / (as_usual + _LISTENER_PRIOR)
        if np.abs(step[: places - 1]).max() < 0.002:
            break
    # A listener's clicks are not independent, so the errors also go by how much whole listeners differ.
    residuals = rows.clicks - expected
    by_listener = sums_by(design, listeners, residuals) - csr_matrix((residuals, (listeners, strata))) @ means
    inverse = np.linalg.inv((information + penalty)[free, free])
    among_listeners = inverse @ (by_listener.T @ by_listener).toarray()[free, free] @ inverse
    errors = np.sqrt(np.append(0, np.maximum(np.diag(inverse), np.diag(among_listeners))))
    moves = np.trace(information[:places, :places]) > 1e-6
    return Fitted(np.exp(logarithms[:places]), errors[:places], basis, bool(moves))


def _indicators(columns: list[np.ndarray], width: int) -> csr_matrix:
    """Rows by parameters: 1 for each of those that a row has."""
    indices = np.column_stack(columns).ravel()
    starts = np.arange(0, len(indices) + 1, len(columns))
    return csr_matrix((np.ones(len(indices)), indices, starts), (len(columns[0]), width))


def _penalty(places: int, width: int) -> np.ndarray:
    """A weak prior that neighbouring places are alike, and that bins do nothing. It keeps all parameters finite."""
    steps = np.diff(np.eye(places, width), axis=0)
    return steps.T @ steps + np.diag(np.arange(width) >= places)
