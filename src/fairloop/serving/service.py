"""A saved policy inside a service: one list at a time, from any thread."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from fairloop.core.block import END, MASKED_SCORE, PADDING_IDS, Block, ListIndex, falling
from fairloop.core.config.given import FilePath, Input, LabelInput, OneOrMore
from fairloop.core.config.options import given, keywords
from fairloop.core.config.read_options import ReadOptions
from fairloop.core.config.settings import PolicySettings, settle
from fairloop.core.errors import FairloopError
from fairloop.data.labels.lookup import ItemLookup, whole_id
from fairloop.data.labels.sample import with_stored_sample
from fairloop.data.lists.checks import pinned_items
from fairloop.goals.membership import check_still_known, is_further
from fairloop.jit import kernel
from fairloop.serving.contexts import RequestContexts
from fairloop.serving.offset_table import offset_table
from fairloop.serving.policy import SavedPolicy
from fairloop.serving.recent import Candidates
from fairloop.serving.status import Status
from fairloop.serving.watch import Watch
from fairloop.strategies.cap import ArtistCap
from fairloop.strategies.context import Context
from fairloop.strategies.offsets.rule import ScoredRule
from fairloop.strategies.reranking import Reranking
from fairloop.strategies.rules import Rule

if TYPE_CHECKING:
    import pandas as pd

_ONE_LIST, _FIRST_CELL = ListIndex.of(range(1)), np.zeros(1, np.int32)


class _History(NamedTuple):
    """As much of a sparse matrix as a rule reads; building a real one takes longer than the re-ranking."""

    indices: np.ndarray
    indptr: np.ndarray


class _Request(NamedTuple):
    """As the list reader would leave it: best first, with one row of falling scores."""

    user: str
    items: list[Any]
    scores: np.ndarray | None
    pinned: np.ndarray | None
    blank: bool = False  # whether all scores were None, so that rank weights stand in for them


class Policy:
    """A saved policy and the labels, ready to re-rank one list at a time from any thread."""

    @keywords
    def __init__(
        self,
        policy: FilePath | SavedPolicy,
        labels: OneOrMore[LabelInput],
        *,
        # Written by `make signatures`:
        items: Input | None = None,
        credit: Literal["primary", "any"] | None = None,
        level: Literal["artist", "track"] | None = None,
        columns: OneOrMore[str] | None = None,
        header: OneOrMore[str] | None = None,
        encoding: OneOrMore[str] | None = None,
        decimal: Literal["point", "comma"] | None = None,
        date_order: Literal["day-first", "month-first"] | None = None,
        where: OneOrMore[str] | None = None,
        threads: int | None = None,
        config: FilePath | None = None,
        attribute: OneOrMore[str] | None = None,
        promote: OneOrMore[str] | None = None,
        mixed: Literal["apart", "share", "any", "half"] | None = None,
        same: OneOrMore[str] | None = None,
        frozen: bool | None = None,
        window: int | None = None,
    ) -> None:
        """Read the labels, as `rerank` does.

        Args:
            policy: The file that `save_policy` wrote, or a result's `policy`.
            labels: Each item's or artist's group; or several such files.

        Keyword Args:
            items: A table that maps tracks to their artists.
            credit: A track takes the label of its first artist, or is promoted if any of them is. Default: primary.
            level: What to recommend; by default whatever the plays name.
            columns: Columns with unusual names, as user=NAME,item=NAME; also track, artist, plays, timestamp, rank,
                score. FIELD= says that there is no such column.
            header: The columns of a file without a header, as user,item,plays or labels=artist,gender; or a list of
                them.
            encoding: The encoding of text files that are not UTF-8, as cp1252, or for one input as labels=cp1252.
            decimal: The decimal mark, where a number such as 1,234 leaves it open.
            date_order: The order in a date such as 01/02/2024, where the dates leave it open.
            where: Keep only the rows of an input that meet an SQL condition, as 'recs: position >= 0'; or a list of
                them.
            threads: Threads to use; by default every core. Results do not depend on it.
            config: A TOML file of options, named as here. Options given beside it win.
            attribute: The label column; two, as A,B, are crossed. Default: gender.
            promote: The groups to lift, as A,B; for gender by default female, non-binary and other.
            mixed: How a band of several genders counts: as a group apart from the labelled; by its members' shares; as
                promoted if any member is; or if at least half are. Default: apart.
            same: Two spellings of one value, in the labels and the listeners alike, as country:UK=GB; or a list of
                them.
            frozen: Apply the policy's offsets as they are stored, even where they miss its goal.
            window: On how many of each surface's latest lists the policy is judged. A listener counts once among them.
                Default: 5000.
        """
        self.saved = SavedPolicy.open(policy)
        settings = self.saved.settings_for(settle(PolicySettings, given(PolicySettings, locals())))
        self._lookup = lookup_for(self.saved, settings.reading)
        self._window, self._frozen = settings.window, settings.frozen
        self._start()

    def _start(self) -> None:
        saved, rule = self.saved, self.saved.rule
        self._cap = ArtistCap.of(self._lookup.catalogue, saved.max_per_artist)
        self._padding = {
            spelling
            for text in PADDING_IDS
            if not self._lookup.knows(text)
            for spelling in (text, text.encode(), *([-1] if text == "-1" else []))
        }
        seed, self._by_score = (rule.seed, rule.by_score) if isinstance(rule, ScoredRule) else (0, False)
        self._context = Context(self._lookup.catalogue, saved.shown, seed, attention=saved.attention)
        self._contexts = RequestContexts(saved, self._context)
        blank = self._contexts.blank()
        self._watch = Watch(rule, saved.bounds, blank, self._window, self._frozen)
        # Compiles now, not in the first request.
        pinned_items(np.zeros(1))
        _is_sound_and_falling(np.zeros(1))
        candidates = self._capped(_Request("", [""], np.zeros((1, 1)), None))[1]
        _order(rule, candidates, blank, _History(np.zeros(0, np.int32), np.zeros(2, int)), 1)
        self._watch.rehearse(candidates)

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy has the labels and the offsets as they are now, and starts a watch of its own."""
        return self.saved, self._lookup, self._window, self._frozen, self._watch.rules

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.saved, self._lookup, self._window, self._frozen, rules = state
        self._start()
        self._watch.go_on_from(rules)

    def status(self) -> Status:
        """How the lists served lately stand to each goal, on each surface. It waits for a fit that is under way."""
        return self._watch.status()

    def sql(
        self,
        recs: str = "recs",
        labels: OneOrMore[str] = "labels",
        items: str | None = None,
        listeners: str | None = None,
    ) -> str:
        """The stored rule as a query; see `SavedPolicy.sql`."""
        return self.saved.sql(recs, labels, items, listeners)

    def offsets(self) -> "pd.DataFrame":  # noqa: UP037
        """What `target` or `spread` now adds to each item's score: item, any columns that the goals go by, and offset.

        An item that is not in it gets 0. In those columns `unknown` stands for a blank, and `others` for any value that
        has no rows of its own.
        """
        rules: list[Rule] = [rule for rule, _ in self._watch.rules] or [self.saved.rule]
        return pa.concat_tables(offset_table(rules, self._lookup, self._context)).to_pandas()

    def _rows(self, ids: Sequence[Any]) -> np.ndarray:
        # For a few hundred values, itemgetter and struct take half the time of map and NumPy.
        rows = itemgetter(*ids)(self._lookup) if len(ids) > 1 else [self._lookup[id] for id in ids]
        return np.frombuffer(bytearray(struct.pack(f"{len(ids)}i", *rows)), np.int32)

    def groups(self, items: Iterable[Any]) -> list[str]:
        """The group of each of these ids, as `rerank` would join it."""
        groups = self._context.groups
        return [groups.names[code] for code in groups.codes[self._rows(_as_list(items))]]

    def rerank(
        self,
        user: object,
        items: Sequence[Any] | np.ndarray,
        scores: Sequence[float] | np.ndarray | None = None,
        *,
        ordered: bool = False,
        history: Iterable[Any] | None = None,
        n: int | None = None,
        context: Mapping[str, object] | None = None,
    ) -> list[Any]:
        """A listener's candidates in their new order, without padding and masked items.

        Args:
            user: The listener's id. With None, the list counts as a listener of its own.
            items: The candidates' ids. One that the labels do not know is unlabelled.
            scores: The recommender's scores. Without them, give the items best first.
            ordered: The items are in the order shown, whatever their scores, as when one is pinned.
            history: The items that the listener has played, for `calibrated`.
            n: How many items to return; by default all.
            context: The values that the goals go by, such as {"surface": "radio", "country": "SE"}.
        """
        if n is not None and not (isinstance(n, int | np.integer) and n >= 1):
            raise FairloopError("n must be a whole number, and at least 1.")
        request, own_context = (
            self._request(user, items if type(items) is list else _as_list(items), scores, ordered),
            self._contexts.of(context),
        )
        if not request.items:
            return []
        played = None
        if history is not None:
            rows = self._rows(list(set(_as_list(history))))
            played = _History(rows, np.array([0, len(rows)]))
        ids, candidates = self._capped(request)
        place = self._watch.place(own_context)
        order = _order(self._watch.rule(place, candidates.flat), candidates, own_context, played, n or len(ids))
        self._watch.add(place, candidates, candidates.items[0][order[: own_context.shown]])
        return [ids[column] for column in order.tolist()]

    def _capped(self, request: _Request) -> tuple[list[Any], Candidates]:
        """The ids and the candidates that --max-per-artist leaves."""
        user, ids, scores, pinned, blank = request
        items = self._rows(ids)[None]
        if self._cap:
            kept = (order := self._cap.order(items))[order != END]
            ids, items = [ids[place] for place in kept.tolist()], items.take(kept, 1)
            scores, pinned = (None if row is None else row.take(kept, 1) for row in (scores, pinned))
        aside = min(2, len(ids) // 4)  # at each end, since a fallback may promote or bury an item
        flat = self._by_score and scores is not None and (blank or scores.item(aside) == scores.item(-1 - aside))
        return ids, Candidates(user, items, scores, pinned, flat)

    def _request(
        self, user: object, items: list[Any], scores: Sequence[float] | np.ndarray | None, ordered: bool
    ) -> _Request:
        row, distinct = None if scores is None else _as_floats(scores), set(items)
        if row is not None and row.shape != (len(items),):
            raise FairloopError(f"The candidates of user {user!r} need one score each.")
        in_order = row is None or _is_sound_and_falling(row)
        if not (in_order and distinct.isdisjoint(self._padding)):
            real = ~(row <= MASKED_SCORE) if row is not None else np.ones(len(items), bool)
            if not distinct.isdisjoint(self._padding):
                real &= [item not in self._padding for item in items]
            if not real.all():
                items, row = list(compress(items, real)), None if row is None else row[real]
                distinct = set(items)
            if row is not None and not (np.isfinite(row) | (np.isnan(row) & ordered)).all():
                raise FairloopError(f"The candidates of user {user!r} need one finite score each.")
        if len(distinct) < len(items):
            raise FairloopError(f"The candidates of user {user!r} hold an item twice.")
        if row is None or in_order:
            return _Request(whole_id(user), items, None if row is None else row[None], None)
        if ordered:
            blank = bool(np.isnan(row).all())
            return _Request(whole_id(user), items, falling(row)[None], pinned_items(row)[None], blank)
        by_score = np.argsort(-row, kind="stable")
        return _Request(whole_id(user), [items[place] for place in by_score.tolist()], row[by_score][None], None)


def _as_floats(scores: Sequence[float] | np.ndarray) -> np.ndarray:
    """A copy, with NaN for None."""
    if type(scores) is list:
        with suppress(struct.error):
            return np.frombuffer(bytearray(struct.pack(f"{len(scores)}d", *scores)))
    try:
        return np.array(scores, float)
    except ValueError, OverflowError:
        raise FairloopError("Each score must be a finite number.") from None


@partial(kernel, nogil=False)  # to let go of the GIL for so short a time would only invite a wait
def _is_sound_and_falling(scores: np.ndarray) -> bool:
    """Whether none is masked, infinite or NaN, and none is above the one before."""
    before = np.finfo(np.float64).max
    for score in scores:
        if not MASKED_SCORE < score <= before:
            return False
        before = score
    return True


def _order(rule: Rule, candidates: Candidates, context: Context, played: _History | None, places: int) -> np.ndarray:
    """The column of the candidate that goes to each place."""
    user, items, scores, pinned, _ = candidates
    block = Block(_ONE_LIST, [user], items, scores, items.size, _FIRST_CELL, pinned, played)
    return rule.reorder(Reranking(block, context), places).order[0]


def lookup_for(saved: SavedPolicy, reading: ReadOptions) -> ItemLookup:
    """With the attributes that the policy's goals name."""
    further: dict[str, set[str] | None] = {}
    for goal in saved.bounds.goals if saved.bounds else ():
        if goal.attribute and is_further(goal, ",".join(saved.attribute)):
            values = further.setdefault(goal.attribute, set())
            further[goal.attribute] = None if goal.local or values is None else values | set(goal.groups)
    lookup = ItemLookup(reading, saved.keys, saved.named_artists, further)
    saved.check_map(lookup.through_map, lookup.mapped, lookup.level is not None)
    check_still_known(saved.bounds.goals if saved.bounds else (), lookup.catalogue)
    if saved.sample:
        lookup.catalogue = with_stored_sample(lookup.catalogue, saved.sample, reading)
    return lookup


def _as_list(values: Any) -> list[Any]:
    """Plain Python values from any array or column."""
    return values.tolist() if hasattr(values, "tolist") else list(values)
