"""Files as people really save them."""

import bz2
import gzip
import io
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairloop
from fairloop import FairloopError
from fairloop.data import pairs as counting
from fairloop.formats.batch import blank
from fairloop.formats.readers import text
from tests.helpers import as_lists, groups_of, pairs, write

pytestmark = pytest.mark.usefixtures("here")

CLEAN = {
    "plays": "user,track,plays\nann,t1,3\nann,t2,1200\nbob,t3,1\n",
    "items": "track,artist\nt1,Björk\nt2,Nas\nt3,Nas\n",
    "labels": "artist,gender\nBjörk,female\nNas,male\n",
    "recs": "user,track,score\nann,t3,0.25\nann,t1,1.5\nbob,t2,-0.5\n",
}


def workbook(content):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for line in ["My export", "", *content.splitlines()]:
        sheet.append([float(cell) if cell[-1:].isdigit() and cell[0] != "t" else cell for cell in line.split(",")])
    book.save(out)
    return out.getvalue()


def zipped(content):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("export.csv", content)
    return out.getvalue()


def each_line(change):
    return lambda content: "".join(change(line) + "\n" for line in content.splitlines())


SAVED = {
    "tabs": lambda s: s.replace(",", "\t"),
    "semicolons and decimal commas": lambda s: s.replace(",", ";").replace(".", ","),
    "byte-order mark": lambda s: "\ufeff" + s,
    "crlf": lambda s: s.replace("\n", "\r\n"),
    "cr": lambda s: s.replace("\n", "\r"),
    "mixed line ends": lambda s: s.replace("\n", "\r\n", 2),
    "no last line end": str.rstrip,
    "loud header": lambda s: s.partition("\n")[0].upper().replace(",", " ,") + "\n" + s.partition("\n")[2],
    "loud labels": lambda s: s.replace("female", " F ").replace(",male", ",MAN"),
    "typed with spaces": lambda s: s.replace(",", ", "),
    "empty rows": lambda s: "\n" + s.replace("\n", "\n\n,\n  \n"),
    "title": lambda s: 'Listening, by "user"\nsep=,\n\n' + s,
    "extra columns": each_line(lambda line: f'x,{line},"a, ""b""\nc",'),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted tabs": each_line(lambda line: '"' + line.replace(",", '"\t"') + '"'),
    "two files joined": lambda s: s + s.partition("\n")[0] + "\n",
    "gzip": lambda s: gzip.compress(s.encode()),
    "bzip2": lambda s: bz2.compress(s.encode()),
    "zstd": lambda s: pa.compress(s.encode(), "zstd", asbytes=True),
    "zip": zipped,
    "workbook": workbook,
    "parquet": lambda s: pd.read_csv(io.StringIO(s)).to_parquet(),
}


def check(inputs):
    plays, recs = inputs.pop("plays"), inputs.pop("recs")
    data = fairloop.load(plays, **inputs)
    assert pairs(data) == {("ann", "t1"): 3, ("ann", "t2"): 1200, ("bob", "t3"): 1}
    assert groups_of(data) == {"t1": "female", "t2": "male", "t3": "male"}
    lists = fairloop.rerank(recs, strategy="none", **inputs).lists
    assert as_lists(lists) == {"ann": ["t1", "t3"], "bob": ["t2"]}
    assert lists.model_score.tolist() == [1.5, 0.25, -0.5]


@pytest.mark.parametrize("how", SAVED)
def test_every_input_gives_the_clean_result_under_any_name(how):
    names = {role: Path(f"{role} [1]*'.weird") for role in CLEAN}
    for role, content in CLEAN.items():
        saved = SAVED[how](content)
        names[role].write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    check(names)


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f,
        pa.Table.from_pandas,
        polars.from_pandas,
        lambda f: f.astype("category"),
        lambda f: f.set_index(f.columns[0]),
    ],
)
def test_tables_in_memory_give_the_same(convert):
    check({role: convert(pd.read_csv(io.StringIO(content))) for role, content in CLEAN.items()})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_read(encoding):
    inputs = {
        role: write(f"{role}.csv", content, encoding if role == "labels" else "utf-8")
        for role, content in CLEAN.items()
    }
    with pytest.raises(FairloopError, match=rf"labels.csv, line {2 if encoding == 'cp1252' else 1}: .*--encoding"):
        check(dict(inputs))
    check({**inputs, "encoding": f"labels={encoding}"})


def test_a_missing_header_and_unusual_names_are_settled_by_the_option_named():
    with pytest.raises(FairloopError, match="--header plays=user,item"):
        fairloop.load(write("p.csv", "ann;x;3\n"))
    assert pairs(fairloop.load("p.csv", header="user,item,plays")) == {("ann", "x"): 3}
    with pytest.raises(FairloopError, match=r"no user column among who, item, n\. Name it with --columns user=NAME"):
        fairloop.load(write("p.csv", "who,item,n\nann,x,3\n"))
    assert "--columns plays=NAME" in fairloop.load("p.csv", columns="user=who").notes[0]
    assert pairs(fairloop.load("p.csv", columns="user=who,plays=n")) == {("ann", "x"): 3}
    with pytest.raises(FairloopError, match="--columns plays=nn"):
        fairloop.load("p.csv", columns="user=who,plays=nn")


def test_ids_are_text_and_quotes_in_tab_files_are_characters():
    names = ['"odd" jo', '12" club', '"open', "'Til Tuesday", "Keep Rockin'", "NA", "null", "nan", "#1"]
    rows = [(user, name) for user in ("007", "7", "10", "9000000000") for name in names]
    data = fairloop.load(write("p.tsv", "user\tartist\n" + "".join(f"{u}\t{a}\n" for u, a in rows)))
    assert pairs(data) == dict.fromkeys(rows, 1)
    assert data.plays.shape == (4, 9)


def test_a_pair_twice_adds_up_and_zero_plays_is_no_listen():
    data = fairloop.load(write("p.csv", "user,item,plays\na,x,200\n\nb,y,0\na,x,100\n,,\n"))
    assert pairs(data) == {("a", "x"): 300}
    assert (data.readings[0].rows, data.readings[0].used, data.readings[0].dropped) == (
        5,
        2,
        {"empty row": 2, "zero plays": 1},
    )


def test_far_apart_pairs_of_a_large_matrix_stay_distinct():
    ids = [f"{number:05}" for number in range(70_000)]
    data = fairloop.load(pd.DataFrame({"user": [*ids, "61356"], "item": [*ids, "47296"]}))
    assert (data.plays[0, 0], data.plays[61356, 47296], data.plays.nnz) == (1, 1, 70_001)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,y,-3,", "plays '-3' is negative"),
        ("b,y,abc,", "plays 'abc' is not a number"),
        ("b,y,nan,", "is not a number"),
        ("b,y,,", "plays is not a number"),
        ("b,y,1e99,", "above the limit"),
        ('b,y,"1,234",', "--decimal"),
        ("b,y,1.000,", "--decimal"),
        (",y,1,", "user is blank"),
        ("b, ,1,", "item ' ' is blank"),
        ("b,y", "2 fields where the header has 4"),
        ("b,y,1,,,", "6 fields"),
        ('b,y,1,"open', "a quote opens"),
        ('b,"odd" jo,1,', "a quote opens"),
        ("b,y\0,1,", "zero byte"),
        pytest.param("b,y,1," + "x" * 1_100_000, "longer than the limit", id="long"),
    ],
)
@pytest.mark.parametrize("below", ["", "\nc,z,1,\n"])
def test_a_bad_row_stops_the_run_with_its_line(row, cause, below):
    write("p.csv", f'Title\nuser,item,plays,note\na,x,1,"two\nlines"\n\n{row}{below}')
    with pytest.raises(FairloopError, match=f"^p.csv, line 6: .*{cause}"):
        fairloop.load("p.csv")


def test_lines_are_counted_across_pieces(monkeypatch):
    monkeypatch.setattr(text, "PIECE", 1000)
    rows = "".join(f'u{n},x,1,"a\nb"\n' for n in range(9000))
    assert fairloop.load(write("p.csv", "user,item,plays,note\n" + rows)).plays.nnz == 9000
    with pytest.raises(FairloopError, match="line 18002: plays"):
        fairloop.load(write("p.csv", "user,item,plays,note\n" + rows + "a,x,-1,\n"))


@pytest.mark.parametrize(
    ("count", "decimal"),
    [("1,234", "point"), ("1.234", "comma"), ("1 234", None), ("1234,0", None), ("1,234.00", None), ("1.234e3", None)],
)
def test_counts_with_marks(count, decimal):
    assert pairs(fairloop.load(write("p.csv", f"user;item;plays\na;x;{count}\n"), decimal=decimal)) == {
        ("a", "x"): 1234
    }


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%y %H:%M",
        "%d %b %Y, %H:%M",
        "%B %d, %Y %H:%M",
        "%Y/%m/%d %H:%M",
    ],
)
def test_date_spellings_give_the_same_times(spelling):
    times = pd.to_datetime(["2024-02-01 13:05", "2024-01-02 09:00", "2023-12-25 00:30"])
    rows = "".join(f"a;{item};{time:{spelling}}\n" for item, time in zip("xyz", times, strict=True))
    assert fairloop.load(write("p.csv", "user;item;date\n" + rows), split="temporal").times.tolist() == [
        t.timestamp() for t in times
    ]


def test_day_or_month_first_is_never_guessed():
    write("p.csv", "user,item,date\na,x,01/02/2024\na,y,02/01/2024\n")
    with pytest.raises(FairloopError, match=r"line 2: .*--date-order"):
        fairloop.load("p.csv", split="temporal")
    for order, later in ("day-first", 0), ("month-first", 1):
        assert fairloop.load("p.csv", split="temporal", date_order=order).times.argmax() == later
    with pytest.raises(FairloopError, match="line 3: timestamp 'today' is not a date"):
        fairloop.load(write("p.csv", "user,item,date\na,x,2024-01-02\na,y,today\n"), split="temporal")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"user,item\n", "no rows"),
        (b"user,item,user\na,b,c\n", "two columns"),
        (gzip.compress(b"user,item\n" + b"a,b\n" * 99, mtime=0)[:-9], "cut off"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04", "damaged"),
    ],
)
def test_a_file_that_is_no_table_is_refused(content, cause):
    Path("p").write_bytes(content)
    with pytest.raises(FairloopError, match=cause):
        fairloop.load("p")


IDS = st.sampled_from(["1", "01", "0", "22", "9999999999", "a", "é", "a b", "x,y", 'q"q'])


@given(st.lists(st.tuples(IDS, IDS, st.integers(0, 10**9), st.integers(0, 2)), min_size=1, max_size=30), st.randoms())
def test_row_order_and_parts_change_nothing_and_every_row_is_counted(tmp_path_factory, monkeypatch, rows, random):
    monkeypatch.setattr(counting, "_LEAST_MERGE", 2)
    table = pd.DataFrame([("1", "1", 1, 0), *rows], columns=["user", "item", "plays", "part"])
    folder = tmp_path_factory.mktemp("parts")
    (folder / "_SUCCESS").touch()
    for part, some in table.sample(frac=1, random_state=random.randrange(99)).groupby("part"):
        some.to_parquet(folder / f"{part}.parquet") if part == 1 else some.to_csv(folder / f"{part}.csv", index=False)
    data = fairloop.load(folder)
    assert pairs(data) == table[table.plays > 0].groupby(["user", "item"]).plays.sum().to_dict()
    assert data.users.ids.to_pylist() == sorted(set(table[table.plays > 0].user))
    assert data.readings[0].used + sum(data.readings[0].dropped.values()) == len(table)


@pytest.mark.parametrize(
    "texts", [["a", "b"], ["a", ""], ["a", " \t"], ["a b", "c"], ["a", None], ["", ""], ["é", "x", ""], []]
)
def test_blanks_are_found_in_any_slice_of_a_column(texts):
    for start, stop in (0, 3), (1, 3), (0, 1), (1, 2):
        expected = [not (text or "").strip() for text in texts[start:stop]]
        assert blank(pa.array(texts, pa.string())[start:stop]).tolist() == expected
