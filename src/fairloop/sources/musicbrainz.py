"""Artists from MusicBrainz: through its web service, or offline from its JSON dump."""

import json
import re
import sqlite3
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

from fairloop.core.errors import FairloopError, check_format
from fairloop.core.names import folded
from fairloop.core.system.progress import Progress
from fairloop.data.labels.genders import stated
from fairloop.formats.files.containers import DAMAGED, decompressed, is_tar
from fairloop.sources.http import Http

ADDRESS = "https://musicbrainz.org/ws/2"
CACHE_FORMAT = 1
_BATCH = 100  # the most that a search returns
_PAGES = 5  # of a search by name; a name with more near matches counts as ambiguous


class Artist(NamedTuple):
    mbid: str
    name: str
    type: str
    gender: str
    members: Sequence[str] | None = None  # None until the relations have been seen

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> Artist:
        members = None
        if "relations" in entry:
            ties = [
                tie
                for tie in entry["relations"] or ()
                if tie.get("type") == "member of band" and tie.get("direction") == "backward"
            ]
            members = sorted({tie["artist"]["id"] for tie in ties})
        return cls(
            entry["id"],
            entry.get("name") or "",
            entry.get("type") or "",
            stated(entry.get("gender") or "") or "",
            members,
        )

    @property
    def is_band(self) -> bool:
        return self.type in ("Group", "Orchestra", "Choir")


class Directory(Protocol):
    def by_id(self, mbids: Sequence[str], members: bool = False) -> dict[str, Artist]:
        """Those that exist, by the id asked for. With `members`, bands come with theirs."""

    def by_name(self, names: Sequence[str]) -> dict[str, list[Artist]]:
        """For each name, the artists who have exactly it, but for letter case, Unicode form and typography."""


class Cache:
    """Every answer is stored as it comes, so an interrupted run asks for nothing twice."""

    def __init__(self, file: Path, address: str) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        self._address = address
        try:
            self._db = sqlite3.connect(file, timeout=60)
            check_format(file, self._db.execute("PRAGMA user_version").fetchone()[0] or CACHE_FORMAT, CACHE_FORMAT)
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS answers (address, question, artists, PRIMARY KEY (address, question))"
            )
            self._db.execute(f"PRAGMA user_version = {CACHE_FORMAT}")
        except sqlite3.DatabaseError as error:
            raise FairloopError(
                f"The label cache {file} cannot be used ({error}). Move it away to start a new one."
            ) from None

    def close(self) -> None:
        self._db.close()

    def get(self, question: str) -> list[Artist] | None:
        row = self._db.execute(
            "SELECT artists FROM answers WHERE address = ? AND question = ?", (self._address, question)
        ).fetchone()
        return None if row is None else [Artist(**artist) for artist in json.loads(row[0])]

    def put(self, answers: Mapping[str, Sequence[Artist]]) -> None:
        rows = [
            (self._address, question, json.dumps([artist._asdict() for artist in artists]))
            for question, artists in answers.items()
        ]
        try:
            with self._db:
                self._db.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise FairloopError(f"The label cache cannot be written ({error}). What it holds is kept.") from None


class Service:
    def __init__(self, address: str, http: Http, cache: Cache, progress: Progress) -> None:
        self._address, self._http, self._cache, self._progress = address, http, cache, progress

    def _search(self, query: str, offset: int = 0) -> tuple[list[Artist], int]:
        answer = self._http.json(
            f"{self._address}/artist", {"query": query, "limit": _BATCH, "offset": offset, "fmt": "json"}
        )
        if answer is None or "count" not in answer:
            raise FairloopError(f"{self._address} has no artist search. Give the address up to and including /ws/2.")
        return [Artist.of(entry) for entry in answer.get("artists") or answer.get("artist") or ()], answer["count"]

    def _look_up(self, mbid: str) -> None:
        """A merged id redirects to the artist that it now stands for."""
        answer = self._http.json(f"{self._address}/artist/{mbid}", {"inc": "artist-rels", "fmt": "json"})
        self._cache.put({f"id:{mbid}": [Artist.of({"relations": [], **answer})] if answer else []})

    def by_id(self, mbids: Sequence[str], members: bool = False) -> dict[str, Artist]:
        new = [mbid for mbid in mbids if self._cache.get(f"id:{mbid}") is None]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            answered = self._search(" OR ".join(f"arid:{mbid}" for mbid in batch))[0]
            self._cache.put({f"id:{artist.mbid}": [artist] for artist in answered if artist.mbid in batch})
            for mbid in batch:
                if self._cache.get(f"id:{mbid}") is None:
                    self._look_up(mbid)
            self._progress("looking up ids", start + len(batch), len(new))
        artists = {mbid: known[0] for mbid in mbids if (known := self._cache.get(f"id:{mbid}"))}
        bands = [mbid for mbid, artist in artists.items() if members and artist.is_band and artist.members is None]
        for done, mbid in enumerate(bands, 1):
            self._look_up(mbid)
            self._progress("looking up bands", done, len(bands))
        return self.by_id(mbids) if bands else artists

    def by_name(self, names: Sequence[str]) -> dict[str, list[Artist]]:
        for done, name in enumerate(names, 1):
            if self._cache.get(_asking(name)) is None:
                self._cache.put({_asking(name): self._named(name)})
            self._progress("looking up names", done, len(names))
        return {name: self._cache.get(_asking(name)) or [] for name in names}

    def _named(self, name: str) -> list[Artist]:
        phrase = re.sub(r'["\\]', r"\\\g<0>", name)
        exact: dict[str, Artist] = {}
        for page in range(_PAGES):
            artists, count = self._search(f'artist:"{phrase}"', page * _BATCH)
            exact |= {artist.mbid: artist for artist in artists if folded(artist.name) == folded(name)}
            if len(exact) > 1 or len(artists) < _BATCH or count <= (page + 1) * _BATCH:
                return list(exact.values())
        return list(exact.values()) * 2  # a namesake may be among the rest


def _asking(name: str) -> str:
    """A cached answer to `name:` matched by letter case alone, which is not enough for a name with quotes or dashes."""
    return f"name:{name}" if name.isascii() and not re.search(r"""['"`-]|\.\.\.""", name) else f"folded name:{name}"


class Dump:
    """`artist.tar.xz`, or the file `mbdump/artist` from it. One pass keeps the little that labels need."""

    def __init__(self, path: Path, progress: Progress) -> None:
        self._by_id: dict[str, Artist] = {}
        number = 0
        try:
            with path.open("rb", buffering=0) as raw:
                size = path.stat().st_size
                for number, line in enumerate(_dump_lines(raw), 1):
                    if line.strip():
                        artist = Artist.of({"relations": [], **json.loads(line)})
                        self._by_id[artist.mbid] = artist
                    if number % 10_000 == 0:
                        progress("reading the dump", raw.tell(), size)
        except DAMAGED as error:
            raise FairloopError(f"{path} cannot be read ({error}).") from None
        except ValueError, LookupError, TypeError:
            raise FairloopError(f"{path}, line {number}: not an artist of MusicBrainz's JSON dump.") from None
        if not self._by_id:
            raise FairloopError(f"{path} holds no artists. Give artist.tar.xz from MusicBrainz's JSON dumps.")

    def by_id(self, mbids: Sequence[str], members: bool = False) -> dict[str, Artist]:
        return {mbid: self._by_id[mbid] for mbid in mbids if mbid in self._by_id}

    def by_name(self, names: Sequence[str]) -> dict[str, list[Artist]]:
        wanted, by_key = set(map(folded, names)), defaultdict(list)
        for artist in self._by_id.values() if names else ():
            if folded(artist.name) in wanted:
                by_key[folded(artist.name)].append(artist)
        return {name: by_key[folded(name)] for name in names}


def _dump_lines(raw: IO[bytes]) -> Iterator[bytes]:
    content = decompressed(raw)
    if not is_tar(content):
        yield from content
        return
    with tarfile.open(fileobj=content, mode="r|") as tar:
        for member in tar:
            if member.name.endswith("mbdump/artist"):
                yield from tar.extractfile(member) or ()
