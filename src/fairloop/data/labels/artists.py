"""The artists whose labels are to be looked up, and the labels that a user already has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.config.given import LabelInput
from fairloop.core.config.read_options import ReadOptions
from fairloop.core.dataset import popularity
from fairloop.core.errors import FairloopError
from fairloop.core.names import MBID
from fairloop.core.system.progress import Progress
from fairloop.data.keys import BY_NAME, holds_names
from fairloop.data.labels.genders import stated
from fairloop.data.labels.join import LabelJoin, settle_key
from fairloop.data.labels.reading import ARTIST_LABEL_KEYS, open_labels, read_labels
from fairloop.data.load import load
from fairloop.formats.batch import Batch, as_text, blank
from fairloop.formats.columns import Shape
from fairloop.formats.spreadsheet import is_ours, unescaped
from fairloop.formats.table import Account, Table
from fairloop.formats.values import numbers

_ARTISTS = Shape(
    "plays", ((*ARTIST_LABEL_KEYS, "track"),), ("user", "plays", "gender", "timestamp", "date", "title", "episode")
)


def artists_of(source: Any, options: ReadOptions, progress: Progress) -> pd.DataFrame:
    """artist, name, mbid, gender, plays, chance: of plays, most played first; or of a list, in its order."""
    table = Table(source, _ARTISTS, options)
    if "user" not in table.columns:
        return _listed(table)
    data = load(options.model_copy(update={"labels": (), "level": "artist"}), source, progress=progress)
    assert data.plays is not None
    artists, plays = data.catalogue.artists, popularity(data.plays)
    frame = pa.table(
        {"artist": artists.ids.ids, "name": artists.names, "mbid": artists.mbids, "plays": plays}
    ).to_pandas()
    if (
        table.layout
        and table.layout.artists
        and (beside := table.parts[0].file.with_name(table.layout.artists)).exists()
    ):
        names = _listed(
            Table(beside, _ARTISTS, options.model_copy(update={"header": table.layout.artists_header, "layout": None}))
        )
        frame["name"] = frame["artist"].map(names.set_index("artist")["name"]).fillna("")
    return _named(frame).assign(gender="", chance="").sort_values("plays", ascending=False, kind="stable")


def _listed(table: Table) -> pd.DataFrame:
    key = next((key for key in ARTIST_LABEL_KEYS if key in table.columns), None)
    if key is None:
        raise FairloopError(f"{table.name} names tracks. Give plays or a list of artists.")

    def convert(batch: Batch) -> pd.DataFrame:
        batch.require(key)
        nothing = pa.repeat("", len(batch))
        texts = {
            name: as_text(batch.columns.get(field, nothing))
            for name, field in (
                ("artist", key),
                ("name", "name"),
                ("mbid", "mbid"),
                ("gender", "gender"),
                ("chance", "=chance"),
            )
        }
        if is_ours(table.header):
            texts = {name: unescaped(column) for name, column in texts.items()}
        if "name" not in batch.columns and "mbid" in batch.columns and holds_names(key, table.columns[key]):
            texts["name"] = pc.if_else(pc.match_substring_regex(texts["artist"], rf"{MBID}|^\d+$"), "", texts["artist"])
        texts["mbid"] = pc.if_else(pc.match_substring_regex(texts["artist"], MBID), texts["artist"], texts["mbid"])
        genders = [stated(text) for text in texts.pop("gender").to_pylist()]
        batch.refuse(np.array([gender is None for gender in genders]), "gender", "is no known spelling")
        plays = np.nan_to_num(numbers(batch, "plays", table.notation, whole=True)) if "plays" in batch.columns else 0.0
        return pa.table(texts).to_pandas().assign(gender=genders, plays=plays)

    fields = [key, "name", "mbid", "gender", "plays", *table.also_read(["chance"] if table.named("chance") else [])]
    frames = list(table.read(fields, convert, account := Account()))
    table.reading(fields, account)
    return _named(pd.concat(frames).drop_duplicates("artist"))


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    """Where there is no name, an id that is neither a number nor a MusicBrainz id is the name."""
    is_name = (frame["name"] == "") & (frame["mbid"] == "") & ~frame["artist"].str.isdigit()
    return frame.assign(name=frame["name"].mask(is_name, frame["artist"].str.removeprefix(BY_NAME)))


def own_labels(source: LabelInput, options: ReadOptions, artists: Sequence[str]) -> pd.DataFrame:
    """All of a user's labels file, under the ids that these artists have.

    `stated` is whether a gender is written there: `unknown` is a correction, and a blank is not.
    """
    labels = read_labels(*open_labels(source, options))
    if not (keys := [key for key in ARTIST_LABEL_KEYS if key in labels.keys]):
        raise FairloopError(f"{labels.reading.name} labels tracks. Give labels for artists.")
    known = pa.array(artists, pa.string())
    join = LabelJoin(labels, keys, settle_key(labels, keys, known, True, {}))
    theirs = labels.keys[join.key.column or keys[0]].to_pylist()
    rows = {artist: row for artist in artists if (row := join.row(artist)) >= 0}
    taken = set(rows.values())
    rows |= {text: row for text in theirs if text and (row := join.row(text)) >= 0 and row not in taken}
    places = np.array(list(rows.values()), np.int64)
    frame = pd.DataFrame({"artist": list(rows)})
    for name in "name", "mbid":
        frame[name] = labels.keys[name].take(places).to_pandas() if name in labels.keys else ""
    frame["gender"] = [stated(text) for text in labels.rows.columns["gender"].take(places).to_pylist()]
    frame["stated"] = ~blank(labels.rows.columns["gender"])[places]
    return frame.sort_values("artist")
