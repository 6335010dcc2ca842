"""Listens that come from no list: people also play what they find by themselves."""

from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.dataset import popularity
from fairloop.core.groups import Groups
from fairloop.core.system.streams import stream
from fairloop.core.system.threads import in_order
from fairloop.jit import kernel
from fairloop.models.scorers import Factors
from fairloop.study.loop.state import Listens

_SCORES = 1 << 22  # at a time
_CALIBRATED = 10_000  # listeners
_LEAST = np.float32(1e-15)  # of a score, for a listener who likes nothing
_RUN = 64  # items whose weights are summed together


def true_to(plays: csr_matrix, taste: Factors, groups: Groups, seed: int, threads: int | None) -> Factors:
    """With each group's scores scaled, so that the draws hold it as often as the real plays do.

    Otherwise these listens would move the groups' shares by themselves, by 20 points on one real data set.
    """
    users, items, kinds = taste.user_factors, taste.item_factors, len(groups.names)
    sampled = np.sort(stream(seed, "taste").permutation(len(users))[:_CALIBRATED])
    members, step = (
        csr_matrix((np.ones(len(items)), (groups.codes, np.arange(len(items)))), (kinds, len(items))),
        _step(items),
    )

    def by_group(first: int) -> np.ndarray:
        return (members @ np.maximum(items @ users[sampled[first : first + step]].T, _LEAST) ** 2).T

    masses = np.vstack(list(in_order(by_group, range(0, len(sampled), step), threads)))
    wanted, scales = members @ popularity(plays) / plays.sum(), np.ones(kinds)
    for _ in range(100):  # proportional fitting
        drawn = (masses * scales / (masses * scales).sum(axis=1, keepdims=True)).mean(axis=0)
        scales = np.clip(scales * wanted / np.maximum(drawn, 1e-12), 1e-6, 1e6)
    return Factors(users, items * np.sqrt(scales, dtype=np.float32)[groups.codes, None])


def _step(items: np.ndarray) -> int:
    return max(1, _SCORES // len(items))


def organic_listens(taste: Factors, count: int, seed: int, round: int, threads: int | None) -> Listens:
    """Each is a random listener's, and of an item drawn by max(score, 0)^2. Repeats are allowed."""
    rng, (users, items) = stream(seed, "organic", round), (taste.user_factors, taste.item_factors)
    listeners = np.sort(rng.integers(0, len(users), count, np.int32))
    chances, drawn = rng.random(count), np.empty(count, np.int32)
    distinct, starts = np.unique(listeners, return_index=True)
    starts, step = np.append(starts, count), _step(items)

    def draw(first: int) -> None:
        _draw(users[distinct[first : first + step]] @ items.T, starts[first : first + step + 1], chances, drawn)

    list(in_order(draw, range(0, len(distinct), step), threads))
    return Listens(listeners, drawn)


@partial(kernel, fastmath={"reassoc", "nnan", "nsz"})
def _draw(scores: np.ndarray, starts: np.ndarray, chances: np.ndarray, drawn: np.ndarray) -> None:
    """Finds the run of items first, and then the item."""
    ends = np.empty(-(-scores.shape[1] // _RUN))
    for row in range(len(scores)):
        total = 0.0
        for run in range(len(ends)):
            run_scores, weight = scores[row, run * _RUN : (run + 1) * _RUN], np.float32(0)
            for place in range(len(run_scores)):
                weight += max(run_scores[place], _LEAST) ** 2
            ends[run] = total = total + float(weight)
        for listen in range(starts[row], starts[row + 1]):
            run = min(np.searchsorted(ends, chances[listen] * total, "right"), len(ends) - 1)
            left, item = chances[listen] * total - (ends[run - 1] if run else 0), run * _RUN
            while item + 1 < min((run + 1) * _RUN, scores.shape[1]):
                left -= max(scores[row, item], _LEAST) ** 2
                if left < 0:
                    break
                item += 1
            drawn[listen] = item
