"""A fitted strategy as a small file."""

import json
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from fairloop.core.dataset import Dataset, JoinKey
from fairloop.core.errors import FairloopError, check_format
from fairloop.core.files import output_path, replacing
from fairloop.core.given import FilePath
from fairloop.core.options import Options, flag
from fairloop.core.settings import ListSettings, Settings
from fairloop.strategies.rules import Calibrated, Rule, SavedRule
from fairloop.strategies.strategy import Strategy, applying

FORMAT = 2
S = TypeVar("S", bound=Settings)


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

    @classmethod
    def of(cls, strategy: Strategy, rule: Rule, settings: ListSettings, data: Dataset) -> "SavedPolicy":
        return cls(
            strategy=strategy.name,
            attribute=settings.attribute,
            promote=data.groups.promote,
            credit=settings.credit,
            shown=settings.shown,
            key=data.catalogue.key,
            through_map=data.catalogue.through_map,
            rule=rule,
        )

    def as_strategy(self) -> Strategy:
        return applying(self.strategy, self.rule, isinstance(self.rule, Calibrated))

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
                f"{source} is no sound policy: {'.'.join(map(str, problem['loc']))}: {problem['msg']}."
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
        return settings.model_copy(update=own if "shown" in settings.model_fields_set else {**own, "shown": self.shown})

    def check_map(self, through_map: bool, level_stated: bool) -> None:
        if self.through_map and not through_map and not level_stated:
            raise FairloopError(
                "The policy was fitted on tracks, with a map to their artists. Without it, a track's id would be "
                "taken for an artist's. Give the map with --items, or say that these lists hold artists with "
                "--level artist."
            )


def _as_typed(value: str | tuple[str, ...]) -> str:
    return ",".join([value] if isinstance(value, str) else value).casefold().replace(" ", "")
