"""Writing files so that none is ever seen half-written."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary name beside `path`; the file or folder made there becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{path.name}")
    try:
        yield temporary
        if temporary.is_file():
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
        os.replace(temporary, path)
    finally:
        remove(temporary)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def slug(name: str, among: Sequence[str]) -> str:
    """A name that is safe in a file's name, and differs from that of the others."""
    slugs = [re.sub(r"[^a-z0-9_]+", "-", other.lower()).strip("-")[:60] or "x" for other in among]
    place = among.index(name)
    return slugs[place] if slugs.count(slugs[place]) == 1 else f"{slugs[place]}~{place}"
