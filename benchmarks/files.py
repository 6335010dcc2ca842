"""Generated files in the published layouts, dirt included, and generated lists. The tests use them too."""

import hashlib
import json
import uuid

import numpy as np
import pyarrow as pa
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
