"""A fitted strategy as a small file."""

import datetime
import hashlib
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PrivateAttr, ValidationError

from fairloop.core.attention import LOG_ATTENTION, Attention
from fairloop.core.config.components import kind_of
from fairloop.core.config.given import FilePath, LabelInput, OneOrMore
from fairloop.core.config.options import Options, as_tuple, flag
from fairloop.core.config.settings import ListSettings, Settings
from fairloop.core.dataset import Dataset, JoinKey
from fairloop.core.errors import FairloopError, check_format
from fairloop.core.groups import SURFACE, MixedRule
from fairloop.core.system.files import output_path, replacing
from fairloop.formats.columns import column_key
from fairloop.goals.bounds import Bounds
from fairloop.goals.membership import can_be_estimated
from fairloop.strategies.offsets.former import FormerOffsets
from fairloop.strategies.offsets.promise import check
from fairloop.strategies.offsets.rule import Offsets
from fairloop.strategies.registry import choose_strategy
from fairloop.strategies.rules import Balanced, Calibrated, Keep, Minimums, Quota, Rule, Shift
from fairloop.strategies.strategy import Aim, Fitting, Steps, Strategy, applying

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 3
SavedRule = Annotated[
    Keep | Shift | Balanced | Offsets | FormerOffsets | Minimums | Quota | Calibrated, Field(discriminator="kind")
]


class SavedPolicy(Options):
    format: int = FORMAT
    strategy: str
    attribute: tuple[str, ...]
    promote: tuple[str, ...]
    credit: Literal["primary", "any"]
    mixed: MixedRule = "apart"
    same: tuple[str, ...] = ()
    shown: int
    attention: Attention = LOG_ATTENTION
    keys: tuple[JoinKey, ...] = ()
    """How the lists' ids met each label file. Format 1 does not say."""
    through_map: bool = False
    """Whether the lists held tracks, which took their artists' labels."""
    mapped: bool = False
    """Whether the lists held tracks whose artists were known."""
    map_headings: dict[str, str] = Field(default_factory=dict)
    list_id: tuple[str, ...] = ()
    """The columns that told a listener's lists apart, with that of the surface."""
    surface: str | None = None
    """The column that said where a list is shown."""
    date: datetime.date | None = None
    labels_checksum: str | None = None
    max_per_artist: int | None = Field(None, ge=1)
    rule: SavedRule
    sample: dict[str, list[str]] | None = None
    """The columns of the label sample by which its goals are estimated."""
    _unfit: str = PrivateAttr("")  # why it must not be saved

    @classmethod
    def of(
        cls, strategy: Strategy, rule: Rule, settings: ListSettings, attention: Attention, data: Dataset, unfit: str
    ) -> SavedPolicy:
        lists = next(iter(data.lists.values()), None)
        policy = cls(
            strategy=strategy.name,
            attribute=settings.attribute,
            promote=data.groups.promote,
            credit=settings.credit,
            mixed=settings.mixed,
            same=settings.same,
            shown=strategy.shown or settings.shown,
            attention=attention,
            keys=data.catalogue.keys,
            through_map=data.catalogue.through_map,
            mapped=data.catalogue.mapped,
            map_headings=next((dict(reading.columns) for reading in data.readings if reading.role == "items"), {}),
            list_id=tuple(field[1:] for field in lists.ids) if lists else (),
            surface=lists.surface if lists else None,
            date=datetime.date.today(),
            labels_checksum=_labels_checksum(data),
            max_per_artist=settings.max_per_artist,
            rule=rule,
        )
        goals, sample = policy.bounds.goals if policy.bounds else (), data.catalogue.sample
        if sample and any(can_be_estimated(goal, data.groups.attribute) for goal in goals):
            policy = policy.model_copy(update={"sample": sample.cells})
        policy._unfit = unfit
        return policy

    @property
    def bounds(self) -> Bounds | None:
        """None for a rule without goals of exposure."""
        rule = self.rule
        return rule.bounds if isinstance(rule, Offsets) or (isinstance(rule, FormerOffsets) and rule.goal) else None

    @property
    def goal(self) -> dict[str, float]:
        """Each bound's share of the exposure at `shown`, by its name."""
        return dict(zip(self.bounds.names, self.bounds.wanted.tolist(), strict=True)) if self.bounds else {}

    @property
    def named_artists(self) -> list[str] | None:
        """Those who have offsets of their own, or are in the sample. None for a policy that does not go by artists."""
        rule, named = self.rule, list(self.sample["artist"]) if self.sample else []
        if isinstance(rule, Offsets) and rule.shape:
            return list(dict.fromkeys([*rule.shape.exposure, *named]))
        if isinstance(rule, FormerOffsets) and rule.shape:
            return list(rule.shape.artists)
        return named if named or self.max_per_artist else None

    def as_strategy(self, frozen: bool) -> Strategy:
        rule, checksum = self.rule, hashlib.sha256(self.model_dump_json().encode()).hexdigest()
        strategy = replace(
            applying(self.strategy, rule, isinstance(rule, Calibrated)), checksum=checksum, shown=self.shown
        )
        if not (self.bounds and isinstance(rule, Offsets | FormerOffsets)):
            return strategy

        def fit(fitting: Fitting) -> Rule:
            rule.check_scores(fitting.offered.lists.scored)
            checked, refitted = check(
                rule, fitting.offered.as_for(self.shown, rule.seed, self.attention, rule.by_score)
            )
            fitting.checks.append(checked.model_copy(update={"refitted": checked.missed and not frozen}))
            return refitted if refitted and not frozen else rule

        return replace(strategy, start=partial(Steps, fit=fit), aim=Aim(self.bounds.goals, self.bounds, self.sample))

    def sql(
        self,
        recs: str = "recs",
        labels: OneOrMore[str] = "labels",
        items: str | None = None,
        listeners: str | None = None,
    ) -> str:
        """The rule as it is stored, as a query in DuckDB's dialect that gives user, item and rank.

        It gives the lists of `rerank --frozen`, or else fails with a message.

        Args:
            recs: A table of user, item, rank and score, with any columns that tell a listener's lists apart.
            labels: The label file as a table; or several, in their order.
            items: The map from tracks to artists. Without it, `labels` must have a row for each track, as `item`.
            listeners: A table of user and the columns that the goals name, unless `recs` has them.
        """
        from fairloop.serving.sql.query import Tables, query

        return query(self, Tables(recs, as_tuple(labels), items, listeners))

    def offsets(self, labels: OneOrMore[LabelInput], **reading: Any) -> "pd.DataFrame":  # noqa: UP037
        """What `target` or `spread` adds to each item's score, as `Policy(self, labels, ...).offsets()` gives it."""
        from fairloop.serving.service import Policy

        return Policy(self, labels, frozen=True, **reading).offsets()

    def refuse_if_unfit(self) -> None:
        if self._unfit:
            raise FairloopError(f"The policy was not saved. {self._unfit}")

    def save(self, path: FilePath) -> None:
        self.refuse_if_unfit()
        with replacing(output_path(path, "--save-policy")) as temporary:
            temporary.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def open(cls, source: FilePath | Options) -> SavedPolicy:
        """Read a policy's file. A policy that is open already is given back."""
        if isinstance(source, Options):
            assert isinstance(source, SavedPolicy)
            return source
        try:
            stored = json.loads(Path(source).expanduser().read_bytes())
            check_format(source, stored.get("format") if isinstance(stored, dict) else None, FORMAT)
            return cls(**_upgraded(stored))
        except OSError as error:
            raise FairloopError(f"The policy {source} cannot be read: {error.strerror}.") from None
        except ValidationError as error:
            problem = error.errors()[0]
            raise FairloopError(
                f"{source} is no sound policy: {'.'.join(map(str, problem['loc'])) or 'rule'}: {problem['msg']}."
            ) from None
        except (json.JSONDecodeError, UnicodeError) as error:
            raise FairloopError(f"{source} is not a policy: {error}.") from None

    def settings_for[S: Settings](self, settings: S) -> S:
        """The settings with the policy's own groups; to lift other groups would be another policy."""
        fitted_with: dict[str, str | tuple[str, ...]] = {
            "attribute": self.attribute,
            "promote": self.promote,
            "credit": self.credit,
            "mixed": self.mixed,
        }
        for name in fitted_with.keys() & settings.model_fields_set:
            if _as_typed(dict(settings)[name]) != _as_typed(fitted_with[name]):
                raise FairloopError(
                    f"The policy was fitted with another {flag(name)}. Leave the option out, or fit again."
                )
        defaults: dict[str, object] = {"shown": self.shown, "max_per_artist": self.max_per_artist}
        fitted_with["same"] = tuple(dict.fromkeys((*self.same, *dict(settings)["same"])))
        if self.surface and column_key(self.surface) != SURFACE:
            defaults["surface"] = self.surface
        open_to_it = type(settings).model_fields.keys() - settings.model_fields_set
        return settings.model_copy(
            update=fitted_with | {name: value for name, value in defaults.items() if name in open_to_it}
        )

    def check_map(self, through_map: bool, mapped: bool, level_stated: bool) -> None:
        if self.through_map and not through_map and not level_stated:
            raise FairloopError(
                "The policy was fitted on tracks, with a map to their artists. Without it, a track's id would be "
                "taken for an artist's. Give the map with --items, or say that these lists hold artists with "
                "--level artist."
            )
        by_artist = self.named_artists is not None
        if by_artist and self.mapped and not mapped and not (self.through_map and level_stated):
            raise FairloopError("The policy goes by the tracks' artists. Give a map of them with --items.")

    def for_data(self, data: Dataset) -> Dataset:
        """Refuse data that it cannot be meant for, and note other labels."""
        catalogue = data.catalogue
        self.check_map(catalogue.through_map, catalogue.mapped, catalogue.stated)
        if _as_typed(data.groups.promote) != _as_typed(self.promote):
            raise FairloopError("The policy was fitted with another --promote. Give fairloop.load the same.")
        if self.labels_checksum in (None, _labels_checksum(data)):
            return data
        return replace(
            data, notes=(*data.notes, f"The labels have changed since the policy was fitted, on {self.date}.")
        )


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """From formats 1 and 2, which had one label file, and kept the goal beside the rule."""
    if stored["format"] == FORMAT:
        return stored
    current = {name: value for name, value in stored.items() if name not in ("key", "goal", "unlabelled")}
    goal, strategy = stored.get("goal"), str(stored.get("strategy"))
    if goal is None and kind_of(strategy) == "target" and (aim := choose_strategy(strategy).aim):
        goal = {floor.group: floor.share for floor in aim.goals}
    if goal and isinstance(current.get("rule"), dict):
        current["rule"] = current["rule"] | {"goal": goal}
    key = stored.get("key")
    keys = [key | {"through_map": stored.get("through_map", False)}] if isinstance(key, dict) else []
    return current | {"format": FORMAT, "keys": keys}


def _as_typed(value: str | tuple[str, ...]) -> str:
    return ",".join([value] if isinstance(value, str) else value).casefold().replace(" ", "")


def _labels_checksum(data: Dataset) -> str:
    return " ".join(reading.checksum for reading in data.label_readings)
