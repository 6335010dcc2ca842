"""Generated files in the published layouts, dirt included, and generated lists. The tests use them too."""

import hashlib
import json
import tarfile
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

_TABS = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
DIRT_360K = (
    b"%(user)b\ttoo few fields\n"
    b"%(user)b\t%(mbid)b\tname\tmany\n"
    b'%(user)b\t\t""\t12\n'
    b"%(user)b\t%(mbid)b\tbroken\r name\t3\n"
    b"sep 20, 2008\t%(mbid)b\tname\t5\n"
    b'%(user)b\t\t"open quote\t7\n'
)


def _write_labels(path, ids, genders):
    spelled = {"female": "Female", "male": "Male", "non-binary": "Other"}
    path.write_text(json.dumps({key: spelled[gender] for key, gender in zip(ids, genders, strict=True) if gender}))


def lastfm_360k(folder, data):
    folder.mkdir(parents=True, exist_ok=True)
    pairs, (listeners, artists) = data.plays.tocoo(), data.plays.shape
    users = pa.array([hashlib.sha1(b"%d" % user).hexdigest() for user in range(listeners)])
    mbids = [str(uuid.UUID(bytes=hashlib.md5(b"%d" % artist).digest())) for artist in range(artists)]
    ids = pa.array(
        ["" if not gender and artist % 80 == 0 else mbids[artist] for artist, gender in enumerate(data.genders)]
    )
    names = pa.array([f"artist {artist}" for artist in range(artists)])
    with (folder / "usersha1-artmbid-artname-plays.tsv").open("wb") as file:
        for at in range(0, pairs.nnz, 1 << 21):
            rows, columns, counts = (part[at : at + (1 << 21)] for part in (pairs.row, pairs.col, pairs.data))
            pyarrow.csv.write_csv(
                pa.table([users.take(rows), ids.take(columns), names.take(columns), counts.astype(int)], list("umnp")),
                file,
                _TABS,
            )
            file.write(DIRT_360K % {b"user": users[rows[0]].as_py().encode(), b"mbid": mbids[columns[0]].encode()})
    _write_labels(folder / "lfm-360-gender.json", mbids, data.genders)
    return folder


def lfm_1b(folder, data, events, tracks_an_artist=1, shuffle=False):
    """The data's items are tracks. Each pair has an event, and the rest are drawn by the pairs' plays."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, pairs = np.random.default_rng(0), data.plays.tocoo()
    listens = np.repeat(
        np.arange(pairs.nnz, dtype=np.int32), 1 + rng.multinomial(events - pairs.nnz, pairs.data / pairs.data.sum())
    )
    if shuffle:
        rng.shuffle(listens)
    with (folder / "LFM-1b_LEs.txt").open("wb") as file:
        for at in range(0, events, 1 << 21):
            some = listens[at : at + (1 << 21)]
            if not shuffle:
                some = rng.permutation(some)  # as in the real file, neighbouring listeners interleave
            users, tracks = 1_000_000 + 400 * pairs.row[some], pairs.col[some]
            times = rng.integers(1_100_000_000, 1_400_000_000, len(some))
            pyarrow.csv.write_csv(
                pa.table([users, tracks // tracks_an_artist, tracks // 3, tracks, times], list("uabts")), file, _TABS
            )
    genders = data.genders[::tracks_an_artist]
    _write_labels(folder / "lfm-gender.json", map(str, range(len(genders))), genders)
    return folder


def list_parts(folder, listeners, items, seed, length=100, part=100_000):
    """A folder of Parquet parts with ranks and scores."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    for first in range(0, listeners, part):
        count = min(part, listeners - first)
        steps = rng.integers(1, items // length + 1, (count, length)).cumsum(axis=1)
        columns = {
            "user": np.repeat(np.arange(first, first + count), length),
            "item": ((steps + rng.integers(items, size=(count, 1))) % items).ravel(),
            "rank": np.tile(np.arange(1, length + 1), count),
            "score": -np.sort(-(rng.random((count, length), np.float32) ** 8)).ravel(),
        }
        pyarrow.parquet.write_table(pa.table(columns), folder / f"part-{first // part:03}.parquet")
    return folder


def _mbids(kind, count):
    return pa.array([f"{number:08x}-{kind:04x}-4000-8000-{number * 7919:012x}" for number in range(count)])


def _events(data, events, listeners, rng):
    """Some listeners' events, in the order of the listeners: whose each is, its artist and its track."""
    pairs = data.plays[listeners.start : listeners.stop].tocoo()
    each = np.repeat(np.arange(pairs.nnz), events // data.plays.nnz)
    return pairs.row[each] + listeners.start, pairs.col[each], pairs.col[each] * 8 + rng.integers(0, 8, len(each))


def _add(tar, name, content):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    tar.addfile(member, pa.BufferReader(content))


def open_dumps(folder, data, events):
    """The same events as a tar of MLHD+ and of ListenBrainz's Parquet dump, with labels by MusicBrainz id."""
    (listeners, items), rng = data.plays.shape, np.random.default_rng(0)
    users, artists, tracks = _mbids(0, listeners), _mbids(1, items), _mbids(2, 8 * items)
    pyarrow.csv.write_csv(pa.table({"mbid": artists, "gender": data.genders}), folder / "labels.csv")
    plain = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    files = folder / "mlhdplus-complete-0.tar", folder / "listenbrainz-spark-dump-1-full.tar"
    with tarfile.open(files[0], "w") as mlhd, tarfile.open(files[1], "w") as dump:
        _add(dump, "dump/SCHEMA_SEQUENCE", b"8")
        for number, start in enumerate(range(0, listeners, step := max(1, listeners // 100))):
            user, artist, track = _events(data, events, range(start, min(start + step, listeners)), rng)
            times, ids, recordings = 1_500_000_000 + np.arange(len(user)), artists.take(artist), tracks.take(track)
            table = pa.table([times, ids, ids, recordings], list("abcd"))
            for who, first, count in zip(*np.unique(user, return_index=True, return_counts=True), strict=True):
                pyarrow.csv.write_csv(table.slice(first, count), text := pa.BufferOutputStream(), plain)
                _add(mlhd, f"{who % 256:02x}/{users[who]}.txt.zst", pa.compress(text.getvalue(), "zstd"))
            listens = {
                "listened_at": pa.array(times, pa.timestamp("s")),
                "user_id": user.astype(np.int64),
                "recording_msid": recordings,
                "artist_name": pc.binary_join_element_wise("Artist ", pa.array(artist).cast(pa.string()), ""),
                "recording_name": pa.array(track).cast(pa.string()),
                "recording_mbid": recordings,
                "artist_credit_mbids": pa.ListArray.from_arrays(np.arange(len(ids) + 1, dtype=np.int32), ids),
            }
            pyarrow.parquet.write_table(pa.table(listens), part := pa.BufferOutputStream())
            _add(dump, f"dump/{number}.parquet", part.getvalue())
    return files
