"""One reading plan for an input, over all its parts, and an account of every column."""

import json
import uuid
import zipfile
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairloop
from fairloop import FairloopError
from fairloop.formats.readers import text
from fairloop.formats.spreadsheet import escaped
from tests.helpers import LABELS, as_lists, groups_of, hint, listed, pairs, value, write

pytestmark = pytest.mark.usefixtures("here")


def lists_of(recs, labels=LABELS, **options):
    return as_lists(fairloop.rerank(recs, labels=labels, strategy="none", **options).lists)


def latest(plays, **options):
    data = fairloop.load(plays, split="temporal", **options)
    return data.catalogue.items.ids[data.plays.indices[data.times.argmax()]].as_py()


def test_a_count_beside_a_time_is_read(case):
    case("unknown-count")
    assert pairs(fairloop.load("x.inter")) == {("1", "f1"): 90, ("1", "m1"): 10}
    assert pairs(fairloop.load(write("p.csv", "user,item,ts,n_streams\na,x,1,100\n"))) == {("a", "x"): 100}


def test_held_out_rows_labelled_zero_are_no_hits(case):
    case("unknown-count")
    for test in (
        "test.csv",
        write("qrels", "u 0 m1 0\nu 0 f1 2\n"),
        write("t.csv", "user,item,rating\nu,m1,0\nu,f1,4.5\n"),
    ):
        assert value(fairloop.audit(recs="recs.csv", test=test, labels="labels.csv"), "precision", k=1) == 0


@pytest.mark.parametrize("column", ["timesPlayed", "listen_cnt", "rating"])
def test_a_column_that_looks_like_the_count_is_never_passed_over(cli, column):
    write("p.csv", f"user,item,date,{column}\na,x,2024-01-01,100\n")
    message = cli("inspect p.csv", fails=True)
    assert "100 plays" in cli(f"inspect p.csv {hint(message)}")
    assert message.strip().endswith("if not, add --columns plays=")
    assert f"not used: date, {column}" in cli("inspect p.csv --columns plays=")


def test_every_column_is_used_or_named():
    write("p/1.csv", "user,item,country,stream_id,label\na,x,SE,7,Warp\n")
    write("p/2.csv", "device,item,user\nphone,y,a\n")
    [reading] = fairloop.load("p").readings
    assert (list(reading.columns), reading.unused) == (["user", "item"], ("country", "stream_id", "label", "device"))
    write("p/3.csv", "user,item,times_played\na,x,9\n")
    with pytest.raises(FairloopError, match="differ in having a times_played column"):
        fairloop.load("p")


def test_a_key_that_appears_late_in_json_is_not_passed_over():
    write("p.jsonl", '{"user": "a", "item": "x"}\n' * 9000 + '{"user": "a", "item": "x", "plays": 5}\n')
    with pytest.raises(FairloopError, match="differ in having a plays column"):
        fairloop.load("p.jsonl")


def test_a_date_and_a_time_of_day_are_one_time(case):
    case("date-and-time")
    assert latest("plays.csv") == "f2"
    assert latest(write("p.csv", "user;item;Time;Date\na;x;11:00 PM;13/01/2024\na;y;9:05 AM;01/02/2024\n")) == "y"
    with pytest.raises(FairloopError, match="line 2: timestamp '185' is no time of day"):
        latest(write("p.csv", "user,item,date,time\na,x,2024-01-02,185\na,y,2024-01-03,60\n"))
    assert latest("p.csv", columns="timestamp=") == "y"


def test_times_in_two_units_are_refused(case):
    case("mixed-time-units")
    with pytest.raises(FairloopError, match=r"line 3: .* is not in milliseconds"):
        latest("plays.csv")
    write("p/1.csv", "user,item,ts\na,x,1700000000\n")
    pd.DataFrame({"user": ["a"], "item": "y", "ts": 1600000000 * 10**6}).to_parquet("p/2.parquet")
    with pytest.raises(FairloopError, match=r"2\.parquet, row 1: .* is not in seconds"):
        latest("p")
    with pytest.raises(FairloopError, match=r"line 3: .* mixes dates with plain numbers"):
        latest(write("p.csv", "user,item,ts\na,x,2024-01-02\na,y,20240103\n"))


def test_unix_times_and_dates_in_two_parts_are_on_one_scale():
    write("p/1.csv", "user,item,ts\na,x,1700000000000\n")
    pd.DataFrame({"user": ["a"], "item": "y", "ts": pd.Timestamp("2024-01-01")}).to_parquet("p/2.parquet")
    assert latest("p") == "y"


@pytest.mark.parametrize("order", ["12", "21"])
@pytest.mark.parametrize("decimal", [None, "comma"])
def test_one_part_settles_the_decimal_mark_and_the_date_order_for_all(order, decimal):
    write(f"p/{order[0]}.csv", "user;item;score;date\na;F1;1.234;01/02/2024\n")
    write(f"p/{order[1]}.csv", "user;item;score;date\nb;M1;0,5;13/01/2024\nb;M2;1.234;13/01/2024\n")
    lists = fairloop.rerank("p", labels=LABELS, strategy="none", decimal=decimal).lists
    assert lists.model_score.tolist() == [1234, 1234, 0.5]
    assert latest("p", columns="plays=") == "F1"


def test_two_decimal_marks_in_one_input_are_refused():
    write("p/1.csv", "user;item;score\na;F1;0,5\n")
    write("p/2.csv", "user;item;score\na;M1;0.25\n")
    with pytest.raises(FairloopError, match=r"2\.csv, line 2: score '0\.25' has a decimal point"):
        lists_of("p")


def test_typed_numbers_are_never_read_as_text():
    table = pa.table({"user": ["a"], "item": ["x"], "plays": pa.array([Decimal("3.000")], pa.decimal128(9, 3))})
    pyarrow.parquet.write_table(table, "p.parquet")
    book = openpyxl.Workbook()
    for cells in ["user", "item", "plays"], ["a", "x", 1.234]:
        book.active.append(cells)
    book.save("p.xlsx")
    write("p.json", '[{"user": "a", "item": "x", "plays": 1.234}]')
    for plays, count in ("p.parquet", 3), (table.to_pandas(), 3), ("p.xlsx", 1.234), ("p.json", 1.234):
        assert pairs(fairloop.load(plays, decimal="comma")) == {("a", "x"): count}


def test_partitions_are_columns():
    for rank, item in (1, "M1"), (2, "M2"), (10, "F1"):
        write(f"recs/user=007%2F1/rank={rank}/part-0.csv", f"item\n{item}\n")
    assert lists_of("recs", ranks="order") == {"007/1": ["M1", "M2", "F1"]}
    for day, item in ("2024-01-10", "x"), ("2023-12-31", "y"):
        write(f"plays/date={day}/part-0.csv", f"user,item\na,{item}\n")
    assert latest("plays") == "x"


def test_links_are_followed_and_count_once():
    write("plays/country=SE/part-0.csv", "user,item\na,x\n")
    write("elsewhere/part-0.csv", "user,item\nb,x\n")
    Path("plays/country=US").symlink_to("../elsewhere")
    Path("plays/a-shortcut").symlink_to("country=SE")
    assert pairs(fairloop.load("plays")) == {("a", "x"): 1, ("b", "x"): 1}


@pytest.mark.parametrize(
    ("log", "given", "kind"),
    [
        ("_delta_log/00000.json", "t", "Delta"),
        ("_delta_log/00000.json", "t/data/day=1", "Delta"),
        ("metadata/v1.metadata.json", "t/data", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused(log, given, kind):
    write(f"t/{log}", "{}")
    write("t/data/day=1/part-0.csv", "user,item\na,x\n")
    with pytest.raises(FairloopError, match=f"is a {kind} table"):
        fairloop.load(given)


def test_empty_parts_are_skipped(case):
    case("empty-part")
    expected = lists_of("recs/part-00000.csv", "labels.csv")
    pd.DataFrame().to_parquet("recs/a.parquet")
    write("recs/b.jsonl", "\n")
    write("recs/c.json", "[]")
    assert lists_of("recs", "labels.csv") == expected != {}


@pytest.mark.parametrize("file", ["spark.parquet", "lenskit.parquet"])
def test_nested_lists_are_read(case, file):
    case("nested-lists")
    for recs in file, pd.read_parquet(file), polars.read_parquet(file):
        assert lists_of(recs, "labels.csv") == {"1": ["m1", "f1"]}


def test_lists_side_by_side_in_cells_or_in_json():
    wide = pd.DataFrame({"user": ["a", "b"], "items": [np.array(["M1", "F1"]), []], "scores": [np.array([1.0, 2]), []]})
    wide.to_json("recs.json", orient="records")
    for recs in wide, "recs.json":
        result = fairloop.rerank(recs, labels=LABELS, strategy="none")
        assert as_lists(result.lists) == {"a": ["F1", "M1"]}
        assert "dropped: empty list" in result.summary
    with pytest.raises(FairloopError, match="row 2: the lists in items and scores differ in length"):
        lists_of(wide.assign(scores=[[1, 2], [3]]))


def test_uuid_and_binary_ids_meet_their_text():
    one = uuid.UUID(int=2**127 + 5)
    for ids in pa.array([one.bytes], pa.uuid()), pa.array([one.bytes], pa.binary(16)):
        pyarrow.feather.write_feather(pa.table({"user": [b"ann"], "item": ids}), "p.feather")
        data = fairloop.load("p.feather", labels={str(one): "F"})
        assert (pairs(data), groups_of(data)) == ({("ann", str(one)): 1}, {str(one): "female"})
    assert pairs(fairloop.load(pd.DataFrame({"user": [one], "item": [b"\xff\x01"]}))) == {(str(one), "ff01"): 1}


def test_json_records_may_nest_mix_their_types_and_be_labels():
    records = [{"user": 7, "artist": {"id": "2024-01-01"}}, {"user": "b", "artist": {"id": 311}, "note": {"a": [1]}}]
    write("labels.jsonl", '{"artist_id": 311, "gender": "m"}\n')
    for plays in write("a.json", json.dumps(records, indent=2)), write("b.txt", "\n\n".join(map(json.dumps, records))):
        data = fairloop.load(plays, labels="labels.jsonl")
        assert pairs(data) == {("7", "2024-01-01"): 1, ("b", "311"): 1}
        assert groups_of(data)["311"] == "male"


@pytest.mark.parametrize(
    "content", ['{"user": 1, "item": 1}\n\n{"user": 1, "it', '[\n{"user": 1, "item": 1},\n{"user"']
)
def test_cut_json_names_its_line(content):
    with pytest.raises(FairloopError, match="line 3: not JSON"):
        fairloop.load(write("p.json", content))


def test_trec_runs_are_read(case):
    case("trec")
    assert lists_of("run.trec", "labels.csv") == {"u": ["m1", "f1"]}
    assert lists_of(write("run", "7\tQ0  F1 1 -2 x\n7\tQ0  M1 0 -1 x\n")) == {"7": ["M1", "F1"]}


def test_files_without_headers_are_read_after_one_hint(case, cli):
    case("elliot")
    line = "rerank recs.tsv --history train.tsv --labels labels.csv --strategy calibrated -o out.csv"
    options = hint(cli(line, fails=True))
    assert options == "--header plays=user,item,plays --header recs=user,item,score"
    cli(f"{line} {options}")
    assert listed() == {"1": ["6", "5"]}
    assert pairs(fairloop.load("train.tsv", header="user,item,plays")) == {("1", "7"): 2.375, ("2", "5"): 4.5}
    write("u.data", "196 242 3 881250949\n196 1 1 881250950\n")
    assert "4 plays" in cli(f"inspect u.data {hint(cli('inspect u.data', fails=True))}")


@pytest.mark.parametrize("file", ["StreamingHistory0.json", "me_lb.json", "scrobbles.csv"])
def test_a_personal_export_is_one_listener(case, file):
    case("exports")
    found = fairloop.inspect(file, labels={"Ada Rue": "F"}, split="temporal")
    assert (found["users"], found["plays_by_group"]["female"]) == (1, 1)


def test_each_export_in_a_folder_is_one_listener_but_an_unknown_column_may_be_the_listener(cli):
    played = '[{"endTime": "2023-01-01 10:00", "artistName": "Ada", "trackName": "One", "msPlayed": 60000}]'
    for hour, name in enumerate(["ann/StreamingHistory0", "ann/StreamingHistory1", "bob/StreamingHistory0"]):
        write(f"spotify/{name}.json", played.replace("10:00", f"1{hour}:00"))
    write("spotify/ann/Playlist1.json", "{}")
    assert pairs(fairloop.load("spotify")) == {("ann", "Ada"): 2, ("bob", "Ada"): 1}
    for name in "ann", "bob":
        write(f"lastfm/{name}.csv", "uts,artist,member\n1700000000,Ada,7\n")
    assert "2 listeners" in cli(f"inspect lastfm {hint(cli('inspect lastfm', fails=True))}")


def test_rows_that_are_no_music_are_counted(case):
    case("podcasts-and-pads")
    artist = "master_metadata_album_artist_name"
    write("e.json", json.dumps([{"ts": 1, artist: None, "episode_name": "x"}, {"ts": 2, artist: "A"}]))
    for plays in "plays.csv", "e.json":
        assert fairloop.inspect(plays)["dropped"] == {"no artist, as for a podcast": 1}


def test_series_and_missing_values_of_pandas():
    plays = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "x", 7]})
    labels = pd.Series({"x": "F", 7: pd.NA}, dtype=object)
    for series in (
        plays.groupby(["user", "item"], sort=False).size(),
        plays.groupby("user")["item"].agg(lambda ids: list(map(str, ids))),
    ):
        data = fairloop.load(series, labels=labels)
        assert (pairs(data), groups_of(data)) == ({("a", "x"): 2, ("b", "7"): 1}, {"x": "female", "7": "unlabelled"})
    assert (
        groups_of(fairloop.load(plays, labels=labels.rename_axis("item").reset_index(name="gender")))["7"]
        == "unlabelled"
    )
    with pytest.raises(FairloopError, match="row 2: user is blank"):
        fairloop.load(plays.assign(user=pd.Series(["a", pd.NA, 3], dtype=object)))


def test_carriage_returns_inside_names_are_characters():
    write("2b/listening-counts.tsv", "user_id\ttrack_id\tcount\n1\t10\t2\n1\t11\t3\n")
    write("2b/tracks.tsv", "track_id\tartist_name\ttrack_name\n10\tSade\r\tA\rB\n11\tNas\tC\r\r\n")
    assert groups_of(fairloop.load("2b", labels={"Sade": "F", "Nas": "M"})) == {"10": "female", "11": "male"}
    recs = pd.DataFrame({"user": "a\rb", "artist": ["M1", "F\r1", "U\r1"]})
    options = {"labels": {"M1": "M", "F\r1": "F"}, "strategy": "move-first"}
    fairloop.rerank(recs, output="out.csv", **options)
    assert lists_of("out.csv", options["labels"]) == {"a\rb": ["F\r1", "M1", "U\r1"]}
    fairloop.audit(recs=recs, output="run", figures=False, **options)
    assert fairloop.open_run("run").to_label.artist.tolist() == ["U\r1"]


def test_listenbrainz_as_it_is_published():
    def listen(**about):
        return json.dumps({"listened_at": 5, "track_metadata": {"artist_name": "Ada", "additional_info": about}}) + "\n"

    write("1.listens", listen(lastfm_artist_mbid="m") + listen(artist_mbids=["n", "o"], tracknumber="A1"))
    assert pairs(fairloop.load("1.listens")) == {("export", "m"): 1, ("export", "n"): 1}
    dump = {
        "user_id": [1, 1],
        "artist_name": ["A & B", "C"],
        "recording_name": "T",
        "artist_credit_mbids": [["a", "b"], None],
    }
    pd.DataFrame(dump).to_parquet("0.parquet")
    assert pairs(fairloop.load("0.parquet")) == {("1", "a"): 1, ("1", "name:C"): 1}
    assert groups_of(fairloop.load("0.parquet", level="track", credit="any", labels={"b": "F"}))["a - T"] == "female"
    for folder, name in ("one", "ann"), ("two", "bob"):
        write(f"all/{folder}/user.json", json.dumps({"user_id": 1, "username": name}))
        for month in 1, 2:
            write(f"all/{folder}/listens/2024/{month}.jsonl", listen())
    with zipfile.ZipFile("all.zip", "w") as archive:
        for file in Path("all").rglob("*.*"):
            archive.write(file)
    for plays in "all", "all.zip":
        assert pairs(fairloop.load(plays)) == {("ann", "name:Ada"): 2, ("bob", "name:Ada"): 2}
    assert pairs(fairloop.load("all/one/listens")) == {("export", "name:Ada"): 2}


USERS = st.sampled_from(["1", "01", "a", "é", "a b", "x,y", 'q"q', "2024-01-01", "a=b/c"])
ROWS = st.lists(
    st.tuples(
        USERS, st.sampled_from(["F1", "M1", "M2", "U1"]), st.sampled_from([1.234, 0.5, 1000.0, 2.0]), st.integers(1, 28)
    ),
    min_size=1,
    max_size=10,
    unique_by=lambda row: row[:2],
)
SAVE = {
    "csv": lambda part, file: part.to_csv(file, index=False),
    "european": lambda part, file: part.assign(ts=part.ts.dt.strftime("%d.%m.%Y")).to_csv(file, sep=";", decimal=","),
    "parquet": lambda part, file: part.to_parquet(file),
    "jsonl": lambda part, file: part.to_json(file, orient="records", lines=True, date_format="iso"),
    "partitioned": lambda part, file: part.to_parquet(file, partition_cols=["user"]),
}


@settings(max_examples=12)
@given(ROWS, st.lists(st.integers(0, 11), max_size=3), st.integers(0, 10))
@pytest.mark.slow
def test_a_table_in_any_format_and_cut_at_any_row_gives_one_result(tmp_path_factory, monkeypatch, rows, cuts, proof):
    monkeypatch.setattr(text, "PIECE", 30)
    rows.insert(proof, ("z", "F1", 0.25, 13))  # the one row that must settle the decimal mark and the date order
    table = pd.DataFrame(rows, columns=["user", "item", "plays", "ts"])
    table["ts"] = pd.to_datetime([f"2024-02-{day:02}" for day in table.ts])
    ordered = table.sort_values(["user", "item"])
    edges = [0, *sorted(cuts), len(table)]
    for how, save in {"frame": None, **SAVE}.items():
        source = tmp_path_factory.mktemp(how) if save else table
        for number, (start, stop) in enumerate(pairwise(edges) if save else ()):
            save(table[start:stop], source / f"part-{number}")
        data = fairloop.load(source, split="temporal")
        assert pairs(data) == dict(zip(zip(table.user, table["item"], strict=True), table.plays, strict=True)), how
        assert data.times.tolist() == [time.timestamp() for time in ordered.ts], how
        assert data.readings[0].rows - data.readings[0].dropped.get("empty row", 0) == len(table)
        lists = fairloop.rerank(source, labels=LABELS, strategy="none", columns="score=plays", list_id="user").lists
        by_score = table.sort_values(["user", "plays"], ascending=[True, False])
        assert (
            lists[["user", "item", "model_score"]].values.tolist()
            == by_score[["user", "item", "plays"]].values.tolist()
        )


def test_every_sign_that_starts_a_formula_is_escaped():
    assert [escaped(f"{sign}SUM(A1)") for sign in "=+-@"] == [f"'{sign}SUM(A1)" for sign in "=+-@"]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_stored_time_means_the_same_in_any_unit(unit):
    plays = pd.DataFrame({"user": ["u"], "item": "F1", "timestamp": pd.to_datetime(["2026-03-02"]).as_unit(unit)})
    assert fairloop.load(plays, split="temporal").times.tolist() == [1_772_409_600]
