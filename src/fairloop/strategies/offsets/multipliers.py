"""From the bounds' multipliers to each kind's offset.

A goal adds its multiplier times what a candidate adds to it: for `female>=0.4`, 0.6 for a woman, -0.4 for any other
labelled artist, and nothing for an unlabelled one. Beside the goals there is a hold for each surface and attribute,
which keeps the unlabelled items' total exposure where it was. It lowers or raises all labelled items alike.
"""

import numpy as np

from fairloop.formats.columns import column_key
from fairloop.goals.bounds import NO_BOUND, Bounds
from fairloop.goals.terms import Terms, add_up

_MODULUS = 1_000_003


def held_attributes(bounds: Bounds) -> list[int]:
    """For each goal, the place of its attribute among those of all goals."""
    keys = [column_key(goal.attribute) for goal in bounds.goals]
    return [list(dict.fromkeys(keys)).index(key) for key in keys]


def tie_modulus(term: int) -> int:
    """A listener's hash modulo this, over this, is their number from 0 to 1 for one term."""
    return _MODULUS + 2 * term


def tie_numbers(hashes: np.ndarray, terms: int) -> np.ndarray:
    """Lists by terms, from each list's listener's hash."""
    moduli = np.array([tie_modulus(term) for term in range(terms)])
    return (hashes * 16.0**13).astype(np.int64)[:, None] % moduli / moduli


class Multipliers:
    """How they are laid out: one for each bound, and then the holds, surface by surface.

    A list's offsets are a sum of terms: one for each goal, and then one for each attribute.
    """

    def __init__(self, terms: Terms) -> None:
        self.terms, bounds, kinds = terms, terms.bounds, terms.kinds
        attribute_of_goal = np.array(held_attributes(bounds))
        attributes, first_goals = np.unique(attribute_of_goal, return_index=True)
        self.bound_count, self.hold_count = len(bounds.bounds), len(bounds.surfaces) * len(attributes)
        self.surfaces = np.append(terms.surface_of_bound, np.arange(self.hold_count) // len(attributes))
        self.is_hold = np.arange(len(self.surfaces)) >= self.bound_count
        covered = (terms.bound_of_scope != NO_BOUND) @ (attribute_of_goal[:, None] == attributes)
        holds = self.bound_count + terms.surface_of_scope[:, None] * len(attributes) + attributes
        labelled = kinds.labelled[first_goals]
        # Scopes by terms. A term that does not cover a scope takes the 0 that follows the multipliers.
        self._numbers = np.hstack([terms.bound_of_scope, np.where(covered, holds, NO_BOUND)])
        self._labelled = np.vstack([kinds.labelled, labelled])  # terms by kinds
        wanted = bounds.wanted[terms.bound_of_scope][:, :, None]
        of_goals = terms.sign_of_goal[:, None] * (kinds.inside - wanted * kinds.labelled)
        of_holds = np.broadcast_to(-labelled, (len(of_goals), *labelled.shape))
        self._coefficients = np.concatenate([of_goals, of_holds], axis=1)  # scopes by terms by kinds
        self._last: tuple[tuple[float, ...], np.ndarray] = (), np.zeros(0)

    def offsets(self, multipliers: np.ndarray) -> np.ndarray:
        """Scopes by kinds."""
        return np.einsum("st,stk->sk", np.append(multipliers, 0)[self._numbers], self._coefficients)

    def offsets_of_rule(self, multipliers: tuple[float, ...]) -> np.ndarray:
        """The same. It keeps the last, since a service asks for them with every list."""
        last, offsets = self._last
        if last is not multipliers:
            self._last = multipliers, (offsets := self.offsets(np.array(multipliers)))
        return offsets

    @property
    def term_count(self) -> int:
        return self._numbers.shape[1]

    def tie_offsets(self, spreads: np.ndarray, scopes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Lists by kinds: what is added where each listener's multipliers are lower by up to their `spreads`.

        `numbers` is what `tie_numbers` gives.
        """
        at_most = -np.append(spreads, 0)[self._numbers][:, :, None] * self._coefficients
        return np.einsum("lt,ltk->lk", numbers, at_most.take(scopes, 0))

    def totals(self, of_scopes: np.ndarray) -> np.ndarray:
        """For each multiplier, the sum of some number over the scopes that it covers."""
        return add_up(self._numbers, of_scopes.repeat(self._numbers.shape[1]), len(self.is_hold))

    def sums(self, by_kind: np.ndarray) -> np.ndarray:
        """From the exposure of scopes by kinds, what each multiplier multiplies: for a goal, its surplus."""
        return add_up(self._numbers, np.einsum("sk,stk->st", by_kind, self._coefficients), len(self.is_hold))

    def bases(self, by_kind: np.ndarray) -> np.ndarray:
        """Likewise, what each is a share of: for a goal the labelled exposure, and for a hold the unlabelled."""
        of_holds = np.arange(len(self._labelled))[:, None] >= len(self.terms.bounds.goals)
        return add_up(
            self._numbers, by_kind @ np.where(of_holds, 1 - self._labelled, self._labelled).T, len(self.is_hold)
        )

    def missing_shares(self, by_kind: np.ndarray) -> np.ndarray:
        """For each bound, the share of the exposure whose label is missing."""
        missing, whole = (
            add_up(self.terms.bound_of_scope, by_kind @ table.T, self.bound_count)
            for table in (self.terms.kinds.missing, np.ones_like(self.terms.kinds.missing))
        )
        return missing / np.maximum(whole, 1e-300)

    def of_the_missing(self, by_kind: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the missing exposure adds to `sums` and to `bases`, where a label sample has estimated it.

        `parts` has two rows: for each bound, the part of it that goes to the group, and to labelled artists. Without
        an estimate they are NaN.
        """
        terms, kinds = self.terms, self.terms.kinds
        missing, *counted = (
            add_up(terms.bound_of_scope, by_kind @ (table * kinds.missing).T, self.bound_count)
            for table in (1, kinds.inside, kinds.labelled)
        )
        inside, labelled = np.nan_to_num(parts * missing - counted)
        surplus = terms.sign_of_goal[terms.goal_of_bound] * (inside - terms.bounds.wanted * labelled)
        return np.pad(surplus, (0, self.hold_count)), np.pad(labelled, (0, self.hold_count))
