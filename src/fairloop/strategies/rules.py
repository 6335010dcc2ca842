"""What every re-ranking rule is, and the rules of the papers, which count the places of labelled items."""

from fractions import Fraction
from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field, model_validator

from fairloop.core.config.options import Options
from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED
from fairloop.lookup import looked_up
from fairloop.strategies import queues
from fairloop.strategies.labelled import Labelled, counting
from fairloop.strategies.offsets.contenders import Contenders
from fairloop.strategies.reranking import Reordered, Reranking


class Rule(Options):
    """What a fitted strategy does to a list, and what a saved policy holds."""

    def lifts(self) -> tuple[str, ...]:
        """The groups whose best candidates it may bring in from below the list."""
        return (PROMOTED,)

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        """Fill the first `length` places."""
        raise NotImplementedError


class Keep(Rule):
    kind: Literal["none"] = "none"

    def lifts(self) -> tuple[str, ...]:
        return ()

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        return Reordered(np.tile(counting(lists.places(length)), (len(lists.block.items), 1)))


class Shift(Rule):
    """Add `places` to the place of each item that is not promoted, and sort stably (Ferraro et al., 2021)."""

    kind: Literal["shift"] = "shift"
    places: float = Field(ge=0)

    def lifts(self) -> tuple[str, ...]:
        return ()

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        block = lists.block

        def line_up() -> Contenders:
            classes = looked_up(lists.context.item_classes((PROMOTED,)), block.items[:, : block.length])
            among_labelled = np.cumsum(classes >= 0, axis=1, dtype=np.int32).astype(np.float32)
            return Contenders.of(classes, -among_labelled, 2, lists.places(length), block.length, falling=True)

        contenders = lists.shared(("shift", length), line_up)
        return Reordered(
            contenders.placed(np.array([[self.places, 0.0]]), np.zeros(len(block.items), np.int32)).columns
        )


class Balanced(Rule):
    """Promoted and other items alternate, promoted first (Bauer and Ferraro, 2023)."""

    kind: Literal["balanced"] = "balanced"

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        labelled = lists.labelled
        places = counting(labelled.codes.shape[1])[0]
        turns = np.stack([places // 2 + 1, (places + 1) // 2])[None].astype(np.int64)
        return _with_minimums(labelled, length, (PROMOTED,), turns)


def _with_minimums(labelled: Labelled, length: int, names: tuple[str, ...], minimums: np.ndarray) -> Reordered:
    (lists, width), places = labelled.codes.shape, labelled.places(length)
    chosen, met = np.empty((lists, min(length, width)), np.int32), np.empty(lists, np.int32)
    horizon = length if len(names) == 1 else labelled.block.length  # several groups look ahead, to the end of the list
    queued = labelled.queues(names, horizon)
    queues.meet_minimums(*queued, places, labelled.places(horizon), minimums, chosen)
    queues.places_met(queued.ends, places, minimums, met)
    short = np.count_nonzero(met < labelled.places(min(length, labelled.context.shown)))
    return Reordered(labelled.put_back(chosen, length), int(short))


class Minimums(Rule):
    """The first r labelled places hold at least `minimums[r - 1]` promoted items; the last entry holds on."""

    kind: Literal["minimums"] = "minimums"
    minimums: tuple[int, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _rise_by_one_at_most(self) -> Minimums:
        if not set(np.diff([0, *self.minimums])) <= {0, 1}:
            raise ValueError("minimums must start at 0 or 1 and rise by 1 at most")
        return self

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        labelled = lists.labelled
        table = np.array(self.minimums).take(counting(labelled.codes.shape[1])[None], mode="clip")
        return _with_minimums(labelled, length, (PROMOTED,), table)


class Quota(Rule):
    """Every prefix of r labelled places holds floor(share * r) of a group (Geyik et al., 2019)."""

    kind: Literal["quota"] = "quota"
    shares: dict[str, Fraction] = Field(min_length=1)

    @model_validator(mode="after")
    def _fit_in_one(self) -> Quota:
        if min(self.shares.values()) < 0 or sum(self.shares.values()) > 1:
            raise ValueError("shares must not be negative, nor add up to more than 1")
        return self

    def lifts(self) -> tuple[str, ...]:
        return tuple(self.shares)

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        labelled = lists.labelled
        ratios = tuple(share.as_integer_ratio() for share in self.shares.values())
        return _with_minimums(labelled, length, self.lifts(), _floors(ratios, labelled.codes.shape[1]))


@lru_cache(maxsize=256)
def _floors(ratios: tuple[tuple[int, int], ...], width: int) -> np.ndarray:
    return np.array([[[top * r // bottom for r in range(1, width + 1)] for top, bottom in ratios]])


class Calibrated(Rule):
    """A quota of each listener's own promoted share of labelled history (after Steck, 2018)."""

    kind: Literal["calibrated"] = "calibrated"

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        labelled = lists.labelled
        history, groups = labelled.block.played, labelled.context.groups
        if history is None:
            raise FairloopError("calibrated needs the listeners' history. Give their plays.")
        listeners = labelled.block.index.listener_of_list
        promoted, known = (
            np.diff(np.append(0, np.cumsum(flags[history.indices]))[history.indptr])[listeners, None, None]
            for flags in (groups.item_promoted, groups.item_labelled)
        )
        prefixes = np.arange(1.0, min(length, labelled.codes.shape[1]) + 1)
        floors = (promoted * prefixes / np.maximum(1, known)).astype(np.int64)  # whole quotients are exact
        return _with_minimums(labelled, length, (PROMOTED,), floors)
