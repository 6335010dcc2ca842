"""Where the exposure goes: to which artists, at which places, and how evenly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairloop.core.dataset import Catalogue
from fairloop.metrics.tally import Tally

_NAMED = 20  # artists who gain, and as many who lose
_POINTS = 50  # on a concentration curve
_TO_LABEL = 100_000  # more than a day of MusicBrainz look-ups


class Mover(NamedTuple):
    artist: str
    name: str
    group: str
    none: float
    value: float
    change: float
    part: float  # of all that was gained, or lost


class Place(NamedTuple):
    place: int
    group: str
    share: float


class Concentration(NamedTuple):
    group: str
    items: float
    exposure: float


class ToLabel(NamedTuple):
    artist: str
    name: str
    mbid: str
    exposure_of_all: float
    cumulative: float
    plays: float


def artist_exposure(tally: Tally) -> np.ndarray:
    """Each artist's share of all exposure. The artists of a track share its exposure equally."""
    credits = tally.gauge.catalogue.credits
    return credits.T @ (tally.exposure() / np.maximum(1, credits.getnnz(axis=1))) / (tally.exposure().sum() or 1)


def artist_clicks(tally: Tally) -> np.ndarray:
    """Artists by a click model's fits: the clicks that each would get in a list, shared as their exposure is."""
    credits = tally.gauge.catalogue.credits
    return credits.T @ (tally.expected_of_items() / np.maximum(1, credits.getnnz(axis=1))[:, None])


def movers(after: np.ndarray, before: np.ndarray, catalogue: Catalogue) -> Iterator[Mover]:
    """The artists who gain and lose most."""
    change, artists = np.round(after - before, 12), catalogue.artists
    for sign in 1, -1:
        moved = np.maximum(0, sign * change)
        for artist in np.argsort(-moved, kind="stable")[: min(_NAMED, np.count_nonzero(moved))]:
            yield Mover(
                artists.ids.ids[artist].as_py(),
                artists.names[artist].as_py(),
                catalogue.groups.names[artists.codes[artist]],
                none=float(before[artist]),
                value=float(after[artist]),
                change=float(change[artist]),
                part=float(moved[artist] / moved.sum()),
            )


def by_place(tally: Tally) -> Iterator[Place]:
    """Each group's share of the items at each place, as `share` takes it."""
    gauge = tally.gauge
    counts = tally.places @ gauge.shares_of_labels.T
    for place, row in enumerate(counts[tally.reaching >= tally.least_listeners]):
        for group, count, base in zip(gauge.names[:-1], row, row[gauge.bases], strict=False):
            if base >= tally.least_listeners:
                yield Place(place + 1, group, float(count / base))


def concentration(tally: Tally) -> Iterator[Concentration]:
    """For each group, the share of its exposure that its most exposed items hold."""
    groups = tally.gauge.groups
    for code, group in enumerate(groups.names):
        held = np.append(0, np.cumsum(-np.sort(-tally.exposure()[groups.codes == code])))
        items = len(held) - 1
        for top in np.unique(np.round(np.linspace(0, 1, _POINTS) ** 2 * items).astype(int)) if held[-1] else ():
            yield Concentration(group, float(top / items), float(held[top] / held[-1]))


def to_label(exposure: np.ndarray, item_plays: np.ndarray | None, catalogue: Catalogue) -> list[ToLabel]:
    """The artists whose label is missing, by exposure, then by plays."""
    artists = catalogue.artists
    plays = np.zeros(len(exposure)) if item_plays is None else catalogue.credits.T @ item_plays
    order = np.lexsort((-plays, -exposure.round(15)))  # equal sums can differ by their rounding
    order = order[artists.missing[order]]
    covered = np.cumsum(exposure[order]) / (exposure[order].sum() or 1)
    order = order[:_TO_LABEL]
    return list(
        map(
            ToLabel,
            *artists.about(order),
            exposure[order].tolist(),
            covered.tolist(),
            plays[order].tolist(),
            strict=True,
        )
    )
