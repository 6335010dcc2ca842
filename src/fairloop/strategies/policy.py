"""A fitted strategy as a small file, and its use inside a service."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import ValidationError

from fairloop.core.block import Block
from fairloop.core.errors import FairloopError, check_format
from fairloop.core.files import output_path, replacing
from fairloop.core.options import Options, flag
from fairloop.core.settings import Settings, settle
from fairloop.data.load import load_catalogue
from fairloop.strategies.labelled import Context, Labelled
from fairloop.strategies.rules import SavedRule

FORMAT = 1


class SavedPolicy(Options):
    format: int = FORMAT
    strategy: str
    attribute: tuple[str, ...]
    promote: tuple[str, ...]
    credit: Literal["primary", "any"]
    shown: int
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
            if str(getattr(settings, name)).casefold() != str(own[name]).casefold():
                raise FairloopError(
                    f"The policy was fitted with another {flag(name)}. Leave the option out, or fit again."
                )
        return settings.model_copy(update=own if "shown" in settings.model_fields_set else {**own, "shown": self.shown})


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
        catalogue = load_catalogue(self.saved.settings_for(settle(Settings, {"labels": labels, **options})))
        groups = catalogue.groups
        self._codes = dict(zip(catalogue.items.ids.to_pylist(), groups.codes.tolist(), strict=True))
        self._unlabelled = len(groups.names) - 1
        # A rule needs only an item's group, so each group stands in for its items.
        self._context = Context(replace(groups, codes=np.arange(len(groups.names), dtype=np.int16)), self.saved.shown)
        self.rerank("", [""], [0.0], history=[])  # compiles now, not in the first request

    def _groups(self, ids: Iterable[str]) -> np.ndarray:
        get, unlabelled = self._codes.get, self._unlabelled
        return np.array([get(item, unlabelled) for item in ids], np.int32)

    def rerank(
        self,
        user: object,
        items: Sequence[Any] | np.ndarray,
        scores: Sequence[float] | np.ndarray | None = None,
        *,
        history: Iterable[Any] | None = None,
        n: int | None = None,
    ) -> list[Any]:
        """A listener's candidates in their new order. Without `scores`, give them best first.

        An item that the labels do not know is unlabelled. `history`, for `calibrated`, is the items played.
        """
        given = items.tolist() if isinstance(items, np.ndarray) else list(items)
        if len(set(given)) < len(given):
            raise FairloopError(f"The candidates of user {user!r} hold an item twice.")
        if not given:
            return []
        row = None
        if scores is not None:
            row = np.array([scores], float)
            if row.shape != (1, len(given)) or not np.isfinite(row).all():
                raise FairloopError(f"The candidates of user {user!r} need one finite score each.")
            if (row[0, 1:] > row[0, :-1]).any():
                by_score = np.argsort(-row[0], kind="stable")
                given, row = [given[place] for place in by_score.tolist()], row[:, by_score]
        played = None
        if history is not None:
            codes = self._groups(set(map(str, history)))
            played = _History(codes, np.array([0, len(codes)]))
        view = Labelled(
            Block(range(1), [str(user)], self._groups(map(str, given))[None], row, len(given), played), self._context
        )
        length = n or len(given)
        return [
            given[place] for place in view.put_back(self.saved.rule.choose(view, length).chosen, length)[0].tolist()
        ]
