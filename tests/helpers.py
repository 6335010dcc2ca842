"""Tiny inputs written by hand. An item's first letter is its label: F, M, N, X (mixed) or U (unlabelled)."""

import re
from pathlib import Path

import pandas as pd
from hypothesis import strategies as st

import fairloop

STORED = Path(__file__).parent / "stored"
CASES = Path(__file__).parent / "cases"
GENDERS = {"F": "female", "M": "male", "N": "non-binary", "X": "mixed", "U": ""}
ITEMS = [f"{letter}{number}" for letter in "FMNXU" for number in range(1, 7)]
LABELS = pd.DataFrame({"item": ITEMS, "gender": [GENDERS[item[0]] for item in ITEMS]})


def frame(lists):
    """From {user: "F1 M2"} or {user: ["F1", "M2"]}; a dict of items gives their scores too."""
    rows = []
    for user, items in lists.items():
        for item in items.split() if isinstance(items, str) else items:
            rows.append({"user": user, "item": item, **({"score": items[item]} if isinstance(items, dict) else {})})
    return pd.DataFrame(rows)


def audit(lists, history=None, test=None, strategy=(), **options):
    options = {"labels": LABELS, "frontier": False, **options}
    return fairloop.audit(
        history and frame(history), recs=frame(lists), test=test and frame(test), strategy=strategy, **options
    )


def rerank(lists, strategy, history=None, **options):
    result = fairloop.rerank(
        frame(lists), labels=LABELS, strategy=strategy, history=history and frame(history), **options
    )
    return as_lists(result.lists)


def as_lists(table):
    return table.sort_values("rank").groupby("user")["item"].agg(list).to_dict()


def row(result, metric, group="all", k=None, strategy="none", stage="shown", round=0, table="metrics"):
    rows = getattr(result, table)
    rows = rows[(rows.metric == metric) & (rows.group == group) & (rows.strategy == strategy) & (rows.stage == stage)]
    rows = rows[(rows["round"] == round) & ((rows.k == k) | (k is None))]
    assert len(rows) == 1, rows
    return rows.iloc[0]


def value(*arguments, **options):
    return row(*arguments, **options).value


def write(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def pairs(data):
    plays, users, items = data.plays.tocoo(), data.users.ids.to_pylist(), data.catalogue.items.ids.to_pylist()
    return {(users[u], items[i]): count for u, i, count in zip(plays.row, plays.col, plays.data, strict=True)}


def groups_of(data):
    return {
        item: data.groups.names[code]
        for item, code in zip(data.catalogue.items.ids.to_pylist(), data.groups.codes, strict=True)
    }


def some_lists(longest=12, users=5):
    """Scored lists, with ties. The first listener has a woman, a man and a non-binary artist."""
    scores = st.integers(-3, 6).map(float) | st.floats(-3, 6)
    one = st.dictionaries(st.sampled_from(ITEMS), scores, min_size=1, max_size=longest)
    first = st.fixed_dictionaries(dict.fromkeys(("F1", "M1", "N1"), scores))
    lists = st.tuples(first, st.lists(one, max_size=users - 1)).map(lambda drawn: [drawn[0], *drawn[1]])
    return lists.map(
        lambda all_: {f"u{n}": dict(sorted(one.items(), key=lambda pair: -pair[1])) for n, one in enumerate(all_)}
    )


def hint(message):
    """The first options that a message tells the user to add."""
    return re.search(r"add (--[a-z-]+ [^\s;]+(?: --[a-z-]+ [^\s;]+)*)", message)[1].rstrip(".")


def listed(file="out.csv"):
    return as_lists(pd.read_csv(file, dtype={"user": str, "item": str}))
