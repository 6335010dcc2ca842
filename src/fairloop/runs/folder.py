"""The run folder: who may write to it, and the progress from which an interrupted run goes on."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from fairloop.core.errors import FairloopError
from fairloop.core.files import PARTIAL, atomic, remove, remove_abandoned, slug, write_text
from fairloop.core.options import flag
from fairloop.formats.write import refuse_inputs
from fairloop.runs.files import EXPORT, OwnFiles, remove_if_empty
from fairloop.runs.run import TABLES, read_info

SECOND_RUN = "second-run"  # of a study that has two data sets
_RESULTS = (*(f"{name}.csv" for name in TABLES), "report.html", "run.json")
_PLACES = (*_RESULTS, "figures", EXPORT, "progress", SECOND_RUN)
_PROGRESS = re.compile(rf"({re.escape(PARTIAL)}\w+-)?(tuned-)?[\d-]+\.(json|npz)")
_LOCK = ".lock"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a folder against other writers. The system lifts the lock when its process dies."""
    if path.exists() and not path.is_dir():
        raise FairloopError(f"{path} is a file. Give a folder.")
    new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FairloopError(
            f"Another run is writing to {path}. Wait for it, or choose another folder with -o."
        ) from None
    try:
        yield
    finally:
        remove_if_empty(path / EXPORT)
        if new and [entry.name for entry in path.iterdir()] == [_LOCK]:  # refused input leaves nothing behind
            with suppress(OSError):
                remove(path)
        lock.release()


class RunFolder:
    def __init__(self, path: Path, overwrite: bool, inputs: Sequence[Any]) -> None:
        """Refuses at once what no input could make right. The caller holds the lock."""
        self.path, self.files = path, OwnFiles(path)
        for name in _PLACES:
            refuse_inputs(path / name, inputs)
        remove_abandoned(path / EXPORT)
        remove_if_empty(path / EXPORT)
        present = [name for name in _PLACES if (path / name).exists()]
        if present and not ("run.json" in present and b'"command_line"' in (path / "run.json").read_bytes()):
            if "run.json" in present:
                read_info(path)  # says so if it is damaged, or from a newer fairloop
            raise FairloopError(
                f"{path} holds {present[0]}, which no fairloop run wrote. Choose another folder with -o."
            )
        self._earlier = read_info(path) if present and not overwrite else None
        if self._earlier and self._earlier.get("finished"):
            raise FairloopError(f"{path} holds a finished run. Choose another folder with -o, or add --overwrite.")
        for leftover in path.glob(f"{PARTIAL}*-.files.json"):
            remove(leftover)

    def begin(self, info: Mapping[str, Any]) -> None:
        """Start afresh, or go on with the interrupted run if it is this same run."""
        if self._earlier is None:
            earlier = _written(self.files)
            self._drop_progress()
            self.files.discard_staged()
            # An unfinished run.json first, so that a stop in between leaves no finished run with parts missing.
            self._publish(info)
            self.files.clear(earlier - {"run.json"})
            if (self.path / SECOND_RUN / "run.json").exists():
                second = RunFolder(self.path / SECOND_RUN, True, ())
                second._drop_progress()
                second.files.clear(_written(second.files))
        elif differences := _differences(self._earlier["identity"], info["identity"]):
            raise FairloopError(
                f"{self.path} holds an interrupted run that differs: {'; '.join(differences)}. Repeat its "
                "command to finish it, choose another folder with -o, or add --overwrite to start again."
            )

    def finish(self, info: Mapping[str, Any]) -> None:
        self._publish({**info, "finished": True})
        self._drop_progress()

    def _publish(self, info: Mapping[str, Any]) -> None:
        write_text(self.files.staged / "run.json", json.dumps(info, indent=1, ensure_ascii=False) + "\n")
        self.files.publish()

    def _drop_progress(self) -> None:
        for file in self.path.glob("progress/*"):
            if _PROGRESS.fullmatch(file.name):
                remove(file)
        remove_if_empty(self.path / "progress")

    def has(self, name: str) -> bool:
        return (self.path / "progress" / f"{name}.json").exists()

    def save(self, name: str, record: Mapping[str, Any], arrays: Mapping[str, Any] | None = None) -> None:
        """The record is written last, so a round that has one has its arrays too."""
        if arrays:
            with atomic(self.path / "progress" / f"{name}.npz") as temporary:
                np.savez(temporary, allow_pickle=False, **arrays)
        write_text(self.path / "progress" / f"{name}.json", json.dumps(record))

    def record(self, name: str) -> dict[str, Any]:
        with self._reading(f"{name}.json") as file:
            return json.loads(file.read_bytes())

    def arrays(self, name: str, prefix: str) -> dict[str, np.ndarray]:
        with self._reading(f"{name}.npz") as file, np.load(file, allow_pickle=False) as stored:
            return {key.removeprefix(prefix): stored[key] for key in stored if key.startswith(prefix)}

    def drop_arrays(self, name: str) -> None:
        remove(self.path / "progress" / f"{name}.npz")

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        file = self.path / "progress" / name
        try:
            yield file
        except (FileNotFoundError, ValueError, EOFError, BadZipFile) as error:
            raise FairloopError(f"{file} is missing or damaged ({error}). Add --overwrite to start again.") from None


def _written(files: OwnFiles) -> set[str]:
    """The files of the run in a folder. Format 1 kept no record of them, so there they go by their names."""
    if "run.json" in files.checksums or not (files.folder / "run.json").exists():
        return set(files.checksums)
    patterns = [*_RESULTS, f"{EXPORT}/seed-*/**/*.csv"]
    with suppress(FairloopError):
        info = read_info(files.folder)
        patterns += [f"figures/{slug(model, info['models'])}-*.[sp][vdn][gf]" for model in info["models"]]
        patterns += ["comparison.md", "comparison.csv", "comparison.tex"] if "study" in info else []
    found = (file for pattern in patterns for file in files.folder.glob(pattern))
    return {*files.checksums, *(file.relative_to(files.folder).as_posix() for file in found)}


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    found = [f"{name} was {then[name]}, now {now[name]}" for name in ("command", "fairloop") if then[name] != now[name]]
    if found:
        return found
    for name, value in now["settings"].items():
        if (earlier := then["settings"].get(name)) != value:
            found.append(f"{flag(name)} was {earlier}, now {value}")
    inputs = sorted(then["inputs"].keys() | now["inputs"].keys())
    changed = [
        name
        for name in inputs
        if then["inputs"].get(name, {}).get("checksum") != now["inputs"].get(name, {}).get("checksum")
    ]
    return found + [f"the {name} ({(then['inputs'] | now['inputs'])[name]['name']}) changed" for name in changed]
