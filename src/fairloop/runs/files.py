"""Which files in a folder are fairloop's own, and replacing them without losing anybody's work."""

import json
import logging
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath

from fairloop.core.errors import check_format
from fairloop.core.system.files import PARTIAL, file_checksum, remove, write_text

FORMAT = 1
EXPORT = "export"  # the one folder that may hold listeners' ids, at any moment
GENERATED_NOTICE = "GENERATED.txt"  # beside the files that `demo` leaves
_RECORD, _STAGED, _KEPT = ".files.json", ".staged", "kept"


class OwnFiles:
    """New files are made in `staged` and `staged_export`, and appear together when they are published.

    A file is fairloop's while it has the checksum recorded for it. Any other that is in the way moves to kept/.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.staged, self.staged_export = folder / _STAGED, folder / EXPORT / _STAGED
        self.checksums: dict[str, str] = {}
        self._replaced: dict[str, str] = {}  # those of the files that are about to be, in case a stop comes between
        with suppress(FileNotFoundError, json.JSONDecodeError, UnicodeError, LookupError, TypeError):
            record = json.loads((folder / _RECORD).read_bytes())
            check_format(folder / _RECORD, record["format"], FORMAT)
            self.checksums = {name: record["files"][name] for name in record["files"] if _is_inside(name)}
            self._replaced = dict(record.get("replaced", {}))

    def publish(self) -> None:
        """run.json comes last, since it says that the others are there; an export comes only with it."""
        stages = [self.staged, self.staged_export] if (self.staged / "run.json").exists() else [self.staged]
        staged = {
            (stage.parent / file.relative_to(stage)).relative_to(self.folder).as_posix(): file
            for stage in stages
            for file in stage.rglob("*")
            if file.is_file() and PARTIAL not in str(file.relative_to(stage))
        }
        self._keep(name for name in staged if not self.is_own(name))
        self._replaced = {name: file_checksum(self.folder / name) for name in staged if (self.folder / name).exists()}
        self.checksums |= {name: file_checksum(file) for name, file in staged.items()}
        self._record()
        for name in sorted(staged, key=lambda name: name == "run.json"):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            staged[name].replace(self.folder / name)
        self._replaced = {}
        self._record()
        for stage in stages:
            remove(stage)

    def clear(self, names: Iterable[str]) -> None:
        """Take these files away. Those that are not provably fairloop's are kept."""
        names = sorted(names)
        self._keep(name for name in names if not self.is_own(name))
        for name in names:
            (self.folder / name).unlink(missing_ok=True)
            self.checksums.pop(name, None)
            for parent in PurePosixPath(name).parents[:-1]:
                remove_if_empty(self.folder / parent)
        self._record()

    def discard_staged(self) -> None:
        remove(self.staged)
        remove(self.staged_export)

    def is_own(self, name: str) -> bool:
        file = self.folder / name
        known = self.checksums.get(name), self._replaced.get(name)
        return file.is_file() and not file.is_symlink() and file_checksum(file) in known

    def _keep(self, names: Iterable[str]) -> None:
        present = [name for name in names if (self.folder / name).exists() or (self.folder / name).is_symlink()]
        if not present:
            return
        for number in count(1):
            kept = _KEPT if number == 1 else f"{_KEPT}-{number}"
            places = [self._kept_as(name, kept) for name in present]
            if not any(place.exists() for place in places):
                break
        for name, place in zip(present, places, strict=True):
            place.parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).rename(place)
        others = f", with {len(present) - 1:,} more files" if len(present) > 1 else ""
        logging.getLogger("fairloop").warning(
            "%s may hold your own work: it is now %s%s.", present[0], places[0], others
        )

    def _kept_as(self, name: str, kept: str) -> Path:
        first, *rest = PurePosixPath(name).parts
        return self.folder.joinpath(EXPORT, kept, *rest) if first == EXPORT else self.folder / kept / name

    def _record(self) -> None:
        record = {"format": FORMAT, "files": self.checksums} | ({"replaced": self._replaced} if self._replaced else {})
        write_text(self.folder / _RECORD, json.dumps(record, indent=1) + "\n")


def is_generated(file: Path) -> bool:
    """Whether `demo` has written it, and nobody has changed it since."""
    return (file.parent / GENERATED_NOTICE).exists() and OwnFiles(file.parent).is_own(file.name)


def _is_inside(name: str) -> bool:
    """A run folder may come from somebody else."""
    return not Path(name).anchor and ".." not in Path(name).parts


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
