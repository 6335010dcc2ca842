"""Lists whose ids Parquet holds as dictionaries are read without being spelled out."""

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

import fairloop
from fairloop import FairloopError
from fairloop.formats.readers import typed

pytestmark = pytest.mark.usefixtures("here")
LABELS = {f"{kind}{n}": "female" if n % 3 else "male" for n in range(30) for kind in "ia"}


def lists(shuffled):
    rng = np.random.default_rng(0)
    rows = [(f"u{u}", f"i{i}", r + 1) for u in range(300) for r, i in enumerate(rng.permutation(10 + u // 15)[:9])]
    table = pd.DataFrame(rows, columns=["user", "item", "rank"])
    table.loc[table["rank"] == 9, "item"] = "-1"
    return table.sample(frac=1, random_state=0) if shuffled else table


def save(table, rows):
    table.to_parquet("recs.parquet", row_group_size=rows, index=False)
    assert "item" in typed._repetitive(pyarrow.parquet.ParquetFile("recs.parquet"))


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("rows", [150, 10_000])
@pytest.mark.parametrize("tracks", [False, True])
def test_they_give_what_the_same_text_gives(monkeypatch, shuffled, rows, tracks):
    monkeypatch.setattr(typed, "BATCH_ROWS", 800)
    table = lists(shuffled)
    if tracks:
        table = table.assign(artist=table["item"].str.replace("i", "a"), title="t")
    save(table, rows)
    table.to_csv("recs.csv", index=False)
    for kind in "parquet", "csv":
        level = "track" if tracks else None
        fairloop.rerank(f"recs.{kind}", labels=LABELS, strategy="balanced", level=level, output=f"{kind}.csv")
    coded, spelled = pd.read_csv("parquet.csv"), pd.read_csv("csv.csv")
    assert len(coded) == 300 * 8
    pd.testing.assert_frame_equal(coded, spelled)


@pytest.mark.parametrize("blank", [None, "", " "])
def test_a_blank_id_is_refused_with_its_row(blank):
    table = lists(shuffled=False)
    table.loc[2000, "item"] = blank
    save(table, 500)
    with pytest.raises(FairloopError, match=r"recs\.parquet, row 2001: item.* is blank"):
        fairloop.audit(recs="recs.parquet", labels=LABELS)
