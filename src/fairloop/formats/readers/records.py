"""JSON records, as lines or as one array. DuckDB parses them, since it lets a key's type vary between records."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.errors import FairloopError
from fairloop.formats.batch import Batch, Parse, blank, flags
from fairloop.formats.columns import EmptyPart, Listed
from fairloop.formats.layouts import LISTENBRAINZ
from fairloop.formats.readers.sheet import HeaderFinder, Sheet
from fairloop.formats.readers.text import Text
from fairloop.formats.readers.typed import credit_fields, leaves_of, typed_batch
from fairloop.formats.where import database

_AT_ONCE = 1 << 15  # records of an array
_FOR_THE_HEADER = 2000  # records

_LISTEN = {
    "user_id": "VARCHAR",
    "user_name": "VARCHAR",
    "listened_at": "VARCHAR",
    "timestamp": "VARCHAR",
    "track_metadata": {
        "artist_name": "VARCHAR",
        "track_name": "VARCHAR",
        "mbid_mapping": {"artist_mbids": ["VARCHAR"], "recording_mbid": "VARCHAR"},
        "additional_info": {"artist_mbids": ["VARCHAR"], "lastfm_artist_mbid": "VARCHAR", "recording_mbid": "VARCHAR"},
    },
}
# An export has ListenBrainz's own mapping. A dump has only the ids that a player sent, or that Last.fm had.
_LISTENS = """
    SELECT
        CASE WHEN about IS NOT NULL THEN coalesce(user_id, user_name, $listener) END AS "user",
        coalesce(listened_at, "timestamp") AS "timestamp",
        coalesce(
            nullif(about.mbid_mapping.artist_mbids, []),
            nullif(about.additional_info.artist_mbids, []),
            [about.additional_info.lastfm_artist_mbid]
        ) AS artist_mbids,
        about.artist_name AS artist_name,
        coalesce(about.mbid_mapping.recording_mbid, about.additional_info.recording_mbid) AS recording_mbid,
        about.track_name AS track_name
    FROM (SELECT *, track_metadata AS about FROM (SELECT unnest(json_transform(doc, $structure)) FROM docs))
"""
_LISTEN_COLUMNS = ("user", "timestamp", Listed("artist_mbids"), "artist_name", "recording_mbid", "track_name")


def is_json(head: bytes) -> bool:
    return bool(re.match(rb'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$', head))


def holds_listens(head: bytes) -> bool:
    return b'"track_metadata"' in head


def _query(sql: str, docs: pa.Array, **parameters: str) -> pa.Table:
    with database() as connection:
        connection.register("docs", pa.table({"doc": docs}))
        return pa.table(connection.sql(sql, params=parameters))


def _documents(text: Text) -> Iterator[Batch]:
    """Each record as text, in the column `doc`."""
    if text.head().lstrip().startswith(b"["):
        whole = text.read_all()
        docs = _query(
            "SELECT CASE WHEN json_valid(doc) THEN doc ->> '$[*]' END AS docs FROM docs", pa.array([whole], pa.string())
        )["docs"]
        if docs.null_count:
            raise _invalid(text.where, whole, 1)
        docs = pc.list_flatten(docs).combine_chunks()
        for start in range(0, len(docs), _AT_ONCE):
            batch = docs[start : start + _AT_ONCE]
            yield Batch(f"{text.where}, record", {"doc": batch}, np.arange(len(batch)) + start + 1)
        return
    for piece, lines in text.pieces(None):
        docs = pc.split_pattern(pa.array([piece[:-1]], pa.string()), "\n").flatten()
        yield Batch(f"{text.where}, line", {"doc": docs}, np.arange(lines.start, lines.stop))


def _invalid(where: str, content: str | bytes, line: int) -> FairloopError:
    cause = "each record must be an object"
    try:
        json.loads(content)
    except json.JSONDecodeError as error:
        cause, line = error.msg, line + error.lineno - 1
    except (ValueError, RecursionError) as error:
        cause = str(error)
    return FairloopError(f"{where}, line {line}: not JSON records ({cause}). Give one a line, or an array of them.")


def _only_objects(batch: Batch, where: str, dirty: bool) -> None:
    batch.drop(blank(batch.columns["doc"]), "empty row")
    sql = "SELECT NOT (json_valid(doc) AND ltrim(doc) LIKE '{%') AS bad FROM docs"
    bad = flags(_query(sql, batch.columns["doc"])["bad"].combine_chunks())
    if bad.any() and not dirty:
        raise _invalid(where, batch.columns["doc"][bad.argmax()].as_py(), batch.lines[bad.argmax()])
    batch.drop(bad, "not a listen")


def _as_text_where_mixed(structure: Any) -> Any:
    if isinstance(structure, dict):
        return {key: _as_text_where_mixed(inner) for key, inner in structure.items() if key} or "VARCHAR"
    if isinstance(structure, list):
        return [_as_text_where_mixed(inner) for inner in structure]
    return "VARCHAR" if structure in ("JSON", "NULL") else structure


def _table(docs: pa.Array, where: str) -> pa.Table:
    import duckdb

    structure = json.loads(
        _query("SELECT json_group_structure(doc::JSON) AS s FROM docs", docs)["s"][0].as_py() or "{}"
    )
    if not isinstance(structure := _as_text_where_mixed(structure), dict):
        return pa.table({"": pa.nulls(len(docs))})
    try:
        return _query("SELECT unnest(json_transform(doc, $keys)) FROM docs", docs, keys=json.dumps(structure))
    except duckdb.Error as error:
        raise FairloopError(f"{where}: its JSON records do not make a table ({str(error).splitlines()[0]}).") from None


def records(text: Text, finder: HeaderFinder, listener: str, listens: bool) -> Sheet:
    """With `listens`, the records are ListenBrainz's, and `listener`'s where they name nobody."""
    documents = _documents(text)
    first = next(documents, None)
    if first is not None:
        _only_objects(first, text.where, listens)
    if first is None or not (len(first) or listens):
        raise EmptyPart(f"{text.where} has no records.")
    convert: Callable[[pa.Array], pa.Table] = partial(_table, where=text.where)
    if listens:
        convert = partial(_query, _LISTENS, listener=listener, structure=json.dumps(_LISTEN))
    names = _LISTEN_COLUMNS if listens else leaves_of(convert(first.columns["doc"][:_FOR_THE_HEADER]).schema)
    header = finder.of(text.where, list(names))
    credits = credit_fields(header, finder.shape.role)

    def parse(docs: Batch, wanted: Mapping[str, str]) -> Batch:
        if docs is not first:
            _only_objects(docs, text.where, listens)
        if not len(docs):
            return docs
        table = convert(docs.columns["doc"])
        batch = typed_batch(docs.where, table, wanted, credits, docs.lines)
        batch.dirty, batch.others = listens, [name for name in leaves_of(table.schema) if name not in names]
        batch.dropped.update(docs.dropped)
        if listens:
            batch.drop(flags(table["user"].combine_chunks().is_null()), "not a listen")
        return batch

    def rows(wanted: Mapping[str, int]) -> Iterator[Parse]:
        columns = {field: header.own[place] for field, place in wanted.items()}
        return (partial(parse, docs, columns) for documents_to_try in ([first], documents) for docs in documents_to_try)

    return Sheet(text.where, header, rows, LISTENBRAINZ if listens else None)
