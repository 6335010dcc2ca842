"""A fitted strategy as a small file."""

import datetime
import hashlib
import json
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError, model_validator

from fairloop.core.components import kind_of
from fairloop.core.dataset import Dataset, JoinKey
from fairloop.core.errors import FairloopError, check_format
from fairloop.core.files import output_path, replacing
from fairloop.core.given import FilePath
from fairloop.core.options import Options, flag
from fairloop.core.settings import ListSettings, Settings
from fairloop.serving.sql import Tables, query
from fairloop.strategies.promise import check, refit
from fairloop.strategies.registry import choose_strategy
from fairloop.strategies.rules import Calibrated, Offsets, Rule, SavedRule
from fairloop.strategies.strategy import Fitting, Steps, Strategy, applying

FORMAT = 3
S = TypeVar("S", bound=Settings)


class SavedPolicy(Options):
    format: int = FORMAT
    strategy: str
    attribute: tuple[str, ...]
    promote: tuple[str, ...]
    credit: Literal["primary", "any"]
    shown: int
    keys: tuple[JoinKey, ...] = ()
    """How the lists' ids met each label file. Format 1 does not say."""
    same: tuple[str, ...] = ()
    through_map: bool = False
    """Whether the lists held tracks, which took their artists' labels."""
    mapped: bool = False
    """Whether the lists held tracks whose artists were known."""
    goal: dict[str, float] = Field(default_factory=dict)
    """Each group's least exposure at `shown`; empty for a rule that has no such goal."""
    date: datetime.date | None = None
    labels_checksum: str | None = None
    max_per_artist: int | None = Field(None, ge=1)
    unlabelled: Literal["keep their places"] = "keep their places"
    rule: SavedRule

    @model_validator(mode="before")
    @classmethod
    def _goal_of_format_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        if key := stored.pop("key", None):
            stored["keys"] = [key]
        if stored.get("format") == 1 and "goal" not in stored and kind_of(str(stored.get("strategy"))) == "target":
            return stored | {"goal": choose_strategy(stored["strategy"]).floors}
        return stored

    @model_validator(mode="after")
    def _goal_fits_the_rule(self) -> "SavedPolicy":
        if self.goal and not (isinstance(self.rule, Offsets) and set(self.goal) == set(self.rule.lifts())):
            raise ValueError("the goal must name the groups that the offsets lift")
        if min(self.goal.values(), default=0) < 0 or sum(self.goal.values()) > 1 + 1e-9:
            raise ValueError("the goal's shares must not be negative, nor add up to more than 1")
        return self

    @classmethod
    def of(cls, strategy: Strategy, rule: Rule, settings: ListSettings, data: Dataset) -> "SavedPolicy":
        return cls(
            strategy=strategy.name,
            attribute=settings.attribute,
            promote=data.groups.promote,
            credit=settings.credit,
            shown=strategy.shown or settings.shown,
            keys=data.catalogue.keys,
            same=settings.same,
            through_map=data.catalogue.through_map,
            mapped=data.catalogue.mapped,
            goal=strategy.floors,
            date=datetime.date.today(),
            labels_checksum=_labels_checksum(data),
            max_per_artist=settings.max_per_artist,
            rule=rule,
        )

    def as_strategy(self, frozen: bool) -> Strategy:
        rule, checksum = self.rule, hashlib.sha256(self.model_dump_json().encode()).hexdigest()
        strategy = replace(
            applying(self.strategy, rule, isinstance(rule, Calibrated)), checksum=checksum, shown=self.shown
        )
        if not (self.goal and isinstance(rule, Offsets)):
            return strategy

        def fit(fitting: Fitting) -> Rule:
            rule.check_scores(fitting.offered.lists.scored)
            offered = fitting.offered.as_for(self.shown, rule.seed, rule.by_score)
            found = check(rule, self.goal, offered)
            fitting.checks.append(found.model_copy(update={"refitted": found.missed and not frozen}))
            return refit(rule, self.goal, offered) if fitting.checks[-1].refitted else rule

        goals = {group: Fraction(goal) for group, goal in self.goal.items()}
        return replace(strategy, start=partial(Steps, fit=fit), goals=goals, goal_metric="exposure")

    def sql(self, recs: str = "recs", labels: str = "labels") -> str:
        """The rule as it is stored, as a query in DuckDB's dialect that gives user, item and rank.

        Args:
            recs: A table of user, item, rank and score. Ranks run from 1, without gaps.
            labels: A table of item and its group, in a column named for the attribute. For tracks under `spread`
                or `max_per_artist`, it also has their artist.
        """
        tables = Tables(recs, labels, ",".join(self.attribute), "artist" if self.mapped else "item")
        return query(self.rule, tables, self.promote, self.max_per_artist if self.mapped else None)

    def save(self, path: FilePath) -> None:
        with replacing(output_path(path, "--save-policy")) as temporary:
            temporary.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def open(cls, source: "FilePath | SavedPolicy") -> "SavedPolicy":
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
                f"{source} is no sound policy: {'.'.join(map(str, problem['loc'])) or 'goal'}: {problem['msg']}."
            ) from None
        except (json.JSONDecodeError, UnicodeError) as error:
            raise FairloopError(f"{source} is not a policy: {error}.") from None

    def settings_for(self, settings: S) -> S:
        """The settings with the policy's own groups; to lift other groups would be another policy."""
        own: dict[str, str | tuple[str, ...]] = {
            "attribute": self.attribute,
            "promote": self.promote,
            "credit": self.credit,
        }
        for name in own.keys() & settings.model_fields_set:
            if _as_typed(dict(settings)[name]) != _as_typed(own[name]):
                raise FairloopError(
                    f"The policy was fitted with another {flag(name)}. Leave the option out, or fit again."
                )
        defaults = {"shown": self.shown, "max_per_artist": self.max_per_artist}
        open_to_it = type(settings).model_fields.keys() - settings.model_fields_set
        return settings.model_copy(update=own | {name: value for name, value in defaults.items() if name in open_to_it})

    def check_map(self, through_map: bool, mapped: bool, level_stated: bool) -> None:
        if self.through_map and not through_map and not level_stated:
            raise FairloopError(
                "The policy was fitted on tracks, with a map to their artists. Without it, a track's id would be "
                "taken for an artist's. Give the map with --items, or say that these lists hold artists with "
                "--level artist."
            )
        by_artist = self.max_per_artist or (isinstance(self.rule, Offsets) and self.rule.shape)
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


def _as_typed(value: str | tuple[str, ...]) -> str:
    return ",".join([value] if isinstance(value, str) else value).casefold().replace(" ", "")


def _labels_checksum(data: Dataset) -> str:
    return " ".join(reading.checksum for reading in data.label_readings)
