"""A goal that is badly written, or cannot apply, is refused with the part and the cause."""

import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from fairloop.goals.goal import Goal
from tests.helpers import ITEMS, LABELS, frame, hint

LABELLED = LABELS.assign(country=(["GB", "Korea, Republic of", "R+B"] * 10)[: len(ITEMS)])
LISTS = frame(dict.fromkeys("abc", "M1 M2 F1 F2 M3")).assign(surface="home")
LISTENERS = pd.DataFrame({"user": list("abc"), "country": ["UK", "uk", "Korea, Republic of"]})


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("female>=0.4", {"groups": ("female",), "floor": True, "share": 0.4, "attribute": None}),
        (" Female + non-binary ≥ 40 % ", {"groups": ("Female ", " non-binary"), "share": 0.4}),
        ("country = SE+NO<=0,05", {"attribute": "country", "groups": ("SE", "NO"), "floor": False, "share": 0.05}),
        ("country=local>=History EACH country", {"share": None, "each": "country"}),
        (
            "ai=true<=1/4 on surface=radio,home each age on plan=free",
            {"share": 0.25, "each": "age", "on": {"surface": ("radio", "home"), "plan": ("free",)}},
        ),
    ],
)
def test_what_is_read_of_a_goal(text, parts):
    assert dict(Goal.of(text)).items() >= parts.items()


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("female", "it has no bound.*in quotes"),
        ("female=>0.4", "it has no bound"),
        ("female>0.4", "write >= for the bound"),
        (">=0.4", "name the group"),
        ("female>=40", "more than all of the exposure. For a percentage, write 40%"),
        ("female>=-0.1", "'-0.1' is no share"),
        ("female>=0.4 male<=0.5", "Repeat the option for another bound"),
        ("female>=0.4 each", "`each` takes one column"),
        ("female>=0.4 on radio", "`on` takes a column"),
        ("femal>=0.4", "no labelled group 'femal' in gender, only female, male"),
        ("country=SE>=0.4", "no labelled group 'SE' in country, only GB"),
        ("language=fr>=0.4", "no column language"),
        ("local>=0.4", "say what is local"),
        ("female>=0.4 each age", "needs each list's age"),
        ("female>=0.4 on surface=radio", "no list has the surface 'radio', only home"),
        ("female>=history", "needs the listeners' history"),
        ("country=local>=0.4", "2 listeners have the country uk, and no artist has"),
    ],
)
def test_a_goal_that_cannot_apply_is_refused(goal, message):
    with pytest.raises(FairloopError, match=message):
        fairloop.rerank(LISTS, labels=LABELLED, listeners=LISTENERS, goal=goal, shown=2)


def test_the_hint_for_a_local_value_leads_on_and_names_may_hold_separators(here, cli):
    for name, table in {"recs": LISTS, "labels": LABELLED, "listeners": LISTENERS}.items():
        table.to_csv(f"{name}.csv", index=False)
    line = "rerank recs.csv --labels labels.csv --listeners listeners.csv -n 1 -o out.csv --goal 'country=local>=1'"
    cli(f"{line} {hint(cli(line, fails=True)).replace('THEIRS', 'GB')}")
    assert pd.read_csv("out.csv")["item"].tolist() == ["M1", "M1", "M2"]
    assert "does not cover them" in cli(f"{line} --same country:UK=UK")
    goal = "country=R+B>=1 on country=Korea, Republic of"
    assert fairloop.rerank(LISTS, labels=LABELLED, listeners=LISTENERS, goal=goal, n=1).lists["item"].tolist() == [
        "M1",
        "M1",
        "M3",
    ]


def test_target_and_spread_without_a_number_need_a_goal_and_are_its_defaults():
    with pytest.raises(FairloopError, match="spread needs a goal"):
        fairloop.rerank(LISTS, labels=LABELS, strategy="spread")
    result = fairloop.audit(recs=LISTS, labels=LABELS, goal="women>=50%", frontier=False)
    assert result.info["strategies"] == ["none", "target", "spread"]
    assert result.info["command_line"].endswith("--goal 'women>=50%' --no-frontier --recs TABLE")
    assert result.answers["goal"] == {"female": 0.5}
