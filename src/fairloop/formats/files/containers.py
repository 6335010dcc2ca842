"""From a file to streams of bytes: compressed files and archives, known by their content."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import pyarrow as pa

from fairloop.core.errors import FairloopError
from fairloop.formats.layouts import published, recognise

DAMAGED = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, pa.ArrowException, OSError)
_DECOMPRESS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
}


def damaged(where: object, error: Exception) -> FairloopError:
    if isinstance(error, OSError) and error.strerror:
        return FairloopError(f"{where} cannot be read: {error.strerror}.")
    return FairloopError(f"{where} is damaged or cut off ({error}). Copy or save it again.")


def is_hidden(name: PurePath) -> bool:
    return any(part.startswith((".", "_")) and "=" not in part for part in name.parts)


def kind_of(file: Path) -> str:
    with file.open("rb") as raw:
        magic = raw.read(6)
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(file) as archive:
            return "zip" if {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist()) else "workbook"
    kinds = {b"PAR1": "parquet", b"ARROW1": "feather", b"\xd0\xcf\x11\xe0": "workbook"}
    return next((kind for start, kind in kinds.items() if magic.startswith(start)), "text")


def decompressed(raw: Any) -> io.BufferedReader:
    buffered = io.BufferedReader(raw)
    for magic, opener in _DECOMPRESS.items():
        if buffered.peek(8).startswith(magic):
            return io.BufferedReader(opener(buffered))
    return buffered


def is_tar(content: io.BufferedReader) -> bool:
    return content.peek(262)[257:262] == b"ustar"


class Member(NamedTuple):
    name: str | None  # within an archive
    stream: io.BufferedReader
    listener: str | None = None  # as the export around it names them


def members(file: Path, raw: IO[bytes]) -> Iterator[Member]:
    """The file's content; of an archive, each published plays file, or a zip's only file."""
    has_members = False
    if kind_of(file) == "zip":
        with zipfile.ZipFile(raw) as zipped:
            names = sorted(n for n in zipped.namelist() if not n.endswith("/") and not is_hidden(PurePath(n)))
            for name in names if len(names) == 1 else published(names):
                has_members = True
                named = exported_by(zipfile.Path(zipped), PurePath(name))
                yield Member(name, decompressed(_unzipped(file, zipped, name)), named)
    elif is_tar(content := decompressed(raw)):
        for name, stream in tar_files(content):
            if recognise(name) or _is_part(PurePath(name)):
                has_members = True
                yield Member(name, decompressed(stream))
    else:
        has_members = True
        yield Member(None, content)
    if not has_members:
        raise FairloopError(f"{file} is an archive with no published plays file. Unpack it and name the file.")


def _unzipped(file: Path, zipped: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        return zipped.open(name)
    except NotImplementedError:
        cause = "is packed by a method that Python lacks, such as Windows' Deflate64"
    except RuntimeError:
        cause = "is encrypted"
    raise FairloopError(f"{file} ({name}) {cause}. Unpack it, and give the folder.")


def tar_files(content: io.BufferedReader) -> Iterator[tuple[str, io.RawIOBase]]:
    """As a stream, so each must be read before the next is asked for."""
    with tarfile.open(fileobj=content, mode="r|", bufsize=1 << 16) as tar:
        while member := tar.next():
            if member.isfile():
                yield member.name, _Unseekable(tar.extractfile(member))
        # tarfile takes the end of a file that was cut between two members for the end of the archive.
        if not tar.fileobj.read(1):
            raise EOFError("the archive has no end")


def _is_part(name: PurePath) -> bool:
    """A part in a partition folder would lose that column here."""
    return name.suffix == ".parquet" and not is_hidden(name) and "=" not in str(name)


def exported_by(root: Path | zipfile.Path, file: PurePath) -> str | None:
    """The listener in the nearest user.json above a file, as a ListenBrainz export has one."""
    for folder in file.parents:
        with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
            about = json.loads(root.joinpath(*folder.parts, "user.json").read_bytes())
            return str(about["username"] if "username" in about else about["user_id"])
    return None


class _Unseekable(io.RawIOBase):
    """A member of a streamed tar fails when it is so much as asked whether it can seek."""

    def __init__(self, member: Any) -> None:
        self.readinto, self.readall = member.readinto, member.read  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True
