"""Whether the files of a folder belong together, so that each row is read once."""

import filecmp
import json
import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

import pyarrow as pa
import pyarrow.parquet as pq

from fairloop.core.errors import FairloopError
from fairloop.formats.files.containers import DAMAGED, decompressed, is_hidden, is_tar, tar_files
from fairloop.formats.layouts import bare_name

# In these tables a log says which files still count; the others hold rows that were since replaced.
_LOGS = {
    "_delta_log": "Delta",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json": "Iceberg",
    "_spark_metadata": "Spark streaming",
}
_SIDECAR = re.compile(
    r"(.*[-_.])?manifest(\.json)?|.*-manifest\.csv|.*\.(metadata|md5|sha1|sha256|sha512|crc|asc|sig)|(md5|sha\d+)sums(\.txt)?"
    r"|(copying|licen[cs]e|readme|changelog)(-\w+)?(\.(txt|md|rst))?|schema_sequence|(start_|end_)?timestamp"
    r"|.*\.sql|(schema|metadata)\.json|thumbs\.db|desktop\.ini|~\$.*",
    re.IGNORECASE,
)
_TRIFLE = 2000  # bytes; smaller parts may be equal by being empty
_ARCHIVE = re.compile(r"(.*?)\.(zip|tgz|tar(\.\w+)?)", re.IGNORECASE)
_TRANSACTION = re.compile(r"-tid-(\d+)-")  # in the name of a part that Databricks wrote


def is_sidecar(name: PurePath) -> bool:
    """What warehouses, publishers and desktops leave beside the rows."""
    return bool(_SIDECAR.fullmatch(name.name))


def refuse_logs(path: Path, names: Sequence[PurePath]) -> None:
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


def refuse_dangling_links(path: Path, folders: Iterable[PurePath]) -> None:
    for entry in (entry for folder in folders for entry in (path / folder).iterdir()):
        if not (entry.exists() or is_hidden(PurePath(entry.name))):
            raise FairloopError(f"{entry} is a link to {entry.readlink()}, which is not there. Mend or delete it.")


def refuse_uncommitted(path: Path, names: Sequence[PurePath]) -> None:
    """Databricks leaves the parts of failed and overwritten jobs in place, and says beside them which count."""
    parts = {path / name: transaction[1] for name in names if (transaction := _TRANSACTION.search(name.name))}
    added, removed = set[Path](), set[Path]()
    for log in (log for folder in {part.parent for part in parts} for log in folder.glob("_committed_*")):
        with suppress(ValueError, LookupError, TypeError):
            changes = json.loads(log.read_bytes())
            added |= {log.parent / name for name in changes["added"]}
            removed |= {log.parent / name for name in changes["removed"]}
    for part, job in parts.items():
        logged = any((part.parent / f"_{stage}_{job}").exists() for stage in ("started", "committed"))
        if part in removed or (logged and part not in added):
            raise FairloopError(
                f"{part} was {'replaced' if part in removed else 'never committed'}, as the _committed files beside it "
                "say. Delete such parts, for one with Databricks' VACUUM, or write the rows to a new folder."
            )


def refuse_copies(path: Path, names: Sequence[PurePath]) -> None:
    """A compressed file or an archive beside what was unpacked from it; a backup, or the same in another format."""
    present = set(names)
    for name in names if len(names) > 1 else ():
        unpacked = {name.with_name(bare_name(name.name))} - {name}
        if (archive := _ARCHIVE.fullmatch(name.name)) and (members := _first_members(path / name)):
            unpacked |= {name.parent / inside / member for inside in ("", archive[1]) for member in members}
        for copy in sorted(unpacked & present):
            raise FairloopError(f"{path / copy} is also in {path / name}, so its rows would count twice. Keep one.")
    firsts: dict[object, PurePath] = {}
    for name in names:
        stem = name.stem if name.suffix[1:].isalpha() else name.name
        twin = firsts.setdefault(name.with_name(stem), name)
        twin = name.with_name(stem) if name.with_name(stem) in present else twin
        same_size = firsts.setdefault((name.parent, size := (path / name).stat().st_size), name)
        if twin == name and same_size != name and size > _TRIFLE and filecmp.cmp(path / name, path / same_size, False):
            twin = name if _is_empty_parquet(path / name) else same_size
        if twin != name:
            cause = f"{path / name} seems to be a copy of {path / twin}"
            raise FairloopError(f"{cause}, so its rows would count twice. Keep one.")


def _is_empty_parquet(file: Path) -> bool:
    """Spark writes the same bytes for every part that has no rows."""
    with suppress(pa.ArrowException, OSError):
        return not pq.read_metadata(file).num_rows
    return False


def _first_members(archive: Path) -> list[str]:
    """Of a tar, which is a stream, those up to the first that may hold rows."""
    members: list[str] = []
    with suppress(*DAMAGED), archive.open("rb", buffering=0) as raw:  # reading the part will report that
        if archive.suffix.lower() == ".zip":
            return zipfile.ZipFile(raw).namelist()
        for member, _ in tar_files(content) if is_tar(content := decompressed(raw)) else ():
            members.append(member)
            if not (is_sidecar(PurePath(member)) or is_hidden(PurePath(member))):
                break
    return members
