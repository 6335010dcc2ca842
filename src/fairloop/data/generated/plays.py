"""Generated listening data, for the demo, the tests and the benchmarks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from fairloop.core.errors import FairloopError
from fairloop.core.system.streams import stream

# Listeners, items and distinct pairs after the 2021 paper's filter; pairs are inferred from its tables.
PAPER_SIZES = {
    "360k": (220_444, 12_900, 4_400_000),
    "1b-artists": (112_291, 33_325, 18_000_000),
    "1b-tracks": (112_291, 465_064, 50_000_000),
}
GENDER_SHARES = {"female": 0.23, "non-binary": 0.02, "male": 0.75}  # among the labelled artists
_SOURCES = (0.55, 0.25, 0.2)  # of a listener's items: their first taste, their second, the whole catalogue
# Of the log of a listener's own odds of playing a woman. Listeners' shares of women then spread by about 0.24 beyond
# chance; in two real data sets they do by 0.20 and 0.29.
_LEANING = -0.5, 2.1


@dataclass(frozen=True, eq=False)
class Generated:
    plays: csr_matrix  # listeners by items
    genders: np.ndarray  # one text an item; "" is unlabelled

    def plays_table(self) -> pa.Table:
        pairs = self.plays.tocoo()
        return pa.table({"user": pairs.row, "item": pairs.col, "plays": pairs.data.astype(np.int64)})

    def labels_table(self) -> pa.Table:
        items = range(len(self.genders))
        return pa.table({"item": items, "name": [f"Artist {i}" for i in items], "gender": self.genders})


def generate(listeners: int, items: int, pairs: int, unlabelled: float = 0.2, seed: int = 0) -> Generated:
    """Exactly `pairs` pairs, from listeners with two tastes each; popularity and counts have long tails."""
    if not listeners <= pairs <= listeners * items // 4:
        raise FairloopError("Ask for at least one pair a listener, and at most a quarter of all possible.")
    rng = stream(seed, "generate")
    tastes = max(1, round(items**0.5 / 2))
    taste_of = rng.permutation(items) % tastes
    popularity = (rng.permutation(items) + 10.0) ** -0.9
    genders = _draw_genders(rng, taste_of, unlabelled)
    keys = _draw_pairs(rng, listeners, pairs, taste_of, popularity, genders)
    indices = (keys % items).astype(np.int32)
    indptr = np.searchsorted(keys, np.arange(listeners + 1) * items)
    typical = 1.5 + 0.15 * np.log(popularity / popularity.min())
    counts = np.ceil(np.exp(typical[indices] + 1.2 * rng.standard_normal(pairs)))
    plays = csr_matrix((counts, indices, indptr), shape=(listeners, items))
    return Generated(plays, genders)


def _draw_pairs(
    rng: np.random.Generator,
    listeners: int,
    pairs: int,
    taste_of: np.ndarray,
    popularity: np.ndarray,
    genders: np.ndarray,
) -> np.ndarray:
    """Sorted, distinct values of listener * items + item."""
    items, tastes = len(taste_of), taste_of.max() + 1
    shelves = [*(np.flatnonzero(taste_of == taste) for taste in range(tastes)), np.arange(items)]
    weight = np.bincount(taste_of, popularity)
    first, second = rng.choice(tastes, (2, listeners), p=weight / weight.sum())
    activity = rng.lognormal(0, 0.6, listeners)
    activity /= activity.sum()
    leanings = rng.lognormal(*_LEANING, listeners)
    keys = np.empty(0, np.int64)
    while len(keys) < pairs:  # a listener draws some items twice, so the first pass falls short
        wanted = activity * (1.6 * (pairs - len(keys)) + pairs / 20)
        drawn = [keys]
        for shelf_of, part in zip((first, second, np.full(listeners, tastes)), _SOURCES, strict=True):
            for number, shelf in enumerate(shelves):
                fans = np.flatnonzero(shelf_of == number)
                for shelf_part, shares in _by_leaning(shelf, leanings[fans], popularity, genders):
                    users = np.repeat(fans, rng.poisson(wanted[fans] * part * shares))
                    times = rng.multinomial(len(users), popularity[shelf_part] / popularity[shelf_part].sum())
                    drawn.append(users * items + rng.permutation(np.repeat(shelf_part, times)))
        keys = np.concatenate(drawn)
        keys.sort()
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
    return np.delete(keys, rng.choice(len(keys), len(keys) - pairs, replace=False))


def _by_leaning(
    shelf: np.ndarray, leanings: np.ndarray, popularity: np.ndarray, genders: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """A shelf's women, its other labelled artists and its unlabelled, with each fan's share of draws from them."""
    parts = [
        shelf[members]
        for members in (genders[shelf] == "female", ~np.isin(genders[shelf], ("female", "")), genders[shelf] == "")
    ]
    women, others, unlabelled = (popularity[part].sum() / popularity[shelf].sum() for part in parts)
    hers = women * leanings / np.maximum(women * leanings + others, 1e-12)
    shares = (women + others) * hers, (women + others) * (1 - hers), np.full(len(leanings), unlabelled)
    return [(part, fan_shares) for part, fan_shares in zip(parts, shares, strict=True) if len(part)]


def _draw_genders(rng: np.random.Generator, taste_of: np.ndarray, unlabelled: float) -> np.ndarray:
    """Women are commoner in some tastes than in others, so that listeners differ in what they hear."""
    items = len(taste_of)
    labelled = rng.permutation(items)[round(unlabelled * items) :]
    leaning = rng.normal(0, 0.7, taste_of.max() + 1)[taste_of[labelled]] + rng.standard_normal(len(labelled))
    edges = np.round(np.cumsum(list(GENDER_SHARES.values())) * len(labelled)).astype(int)
    genders = np.full(items, "", "U10")
    genders[labelled[np.argsort(leaning)]] = np.repeat(list(GENDER_SHARES), np.diff(edges, prepend=0))
    return genders
