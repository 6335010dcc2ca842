"""The files that make up an input, and what their places in its folder say of their rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import pyarrow as pa

from fairloop.core.errors import FairloopError
from fairloop.formats.containers import DAMAGED, decompressed, exported_by, is_hidden
from fairloop.formats.layouts import LISTENBRAINZ, SPOTIFY, bare_name, published, recognise
from fairloop.formats.records import holds_listens

# In these tables a log says which files still count; the others hold rows that were since replaced.
_LOGS = {
    "_delta_log": "Delta",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json": "Iceberg",
    "_spark_metadata": "Spark streaming",
}
_ALONE = "export"  # the listener of a single file that names none


@dataclass(frozen=True)
class Part:
    file: Path
    partition: Mapping[str, str] = field(default_factory=dict)  # from folders such as date=2024-01-02
    listener: str = _ALONE  # if its rows name none


def parts_of(path: Path, plays: bool) -> tuple[list[Part], int]:
    """The file itself, or a folder's parts; and how many other files the folder holds beside a data set's plays."""
    if path.is_file():
        return [Part(path)], 0
    if path.exists() and not path.is_dir():
        raise FairloopError(f"{path} is a pipe or a device, and fairloop reads twice. Save it as a file.")
    if not path.exists():
        raise FairloopError(f"{path} does not exist. Check the path.")
    names = _files_in(path)
    _refuse_logs(path, names)
    if not names:
        raise FairloopError(f"The folder {path} holds no files.")
    chosen = (_published_plays(path, names) if plays else []) or names
    parts = [Part(path / name, _partition(name), _listener(path, name) if plays else _ALONE) for name in chosen]
    return parts, len(names) - len(chosen)


def _files_in(folder: Path) -> list[PurePath]:
    """Links are followed. A file that is reached twice, as through `latest`, counts once."""
    import pyarrow.fs

    try:
        found = pyarrow.fs.LocalFileSystem().get_file_info(pyarrow.fs.FileSelector(str(folder), recursive=True))
    except OSError as error:
        raise FairloopError(f"The folder {folder} cannot be listed: {str(error)[-200:]}") from None
    names = [name for entry in found if entry.is_file and not is_hidden(name := Path(entry.path).relative_to(folder))]
    root = folder.resolve()
    targets = {name: (root / name).resolve() for name in names}
    once: dict[Path, PurePath] = {}
    for name in sorted(names, key=lambda name: (targets[name] != root / name, name)):
        once.setdefault(targets[name], name)
    return sorted(once.values())


def _refuse_logs(path: Path, names: list[PurePath]) -> None:
    inside = {path / folder for name in names for folder in name.parents}
    above = [folder.parent for folder in (path.resolve(), *path.resolve().parents) if "=" in folder.name]
    above += [folder.parent for folder in (path.resolve(), *above) if folder.name == "data"]
    for folder in (path, *sorted(inside), *above):
        for log, kind in _LOGS.items():
            if next(folder.glob(log), None):
                raise FairloopError(
                    f"{folder} is a {kind} table, whose files may hold rows that its log has replaced. "
                    "Write its current rows to a plain folder of Parquet files, and give that."
                )


def _published_plays(folder: Path, names: list[PurePath]) -> list[PurePath]:
    """A name that ends in .jsonl does not make a ListenBrainz export."""
    plays = [PurePath(name) for name in published([str(name) for name in names])]
    lines = [name for name in plays if (known := recognise(name.name)) and known[0] is LISTENBRAINZ]
    with suppress(*DAMAGED):  # which reading the part will report
        for name in lines:
            with (folder / name).open("rb", buffering=0) as raw:
                if head := decompressed(raw).read(1 << 16).strip():
                    return plays if holds_listens(head) else sorted(set(plays) - set(lines))
    return plays


def _partition(name: PurePath) -> dict[str, str]:
    keys = [folder.partition("=")[0] for folder in name.parent.parts if "=" in folder]
    if not keys:
        return {}
    import pyarrow.dataset

    hive = pyarrow.dataset.HivePartitioning(pa.schema([(key, pa.string()) for key in keys]))
    values = pyarrow.dataset.get_partition_keys(hive.parse(name.as_posix()))
    return {key: values.get(key) or "" for key in keys}


def _listener(folder: Path, name: PurePath) -> str:
    """The files of one export are one listener's. Any other file is a listener by itself."""
    layout = known[0] if (known := recognise(name.name)) else None
    if layout is LISTENBRAINZ and (named := exported_by(folder, name)):
        return named
    if layout is LISTENBRAINZ and "listens" in name.parts[:-1]:
        return "/".join(name.parts[: name.parts.index("listens")]) or _ALONE
    if layout is LISTENBRAINZ and name.name.partition(".")[0].isdecimal():  # a month of an export
        return "/".join(name.parts[:-2]) or _ALONE
    if layout is SPOTIFY:
        return "/".join(name.parts[:-1]) or _ALONE
    return name.with_name(bare_name(name.name)).with_suffix("").as_posix()
