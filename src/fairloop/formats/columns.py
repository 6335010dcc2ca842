"""Which column is which: the usual names, and what each kind of input needs."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from fairloop.core.config.read_options import ReadOptions
from fairloop.core.errors import FairloopError

# Compared without case, spaces or punctuation. Where a file has two, the earlier name wins.
USUAL_NAMES = {
    "user": "user userid uid listener listenerid usersha1 customerid accountid username",
    "item": "item itemid iid",
    "track": "trackid songid recordingid recordingmbid trackmbid trackuri spotifytrackuri track song recording",
    "artist": "artistid artistsid artisturi artist",
    "mbid": "mbid artistmbid musicbrainzid musicbrainzartistid artistcreditmbids artistmbids",
    "name": "artistname mastermetadataalbumartistname name artistlabel itemlabel",
    "title": "trackname tracktitle songname songtitle recordingname mastermetadatatrackname title track song",
    "id": "id",
    "plays": "plays playcount playcounts count counts listens listencount streams streamcount scrobbles "
    "numplays nplays totalplays numstreams nstreams numlistens nlistens numrepeat numrepeats weight",
    "timestamp": "timestamp datetime listenedat playedat ts uts endtime utctime time",
    "date": "date day",
    "episode": "episodename episode audiobooktitle",
    "rank": "rank position pos ranking",
    "score": "score modelscore prediction predictedscore predictedrating relevance rating",
    "model": "algorithm algo model modelname recommender",
    "surface": "surface",
    "gender": "gender artistgender sex genderlabel sexorgenderlabel sexorgender",
}
INPUTS = ("plays", "test", "labels", "items", "recs", "catalogue", "listeners", "sampled")
ARTIST_KEYS = ("artist", "mbid", "name")
ITEM_KEYS = ("item", "track", *ARTIST_KEYS)

CARRIED = "=="  # starts a field that is only passed on, so that a part may lack it
EACH_FILE = ":file"  # as the user column: every file is one listener's
EACH_LIST = ":list"  # likewise: every list is a listener of its own
OWNER = -1  # the position of that column

# What else the personal exports of Last.fm and Spotify hold. Any other column might be the listener.
_PERSONAL = set(
    "utctime album albumname albummbid msplayed platform conncountry ipaddr ipaddrdecrypted useragentdecrypted "  # noqa: SIM905
    "mastermetadataalbumalbumname episodeshowname spotifyepisodeuri audiobooktitle audiobookuri audiobookchapteruri "
    "audiobookchaptertitle reasonstart reasonend shuffle skipped offline offlinetimestamp incognitomode".split()
)


class Listed(str):
    """The name of a column whose cells are lists. It may be a plural."""


@lru_cache(maxsize=4096)
def plain(name: object) -> str:
    """A column's name for comparison. RecBole adds a type, as in `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", str(name).strip().casefold()) or str(name)


def words(name: str) -> set[str]:
    """`timesPlayed` and `times_played` both give times and played."""
    return {word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.sub(r":\w+$", "", name))}


def _spellings(name: object) -> set[str]:
    word = plain(name)
    if not isinstance(name, Listed):
        return {word}
    return {word, "item" if word in ("recommendations", "recs") else word.removesuffix("s")}


def named_columns(options: ReadOptions) -> dict[str, str]:
    """An empty name says that no column is that field."""
    named = {}
    for entry in options.columns:
        field, equals, name = entry.partition("=")
        if field not in USUAL_NAMES or not equals:
            raise FairloopError(f"--columns {entry}: write FIELD=NAME, with one of {', '.join(USUAL_NAMES)}.")
        named[field] = name
    return named


def for_input(role: str, entries: Sequence[str], bare: Sequence[str]) -> str | None:
    """From entries such as `cp1252` and `labels=utf-16`, the one for this input."""
    given = {entry.rpartition("=")[0]: entry.rpartition("=")[2] for entry in entries}
    if strange := given.keys() - {"", *INPUTS}:
        raise FairloopError(f"{strange.pop()}= names no input; the inputs are {', '.join(INPUTS)}.")
    return given.get(role, given.get("") if role in bare else None)


class EmptyPart(FairloopError):
    """A file without any row, which a folder may well hold."""


class NoColumn(FairloopError):
    """A header that lacks a column which its input needs."""


class NoHeader(FairloopError):
    """Kept apart so that one message can settle all such inputs."""

    def __init__(self, cause: str, option: str = "") -> None:
        super().__init__(f"{cause} If these are the columns, add {option}." if option else cause)
        self.cause, self.option = cause, option


@dataclass(frozen=True)
class Shape:
    """What one kind of input must have (one field of each tuple in `needs`) and may have.

    A field that starts with = is the column of that very name, which another field may use too.
    """

    role: str
    needs: tuple[tuple[str, ...], ...]
    may: tuple[str, ...] = ()

    @property
    def is_plays(self) -> bool:
        return self.role in ("plays", "test")

    def match(self, header: Sequence[object], named: Mapping[str, str]) -> dict[str, int]:
        """The position of each field that the header names."""
        by_spelling = defaultdict(list)
        for place, name in enumerate(header):
            for spelling in _spellings(name):
                by_spelling[spelling].append(place)

        def places(*names: str) -> list[int]:
            return [place for name in names for place in by_spelling.get(name, ())]

        fields = [field for field in (*sum(self.needs, ()), *self.may) if named.get(field) != ""]
        located = {field: at[0] for field in fields if field in named and (at := places(plain(named[field])))}
        for field in sorted(fields, key=lambda field: field[0] == "="):
            usual = [plain(field[1:])] if field[0] == "=" else USUAL_NAMES[field].split()
            if free := [place for place in places(*usual) if field[0] == "=" or place not in located.values()]:
                located.setdefault(field, free[0])
        if self.is_plays and (named.get("user") == EACH_FILE or _is_personal(header, located)):
            located["user"] = OWNER
            if "track" in located and plain(header[located["track"]]) in ("track", "song"):
                located["title"] = located.pop("track")
        if self.role == "recs" and named.get("user") == EACH_LIST:
            located["user"] = OWNER
        return located

    def missing(self, located: Mapping[str, int]) -> list[str]:
        return [need[0] for need in self.needs if located.keys().isdisjoint(need)]

    def choose(
        self, where: str, rows: Sequence[tuple[int | None, Sequence[object]]], named: Mapping[str, str]
    ) -> tuple[int, dict[str, int]]:
        """Of some rows with their lines, the place of the header, and its fields.

        A line of text comes once for each separator; the cut that gives most fields wins.
        """
        if not rows:
            raise EmptyPart(f"{where} is empty.")
        matches = [self.match(row, named) for _, row in rows]
        whole = [place for place, located in enumerate(matches) if not self.missing(located)]
        among = [place for place in whole if rows[place][0] == rows[whole[0]][0]] or range(len(rows))
        best = max(among, key=lambda place: (len(matches[place]), len(rows[place][1])))
        (line, row), by_field = rows[best], matches[best]
        where += f", line {line}" if line else ""
        if not whole:
            below = [cells for number, cells in rows if len(cells) == len(row)] if line else []
            raise self._refusal(where, row, by_field, below)
        names = [plain(name) for name in row]
        uses = Counter(names)
        if twice := [names[at] for at in by_field.values() if at != OWNER and uses[names[at]] > 1]:
            raise FairloopError(f"{where}: two columns are called {twice[0]}. Keep one.")
        return best, by_field

    def _refusal(
        self, where: str, row: Sequence[object], located: Mapping[str, int], rows: Sequence[Sequence[object]]
    ) -> FairloopError:
        seen, lacking = ", ".join(str(name)[:30] for name in row[:12]), self.missing(located)
        header = f"--header {self.role}={self._likely_header(rows)}" if rows and not located else ""
        if header and any(_number(cell) is not None for cell in row):
            return NoHeader(f"{where} is no header: {seen}.", header)
        if lacking[0][0] == "=" or lacking[0] == "gender":
            option = {"labels": "--attribute", "recs": "--list-id"}.get(self.role, "--by")
            of_sample = "Give the label-sample.csv that an audit wrote, with its columns"
            advice = of_sample if self.role == "sampled" else f"Name the right one with {option} NAME"
        else:
            advice = "Name it with --columns " + ",".join(f"{field}=NAME" for field in lacking if field[0] != "=")
        if header:
            advice += f"; if the file has no header, give one, such as {header}"
        elif self.is_plays and lacking == ["user"]:
            advice += f"; if each file is one listener's, add --columns user={EACH_FILE}"
        elif self.role == "recs" and lacking == ["user"]:
            advice += f"; if each list (by --list-id, or else each row) is a listener, add --columns user={EACH_LIST}"
        return NoColumn(f"{where}: no {lacking[0].removeprefix('=')} column among {seen}. {advice}.")

    def _likely_header(self, rows: Sequence[Sequence[object]]) -> str:
        """Only for a hint: the needed fields first, and the others by their values."""
        header = [need[0].removeprefix("=") for need in self.needs if need[0][0] != "=" or self.role == "labels"]
        for cells in list(zip(*rows, strict=True))[len(header) :]:
            values = [value for value in map(_number, cells) if value is not None]
            if not values:
                likely = "timestamp" if re.match(r"\d+[-/.]\d+[-/.]\d", str(cells[0])) else "other"
            elif self.role == "recs":
                likely = "rank" if values[:2] in ([0, 1], [1, 2]) else "score"
            else:
                likely = "timestamp" if min(values) > 1e8 else "plays"
            header.append(likely if likely in self.may and likely not in header else "other")
        return ",".join(header)


def _number(cell: object) -> float | None:
    return float(str(cell).replace(",", ".")) if re.fullmatch(r"-?\d+([.,]\d+)?([eE][+-]?\d+)?", str(cell)) else None


def _is_personal(header: Sequence[object], located: Mapping[str, int]) -> bool:
    others = {plain(name) for place, name in enumerate(header) if place not in located.values()}
    timed, by_artist = (not located.keys().isdisjoint(fields) for fields in (("timestamp", "date"), ARTIST_KEYS))
    spotify = "mastermetadataalbumartistname" in map(plain, header) and not any(
        "user" in name for name in others - _PERSONAL
    )
    return "user" not in located and timed and by_artist and (spotify or others <= _PERSONAL)


def label_fields(options: ReadOptions) -> list[str]:
    """`gender`, which has usual names of its own, or `=` and the name of another attribute."""
    return ["gender" if column_key(name) == "gender" else f"={name}" for name in options.attribute]


def column_key(name: object) -> str:
    """The same for every way of writing a column's name, and for all the usual names of `gender`."""
    return "gender" if plain(name) in USUAL_NAMES["gender"].split() else plain(name)


PLAYS = Shape("plays", (("user",), ITEM_KEYS), ("plays", "timestamp", "date", "title", "episode"))
TEST = Shape("test", PLAYS.needs, PLAYS.may)
RECS = Shape("recs", PLAYS.needs, ("rank", "score", "model", "title"))
ITEMS = Shape("items", (("track", "item", "id"), ARTIST_KEYS), ("rank",))
LISTENERS = Shape("listeners", (("user", "id"),))
CATALOGUE = Shape("catalogue", ((*ITEM_KEYS, "id"),))
