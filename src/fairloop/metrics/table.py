"""The metrics over listeners. Each gives a top and a bottom for every listener; its value is their totals' ratio."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairloop.metrics.facts import ALL_COLUMN, LABELLED_COLUMN, PROMOTED_COLUMN, Facts, inverse
from fairloop.metrics.moments import Estimator, ratio, relative_difference

Values = tuple[np.ndarray, ...]


def _all(values: np.ndarray) -> np.ndarray:
    return values[:, ALL_COLUMN, None]


def _flag(values: np.ndarray) -> np.ndarray:
    return (values > 0).astype(float)


def precision(f: Facts) -> Values:
    """Hits / k. By group it counts that group's hits, so the groups add up to `all`."""
    return f.hits / f.gauge.k, _flag(_all(f.of.held))


def group_precision(f: Facts) -> Values:
    """A group's hits / k, over the listeners who hold out one of its items (the 2021 paper's code)."""
    return f.hits / f.gauge.k, _flag(f.of.held)


def ndcg(f: Facts) -> Values:
    """Summed w of the hits / that of min(k, held-out) hits at the top (Järvelin and Kekäläinen, 2002)."""
    return f.gain * f.of.ideal, _flag(f.of.held)


def mean_average_precision(f: Facts) -> Values:
    """The sum of the precision at each hit / min(k, held-out)."""
    return f.precisions * inverse(np.minimum(_all(f.of.held), f.gauge.k)), _flag(_all(f.of.held))


def recall(f: Facts) -> Values:
    return _all(f.hits) * inverse(_all(f.of.held)), _flag(_all(f.of.held))


def score_loss(f: Facts) -> Values:
    """The mean share of a list's summed w * (score - its lowest score) that the strategy gave up."""
    return f.given_up, f.of.listed


def exposure(f: Facts) -> Values:
    """The group's summed w / that of the labelled items, pooled over listeners."""
    return f.weight, f.weight[:, f.gauge.bases]


def exposure_gap(f: Facts) -> Values:
    """`exposure`, minus what it would be if each list's labelled w were divided as that listener's history is."""
    heard, has_history = f.shares(f.of.history)
    labelled = f.weight[:, f.gauge.bases] * has_history
    return f.weight * has_history - heard * labelled, labelled


def first_position(f: Facts) -> Values:
    """The place of the group's first item, from 0; k + 1 if there is none (Ferraro et al., 2021)."""
    return f.first * f.of.listed, f.of.listed


def _hellinger(f: Facts, counts: np.ndarray) -> Values:
    """sqrt(sum((sqrt(p) - sqrt(q))^2) / 2), over the labelled groups."""
    labelled = np.flatnonzero(f.gauge.groups.labelled)
    (p, has_p), (q, has_q) = f.share, f.shares(counts)
    defined = has_p[:, LABELLED_COLUMN, None] * has_q[:, LABELLED_COLUMN, None]
    squares = (np.sqrt(p[:, labelled]) - np.sqrt(q[:, labelled])) ** 2
    return np.sqrt(squares.sum(axis=1, keepdims=True) / 2) * defined, defined


def awrf(f: Facts) -> Values:
    """1 - the Jensen-Shannon divergence of the w-weighted promoted share from one half, in bits."""
    labelled = f.weight[:, LABELLED_COLUMN, None]
    share = f.weight[:, PROMOTED_COLUMN, None] * inverse(labelled)

    def entropy(p: np.ndarray) -> np.ndarray:
        return -p * np.log2(np.maximum(p, 1e-300)) - (1 - p) * np.log2(np.maximum(1 - p, 1e-300))

    return (1 - entropy((share + 0.5) / 2) + (entropy(share) + 1) / 2) * _flag(labelled), _flag(labelled)


def discovered(f: Facts) -> Values:
    """The share of a listener's held-out items that they have heard in the simulation."""
    assert f.of.found is not None
    return f.of.found.getnnz(axis=1) * inverse(_all(f.of.test)), _flag(_all(f.of.test))


@dataclass(frozen=True)
class Metric:
    values: Callable[[Facts], Values]
    about: str  # in a line, for the report
    groups: str = "all"  # "all", "each" or "both"
    needs: tuple[str, ...] = ()  # of the block
    has_k: bool = True
    bounds: tuple[float, float] = (0, 1)
    estimator: Estimator = ratio


_TEST, _HISTORY, _LOOP = ("held_out",), ("history",), ("heard",)
_POSITIVE = (0, np.inf)

METRICS = {
    "precision": Metric(precision, "The share of listed items that the listener had held out.", "both", _TEST),
    "group_precision": Metric(
        group_precision, "Precision for a group, over listeners who hold out one of its items.", "each", _TEST
    ),
    "ndcg": Metric(ndcg, "How near the top the held-out items are listed; 1 is perfect.", "both", _TEST),
    "map": Metric(mean_average_precision, "The mean precision at each held-out item found.", "all", _TEST),
    "recall": Metric(recall, "The share of held-out items that were listed.", "all", _TEST),
    "score_loss": Metric(
        score_loss, "The share of a list's rank-weighted score, above its lowest, that the strategy gave up."
    ),
    "share": Metric(
        lambda f: f.share, "The group's share of the labelled items in a list, whatever their rank.", "each"
    ),
    "exposure": Metric(
        exposure, "The group's share of the attention that labelled items get; higher places count more.", "each"
    ),
    "exposure_of_all": Metric(
        lambda f: (f.weight, _all(f.weight)), "The group's share of all attention, unlabelled items included.", "each"
    ),
    "exposure_gap": Metric(
        exposure_gap,
        "The group's exposure, minus what it would be if each list followed its listener's history.",
        "each",
        _HISTORY,
        bounds=(-1, 1),
    ),
    "first_position": Metric(
        first_position, "The place of the group's first item, from 0; k + 1 if there is none.", "each", bounds=_POSITIVE
    ),
    "absent": Metric(
        lambda f: ((f.count == 0) * f.of.listed, f.of.listed), "The share of lists without the group.", "each"
    ),
    "history_share": Metric(
        lambda f: f.shares(f.of.history),
        "The group's share of the labelled items that a listener has played.",
        "each",
        _HISTORY,
        False,
    ),
    "test_share": Metric(
        lambda f: f.shares(f.of.test),
        "The group's share of a listener's labelled held-out items.",
        "each",
        _TEST,
        False,
    ),
    "hellinger": Metric(
        lambda f: _hellinger(f, f.of.history),
        "How far a list's mix of groups is from the listener's history; 0 is the same.",
        "all",
        _HISTORY,
    ),
    "hellinger_test": Metric(
        lambda f: _hellinger(f, f.of.test), "How far a list's mix of groups is from the held-out items.", "all", _TEST
    ),
    "bias_disparity": Metric(
        lambda f: (*f.share, *f.shares(f.of.history)),
        "How much larger the group's share of the lists is than its share of the history.",
        "each",
        _HISTORY,
        bounds=(-1, np.inf),
        estimator=relative_difference,
    ),
    "awrf": Metric(awrf, "How near each list is to giving the promoted groups half; 1 is exactly half."),
    "popularity": Metric(
        lambda f: (f.plays * inverse(f.count), _flag(f.count)),
        "The mean training plays of the listed items.",
        "both",
        _HISTORY,
        bounds=_POSITIVE,
    ),
    "changed": Metric(lambda f: (f.changed, f.of.listed), "The share of lists that the strategy altered."),
    "moved": Metric(
        lambda f: (f.moved, f.of.listed), "How many items the strategy brought into a list.", bounds=_POSITIVE
    ),
    "listened_share": Metric(
        lambda f: (f.of.listened, f.of.listened[:, f.gauge.bases]),
        "The group's share of all labelled plays so far, simulated ones included.",
        "each",
        _LOOP,
        False,
    ),
    "repeated": Metric(
        lambda f: (f.repeated * inverse(_all(f.count)), f.of.listed),
        "The share of a list already heard in the simulation.",
        "all",
        _LOOP,
    ),
    "discovered": Metric(
        discovered, "The share of held-out items heard so far in the simulation.", "all", (*_LOOP, *_TEST), False
    ),
}
OVER_ITEMS = {
    "coverage": "How many different items are in anybody's list.",
    "artist_coverage": "How many different artists are in anybody's list.",
    "gini": "How unevenly the items are listed; 1 is all on one item.",
}
