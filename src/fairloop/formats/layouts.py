"""The public data sets' files as published. A layout is a declaration; the readers are shared."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import PurePath

from fairloop.core.errors import FairloopError


@dataclass(frozen=True)
class Layout:
    name: str
    files: tuple[str, ...]  # patterns for the name of the plays file, without a compression suffix
    header: str | None = None  # for a tab-separated file that has none
    dirty: bool = False  # rows that cannot be read are known to occur: skip and count them
    labels: str | None = None  # the papers' label file whose keys are this layout's artist ids
    tracks: str | None = None  # the file beside the plays that maps tracks to artists
    artists: str | None = None  # the file beside the plays that names the artists
    artists_header: tuple[str, ...] = ()
    user_pattern: str | None = None


ALONE = "export"  # the listener of a single file that names none
_BY_MBID, _BY_LFM_ID = "lfm-360-gender.json", "lfm-gender.json"
PAPER_LABELS = {
    "165e80bd1d8f2a2d44ca87dd056638fb97ced55167670271b47eca698e830de7": _BY_MBID,
    "a59c791b21baaa581b22f615e39ac081aa090d824b1a5372d7f9c934299479f1": _BY_LFM_ID,
}  # by SHA-256, so that a renamed copy is known too

LAYOUTS = {
    layout.name: layout
    for layout in (
        Layout(
            "lastfm-360k",
            ("usersha1-artmbid-artname-plays.tsv",),
            "user,mbid,name,plays",
            dirty=True,
            labels=_BY_MBID,
            user_pattern="^[0-9a-f]+$",
        ),
        Layout(
            "lastfm-1k",
            ("userid-timestamp-artid-artname-traid-traname.tsv",),
            "user,timestamp,mbid,name,track,title",
            dirty=True,
            labels=_BY_MBID,
        ),
        Layout("hetrec", ("user_artists.dat",), artists="artists.dat"),
        Layout(
            "lfm-1b",
            ("lfm-1b_les.txt",),
            "user,artist,album,track,timestamp",
            True,
            _BY_LFM_ID,
            artists="LFM-1b_artists.txt",
            artists_header=("artist,name",),
        ),
        Layout("lfm-2b", ("listening[-_]counts.tsv", "listening[-_]events.tsv"), tracks="tracks.tsv"),
        Layout("listenbrainz", ("*.jsonl", "*.listens"), dirty=True, labels=_BY_MBID),
        Layout(
            "spotify",
            (
                "streaming_history_audio*.json",
                "endsong*.json",
                "streaminghistory_music*.json",
                "streaminghistory[0-9]*.json",
            ),
        ),
        Layout("mlhd", ("mlhdplus-*.tar", "????????-????-????-????-????????????.txt"), labels=_BY_MBID),
        Layout("recbole", ("*.inter",)),
    )
}
LISTENBRAINZ, SPOTIFY, MLHD = LAYOUTS["listenbrainz"], LAYOUTS["spotify"], LAYOUTS["mlhd"]
HETREC_HEADER = ["userID", "artistID", "weight"]


def bare_name(name: str) -> str:
    path = PurePath(name)
    return path.stem if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zst") else path.name


def is_mlhd_listener(path: PurePath) -> bool:
    return path.match("[0-9a-f][0-9a-f]/*.txt.zst") or recognise(path.name) == (MLHD, MLHD.files[1])


def layout_named(name: str) -> Layout:
    if name.lower() not in LAYOUTS:
        raise FairloopError(f"--layout {name}: the layouts are {', '.join(LAYOUTS)}.")
    return LAYOUTS[name.lower()]


def recognise(file: str) -> tuple[Layout, str] | None:
    """The layout that publishes a file of this name, and the pattern that matched."""
    name = bare_name(file).lower()
    if name == "feedback.jsonl" or name.startswith(("pinned_recording", ".")):  # in ListenBrainz exports
        return None
    patterns = ((layout, pattern) for layout in LAYOUTS.values() for pattern in layout.files)
    return next(((layout, pattern) for layout, pattern in patterns if fnmatch(name, pattern)), None)


def published(files: Sequence[str]) -> list[str]:
    """The plays among a data set's files. Where one folder has them in two forms, the layout's first."""
    known = {file: recognised for file in files if (recognised := recognise(file))}
    forms = {
        file: (list(LAYOUTS).index(layout.name), layout.files.index(form)) for file, (layout, form) in known.items()
    }
    first: dict[PurePath, tuple[int, int]] = {}
    for file in sorted(forms, key=forms.__getitem__):
        first.setdefault(PurePath(file).parent, forms[file])
    return [file for file in forms if forms[file] == first[PurePath(file).parent]]


def listener_of(name: PurePath, named: str | None = None) -> str:
    """Of a file in a folder or an archive. The files of one export are one listener's, and any other file is a
    listener by itself. `named` is whom the export around it names.
    """
    layout = known[0] if (known := recognise(name.name)) else None
    if layout is LISTENBRAINZ and named:
        return named
    if layout is LISTENBRAINZ and "listens" in name.parts[:-1]:
        return "/".join(name.parts[: name.parts.index("listens")]) or ALONE
    if layout is LISTENBRAINZ and name.name.partition(".")[0].isdecimal():  # a month of an export
        return "/".join(name.parts[:-2]) or ALONE
    if layout is SPOTIFY:
        return "/".join(name.parts[:-1]) or ALONE
    return name.with_name(bare_name(name.name)).with_suffix("").as_posix()
