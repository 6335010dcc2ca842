"""Which column is which: the usual names, and what each kind of input needs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairloop.core.errors import FairloopError
from fairloop.core.read_options import ReadOptions

# Compared without case, spaces or punctuation. Where a file has two, the earlier name wins.
USUAL_NAMES = {
    "user": "user userid uid listener listenerid usersha1 customerid accountid username",
    "item": "item itemid iid",
    "track": "trackid songid recordingid recordingmbid trackmbid trackuri track song recording",
    "artist": "artistid artistsid artisturi artist",
    "mbid": "mbid artistmbid musicbrainzid musicbrainzartistid",
    "name": "artistname name",
    "title": "trackname tracktitle songname songtitle title",
    "id": "id",
    "plays": "plays playcount playcounts count counts listens listencount streams streamcount scrobbles "
    "numplays nplays totalplays weight",
    "timestamp": "timestamp datetime listenedat playedat ts uts date time",
    "rank": "rank position pos ranking",
    "score": "score modelscore prediction predictedscore relevance",
    "gender": "gender artistgender sex",
}
INPUTS = ("plays", "test", "labels", "items", "recs")
ARTIST_KEYS = ("artist", "mbid", "name")


def plain(name: object) -> str:
    """A column's name for comparison. RecBole adds a type, as in `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", str(name).casefold()) or str(name)


def named_columns(options: ReadOptions) -> dict[str, str]:
    named = {}
    for entry in options.columns:
        field, _, name = entry.partition("=")
        if field not in USUAL_NAMES or not name:
            raise FairloopError(f"--columns {entry}: write FIELD=NAME, with one of {', '.join(USUAL_NAMES)}.")
        named[field] = name
    return named


def for_input(role: str, entries: Sequence[str], bare: Sequence[str]) -> str | None:
    """From entries such as `cp1252` and `labels=utf-16`, the one for this input."""
    given = {entry.rpartition("=")[0]: entry.rpartition("=")[2] for entry in entries}
    if strange := given.keys() - {"", *INPUTS}:
        raise FairloopError(f"{strange.pop()}= names no input; the inputs are {', '.join(INPUTS)}.")
    return given.get(role, given.get("") if role in bare else None)


@dataclass(frozen=True)
class Shape:
    """What one kind of input must have (one field of each tuple in `needs`) and may have."""

    role: str
    needs: tuple[tuple[str, ...], ...]
    may: tuple[str, ...] = ()

    @property
    def is_plays(self) -> bool:
        return self.role in ("plays", "test")

    def match(self, header: Sequence[object], named: Mapping[str, str]) -> dict[str, int]:
        """The position of each field that the header names."""
        names = [plain(name) for name in header]
        fields = [*(field for need in self.needs for field in need), *self.may]
        found = {f: names.index(plain(named[f])) for f in fields if f in named and plain(named[f]) in names}
        for field in fields:
            usual = USUAL_NAMES.get(field, plain(field.removeprefix("="))).split() or [""]
            places = [names.index(name) for name in usual if name in names]
            if free := [place for place in places if place not in found.values() or field[0] == "="]:
                found.setdefault(field, free[0])
        return found

    def missing(self, found: Mapping[str, int]) -> list[str]:
        return [need[0] for need in self.needs if found.keys().isdisjoint(need)]

    def choose(
        self, where: str, rows: Sequence[tuple[int, Sequence[object]]], named: Mapping[str, str]
    ) -> tuple[int, dict[str, int]]:
        """Of some numbered rows, the place of the first that is a full header, and its fields."""
        matches = [self.match(row, named) for _, row in rows]
        for place, found in enumerate(matches):
            if not self.missing(found):
                line, names = rows[place][0], [plain(name) for name in rows[place][1]]
                if twice := [names[at] for at in found.values() if names.count(names[at]) > 1]:
                    raise FairloopError(f"{where}, line {line}: two columns are called {twice[0]}. Keep one.")
                return place, found
        if not rows:
            raise FairloopError(f"{where} is empty.")
        best = max(range(len(rows)), key=lambda place: (len(matches[place]), len(rows[place][1])))
        (line, row), lacking = rows[best], self.missing(matches[best])[0]
        seen = ", ".join(str(name)[:30] for name in row[:12])
        if lacking[0] == "=" or lacking == "gender":
            advice = "Name the label column with --attribute NAME"
        else:
            advice = f"Name it with --columns {lacking}=NAME"
        if not matches[best]:
            example = ",".join(need[0].removeprefix("=") for need in self.needs)
            advice += f"; if the file has no header, give one with --header {self.role}={example}"
        raise FairloopError(f"{where}, line {line}: no {lacking.removeprefix('=')} column among {seen}. {advice}.")


def label_fields(options: ReadOptions) -> list[str]:
    """`gender`, which has usual names of its own, or `=` and the name of another attribute."""
    return ["gender" if plain(name) in USUAL_NAMES["gender"].split() else f"={name}" for name in options.attribute]


ITEM_KEYS = ("item", "track", *ARTIST_KEYS)
PLAYS = Shape("plays", (("user",), ITEM_KEYS), ("plays", "timestamp", "title"))
TEST = Shape("test", PLAYS.needs, PLAYS.may)
RECS = Shape("recs", PLAYS.needs, ("rank", "score"))
ITEMS = Shape("items", (("track", "item", "id"), ARTIST_KEYS), ("rank",))
