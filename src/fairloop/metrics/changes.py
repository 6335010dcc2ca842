"""What a strategy changed against `none`: for the listeners, in pairs, and for the artists."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fairloop.core.dataset import Catalogue
from fairloop.metrics.definitions import METRICS
from fairloop.metrics.moments import Moments, difference, ratio, relative_difference
from fairloop.metrics.tally import Tally

_NAMED = 20  # artists who gain, and as many who lose
_POINTS = 50  # on a concentration curve


def _plain(value: Any) -> float | None:
    return float(value) + 0.0 if np.isfinite(value) else None


def changes(own: Mapping[str, np.ndarray], none: Mapping[str, np.ndarray], shown: int) -> Iterator[dict[str, Any]]:
    """`worst_tenth` is the mean change of the tenth of listeners who lose most."""
    for name in own:
        metric, group = name.split("/")
        after, before = own[name].astype(float), none[name].astype(float)
        moments = Moments.of([*after, *before])
        change, half = moments.estimate(difference)
        if np.isnan(change):
            continue
        both = (after[1] != 0) & (before[1] != 0)
        each = after[0, both] / after[1, both] - before[0, both] / before[1, both]
        sign, tenth = -1 if metric == "score_loss" else 1, -(-len(each) // 10)
        worst = sign * np.sort(sign * each)[:tenth].mean() if tenth and metric != "exposure" else np.nan
        numbers = {
            "none": ratio(moments.totals[2:])[0],
            "value": ratio(moments.totals[:2])[0],
            "change": change,
            "low": change - half,
            "high": change + half,
            "relative": moments.estimate(relative_difference)[0],
            "worst_tenth": worst,
        }
        k = shown if METRICS[metric].has_k else None
        yield {"metric": metric, "k": k, "group": group} | {key: _plain(value) for key, value in numbers.items()}


def artist_exposure(item_exposure: np.ndarray, catalogue: Catalogue) -> np.ndarray:
    """Each artist's share of all exposure. The artists of a track share its exposure equally."""
    each = item_exposure / np.maximum(1, catalogue.credits.getnnz(axis=1))
    return catalogue.credits.T @ each / (item_exposure.sum() or 1)


def movers(after: np.ndarray, before: np.ndarray, catalogue: Catalogue) -> Iterator[dict[str, Any]]:
    """The artists who gain and lose most. `part` is their share of all that was gained, or lost."""
    change, artists = np.round(after - before, 12), catalogue.artists
    for sign in 1, -1:
        moved = np.maximum(0, sign * change)
        for artist in np.argsort(-moved, kind="stable")[: min(_NAMED, np.count_nonzero(moved))]:
            yield {
                "artist": artists.ids.ids[artist].as_py(),
                "name": artists.names[artist].as_py(),
                "group": catalogue.groups.names[artists.codes[artist]],
                "none": float(before[artist]),
                "value": float(after[artist]),
                "change": float(change[artist]),
                "part": float(moved[artist] / moved.sum()),
            }


def by_place(tally: Tally) -> Iterator[dict[str, Any]]:
    """Each group's share of the items at each place, as `share` takes it."""
    gauge = tally.gauge
    counts = tally.places @ gauge.columns.T
    for place, row in enumerate(counts):
        for group, count, base in zip(gauge.names[:-1], row, row[gauge.bases], strict=False):
            if base:
                yield {"place": place + 1, "group": group, "share": float(count / base)}


def concentration(tally: Tally) -> Iterator[dict[str, Any]]:
    """For each group, the share of its exposure that its most exposed items hold."""
    groups = tally.gauge.groups
    for code, group in enumerate(groups.names):
        held = np.append(0, np.cumsum(-np.sort(-tally.exposure[groups.codes == code])))
        items = len(held) - 1
        for top in np.unique(np.round(np.linspace(0, 1, _POINTS) ** 2 * items).astype(int)) if held[-1] else ():
            yield {"group": group, "items": float(top / items), "exposure": float(held[top] / held[-1])}
