"""The public data sets, and where fetched ones are kept."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from fairloop.core.errors import FairloopError

ZENODO = "https://zenodo.org"
_LAST_FM = "Distributed with Last.fm's permission, for non-commercial use only."


@dataclass(frozen=True)
class DataSet:
    terms: str
    url: str  # of an archive; or, without `md5`, of a Zenodo record that lists the files
    md5: str | None
    files: tuple[str, ...]  # the ones kept; the plays come first
    labels: str | None = None  # its file in the set "gender"


DATA_SETS = {
    "lastfm-360k": DataSet(
        f"{_LAST_FM} Cite Celma (2010), doi 10.5281/zenodo.6090214.",
        f"{ZENODO}/records/6090214/files/lastfm-dataset-360K.tar.gz",
        "635e6ed3fc873aa4ba33aba0ebce02b1",
        ("usersha1-artmbid-artname-plays.tsv", "README.txt"),
        "lfm-360-gender.json",
    ),
    "lastfm-1k": DataSet(
        f"{_LAST_FM} Cite Celma (2010), doi 10.5281/zenodo.6090214.",
        f"{ZENODO}/records/6090214/files/lastfm-dataset-1K.tar.gz",
        "a79a6808f54f73354789a9fb02cb1e41",
        ("userid-timestamp-artid-artname-traid-traname.tsv", "README.txt"),
        "lfm-360-gender.json",
    ),
    "hetrec": DataSet(
        "For non-commercial use only. Cite Cantador, Brusilovsky and Kuflik (2011), and Last.fm.",
        "https://files.grouplens.org/datasets/hetrec2011/hetrec2011-lastfm-2k.zip",
        "296d61afe4e8632b173fc2dd3be20ce2",
        ("user_artists.dat", "artists.dat", "readme.txt"),
    ),
    "gender": DataSet(
        "Labels by MusicBrainz editors. Cite Ferraro, Bauer and Serra (2020), doi 10.5281/zenodo.3748787.",
        f"{ZENODO}/api/records/3748787",
        None,
        ("lfm-360-gender.json", "lfm-gender.json"),
    ),
}
_OTHER_NAMES = {"360k": "lastfm-360k", "1k": "lastfm-1k", "labels": "gender"}


def cache_folder() -> Path:
    return Path(os.environ.get("FAIRLOOP_CACHE") or platformdirs.user_cache_dir("fairloop"))


def set_name(name: str) -> str:
    known = _OTHER_NAMES.get(name.lower(), name.lower())
    if known in ("lfm-1b", "lfm-2b"):
        raise FairloopError(f"{name} was withdrawn by its publisher. If you have a copy, give its folder as PLAYS.")
    if known not in DATA_SETS:
        raise FairloopError(f"There is no data set {name!r}. Choose {', '.join(DATA_SETS)}.")
    return known


def fetched(plays: Any) -> tuple[Any, Path | None]:
    """A fetched set's name as its plays file and its labels. A file of that name, and all else, stays as it is."""
    if not isinstance(plays, str) or Path(plays).exists():
        return plays, None
    name = _OTHER_NAMES.get(plays.lower(), plays.lower())
    if name not in DATA_SETS or name == "gender":
        return plays, None
    known, cache = DATA_SETS[name], cache_folder()
    if not (cache / name).is_dir():
        raise FairloopError(f"{name} has not been fetched. Run: fairloop fetch {name}")
    return cache / name / known.files[0], cache / "gender" / known.labels if known.labels else None
