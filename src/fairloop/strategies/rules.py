"""Re-ranking rules: what a fitted strategy does to a list, and what a saved policy holds."""

import hashlib
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED
from fairloop.core.options import Options
from fairloop.strategies import queues
from fairloop.strategies.labelled import Context, Labelled, Lift, counting


class Choice(NamedTuple):
    chosen: np.ndarray  # for each labelled place, the labelled candidate that fills it
    met: np.ndarray | None = None  # how many labelled places were filled before the candidates ran short
    among: Labelled | None = None  # the candidates that `chosen` counts, where they are not all


class Rule(Options):
    def lifts(self) -> tuple[str, ...]:
        """The groups whose best candidates it may bring in from below the list."""
        return (PROMOTED,)

    def choose(self, labelled: Labelled, length: int) -> Choice:
        raise NotImplementedError

    def reorder(self, labelled: Labelled, length: int) -> tuple[np.ndarray, np.ndarray | None]:
        """For each of the first `length` places, the column of the candidate that goes there; and `Choice.met`."""
        chosen, met, among = self.choose(labelled, length)
        return (among or labelled).put_back(chosen, length), met


class Keep(Rule):
    kind: Literal["none"] = "none"

    def lifts(self) -> tuple[str, ...]:
        return ()

    def choose(self, labelled: Labelled, length: int) -> Choice:
        return Choice(np.tile(counting(min(length, labelled.codes.shape[1])), (len(labelled.codes), 1)))


class Shift(Rule):
    """Add `places` to the place of each item that is not promoted, and sort stably (Ferraro et al., 2021)."""

    kind: Literal["shift"] = "shift"
    places: float = Field(ge=0)

    def lifts(self) -> tuple[str, ...]:
        return ()

    def choose(self, labelled: Labelled, length: int) -> Choice:
        return Choice(labelled.contenders((PROMOTED,), length, "place").chosen(np.array([[self.places, 0.0]])))


class Balanced(Rule):
    """Promoted and other items alternate, promoted first (Bauer and Ferraro, 2023)."""

    kind: Literal["balanced"] = "balanced"

    def choose(self, labelled: Labelled, length: int) -> Choice:
        places = counting(labelled.codes.shape[1])[0]
        turns = np.stack([places // 2 + 1, (places + 1) // 2])[None].astype(np.int64)
        return _with_minimums(labelled, length, (PROMOTED,), turns)


class Offset(Options):
    group: str
    offset: float = Field(ge=0)
    fraction: float = Field(1.0, ge=0, le=1)
    """The listeners whose hash is below this get `offset`."""
    otherwise: float = Field(0.0, ge=0)
    """The offset of the others: just too little to win the tie that `offset` wins."""


class ArtistOffsets(Options):
    """The shape of `spread`: an offset for each artist, in multiples of the rule's `unit`."""

    strength: float = Field(gt=0)
    artists: dict[str, float]
    others: tuple[float, ...]
    """For an artist who is not named: by the rule's groups, and last for all other labelled ones."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def by_item(self, context: Context, names: tuple[str, ...]) -> np.ndarray:
        if (key := (self.digest, repr(names))) not in context.item_offsets:
            catalogue = context.catalogue
            rows = catalogue.artists.ids.index(pa.array(list(self.artists), pa.string()))
            known = np.full(len(catalogue.artists.ids) + 1, np.nan)  # the last is for no artist
            known[rows[rows >= 0]] = np.array(list(self.artists.values()))[rows >= 0]
            own, others = known[catalogue.first_artists], np.array(self.others)[context.classes(names)]
            context.item_offsets[key] = np.where(np.isnan(own), others[catalogue.groups.codes], own)
        return context.item_offsets[key]


class Offsets(Rule):
    """Sort by score, plus any offset of the artist, plus that of the group."""

    kind: Literal["offsets"] = "offsets"
    offsets: tuple[Offset, ...] = Field(min_length=1)
    by_score: bool
    """False where the offsets are added to rank weights."""
    seed: int
    unit: float = Field(0.0, ge=0)
    shape: ArtistOffsets | None = None

    @model_validator(mode="after")
    def _a_default_for_each_class(self) -> "Offsets":
        if self.shape and len(self.shape.others) != len(self.offsets) + 1:
            raise ValueError("shape.others needs one number for each group, and one more")
        return self

    def lifts(self) -> tuple[str, ...]:
        return tuple(offset.group for offset in self.offsets)

    def lift(self, context: Context) -> Lift | None:
        return Lift(self.shape.by_item(context, self.lifts()), self.unit) if self.shape and self.unit else None

    def check_scores(self, scored: bool) -> None:
        if self.by_score and not scored:
            raise FairloopError(
                "The policy was fitted on scores, and these lists have none that follow their order. "
                "Give scores, or fit again."
            )

    def by_list(self, lists: int, hashes: Callable[[str], np.ndarray]) -> np.ndarray:
        """Each class's offset, in one row where no list differs. `hashes` gives the listeners' for a group."""
        offsets = np.array([[*(one.offset for one in self.offsets), 0.0]])
        for kind, one in enumerate(self.offsets):
            if one.fraction < 1:
                offsets = offsets if len(offsets) == lists else np.repeat(offsets, lists, 0)
                offsets[hashes(one.group) >= one.fraction, kind] = one.otherwise
        return offsets

    def choose(self, labelled: Labelled, length: int) -> Choice:
        self.check_scores(labelled.block.scores is not None)
        names = self.lifts()
        if lift := self.lift(labelled.context):
            labelled = labelled.lifted(lift, self.by_score, names, length)
        offsets = self.by_list(len(labelled.counts), lambda group: labelled.hashes(self.seed, group))
        contenders = labelled.contenders(names, length, "score" if self.by_score else "rank")
        return Choice(contenders.chosen(offsets), among=labelled)


def _with_minimums(labelled: Labelled, length: int, names: tuple[str, ...], minimums: np.ndarray) -> Choice:
    (lists, width), places = labelled.codes.shape, labelled.places(length)
    chosen, met = np.empty((lists, min(length, width)), np.int32), np.empty(lists, np.int32)
    if len(names) == 1:
        queued, classes = labelled.queues(names, length, width), labelled.context.classes(names)
        queues.meet_minimums_of_two(*queued, places, labelled.codes, classes, minimums, chosen)
    else:  # several groups look ahead, to the end of the list
        queued = labelled.queues(names, labelled.block.length, width)
        queues.meet_minimums(*queued, places, labelled.places(labelled.block.length), minimums, chosen)
    queues.places_met(queued.ends, places, minimums, met)
    return Choice(chosen, met)


class Minimums(Rule):
    """The first r labelled places hold at least `minimums[r - 1]` promoted items; the last entry holds on."""

    kind: Literal["minimums"] = "minimums"
    minimums: tuple[int, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _rise_by_one_at_most(self) -> "Minimums":
        if not set(np.diff([0, *self.minimums])) <= {0, 1}:
            raise ValueError("minimums must start at 0 or 1 and rise by 1 at most")
        return self

    def choose(self, labelled: Labelled, length: int) -> Choice:
        table = np.array(self.minimums).take(counting(labelled.codes.shape[1])[None], mode="clip")
        return _with_minimums(labelled, length, (PROMOTED,), table)


class Quota(Rule):
    """Every prefix of r labelled places holds floor(share * r) of a group (Geyik et al., 2019)."""

    kind: Literal["quota"] = "quota"
    shares: dict[str, Fraction] = Field(min_length=1)

    @model_validator(mode="after")
    def _fit_in_one(self) -> "Quota":
        if min(self.shares.values()) < 0 or sum(self.shares.values()) > 1:
            raise ValueError("shares must not be negative, nor add up to more than 1")
        return self

    def lifts(self) -> tuple[str, ...]:
        return tuple(self.shares)

    def choose(self, labelled: Labelled, length: int) -> Choice:
        ratios = tuple(share.as_integer_ratio() for share in self.shares.values())
        return _with_minimums(labelled, length, self.lifts(), _floors(ratios, labelled.codes.shape[1]))


@lru_cache(maxsize=256)
def _floors(ratios: tuple[tuple[int, int], ...], width: int) -> np.ndarray:
    return np.array([[[top * r // bottom for r in range(1, width + 1)] for top, bottom in ratios]])


class Calibrated(Rule):
    """A quota of each listener's own promoted share of labelled history (after Steck, 2018)."""

    kind: Literal["calibrated"] = "calibrated"

    def choose(self, labelled: Labelled, length: int) -> Choice:
        history, groups = labelled.block.history, labelled.context.groups
        if history is None:
            raise FairloopError("calibrated needs the listeners' history. Give their plays.")
        promoted, known = (
            np.diff(np.append(0, np.cumsum(flags[history.indices]))[history.indptr])[:, None, None]
            for flags in (groups.item_promoted, groups.item_labelled)
        )
        prefixes = np.arange(1.0, min(length, labelled.codes.shape[1]) + 1)
        floors = (promoted * prefixes / np.maximum(1, known)).astype(np.int64)  # whole quotients are exact
        return _with_minimums(labelled, length, (PROMOTED,), floors)


SavedRule = Annotated[Keep | Shift | Balanced | Offsets | Minimums | Quota | Calibrated, Field(discriminator="kind")]
