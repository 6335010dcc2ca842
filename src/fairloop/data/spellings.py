"""When two texts in a column of the labels, the listeners or the lists are one value."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fairloop.core.errors import FairloopError
from fairloop.core.names import POINT_ZERO, folded
from fairloop.formats.columns import column_key

NO_VALUE = ("", "unknown", "not found", "not applicable", "unlabelled", "unlabeled", "n/a", "null")


def _tidied(text: str) -> str:
    return re.sub(POINT_ZERO, r"\1", " ".join(text.split()))


@dataclass(frozen=True, eq=False)
class Spellings:
    """Of one column. Letter case, spacing and Unicode form never matter, and --same joins further spellings."""

    joined: Mapping[str, str] = field(default_factory=dict)  # from a folded spelling to the one that it stands for

    @classmethod
    def of(cls, column: str, same: Sequence[str]) -> Spellings:
        """`same` is what --same was given, for this column and for others."""
        spellings = cls({})
        for entry in same:
            named, _, pairs = entry.partition(":")
            for pair in re.split(r",(?=[^,=]*=)", pairs):
                spelling, _, meant = map(_tidied, pair.partition("="))
                if not (named.strip() and spelling and meant) or "=" in meant:
                    raise FairloopError(f"--same {entry}: write COLUMN:ONE=OTHER, as in country:UK=GB.")
                if column_key(named) == column_key(column):
                    spellings = spellings._joining(spelling, meant)
        return spellings

    def _joining(self, spelling: str, meant: str) -> Spellings:
        """Whatever was joined to either is joined to both."""
        earlier, meant = self.key(spelling), self.name(meant)
        redirected = {key: meant if folded(name) == earlier else name for key, name in self.joined.items()}
        return Spellings(redirected | {earlier: meant})

    def name(self, text: str) -> str:
        """As the results write it."""
        return self.joined.get(folded(tidy := _tidied(text)), tidy)

    def key(self, text: str) -> str:
        """Equal for the spellings of one value."""
        return folded(self.name(text))

    def commonest(self, counts: Mapping[str, int]) -> dict[str, str]:
        """For each of some texts with their counts, the commonest spelling of its value."""
        by_key = {self.key(text): self.name(text) for text in sorted(counts, key=lambda text: (counts[text], text))}
        return {text: by_key[self.key(text)] for text in counts}


def is_no_value(text: str) -> bool:
    return folded(text) in NO_VALUE


def value_key(text: str) -> str:
    """For a text that --same has been applied to."""
    return folded(_tidied(text))
