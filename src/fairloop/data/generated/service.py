"""A generated music service whose truth is known, for the demo, the manual and the tests of the answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import svds

from fairloop.core.block import block_ranges
from fairloop.core.dataset import popularity
from fairloop.core.system.streams import stream
from fairloop.data.generated.plays import generate

# Each country's share of the listeners, and of the artists who come from no fan's country.
_COUNTRIES = {"US": (0.3, 0.45), "GB": (0.2, 0.2), "DE": (0.25, 0.15), "SE": (0.15, 0.12), "BR": (0.1, 0.08)}
_FROM_A_FAN = 0.5  # of the artists come from the country of one of their listeners, so that people play local music
_TASTES = 24  # dimensions
_FIRST_DAY = np.datetime64("2026-03-02")


class Surface(NamedTuple):
    """Where lists are shown. Each has a recommender of its own."""

    scale: float = 1.0  # of its scores
    tilt: float = 0.0  # how much it marks women down, against a usual spread of scores of 1
    decay: float = 0.8  # of a place's attention, from one place to the next


SURFACES = {"home": Surface(1, 0.1, 0.75), "radio": Surface(50, 0.6, 0.95)}


@dataclass(frozen=True, eq=False)
class GeneratedService:
    plays: pd.DataFrame  # user, item, plays
    truth: pd.DataFrame  # item, name, gender, members, country: of every artist
    labels: pd.DataFrame  # item, name, gender, country: with the genders that the service knows
    listeners: pd.DataFrame  # user, country
    candidates: pd.DataFrame  # user, surface, item, rank, score: what each surface's recommender offers
    surfaces: Mapping[str, Surface]
    _listener_tastes: np.ndarray
    _artist_tastes: np.ndarray

    def click_chance(self, lists: pd.DataFrame) -> np.ndarray:
        """For each row of user, surface, item and rank: its place's attention, times how well the artist suits."""
        users, items = (lists[name].to_numpy().astype(int) for name in ("user", "item"))
        taste = np.einsum("nf,nf->n", self._listener_tastes[users], self._artist_tastes[items])
        decay = lists["surface"].map({name: surface.decay for name, surface in self.surfaces.items()})
        return decay.to_numpy(float) ** (lists["rank"].to_numpy() - 1) * 0.4 / (1 + np.exp(2 - taste))

    def log(
        self, lists: int, arms: Mapping[str, pd.DataFrame] | None = None, shown: int = 10, seed: int = 0
    ) -> pd.DataFrame:
        """A week of lists as they were shown: user, request, date, surface, item, rank, clicked.

        `arms` gives the ranked lists of each arm of an online test, and each listener is in one. Without it the
        candidates are shown, with fresh noise in their scores for each request, so that items change places.
        """
        rng, offered = stream(seed, "log"), self.candidates
        users = rng.integers(0, len(self.listeners), lists)
        requests = pd.DataFrame(
            {"user": users, "request": range(lists), "date": _FIRST_DAY + rng.integers(0, 7, lists)}
        )
        requests["surface"] = rng.choice(list(self.surfaces), lists)
        if arms:
            requests["arm"] = rng.choice(list(arms), len(self.listeners))[users]
            offered = pd.concat(table.assign(arm=arm) for arm, table in arms.items()).astype({"user": int, "item": int})
            rows = requests.merge(offered.loc[offered["rank"] <= shown, ["user", "surface", "arm", "item", "rank"]])
        else:
            rows = requests.merge(offered[offered["rank"] <= 2 * shown])
            scale = rows["surface"].map({name: surface.scale for name, surface in self.surfaces.items()})
            rows["score"] += 0.3 * scale * rng.standard_normal(len(rows))
            rows["rank"] = rows.groupby("request")["score"].rank(method="first", ascending=False).astype(int)
        rows = rows[rows["rank"] <= shown].sort_values(["request", "rank"], ignore_index=True)
        return rows.assign(clicked=rng.random(len(rows)) < self.click_chance(rows))


def generate_service(
    listeners: int = 2000,
    artists: int = 3000,
    *,
    labelled: float = 0.8,
    odds_for_women: float = 1.0,
    bands: float = 0.1,
    surfaces: Mapping[str, Surface] = SURFACES,
    depth: int = 60,
    seed: int = 0,
) -> GeneratedService:
    """Listeners with their plays and countries, artists with true and known labels, and each surface's candidates.

    Args:
        listeners: How many; each has played about 40 artists.
        artists: How many.
        labelled: The share of the artists whose gender the service knows. It knows the famous more often.
        odds_for_women: The odds that a woman is labelled, over those of another artist who is as famous.
        bands: The share of the artists who are bands.
        surfaces: By name.
        depth: The candidates of a list.
        seed: The seed of every random draw.
    """
    data, rng = generate(listeners, artists, 40 * listeners, 0, seed), stream(seed, "service")
    listener_countries, artist_countries = _countries(data.plays, rng)
    truth = pd.DataFrame({"item": range(artists), "name": [f"Artist {item}" for item in range(artists)]})
    truth["gender"], truth["members"] = _with_bands(data.genders, bands, rng)
    truth["country"] = artist_countries
    women = (truth["gender"] == "female").to_numpy()
    # The artists with the highest draws are labelled, and the noise is that of a logistic model.
    draws = 0.5 * np.log1p(popularity(data.plays.sign())) + np.log(odds_for_women) * women + rng.logistic(size=artists)
    known = np.argsort(np.argsort(-draws)) < round(labelled * artists)
    labels = truth.drop(columns="members").assign(gender=truth["gender"].where(known, ""))
    tastes = _tastes(data.plays, rng)
    candidates = [
        _candidates(name, surface, tastes, data.plays, women, depth, rng) for name, surface in surfaces.items()
    ]
    return GeneratedService(
        data.plays_table().to_pandas(),
        truth,
        labels,
        pd.DataFrame({"user": range(listeners), "country": listener_countries}),
        pd.concat(candidates, ignore_index=True),
        surfaces,
        *tastes,
    )


def _countries(plays: csr_matrix, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Of the listeners, and of the artists."""
    of_listeners, of_artists = (
        rng.choice(list(_COUNTRIES), count, p=shares)
        for count, shares in zip(plays.shape, zip(*_COUNTRIES.values(), strict=True), strict=True)
    )
    pairs = plays.tocoo()
    order = rng.permutation(pairs.nnz)
    played, firsts = np.unique(pairs.col[order], return_index=True)
    local = rng.random(len(played)) < _FROM_A_FAN
    of_artists[played[local]] = of_listeners[pairs.row[order[firsts[local]]]]
    return of_listeners, of_artists


def _with_bands(genders: np.ndarray, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each artist's gender or `band`, and a band's members. As in real bands, most members are men."""
    is_band, sizes = rng.random(len(genders)) < share, rng.integers(2, 6, len(genders))
    women = rng.binomial(sizes, np.where(genders == "female", 0.4, 0.03))
    members = [f"female={count};male={size - count}" for count, size in zip(women, sizes, strict=True)]
    return np.where(is_band, "band", genders), np.where(is_band, members, "")


def _tastes(plays: csr_matrix, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Vectors for the listeners and the artists, whose products have a spread of about 1 among a listener's best."""
    played = plays.sign().multiply((1 + popularity(plays.sign())) ** -0.25).tocsr()
    left, values, right = svds(played, min(_TASTES, min(played.shape) - 1), v0=rng.random(min(played.shape)))
    listeners, artists = left * values, right.T
    listeners /= np.maximum(np.linalg.norm(listeners, axis=1, keepdims=True), 1e-12)
    best = np.sort(listeners[:200] @ artists.T, axis=1)[:, -100:]
    return listeners, artists / best.std(axis=1).mean()


def _candidates(
    name: str,
    surface: Surface,
    tastes: tuple[np.ndarray, np.ndarray],
    plays: csr_matrix,
    women: np.ndarray,
    depth: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    blocks = []
    for rows in block_ranges(plays.shape[0]):
        scores = tastes[0][rows] @ tastes[1].T - surface.tilt * women
        scores += 0.3 * rng.standard_normal(scores.shape, np.float32)
        scores[plays[rows.start : rows.stop].nonzero()] = -np.inf
        items = np.argpartition(-scores, depth, axis=1)[:, :depth]
        items = np.take_along_axis(items, np.argsort(-np.take_along_axis(scores, items, 1), axis=1), 1)
        columns = {
            "user": np.repeat(rows, depth),
            "surface": name,
            "item": items.ravel(),
            "rank": np.tile(np.arange(1, depth + 1), len(rows)),
            "score": (surface.scale * np.take_along_axis(scores, items, 1)).round(6).ravel(),
        }
        blocks.append(pd.DataFrame(columns))
    return pd.concat(blocks)
