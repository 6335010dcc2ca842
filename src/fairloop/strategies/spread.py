"""Fitting `spread`: the exposure of `target`, shared among more artists.

Each labelled artist gets an offset that is larger the less exposure the artist ends up with: the gradient of a
concave welfare (Do et al., 2021). The groups' offsets are then fitted on top, as for `target`, so the goal is met
just as exactly.

The artists' offsets are multiples of a unit: the offset that `target` needs. So they follow the scale of the scores,
and vanish where the goal is already met.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from fairloop.core.block import rank_weights
from fairloop.strategies.curve import Part
from fairloop.strategies.labelled import Context, Labelled, Lift
from fairloop.strategies.offered import Offered
from fairloop.strategies.rules import ArtistOffsets, Offsets
from fairloop.strategies.target import fit_target

STRENGTH = 0.3
_STEPS = 8
_SLACK = 0.003  # of the exposure, while the shape is sought
# Picked once, on three real data sets, for the most breadth at a loss of accuracy.
_GAIN = 1.8
_FLOOR = 0.02  # of the group's mean exposure; it bounds the offset of an artist who has none, and rises with S
_OTHERS = 0.75  # just enough that the other groups keep their small artists


def fit_spread(
    offered: Offered, floors: Mapping[str, float], strength: float, shape: ArtistOffsets | None = None
) -> Offsets:
    """With `shape`, only the unit and the groups' offsets are fitted."""
    names = tuple(floors)
    target = fit_target(offered.curve(names), floors)
    if not strength:
        return target
    lifted = [one for one in target.offsets if one.offset]
    unit = max(lifted, key=lambda one: floors[one.group]).offset if lifted else 0.0
    shape = shape or _shape(offered.sample, target, unit, floors, strength)
    rule = target.model_copy(update={"unit": unit, "shape": shape})
    if not unit:
        return rule
    return rule.model_copy(
        update={"offsets": fit_target(offered.curve(names, rule.lift(offered.context)), floors).offsets}
    )


class _Artists(NamedTuple):
    """The artists who are among the sample's labelled candidates."""

    rows: np.ndarray  # in the catalogue
    classes: np.ndarray
    of_items: np.ndarray  # each item's place among these; for any other item, len(rows) plus its class

    @classmethod
    def of(cls, sample: Offered, names: tuple[str, ...]) -> "_Artists":
        context, offered = sample.context, np.zeros(len(sample.context.item_codes), bool)
        for labelled in (part.only_best(names) for part in sample.labelled):
            lists, places = np.nonzero(labelled.codes >= 0)
            offered[labelled.block.items[lists, labelled.columns[lists, places]]] = True
        artists, classes = context.catalogue.first_artists, context.classes(names)[context.groups.codes]
        items = np.flatnonzero(offered & (artists >= 0))
        rows, firsts = np.unique(artists[items], return_index=True)
        places = np.full(len(context.catalogue.artists.ids) + 1, -1)
        places[rows] = np.arange(len(rows))
        return cls(rows, classes[items[firsts]], np.where(places[artists] < 0, len(rows) + classes, places[artists]))


def _shape(
    sample: Offered, target: Offsets, unit: float, floors: Mapping[str, float], strength: float
) -> ArtistOffsets:
    """Start from the lists of `target`, and average the exposure over the steps; whole steps would swing for ever."""
    names, context = tuple(floors), sample.context
    artists = _Artists.of(sample, names)
    lifted = np.array([bool(one.offset) or not unit for one in target.offsets] + [False])

    def exposure_under(offsets: np.ndarray) -> np.ndarray:
        lift = Lift(offsets[artists.of_items], unit)
        parts = [part.lifted(lift, sample.by_score, names, sample.shown) for part in sample.labelled]
        contenders = (Part.of(part, names, sample.shown, sample.lists.widest, sample.by_score) for part in parts)
        return _exposure(parts, fit_target(sample.curve_of(names, contenders), floors, _SLACK), artists, context)

    def breadth(exposure: np.ndarray) -> float:
        return float(entr(exposure[lifted[artists.classes]] / (exposure[lifted[artists.classes]].sum() or 1)).sum())

    exposure = first = last = _exposure(sample.labelled, target, artists, context)
    offsets = _offsets(exposure, artists.classes, lifted, strength)
    for step in range(_STEPS if unit else 0):
        offsets = _offsets(exposure, artists.classes, lifted, strength)
        last = exposure_under(offsets)
        exposure = exposure + (last - exposure) * 2 / (step + 3)
    # Where all lists are alike, they all turn to the same few artists at once, and less is more.
    for part in *[0.5] * 5, 0:
        if breadth(last) >= breadth(first):
            break
        last = exposure_under(offsets := offsets * part)
    offsets = offsets.round(5) + 0.0
    named = np.flatnonzero(exposure)
    ids = context.catalogue.artists.ids.ids.take(artists.rows[named]).to_pylist()
    return ArtistOffsets(
        strength=strength,
        artists=dict(zip(ids, offsets[named].tolist(), strict=True)),
        others=tuple(offsets[len(exposure) :].tolist()),
    )


def _exposure(parts: list[Labelled], rule: Offsets, artists: _Artists, context: Context) -> np.ndarray:
    """Each artist's summed w in the shown places."""
    exposure = np.zeros(len(artists.rows))
    for part in parts:
        items = np.take_along_axis(part.block.items, rule.reorder(part, context.shown)[0], 1)
        weights = rank_weights(items.shape[1]) * ((items >= 0) & context.groups.item_labelled[items])
        exposure += np.bincount(artists.of_items[items].ravel(), weights.ravel(), len(exposure))[: len(exposure)]
    return exposure


def _offsets(exposure: np.ndarray, classes: np.ndarray, lifted: np.ndarray, strength: float) -> np.ndarray:
    """For each artist, and then for an artist of each class who has no exposure.

    Those of a lifted class are at most 0 and the others' at least 0, so that a group's own offset starts from too
    little exposure, and can stop at just enough.
    """
    kinds = len(lifted)
    means = np.bincount(classes, exposure, kinds) / np.maximum(1, np.bincount(classes, minlength=kinds))
    relative = np.append(exposure / np.where(means, means, 1)[classes], np.zeros(kinds))
    weights = _GAIN * (relative + max(_FLOOR, _FLOOR ** (STRENGTH / strength))) ** -strength
    return np.where(np.append(lifted[classes], lifted), weights - weights.max(), _OTHERS * strength * weights)
