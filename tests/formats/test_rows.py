"""Rows that are not what they seem. Each hint is followed, and must lead to the right figure."""

import json
import re
import warnings
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from tests.helpers import LABELS, pairs, value, write
from tests.strategies.test_shipping_goals import in_sql

QUICK = {"strategy": (), "frontier": False}


@pytest.fixture
def run(case, cli):
    """Runs a case's own command, with more options and replacements. Gives its message if it `fails`."""

    def call(name, more="", fails=False, **replacements):
        case(name)
        line = Path("command.txt").read_text().strip().removeprefix("fairloop ")
        for old, new in replacements.items():
            line = line.replace(old, new)
        line = line.replace("--ranks places", "") if "--ranks" in more else line
        quick = "--json" if line.startswith("inspect") else "--json --no-figures --no-frontier --overwrite"
        said = cli(f"{line} {quick} {more}", fails)
        return said if fails else json.loads(said)

    return call


def hints(message):
    """Each group of options that a message says to add, as a shell would take it."""
    return re.findall(r"""add ((?:--[a-z-]+ (?:"[^"]*"|(?:'[^']*'|\\')+|[^\s;]*[^\s;.]) ?)+)""", message)


def women(found):
    if "exposure" in found:
        return round(100 * found["exposure"]["value"], 1)
    return round(100 * found["plays_by_group"].get("female", 0) / found["plays"], 1)


@pytest.mark.parametrize(
    ("name", "share"),
    [("skipped-streams", 100), ("overlapping-export", 66.7), ("featured-credit", 70.4), ("artist-twice", 46.9)],
)
def test_it_is_right_by_default(run, name, share):
    assert women(run(name)) == share


@pytest.mark.parametrize(
    ("name", "cause", "share"),
    [
        ("feedback-types", "several kinds of rows (dislike, like, read)", 100),
        ("rising-scores", "rises down every list", 46.9),
        ("no-position", "line 11: rank '-1' is no place", 23.5),
        ("no-request", "line 11: request is blank", 23.5),
        ("two-rank-bases", "20 of 40 lists start at 1", 46.9),
        ("epoch-zero", "line 2: timestamp '0' is not a date", 35.2),
    ],
)
def test_it_asks_and_its_hint_leads_to_the_right_figure(run, name, cause, share):
    message = run(name, fails=True)
    assert cause in message
    assert women(run(name, hints(message)[0])) == share


def test_the_other_hints_lead_to_the_other_readings(run):
    assert women(run("rising-scores", hints(run("rising-scores", fails=True))[1])) == 23.5
    assert women(run("two-rank-bases", hints(run("two-rank-bases", fails=True))[1])) == 44.2
    assert "starts at 1. Others start at 0" in run("two-rank-bases", fails=True, **{"--ranks places": ""})


def test_a_time_of_zero_is_named_in_any_order(run):
    assert "line 122: timestamp '0' is not a date" in run("epoch-zero", fails=True, **{"log.csv": "last.csv"})


def test_a_place_that_is_its_own_score_is_asked_about_and_distances_may_tie(here):
    recs = pd.DataFrame({"user": list("aaabbbccc"), "item": ["F1", "M1", "M2"] * 3, "score": [1, 2, 3] * 3})
    with pytest.raises(FairloopError, match="rises down every list"):
        fairloop.audit(recs=recs, labels=LABELS)
    tied = recs.assign(score=[-1, 0.5, 0.5] * 3)
    found = fairloop.audit(recs=tied, labels=LABELS, columns="rank=score,score=", ranks="order", **QUICK)
    assert value(found, "exposure", "female", 3) == pytest.approx(0.469, abs=0.001)


def test_the_rows_that_are_left_out_are_counted(run):
    assert run("skipped-streams")["dropped"] == {"played for under 30 seconds": 4}
    assert run("skipped-streams", "--where 'plays: ms_played > 1000'")["dropped"] == {"left out by --where": 3}
    assert run("overlapping-export")["dropped"] == {"also in another file of the export": 1}


def test_a_length_in_seconds_a_flag_for_skips_and_an_event_decide_what_is_a_listen(here, cli):
    write("seconds.csv", "user,item,seconds_played\nu,F1,31\nu,M1,29\nu,M2,\n")
    assert pairs(fairloop.load("seconds.csv")) == {("u", "F1"): 1, ("u", "M2"): 1}
    write("skips.csv", "user,item,Is Skip\nu,F1,False\nu,M1,True\nu,M2,\n")
    said = (json.loads(cli(f"inspect skips.csv --json {hint}")) for hint in hints(cli("inspect skips.csv", fails=True)))
    assert [found["plays"] for found in said] == [2, 3]
    write("events.csv", "user,item,event\nu,F1,track_play\nu,M1,playlist_add\nu,M2,it's off\n")
    assert json.loads(cli(f"inspect events.csv --json {hints(cli('inspect events.csv', fails=True))[0]}"))["plays"] == 1
    assert len(pairs(fairloop.load(write("alike.csv", "user,item,event\nu,F1,play\nu,M1,play\n")))) == 2


def test_a_listen_counts_as_often_as_one_file_of_its_listener_holds_it(here):
    listen = {"endTime": "2026-01-01 10:00", "artistName": "Ada", "trackName": "A", "msPlayed": 31_000}
    for name, times in ("ann/StreamingHistory0", 1), ("ann/StreamingHistory1", 2), ("bob/StreamingHistory0", 1):
        write(f"all/{name}.json", json.dumps([listen] * times))
    assert pairs(fairloop.load("all")) == {("ann", "Ada"): 2, ("bob", "Ada"): 1}


def test_a_null_marker_is_a_blank(run):
    assert women(run("null-marker")) == 46.9
    assert "\\N" not in Path("out/metrics.csv").read_text()
    for file, cause in ("items.csv", "line 2: item is blank"), ("users.csv", "line 11: user is blank"):
        options = {
            "log.csv": file,
            "labels.csv": "genders.csv",
            "--attribute country --promote SE": "--list-id request",
        }
        message = run("null-marker", fails=True, **options)
        assert cause in message
        assert women(run("null-marker", f"{hints(message)[0]} --ranks order", **options)) == 46.9


@pytest.mark.parametrize("typed", [False, True])
def test_a_day_is_the_day_as_written(case, typed):
    case("local-days")
    log = pd.read_csv("log.csv")
    recs = log.assign(time=pd.to_datetime(log.time)) if typed else "log.csv"
    found = fairloop.audit(recs=recs, labels="labels.csv", by="time", list_id="request", **QUICK)
    assert set(found.segments.segment) == {"2026-03-02"}


def test_guests_are_set_aside_only_where_the_whole_has_no_label(here):
    labels = pd.DataFrame({"artist": ["Ada", "Bo", "Ada feat. Cy"], "gender": ["f", "m", "band"]})
    names = ["ADA (ft. Bo)", "Ada feat. Cy", "Ada & the Larks", "Di feat. Ada", "Bo Featuring Ada"]
    recs = pd.DataFrame({"user": "u", "artist": names, "rank": range(1, 6), "score": 0.0})
    found = fairloop.rerank(recs, labels=labels, strategy="shift:0")
    assert found.lists.group.tolist() == ["female", "unlabelled", "unlabelled", "unlabelled", "male"]
    assert fairloop.Policy(found.policy, labels).groups(names) == found.lists.group.tolist()
    with pytest.raises(duckdb.Error, match="Only another column or spelling"):
        in_sql(found.policy.sql(), recs=recs.rename(columns={"artist": "item"}), labels=labels)


def test_the_first_of_two_artists_of_a_listen_does_not_take_the_whole_credit_as_a_name(here):
    ada, bo, zeros = (f"{digit * 8}-{'-'.join([digit * 4] * 3)}-{digit * 12}" for digit in "ab0")
    credits = [("Ada & Bo", [ada, bo]), ("Cy", [zeros]), ("Di", [zeros])]
    about = (
        {"artist_name": name, "track_name": "T", "additional_info": {"artist_mbids": ids}} for name, ids in credits
    )
    write("listens.jsonl", "".join(json.dumps({"listened_at": 1.7e9, "track_metadata": one}) + "\n" for one in about))
    found = fairloop.inspect("listens.jsonl", labels=pd.DataFrame({"name": ["Ada", "Cy"], "gender": ["f", "m"]}))
    assert found["groups"] == {"female": 1, "male": 1, "unlabelled": 1}


def test_various_artists_is_nobody_to_ask_for(run):
    assert run("various-artists")["missing_labels"] is None
    assert fairloop.open_run("out").to_label.empty


def test_both_spellings_of_a_mixed_band_are_read(case):
    case("mixed-spellings")
    found = fairloop.inspect(pd.DataFrame({"user": "u", "item": ["d1", "d2", "f1"]}), labels="labels.csv")
    assert found["groups"]["mixed"] == 2


@pytest.mark.parametrize(
    ("name", "file", "columns"),
    [
        ("joined-cell", "log.tsv", "item=items"),
        ("list-as-text", "pandas.csv", "item=items"),
        ("list-as-text", "athena.csv", "item=items"),
        ("list-as-text", "scored.tsv", "item=item"),
        ("list-as-text", "spark.tsv", "user=listener_no,item=recommendations"),
    ],
)
def test_lists_that_are_written_as_text_are_named_as_such(case, name, file, columns):
    case(name)
    with pytest.raises(FairloopError, match="hold lists as text"):
        fairloop.audit(recs=file, labels="labels.csv", columns=columns)


def test_names_with_commas_are_no_lists():
    labels = pd.DataFrame({"artist": ["Ada", "Bo", "Ada, Bo"], "gender": ["f", "m", "band"]})
    assert fairloop.inspect(pd.DataFrame({"user": "u", "artist": ["Ada, Bo", "Ada, Cy"]}), labels=labels)["items"] == 2


def test_two_tracks_by_one_artist_cannot_be_set_against_plays_of_artists(case):
    case("artist-twice")
    with pytest.raises(FairloopError, match="two tracks by 'Bo Rook' in one list"):
        fairloop.audit(pd.DataFrame({"user": ["u1"], "artist": "Ada Vale"}), recs="recs.csv", labels="labels.csv")


def test_without_listeners_each_list_is_one_on_request(run):
    [*_, hint] = hints(run("no-listener-log", fails=True))
    assert women(run("no-listener-log", hint, **{"--columns user=:file": ""})) == 33.3
    assert fairloop.open_run("out").info["data"]["users"] == 2
    log = pd.DataFrame({"slate": [1, 1, 2, 2, 3], "item": ["F1", "M1", "M1", "F1", "F1"], "rank": [1, 2, 1, 2, 1]})
    found = fairloop.audit(recs=log, labels=LABELS, columns="user=:list", list_id="slate", **QUICK)
    assert found.info["data"]["users"] == 3


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_trec_s_files_are_read_as_trec_eval_reads_them(here, separator):
    run = ["q Q0 M1 0 0.2 x", "q Q0 F1 0 0.9 x", "q Q0 F2 0 0.5 x", "q Q0 M2 0 0.5 x"]  # so F1 M2 F2 M1
    judgements = ["q 0 F1 -1", "q 0 M2 1", "q 0 F2 0", "q 0 M1 2"]
    files = [
        write(name, "\n".join(lines).replace(" ", separator) + "\n") for name, lines in (("r", run), ("j", judgements))
    ]
    found = fairloop.audit(recs=files[0], test=files[1], labels=LABELS, **QUICK)
    assert value(found, "ndcg", k=4) == pytest.approx((0.6309 + 0.4307) / 1.6309, abs=1e-4)


def test_two_spellings_of_a_segment_are_one():
    users = [f"u{number}" for number in range(80)]
    listeners = pd.DataFrame({"user": users, "town": ["Malm\u00f6", "Malmo\u0308", "Lund", "Lund"] * 20})
    listeners["age"] = ["25", "25.0", "31", "31"] * 20
    found = fairloop.audit(
        recs=pd.DataFrame({"user": users, "item": "F1"}), labels=LABELS, listeners=listeners, **QUICK
    )
    assert found.segments.groupby("by").segment.nunique().to_dict() == {"age": 2, "town": 2}


def test_dates_that_are_not_iso_leave_the_callers_warnings_alone(here, monkeypatch):
    monkeypatch.setattr("fairloop.formats.readers.text.PIECE", 2000)
    rows = (f"u{n % 9},F{n % 6 + 1},{13 + n % 15}/{1 + n % 9}/2026 {n % 24}:00\n" for n in range(6000))
    write("plays.csv", "user,item,timestamp\n" + "".join(rows) + "u,F1,3 March 2026\n")
    with warnings.catch_warnings(action="error"):
        before = list(warnings.filters)
        fairloop.load("plays.csv", split="temporal", threads=8)
        assert warnings.filters == before


@pytest.mark.parametrize("line", ["labels plays.csv -o out.csv --ranks order", "simulate plays.csv -o out --clicks x"])
def test_a_command_offers_no_option_for_an_input_that_it_lacks(cli, line):
    assert "Unknown option" in cli(line, fails=True)


def test_scores_that_count_the_places_are_asked_about_in_any_order():
    recs = pd.DataFrame({"user": np.repeat(range(20), 3), "item": ["F1", "M1", "M2"] * 20, "score": [1, 2, 3] * 20})
    with pytest.raises(FairloopError, match="counts its places"):
        fairloop.audit(recs=recs.sample(frac=1, random_state=0), labels=LABELS)
    assert fairloop.audit(recs=recs[::-1], labels=LABELS, **QUICK).answers["exposure"]["value"] < 0.25


def test_kinds_of_rows_matter_beside_a_count_and_in_any_part(here):
    with pytest.raises(FairloopError, match="several kinds"):
        fairloop.load(write("p.csv", "user,item,event,count\nu,F1,play,2\nu,M1,dislike,1\n"))
    for names in "ab", "ba":
        write(f"{names}/{names[0]}.csv", "user,item\nu,F1\n")
        write(f"{names}/{names[1]}.csv", "user,item,ms_played\nu,M1,100\nu,M2,NA\n")
        with pytest.raises(FairloopError, match="differ in having a ms_played column"):
            fairloop.load(names)
    assert pairs(fairloop.load("ab/b.csv")) == {("u", "M2"): 1}


def test_a_listeners_age_and_a_length_of_time_are_neither_ids_nor_dates():
    listeners = pd.DataFrame({"user": range(80), "user_age": [25, 31] * 40, "listening_time_ms": [20_260_302, 5] * 40})
    found = fairloop.audit(
        recs=pd.DataFrame({"user": range(80), "item": "F1"}), labels=LABELS, listeners=listeners, **QUICK
    )
    assert set(found.segments.segment) == {"25", "31", "5", "20260302"}


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("type", ["play", "skip", "skip"]),
        ("event", ["", "skip", "skip"]),
        ("event", ["play_end", "play_start", "playback_error"]),
        ("feedback", ["1", "-1", "-1"]),
        ("skipped", ["false", "true", "TRUE"]),
        ("disliked", ["0", "1", "1"]),
    ],
)
def test_the_first_hint_keeps_only_the_listen(here, cli, column, values):
    pd.DataFrame({"user": "u", "item": ["F1", "M1", "M2"], column: values}).to_csv("p.csv", index=False)
    found = json.loads(cli(f"inspect p.csv --json {hints(cli('inspect p.csv', fails=True))[0]}"))
    assert [one["item"] for one in found["most_played"]] == ["F1"]
