"""From a path to streams of bytes: folders, compressed files and archives, known by their content."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from fairloop.core.errors import FairloopError
from fairloop.formats.layouts import recognise

DAMAGED = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, pa.ArrowException, OSError)
_DECOMPRESS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
}


def files_of(path: Path, plays: bool) -> list[Path]:
    """The file itself, or a folder's parts. Of a published data set's folder, only its plays."""
    if path.is_file():
        return [path]
    if path.exists() and not path.is_dir():
        raise FairloopError(f"{path} is a pipe or a device, and fairloop reads twice. Save it as a file.")
    if not path.exists():
        raise FairloopError(f"{path} does not exist. Check the path.")
    files = sorted(f for f in path.rglob("*") if f.is_file() and not _hidden(f.relative_to(path)))
    if not files:
        raise FairloopError(f"The folder {path} holds no files.")
    known = {file: found for file in files if plays and (found := recognise(file.name))}
    first = min(known.values(), key=lambda found: found[1], default=None)
    return [file for file in known if known[file] == first] or files


def _hidden(name: PurePath) -> bool:
    return any(part.startswith((".", "_")) for part in name.parts)


def kind_of(file: Path) -> str:
    with file.open("rb") as raw:
        magic = raw.read(4)
    if magic == b"PK\x03\x04":
        with zipfile.ZipFile(file) as archive:
            return "zip" if {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist()) else "workbook"
    return {b"PAR1": "parquet", b"\xd0\xcf\x11\xe0": "workbook"}.get(magic, "text")


def decompressed(raw: Any) -> io.BufferedReader:
    buffered = io.BufferedReader(raw)
    for magic, opener in _DECOMPRESS.items():
        if buffered.peek(8).startswith(magic):
            return io.BufferedReader(opener(buffered))
    return buffered


def is_tar(content: io.BufferedReader) -> bool:
    return content.peek(262)[257:262] == b"ustar"


def members(file: Path, raw: IO[bytes]) -> Iterator[tuple[str | None, IO[bytes]]]:
    """The file's content; of an archive, each published plays file, or a zip's only file, with its name."""
    found = False
    if kind_of(file) == "zip":
        with zipfile.ZipFile(raw) as zipped:
            names = [n for n in zipped.namelist() if not n.endswith("/") and not _hidden(PurePath(n))]
            for name in sorted(name for name in names if recognise(name) or len(names) == 1):
                found = True
                yield name, decompressed(zipped.open(name))
    elif is_tar(content := decompressed(raw)):
        with tarfile.open(fileobj=content, mode="r|") as tar:
            for member in tar:
                if member.isfile() and recognise(member.name):
                    found = True
                    yield member.name, decompressed(_Unseekable(tar.extractfile(member)))
    else:
        found = True
        yield None, content
    if not found:
        raise FairloopError(f"{file} is an archive with no published plays file. Unpack it and name the file.")


class _Unseekable(io.RawIOBase):
    """A member of a streamed tar fails when it is so much as asked whether it can seek."""

    def __init__(self, member: Any) -> None:
        self.readinto = member.readinto  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True
