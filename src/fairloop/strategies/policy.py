"""A fitted strategy as a small file, and its use inside a service."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import ValidationError

from fairloop.core.block import MASKED_SCORE, PADDING_IDS, Block, ListIndex, falling
from fairloop.core.dataset import JoinKey
from fairloop.core.errors import FairloopError, check_format
from fairloop.core.files import output_path, replacing
from fairloop.core.options import Options, flag
from fairloop.core.settings import Settings, settle
from fairloop.data.lookup import GroupLookup, whole_id
from fairloop.strategies.labelled import Context, Labelled
from fairloop.strategies.rules import SavedRule

FORMAT = 2
_ONE_LIST = ListIndex.of(range(1))


class SavedPolicy(Options):
    format: int = FORMAT
    strategy: str
    attribute: tuple[str, ...]
    promote: tuple[str, ...]
    credit: Literal["primary", "any"]
    shown: int
    key: JoinKey | None = None
    """How the lists' ids met the labels. Format 1 does not say."""
    through_map: bool = False
    """Whether the lists held tracks, which took their artists' labels."""
    unlabelled: Literal["keep their places"] = "keep their places"
    rule: SavedRule

    def save(self, path: str | Path) -> None:
        with replacing(output_path(path, "--save-policy")) as temporary:
            temporary.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def open(cls, source: "str | Path | SavedPolicy") -> "SavedPolicy":
        if isinstance(source, SavedPolicy):
            return source
        try:
            stored = json.loads(Path(source).expanduser().read_bytes())
            check_format(source, stored.get("format") if isinstance(stored, dict) else None, FORMAT)
            return cls(**stored)
        except OSError as error:
            raise FairloopError(f"The policy {source} cannot be read: {error.strerror}.") from None
        except ValidationError as error:
            problem = error.errors()[0]
            raise FairloopError(
                f"{source} is no sound policy: {'.'.join(map(str, problem['loc']))}: {problem['msg']}."
            ) from None
        except (json.JSONDecodeError, UnicodeError) as error:
            raise FairloopError(f"{source} is not a policy: {error}.") from None

    def settings_for(self, settings: Any) -> Any:
        """The settings with the policy's own groups; to lift other groups would be another policy."""
        own = {"attribute": self.attribute, "promote": self.promote, "credit": self.credit}
        for name in own.keys() & settings.model_fields_set:
            if _as_typed(getattr(settings, name)) != _as_typed(own[name]):
                raise FairloopError(
                    f"The policy was fitted with another {flag(name)}. Leave the option out, or fit again."
                )
        return settings.model_copy(update=own if "shown" in settings.model_fields_set else {**own, "shown": self.shown})

    def check_map(self, through_map: bool, level_stated: bool) -> None:
        if self.through_map and not through_map and not level_stated:
            raise FairloopError(
                "The policy was fitted on tracks, with a map to their artists. Without it, a track's id would be "
                "taken for an artist's. Give the map with --items, or say that these lists hold artists with "
                "--level artist."
            )


def _as_typed(value: Any) -> str:
    return ",".join([value] if isinstance(value, str) else value).casefold().replace(" ", "")


class _History(NamedTuple):
    """As much of a sparse matrix as a rule reads; building a real one takes longer than the re-ranking."""

    indices: np.ndarray
    indptr: np.ndarray


class Policy:
    """A saved policy and the labels, ready to re-rank one list at a time from any thread.

    `options` say how to read the labels, as for `rerank`: `labels`, and for tracks `items`.
    """

    def __init__(self, policy: str | Path | SavedPolicy, labels: Any, **options: Any) -> None:
        self.saved = SavedPolicy.open(policy)
        settings = self.saved.settings_for(settle(Settings, {"labels": labels, **options}))
        self._lookup = GroupLookup(settings, self.saved.key)
        self.saved.check_map(self._lookup.through_map, self._lookup.level is not None)
        groups = self._lookup.groups
        self._padding = {
            spelling
            for text in PADDING_IDS
            if self._lookup.known(text) is None
            for spelling in (text, text.encode(), *([-1] if text == "-1" else []))
        }
        # A rule needs only an item's group, so each group stands in for its items.
        self._context = Context(replace(groups, codes=np.arange(len(groups.names), dtype=np.int16)), self.saved.shown)
        self.rerank("", [""], [0.0], history=[])  # compiles now, not in the first request

    def _codes(self, ids: Iterable[Any]) -> np.ndarray:
        return np.array(list(map(self._lookup.__getitem__, ids)), np.int32)

    def groups(self, items: Iterable[Any]) -> list[str]:
        """The group of each of these ids, as `rerank` would join it."""
        return [self._lookup.groups.names[code] for code in self._codes(_as_list(items))]

    def rerank(
        self,
        user: object,
        items: Sequence[Any] | np.ndarray,
        scores: Sequence[float] | np.ndarray | None = None,
        *,
        ordered: bool = False,
        history: Iterable[Any] | None = None,
        n: int | None = None,
    ) -> list[Any]:
        """A listener's candidates in their new order, without padding and masked items.

        Args:
            user: The listener's id.
            items: The candidates' ids. One that the labels do not know is unlabelled.
            scores: The recommender's scores. Without them, give the items best first.
            ordered: The items are in the order shown, whatever their scores, as when one is pinned.
            history: The items that the listener has played, for `calibrated`.
            n: How many items to return; by default all.
        """
        given, row = self._candidates(user, _as_list(items), scores, ordered)
        if not given:
            return []
        played = None
        if history is not None:
            codes = self._codes(set(_as_list(history)))
            played = _History(codes, np.array([0, len(codes)]))
        labelled = Labelled(
            Block(_ONE_LIST, [whole_id(user)], self._codes(given)[None], row, len(given), played), self._context
        )
        length = n or len(given)
        order = labelled.put_back(self.saved.rule.choose(labelled, length).chosen, length)
        return [given[place] for place in order[0].tolist()]

    def _candidates(
        self, user: object, items: list[Any], scores: Sequence[float] | np.ndarray | None, ordered: bool
    ) -> tuple[list[Any], np.ndarray | None]:
        """Best first, with one row of falling scores, as the list reader would leave them."""
        row, distinct = None if scores is None else np.array(scores, float), set(items)
        if row is not None and row.shape != (len(items),):
            raise FairloopError(f"The candidates of user {user!r} need one score each.")
        sound = row is None or not len(row) or (row.min() > MASKED_SCORE and row.max() < np.inf)
        if not (sound and distinct.isdisjoint(self._padding)):
            real = np.array([item not in self._padding for item in items]) & (row is None or ~(row <= MASKED_SCORE))
            items, row = list(compress(items, real)), None if row is None else row[real]
            distinct = set(items)
            if row is not None and not (np.isfinite(row) | (np.isnan(row) & ordered)).all():
                raise FairloopError(f"The candidates of user {user!r} need one finite score each.")
        if len(distinct) < len(items):
            raise FairloopError(f"The candidates of user {user!r} hold an item twice.")
        if row is None:
            return items, None
        if ordered and not (sound and (row[1:] <= row[:-1]).all()):
            row = falling(row)
        elif (row[1:] > row[:-1]).any():
            by_score = np.argsort(-row, kind="stable")
            items, row = [items[place] for place in by_score.tolist()], row[by_score]
        return items, row[None]


def _as_list(values: Any) -> list[Any]:
    """Plain Python values from any array or column."""
    return values.tolist() if hasattr(values, "tolist") else list(values)
