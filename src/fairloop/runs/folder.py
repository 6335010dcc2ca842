"""The run folder: who may write to it, and the progress from which an interrupted run goes on."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from fairloop.core.config.options import flag
from fairloop.core.errors import FairloopError
from fairloop.core.system.files import PARTIAL, atomic, remove, remove_abandoned, slug, write_text
from fairloop.formats.write import refuse_inputs
from fairloop.runs.files import EXPORT, OwnFiles, remove_if_empty
from fairloop.runs.records import Identity, Record, RunRecord
from fairloop.runs.run import TABLES, read_record

SECOND_RUN = "second-run"  # of a study that has two data sets
_RESULTS = (*(f"{name}.csv" for name in TABLES), "lasting.csv", "costs.csv", "clicks.json", "report.html", "run.json")
_PLACES = (*_RESULTS, "figures", EXPORT, "progress", SECOND_RUN)
_PROGRESS = re.compile(rf"({re.escape(PARTIAL)}\w+-)?((tuned-)?[\d-]+\.(json|npz)|(listens|factors|artists)-\w+\.npz)")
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
                read_record(path)  # says so if it is damaged, or from a newer fairloop
            raise FairloopError(
                f"{path} holds {present[0]}, which no fairloop run wrote. Choose another folder with -o."
            )
        self._overwrite, self._earlier = overwrite, None
        with suppress(*([FairloopError] if overwrite else [])):
            self._earlier = read_record(path) if present else None
        if self._earlier and self._earlier.finished and not overwrite:
            raise FairloopError(f"{path} holds a finished run. Choose another folder with -o, or add --overwrite.")
        for leftover in path.glob(f"{PARTIAL}*-.files.json"):
            remove(leftover)

    def begin(self, record: RunRecord) -> None:
        """Start afresh, or go on with the interrupted run if it is this same run."""
        if self._earlier is None or (self._overwrite and not _can_go_on(self._earlier, record)):
            earlier = _written(self.files)
            self._drop_progress()
            self.files.discard_staged()
            # An unfinished run.json first, so that a stop in between leaves no finished run with parts missing.
            self._publish(record)
            self.files.clear(earlier - {"run.json"})
            if (self.path / SECOND_RUN / "run.json").exists():
                second = RunFolder(self.path / SECOND_RUN, True, ())
                second._drop_progress()
                second.files.clear(_written(second.files))
        elif differences := _differences(self._earlier.identity, record.identity):
            raise FairloopError(
                f"{self.path} holds an interrupted run that differs: {'; '.join(differences)}. Repeat its "
                "command to finish it, choose another folder with -o, or add --overwrite to start again."
            )
        else:
            logging.getLogger("fairloop").info("Going on with the interrupted run in %s.", self.path)

    def finish(self, record: RunRecord) -> None:
        record.finished = True
        self._publish(record)
        self._drop_progress()

    def _publish(self, record: RunRecord) -> None:
        write_text(self.files.staged / "run.json", record.model_dump_json(indent=1) + "\n")
        self.files.publish()

    def _drop_progress(self) -> None:
        for file in self.path.glob("progress/*"):
            if _PROGRESS.fullmatch(file.name):
                remove(file)
        remove_if_empty(self.path / "progress")

    def has(self, name: str) -> bool:
        return (self.path / "progress" / f"{name}.json").exists()

    def save(self, name: str, record: Record) -> None:
        write_text(self.path / "progress" / f"{name}.json", record.model_dump_json())

    def record[R: Record](self, name: str, kind: type[R]) -> R:
        with self._reading(f"{name}.json") as file:
            return kind.model_validate_json(file.read_bytes())

    def save_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        with atomic(self.path / "progress" / f"{name}.npz") as temporary:
            np.savez(temporary, **arrays)

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        with self._reading(f"{name}.npz") as file, np.load(file, allow_pickle=False) as stored:
            return dict(stored)

    def drop_arrays(self, name: str) -> None:
        remove(self.path / "progress" / f"{name}.npz")

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        file = self.path / "progress" / name
        try:
            yield file
        except (FileNotFoundError, ValueError, EOFError, BadZipFile) as error:
            self._drop_progress()
            raise FairloopError(
                f"{file} was missing or damaged ({error}). Repeat the command to start again."
            ) from None


def _can_go_on(earlier: RunRecord, now: RunRecord) -> bool:
    """Under --overwrite. A user's own code may have changed in ways that its checksum does not show."""
    own_code = any(name.startswith("code of ") and name != "code of policy" for name in now.identity.inputs)
    return not (earlier.finished or own_code or _differences(earlier.identity, now.identity))


def _written(files: OwnFiles) -> set[str]:
    """The files of the run in a folder. Format 1 kept no record of them, so there they go by their names."""
    if "run.json" in files.checksums or not (files.folder / "run.json").exists():
        return set(files.checksums)
    patterns = [*_RESULTS, f"{EXPORT}/seed-*/**/*.csv"]
    with suppress(FairloopError):
        record = read_record(files.folder)
        patterns += [f"figures/{slug(model, record.models)}-*.[sp][vdn][gf]" for model in record.models]
        patterns += ["comparison.md", "comparison.csv", "comparison.tex"] if record.study else []
    paths = (file for pattern in patterns for file in files.folder.glob(pattern))
    return {*files.checksums, *(file.relative_to(files.folder).as_posix() for file in paths)}


def _differences(then: Identity, now: Identity) -> list[str]:
    pairs: dict[str, tuple[object, object]] = {
        "command": (then.command, now.command),
        "fairloop": (then.fairloop, now.fairloop),
    }
    if all(earlier == value for earlier, value in pairs.values()):
        pairs = {flag(name): (then.settings.get(name), value) for name, value in now.settings.items()}
    differing = [f"{name} was {earlier}, now {value}" for name, (earlier, value) in pairs.items() if earlier != value]
    inputs = then.inputs | now.inputs
    checksums = [{name: content.checksum for name, content in run.inputs.items()} for run in (then, now)]
    changed = [name for name in sorted(inputs) if checksums[0].get(name) != checksums[1].get(name)]
    return differing + [f"the {name} ({inputs[name].name}) changed" for name in changed]
