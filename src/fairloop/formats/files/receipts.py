"""Telling an output that is as fairloop left it, and may be replaced, from one that holds somebody's work."""

import json
from contextlib import suppress
from pathlib import Path

from fairloop.core.errors import FairloopError
from fairloop.core.system.files import file_checksum, write_text

FORMAT = 1


def _receipt(output: Path) -> Path:
    target = output.resolve()
    return target.with_name(f".{target.name}.fairloop")


def _content(output: Path) -> dict[str, object]:
    files = sorted(output.iterdir()) if output.is_dir() else [output.resolve()]
    return {"format": FORMAT, "files": {file.name: file.is_file() and file_checksum(file) for file in files}}


def leave_receipt(output: Path) -> None:
    """A hidden file beside it, with its checksum."""
    write_text(_receipt(output), json.dumps(_content(output)) + "\n")


def refuse_to_replace(output: Path, overwrite: bool) -> None:
    """Unless that is asked for, there is nothing to lose, or its receipt says that nobody has changed it."""
    if overwrite or not output.exists() or not (any(output.iterdir()) if output.is_dir() else output.stat().st_size):
        return
    with suppress(OSError, ValueError):
        if json.loads(_receipt(output).read_bytes()) == _content(output):
            return
    raise FairloopError(
        f"{output} exists, and fairloop did not write it, or it has been changed since. Choose another name, or add "
        "--overwrite."
    )
