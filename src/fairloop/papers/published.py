"""Every number that the two papers publish, and where it is found in a run.

2021: Ferraro, Serra and Bauer, "Break the Loop", CHIIR 2021. 2023: Bauer and Ferraro, "Strategies for
Mitigating Artist Gender Bias in Music Recommendation".
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairloop.core.groups import ALL
from fairloop.report.facts.results import Results
from fairloop.runs.run import Run

LFM_1B, LFM_360K = "lfm-1b", "lastfm-360k"


class Figures:
    """A run's metrics as the papers take them: of the lists shown, averaged over the seeds."""

    def __init__(self, run: Run) -> None:
        self.data = run.record.data
        self._models = {model: Results(run, model) for model in run.record.models}

    def curve(
        self, metric: str, k: int, group: str = ALL, strategy: str = "none", model: str = "als", stage: str = "shown"
    ) -> pd.Series:
        """By round. It raises KeyError where the run did not measure this."""
        results = self._models[model]
        rows = results.rows(metric, group, min(k, results.deepest))
        curve = rows[(rows["strategy"] == strategy) & (rows["stage"] == stage)].groupby("round")["value"].mean()
        if curve.empty:
            raise KeyError(metric)
        return curve

    def mean(self, metric: str, k: int, group: str = ALL, strategy: str = "none", model: str = "als") -> float:
        return float(self.curve(metric, k, group, strategy, model).mean())

    def loss(self, metric: str, strategy: str) -> float:
        """In percent of the value with no strategy, at 10, over all rounds."""
        return 100 * (1 - self.mean(metric, 10, ALL, strategy) / (self.mean(metric, 10) or np.nan))

    def items(self, group: str) -> int:
        return round(sum(size.items for size in self.data.groups if size.name == group))


@dataclass(frozen=True)
class Number:
    where: str
    what: str
    layout: str
    theirs: str  # as printed
    ours: Callable[[Figures], float]


def _metric(
    metric: str, k: int, group: str = ALL, strategy: str = "none", model: str = "als", scale: int = 1
) -> Callable[[Figures], float]:
    return lambda figures: scale * figures.mean(metric, k, group, strategy, model)


_COLUMNS = {
    "first woman": ("first_position", 100, "female"),
    "first man": ("first_position", 100, "male"),
    "% women": ("share", 100, "female"),
    "Hellinger distance": ("hellinger_test", 100, ALL),
    "P@1": ("precision", 1, ALL),
    "P@10": ("precision", 10, ALL),
    "nDCG@100": ("ndcg", 100, ALL),
}
_BY_GENDER = {
    f"{title}, {group}": (metric, k, group)
    for title, metric, k in (("P@1", "group_precision", 1), ("P@10", "group_precision", 10), ("nDCG@100", "ndcg", 100))
    for group in ("female", "male")
}


def _table(where: str, layout: str, columns: dict[str, tuple[str, int, str]], **models: str) -> Iterator[Number]:
    for model, printed in models.items():
        for (title, spec), theirs in zip(columns.items(), printed.split(), strict=True):
            yield Number(
                where,
                f"{model}: {title}",
                layout,
                theirs,
                _metric(*spec, model=model, scale=100 if "%" in title else 1),
            )


def _sizes(layout: str, **printed: str) -> Iterator[Number]:
    sizes: dict[str, tuple[str, Callable[[Figures], float]]] = {
        "rows": ("rows in the file (rounded)", lambda f: f.data.read.rows),
        "read_users": ("listeners before the filter (rounded)", lambda f: f.data.read.users),
        "read_artists": ("artists before the filter (rounded)", lambda f: f.data.read.artists),
        "read_tracks": ("tracks before the filter (rounded)", lambda f: f.data.read.items),
        "labels": ("artists in the label file", lambda f: sum(f.data.read.labels.values())),
        "binary": (
            "artists labelled female or male",
            lambda f: f.data.read.labels["female"] + f.data.read.labels["male"],
        ),
        "women": ("women in the label file", lambda f: f.data.read.labels["female"]),
        "men": ("men in the label file", lambda f: f.data.read.labels["male"]),
        "users": ("listeners", lambda f: f.data.users),
        "artists": ("artists", lambda f: f.data.artists),
        "tracks": ("tracks", lambda f: f.data.items),
    }
    return (Number("Data", sizes[name][0], layout, theirs, sizes[name][1]) for name, theirs in printed.items())


_1B = {
    "rows": "1,000,000,000",
    "read_users": "120,000",
    "read_artists": "3,000,000",
    "binary": "64,745",
    "women": "15,055",
    "men": "49,690",
    "users": "112,291",
    "artists": "33,325",
}
_360K = {"labels": "46,469", "women": "10,535", "men": "35,922", "users": "220,444", "artists": "12,900"}
_LISTENED = _metric("test_share", 100, "female", scale=100)

ARTISTS_2021 = (
    *_sizes(LFM_1B, **_1B),
    *_sizes(LFM_360K, rows="17,000,000", read_users="359,000", read_artists="260,000", **_360K),
    *_table(
        "Table 1",
        LFM_1B,
        _COLUMNS,
        als="6.7717 0.6142 25.44 0.0988 0.4505 0.2997 0.3409",
        pop="0.1325 1.7299 32.44 0.1577 0.1033 0.0919 0.1118",
        random="3.3015 0.3046 23.30 0.1346 0.0010 0.0010 0.0019",
    ),
    *_table(
        "Table 1",
        LFM_360K,
        _COLUMNS,
        als="8.3165 0.7136 26.27 0.2102 0.1781 0.0863 0.2804",
        pop="0.9191 0.2713 29.31 0.2670 0.0247 0.0205 0.0978",
        random="3.3973 0.2951 22.77 0.2597 0.0003 0.0003 0.0025",
    ),
    Number("Section 5.1", "% women listened to", LFM_1B, "25.26", _LISTENED),
    *_table("Section 5.1", LFM_1B, {"artists in a top 10": ("coverage", 10, ALL)}, pop="336", als="15,194"),
)
TRACKS_2021 = (
    *_sizes(LFM_1B, **_1B, read_tracks="32,000,000", tracks="465,064"),
    *_table(
        "Table 2",
        LFM_1B,
        _COLUMNS,
        als="24.9162 4.6993 28.99 0.1374 0.4730 0.3237 0.2392",
        pop="0.8726 0.8239 66.66 0.3404 0.0509 0.0310 0.0239",
        random="3.6422 0.2819 21.72 0.1507 0.0002 0.0002 0.0002",
    ),
    *_table(
        "Table 3",
        LFM_1B,
        _BY_GENDER,
        als="0.1701 0.3176 0.2193 0.1142 0.1323 0.1802",
        pop="0.0200 0.0329 0.0261 0.0073 0.0317 0.0092",
        random="0.0001 0.0002 0.0001 0.0002 0.0001 0.0002",
    ),
    Number("Section 5.2", "% women listened to", LFM_1B, "25.33", _LISTENED),
    *_table(
        "Section 5.2",
        LFM_1B,
        {"women's tracks in a top 100": ("coverage", 100, "female")},
        pop="130",
        als="18,825",
        random="100,722",
    ),
)


def _loss(where: str, layout: str, strategy: str, theirs: str) -> Number:
    return Number(
        where, f"{strategy}: % of nDCG@10 lost", layout, theirs, lambda figures: figures.loss("ndcg", strategy)
    )


def points_added(figures: Figures, strategy: str) -> float:
    """To the women's share of the top 100 by the last round, over their share of listening."""
    return 100 * figures.curve("share", 100, "female", strategy).iloc[-1] - _LISTENED(figures)


LOOP_2021 = (
    *_sizes(LFM_1B, users="112,291", artists="33,325"),
    *(
        _loss("Section 5.3", LFM_1B, f"shift:{places}", theirs)
        for places, theirs in ((5, "2.2"), (7, "4.9"), (10, "6.7"), (20, "15.0"))
    ),
    Number(
        "Section 5.3",
        "shift:7: points added to the women's share (almost)",
        LFM_1B,
        "2.0",
        lambda f: points_added(f, "shift:7"),
    ),
    Number(
        "Section 5.3",
        "shift:20: points added to the women's share (more than)",
        LFM_1B,
        "6.0",
        lambda f: points_added(f, "shift:20"),
    ),
)
LOOP_2023 = (
    *_sizes(LFM_360K, **_360K),
    Number(
        "Data",
        "% women among the artists (about a third)",
        LFM_360K,
        "33.3",
        lambda f: 100 * f.items("female") / f.data.items,
    ),
    _loss("Section 3.1", LFM_360K, "move-first", "13.0"),
    *(
        Number(
            "Section 3.3", f"{strategy}: first {who}", LFM_360K, theirs, _metric("first_position", 100, group, strategy)
        )
        for who, group, printed in (
            ("woman", "female", {"move-first": "0.00", "balanced": "0.00"}),
            ("man", "male", {"none": "0.80", "balanced": "1.00", "move-first": "1.60", "combined": "1.60"}),
        )
        for strategy, theirs in printed.items()
    ),
    Number(
        "Section 3.4", "balanced: % women", LFM_360K, "50.0", _metric("share", 100, "female", "balanced", scale=100)
    ),
)
