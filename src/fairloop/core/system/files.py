"""Writing files so that none is ever seen half-written, and no temporary one stays behind."""

import hashlib
import os
import platform
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from fairloop.core.errors import FairloopError

PARTIAL = ".partial-"
# A lock may hold on one machine only, so a scratch folder's name says whose it is. Earlier releases took any folder of
# their own name for abandoned if they could lock it.
_SCRATCH, _EARLIER_SCRATCH = f"{PARTIAL}work-", f"{PARTIAL}fairloop-"
_THIS_MACHINE = hashlib.sha256(platform.node().encode()).hexdigest()[:12]
_SURELY_ABANDONED = 7 * 86_400  # seconds without a change


def output_path(given: str | os.PathLike[str], option: str = "-o") -> Path:
    """Where a user asks for something to be written."""
    path = Path(given).expanduser()
    if str(given) in ("", "-") or (path.exists() and not (path.is_file() or path.is_dir())):
        raise FairloopError(f"{option} {given}: fairloop writes to files and folders, not to a stream. Give a name.")
    return path


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, by default among the system's temporary ones.

    It may hold listeners' ids, so those that killed processes left in the same place are removed first. The
    system lifts a lock when its process dies, which tells them from the folders still in use.
    """
    parent = Path(tempfile.gettempdir()) if parent is None else parent
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(parent)
    folder = parent.resolve() / f"{_SCRATCH}{_THIS_MACHINE}-{secrets.token_hex(8)}"
    with _held(folder):
        folder.mkdir(mode=0o700)
        yield folder


def remove_abandoned(parent: Path) -> None:
    """Those of this machine that nobody holds, and any others that have not changed for a week."""
    for folder in (*parent.glob(f"{_SCRATCH}*"), *parent.glob(f"{_EARLIER_SCRATCH}*")):
        with suppress(Timeout, OSError):
            ours = folder.name.startswith(f"{_SCRATCH}{_THIS_MACHINE}-")
            if folder.is_dir() and not folder.is_symlink() and (ours or _is_stale(folder)):
                with _held(folder):
                    pass


def _is_stale(folder: Path) -> bool:
    return all(time.time() - path.lstat().st_mtime > _SURELY_ABANDONED for path in chain([folder], folder.rglob("*")))


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Lock a scratch folder, and remove it afterwards."""
    lock = folder.with_name(f"{folder.name}.lock")
    with FileLock(lock, blocking=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows removes it with the lock
                lock.unlink()


@contextmanager
def atomic(path: Path, temporary: Path | None = None) -> Iterator[Path]:
    """Give a temporary name; the file or folder made there becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary or path.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{path.name}")
    try:
        yield temporary
        if temporary.is_file():
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
        os.replace(temporary, path)
    finally:
        remove(temporary)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """As `atomic`, for a place that a user named: a link's target is written, and keeps its owner and permissions."""
    target = path.resolve()
    with scratch(target.parent) as private, atomic(target, private / path.name) as temporary:
        yield temporary
        if target.exists():
            _keep_owner(target, temporary)
            shutil.copymode(target, temporary)
        if target.is_dir() and temporary.is_dir():
            target.rename(private / f"{path.name}.earlier")


def _keep_owner(earlier: Path, new: Path) -> None:
    then, now = earlier.stat(), new.stat()
    try:
        for path in (new, *new.rglob("*")) if (then.st_uid, then.st_gid) != (now.st_uid, now.st_gid) else ():
            os.chown(path, then.st_uid, then.st_gid)
    except PermissionError:
        raise FairloopError(
            f"{earlier} belongs to another user or group, which a new file of yours would not. Write it as its owner, "
            "or choose another name."
        ) from None


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def file_checksum(file: Path) -> str:
    with file.open("rb") as raw:
        return hashlib.file_digest(raw, "sha256").hexdigest()


def slug(name: str, among: Sequence[str]) -> str:
    """A name that is safe in a file's name, and differs from that of the others."""
    slugs = [re.sub(r"[^a-z0-9_]+", "-", other.lower()).strip("-")[:60] or "x" for other in among]
    place = among.index(name)
    return slugs[place] if slugs.count(slugs[place]) == 1 else f"{slugs[place]}~{place}"
