"""Downloading and unpacking a public data set. Its folder appears only when all of it is there."""

import hashlib
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import quote, urlsplit

import httpx
from filelock import FileLock

from fairloop.core.errors import FairloopError
from fairloop.core.system.files import PARTIAL, atomic, remove
from fairloop.core.system.progress import Progress
from fairloop.formats.files.containers import decompressed
from fairloop.formats.layouts import bare_name
from fairloop.sources.datasets import DATA_SETS, DataSet, cache_folder
from fairloop.sources.http import Http


def fetch_set(name: str, mirror: str | None, progress: Progress) -> Path:
    """`mirror` takes the place of every address's scheme and host."""
    known, folder = DATA_SETS[name], cache_folder() / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{name}.lock")), closing(Http()) as http:
        for leftover in folder.parent.glob(f"{PARTIAL}*-{name}"):
            remove(leftover)
        if folder.is_dir():
            return folder
        url = mirror.rstrip("/") + urlsplit(known.url).path if mirror else known.url
        with atomic(folder) as temporary:
            temporary.mkdir()
            download = temporary / ".download"
            for file, address, md5 in _downloads(known, url, http):
                _download(http, address, md5, download, f"fetching {file}", progress)
                for member, content in _contents(download, file):
                    # Only known names are written, and only here: no path or link in an archive is followed.
                    if (base := PurePosixPath(member).name) in known.files:
                        with (temporary / base).open("wb") as out:
                            shutil.copyfileobj(content, out, 1 << 20)
                download.unlink()
            needed = [file for file in known.files if "readme" not in file.lower()]
            if missing := [file for file in needed if not (temporary / file).exists()]:
                raise FairloopError(f"{url} no longer holds {missing[0]}. Nothing was kept.")
    return folder


def _downloads(known: DataSet, url: str, http: Http) -> list[tuple[str, str, str]]:
    """The name, the address and the MD5 of each file to get."""
    if known.md5:
        return [(url.rpartition("/")[2], url, known.md5)]
    try:
        files = (http.json(url) or {})["files"]
        return [
            (file["key"], f"{url}/files/{quote(file['key'], safe='')}/content", file["checksum"].removeprefix("md5:"))
            for file in files
        ]
    except LookupError, TypeError, AttributeError:
        raise FairloopError(f"{url} is not a Zenodo record with files.") from None


def _download(http: Http, url: str, md5: str, file: Path, task: str, progress: Progress) -> None:
    def save(response: httpx.Response) -> str:
        digest, size = hashlib.md5(usedforsecurity=False), response.headers.get("Content-Length", "")
        with file.open("wb") as out:
            for chunk in response.iter_bytes(1 << 20):
                out.write(chunk)
                digest.update(chunk)
                progress(task, response.num_bytes_downloaded, int(size) if size.isdigit() else None)
        return digest.hexdigest()

    found = http.get(url, save)
    if found is None:
        raise FairloopError(f"{url} is no longer there. If you know a mirror, give it with --mirror.")
    if found != md5:
        raise FairloopError(f"{url} has the checksum {found}, not the published {md5}. Nothing was kept; try again.")


def _contents(download: Path, name: str) -> Iterator[tuple[str, IO[bytes]]]:
    if zipfile.is_zipfile(download):
        with zipfile.ZipFile(download) as zipped:
            yield from ((member.filename, zipped.open(member)) for member in zipped.infolist() if not member.is_dir())
    elif tarfile.is_tarfile(download):
        with tarfile.open(download, "r|*") as tar:
            yield from (
                (member.name, content) for member in tar if member.isfile() and (content := tar.extractfile(member))
            )
    else:
        with download.open("rb", buffering=0) as raw:
            yield bare_name(name), decompressed(raw)
