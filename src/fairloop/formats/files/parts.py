"""The files that make up an input, and what their places in its folder say of their rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from urllib.parse import unquote

from fairloop.core.errors import FairloopError
from fairloop.formats.files import belonging
from fairloop.formats.files.containers import DAMAGED, decompressed, exported_by, is_hidden
from fairloop.formats.layouts import ALONE, LISTENBRAINZ, listener_of, published, recognise
from fairloop.formats.readers.records import holds_listens

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    file: Path
    partition: Mapping[str, str] = field(default_factory=dict)  # from folders such as date=2024-01-02
    listener: str = ALONE  # if its rows name none


def parts_of(path: Path, plays: bool) -> tuple[list[Part], int]:
    """The file itself, or a folder's parts; and how many other files the folder holds."""
    if path.is_file():
        return [Part(path)], 0
    if path.exists() and not path.is_dir():
        raise FairloopError(f"{path} is a pipe or a device, and fairloop reads twice. Save it as a file.")
    if not path.exists():
        raise FairloopError(f"{path} does not exist. Check the path.")
    names = _files_in(path)
    belonging.refuse_logs(path, names)
    if not (tables := [name for name in names if not belonging.is_sidecar(name)]):
        raise FairloopError(f"The folder {path} holds no files{' of rows' if names else ''}.")
    chosen = (_published_plays(path, tables) if plays else []) or tables
    belonging.refuse_uncommitted(path, chosen)
    belonging.refuse_copies(path, chosen)
    parts = [Part(path / name, _partition(name), _listener(path, name) if plays else ALONE) for name in chosen]
    return parts, len(names) - len(chosen)


def _files_in(folder: Path) -> list[PurePath]:
    """Links are followed. A file that is reached twice, as through `latest`, counts once."""
    import pyarrow.fs

    root = folder.resolve()  # Arrow takes a relative path with a colon for an address
    try:
        files = pyarrow.fs.LocalFileSystem().get_file_info(pyarrow.fs.FileSelector(str(root), recursive=True))
    except OSError as error:
        raise FairloopError(f"The folder {folder} cannot be listed: {str(error)[-200:]}") from None
    by_name = {PurePath(entry.path).relative_to(root): entry for entry in files}
    visible = {name: entry for name, entry in by_name.items() if not is_hidden(name)}
    names = [name for name, entry in visible.items() if entry.is_file]
    belonging.refuse_dangling_links(folder, [PurePath(), *(name for name in visible if (root / name).is_dir())])
    targets = {name: (root / name).resolve() for name in names}
    once: dict[Path, PurePath] = {}
    for name in sorted(names, key=lambda name: (targets[name] != root / name, name)):
        once.setdefault(targets[name], name)
    return sorted(once.values())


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
    pairs = (folder.split("=", 1) for folder in name.parent.parts if "=" in folder)
    return {unquote(key): "" if value == _NO_VALUE else unquote(value) for key, value in pairs}


def _listener(folder: Path, name: PurePath) -> str:
    return listener_of(name, exported_by(folder, name) if recognise(name.name) else None)
