import time
from concurrent.futures import CancelledError
from pathlib import Path
from threading import Event, current_thread, main_thread

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop import FairloopError
from fairloop.core.config.components import parse
from fairloop.metrics.own import ShownLists
from fairloop.models.scorers import Factors
from fairloop.study.loop import driver
from fairloop.study.loop.listeners import choose_choice
from tests.helpers import LABELS, as_lists, frame, value

pytestmark = pytest.mark.usefixtures("here")
QUICK = {"seeds": 1, "frontier": False}


def exported(name, round=0):
    return pd.read_csv(
        f"out/export/seed-0/{f'round-{round}/' * ('.' in name)}{name}.csv", dtype={"user": str, "item": str}
    )


def test_a_loop_worked_by_hand():
    plays = pd.DataFrame({"user": ["a", "b", "b", "b"], "item": ["U1", "M1", "F1", "M2"], "plays": [1, 30, 20, 5]})
    inputs = {
        "test": frame({"a": "F1 F2"}),
        "labels": LABELS,
        "model": "pop",
        "choice": "all",
        "shown": 1,
        "k": 1,
        "strategy": (),
        "rounds": 2,
    }
    heard, history = (fairloop.simulate(plays, exclude=rule, **inputs, **QUICK) for rule in ("heard", "history"))

    def curve(result, metric, group="all"):
        return [value(result, metric, group, round=round) for round in range(3)]

    # Under `heard`, a is shown M1, F1 and F2; b is shown U1 and F2, and then has heard everything.
    assert curve(heard, "discovered") == [0, 0, 0.5]
    assert curve(heard, "precision") == [0, 1, 1]
    assert curve(heard, "listened_share", "female") == pytest.approx([20 / 55, 20 / 65, 40 / 85])
    assert (curve(heard, "repeated"), curve(history, "repeated")) == ([0, 0, 0], [0, 1, 1])


@pytest.mark.parametrize("rule", ["heard", "history", "none"])
def test_lists_leave_out_what_the_rule_says(small, rule):
    fairloop.simulate(
        **small,
        **QUICK,
        strategy="balanced",
        rounds=1,
        choice="all",
        exclude=rule,
        export=True,
        output="out",
        figures=False,
    )
    first, second, train = (exported("als.balanced.lists"), exported("als.balanced.lists", 1), exported("train"))
    assert second.merge(train).empty == (rule != "none")
    assert second.merge(first[first["rank"] <= 10][["user", "item"]]).empty == (rule == "heard")
    assert not second.duplicated(["user", "item"]).any()


def test_round_0_is_the_audit_and_a_strategy_does_not_depend_on_its_company(small):
    small = small | {"depth": 20}  # of 200 items, so that another strategy's candidates would show
    alone = fairloop.simulate(**small, **QUICK, strategy="balanced", rounds=2).metrics
    company = ["quota:female=0.4,non-binary=0.3", "balanced", "div1"]
    among = fairloop.simulate(**small, seeds=2, strategy=company, rounds=2).metrics
    assert len(alone.merge(among)) == len(alone)
    audited = fairloop.audit(**small, model="als", strategy="balanced").metrics
    assert len(audited.merge(alone)) == len(audited)
    assert not np.array_equal(*(among[(among.seed == seed) & (among.metric == "ndcg")].value for seed in (0, 1)))


@pytest.mark.slow
def test_threads_and_row_order_change_no_byte():
    data = fairloop.generate(4500, 300, 50_000)
    plays, options = (
        data.plays_table().to_pandas(),
        {"labels": data.labels_table(), "factors": 8, "epochs": 2, "rounds": 1, "figures": False, **QUICK},
    )
    fairloop.simulate(plays, threads=1, output="one", **options)
    fairloop.simulate(plays[::-1], threads=3, output="other", **options)
    for name in "metrics.csv", "changes.csv":
        assert Path("one", name).read_bytes() == Path("other", name).read_bytes()


def test_small_steps_side_by_side_change_no_byte_and_a_users_code_takes_turns(small, monkeypatch):
    threads, take_step = [], driver.take_step
    monkeypatch.setattr(driver, "take_step", lambda *step: threads.append(current_thread()) or take_step(*step))

    def simulate(**options):
        threads.clear()
        result = fairloop.simulate(**small, **QUICK | options, rounds=1, strategy="shift:7", model=("als", "pop"))
        return result.metrics, main_thread() in threads

    (in_turn, on_main), (side_by_side, on_main_too) = simulate(threads=1), simulate(threads=2)
    assert (on_main, on_main_too) == (True, False)
    pd.testing.assert_frame_equal(in_turn, side_by_side, check_exact=True)
    assert simulate(threads=2, choice=lambda shown, rng: shown.items >= 0)[1]


def test_an_error_stops_the_steps_beside_it_and_leaves_no_thread(small, monkeypatch):
    started, stopped = Event(), []

    def take_step(plan, step, runner, progress):
        if step.branches[0].model == "als":
            started.wait(10)
            raise FairloopError("planted")
        started.set()
        with pytest.raises(CancelledError):
            [(progress("training", epoch, 1000), time.sleep(0.01)) for epoch in range(1000)]
        stopped.append(current_thread())

    monkeypatch.setattr(driver, "take_step", take_step)
    with pytest.raises(FairloopError, match="planted"):
        fairloop.audit(**small, model=("als", "pop"), threads=2)
    assert [thread.is_alive() for thread in stopped] == [False]


def test_strategies_that_have_heard_the_same_share_a_training(small):
    fits = []

    def model(plays):
        fits.append(plays.nnz)
        return fairloop.ALS(factors=4, epochs=1).fit(plays)

    fairloop.simulate(
        **small, **QUICK, model=model, strategy=["shift:7", "target:0", "div1", "div2", "combined"], rounds=1
    )
    assert (
        len(fits) == 3 + 6
    )  # round 0: all plays and two halves; round 1: none with target:0, shift:7, and four halves


def test_a_ramp_rises_evenly_and_a_withdrawn_strategy_does_nothing(small):
    result = fairloop.simulate(
        **small, **QUICK, strategy=["target:0.8", "shift:8", "quota:0.8", "balanced"], rounds=5, ramp=4, stop_after=4
    )
    origin = value(result, "exposure", "promoted", 10)
    reached = [value(result, "exposure", "promoted", 10, "target:0.8", round=round) for round in range(5)]
    assert reached == pytest.approx([origin + min(1, n / 4) * (0.8 - origin) for n in range(1, 6)], abs=0.002)
    assert value(result, "exposure", "promoted", 10, "shift:8") == value(
        fairloop.audit(**small, model="als", strategy="shift:2"), "exposure", "promoted", 10, "shift:2"
    )
    share = value(result, "share", "promoted", 10)
    assert next(o for o in result.info["outcomes"] if o["strategy"] == "quota:0.8")["asked"][
        "promoted"
    ] == pytest.approx(share + (0.8 - share) / 4)
    changed = result.metrics.query("metric == 'changed' and stage == 'shown' and strategy != 'none' and k == 10")
    assert ((changed.value > 0) == (changed["round"] <= 4)).all()
    assert result.summary.count("was not ramped") == 1


def test_a_warm_start_changes_later_rounds_only(small):
    cold, warm = (
        fairloop.simulate(**small, **QUICK, strategy="combined", rounds=1, retrain=how) for how in ("cold", "warm")
    )
    for strategy in "none", "combined":
        same = [
            value(cold, "ndcg", k=100, strategy=strategy, round=r)
            == value(warm, "ndcg", k=100, strategy=strategy, round=r)
            for r in (0, 1)
        ]
        assert same == [True, False]


def test_div_lists_one_half_each_and_combined_merges_the_lists_of_their_loops(small):
    options = {"depth": 30, "exclude": "history", "export": True, "output": "out", "figures": False}
    result = fairloop.simulate(**small, **QUICK, **options, strategy="combined:0.25", rounds=2)
    one, two, both = (exported(f"als.{name}.lists", round=2) for name in ("div1", "div2", "combined-0-25"))
    men = [set(lists[lists.group == "male"]["item"]) for lists in (one, two, both)]
    assert not men[0] & men[1]
    scores = pd.concat([lists.set_index(["user", "item"]).model_score for lists in (one, two)], axis=1, keys=[1, 2])
    scores = scores.fillna(scores.groupby("user").transform("min"))
    expected = (0.25 * scores[1] + 0.75 * scores[2]).sort_values(ascending=False).groupby("user").head(30)
    both = both.set_index(["user", "item"]).model_score
    np.testing.assert_allclose(expected[both.index], both, atol=1e-5)
    assert len(both) == len(expected)
    assert (
        value(result, "ndcg", k=10, strategy="div1")
        == value(result, "ndcg", k=10, strategy="div1", stage="organic")
        != value(result, "ndcg", k=10)
    )


def test_the_export_can_be_audited_again(small):
    first = fairloop.audit(**small, model="als", strategy="target:0.5", export=True, output="out", figures=False)
    again = fairloop.audit(
        exported("train"),
        test=exported("test"),
        recs=exported("als.target-0-5.lists"),
        labels=small["labels"],
        strategy=(),
    )
    assert value(again, "ndcg", k=10) == value(first, "ndcg", k=10, strategy="target:0.5")
    assert exported("als.target-0-5.listeners")["ndcg/all"].mean() == pytest.approx(value(again, "ndcg", k=10))


def test_a_temporal_split_holds_out_what_was_found_last():
    plays = pd.DataFrame({"user": "a", "item": ["F1", "M1", "M2", "M3", "F2", "F1"], "timestamp": [1, 2, 3, 4, 5, 6]})
    fairloop.audit(
        plays, labels=LABELS, model="pop", split="temporal", min_item_users=1, export=True, output="out", figures=False
    )
    assert exported("test")["item"].tolist() == ["F2"]


@pytest.mark.parametrize(
    ("choice", "chances"),
    [
        ("cascade", [0.5, 0.35, 0.245]),
        ("cascade:play=1,leave=0.5", [1, 0.5, 0.25]),
        ("all", [1, 1, 1]),
        ("random:play=0.2", [0.2, 0.2, 0.2]),
        ("biased", [0.25, 0.35, 0.245]),
        ("taste:leave=0", [1, 0.4, 0]),
    ],
)
def test_choice_models_play_each_place_with_its_chance(choice, chances):
    catalogue = fairloop.load(frame({"a": "F1 M1 M2"}), labels=LABELS).catalogue
    items = np.tile([0, 1, 2, -1], (20_000, 1))
    shown = ShownLists([], np.arange(20_000), items, np.zeros(items.shape), catalogue)
    model = choose_choice(parse(choice)).start(Factors(np.ones((20_000, 1)), np.array([[3], [0.4], [-1]])))
    assert model(shown, np.random.default_rng(0)).mean(axis=0) == pytest.approx([*chances, 0], abs=0.01)


def test_listeners_with_a_taste_refuse_random_lists(small):
    def listens(model):
        result = fairloop.simulate(**small, **QUICK, model=model, strategy=(), rounds=1, choice="taste")
        return value(result, "discovered", round=1)

    assert listens("als") > 3 * listens("random") > 0


def test_tuning_never_sees_the_test_set_and_keeps_what_was_given(small):
    plays, options = (
        small["plays"],
        {"labels": small["labels"], "model": "als", "strategy": (), "factors": 8, "epochs": 3, "tune": True},
    )
    train, rest = plays[plays.index % 4 > 0], plays[plays.index % 4 == 0]
    one, other = (
        fairloop.audit(
            train,
            test=pd.concat([rest[part::2], rest.drop_duplicates("user"), rest.drop_duplicates("item")]),
            **options,
        )
        for part in (0, 1)
    )
    assert one.info["tuned"] == other.info["tuned"]
    assert one.info["tuned"]["0"]["settings"].keys() == {"regularization", "alpha"}
    untuned = fairloop.audit(train, test=rest, **options | {"tune": False, "alpha": 2})
    assert value(fairloop.audit(train, test=rest, **options | {"alpha": 2}), "ndcg", k=10) > value(
        untuned, "ndcg", k=10
    )


@pytest.mark.parametrize("name", ["lists.csv", "lists.tsv", "lists.csv.gz", "lists.parquet", "parts"])
@pytest.mark.slow
def test_written_lists_have_the_exposure_that_the_audit_reported(small, name):
    candidates = fairloop.recommend(**small, n=100, output=name)
    assert not candidates.lists.astype({"user": int, "item": int}).merge(small["plays"]).size
    audited = fairloop.audit(recs=name, labels=small["labels"], strategy="target:0.5")
    fairloop.rerank(name, labels=small["labels"], strategy="target:0.5", n=10, output=f"new-{name}")
    again = fairloop.audit(recs=f"new-{name}", labels=small["labels"], strategy=())
    assert value(again, "exposure", "promoted", 10) == value(audited, "exposure", "promoted", 10, "target:0.5")
    direct = fairloop.recommend(**small, strategy="target:0.5", n=5).lists
    assert value(fairloop.audit(recs=direct, labels=small["labels"]), "exposure", "promoted", 5) == pytest.approx(
        0.501, abs=0.001
    )


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_ids_come_back_exactly(name):
    lists = {"007": ["=1+1", 'a "b", c', "F1"], "NA": [" x", "é\tè", "1.0"]}
    assert as_lists(fairloop.rerank(frame(lists), labels=LABELS, strategy="none", output=name).lists) == lists


def test_plug_ins_work_as_objects_and_from_a_file(small, cli, files):
    Path("own.py").write_text(
        "import numpy as np\n"
        "class ByNumber:\n"
        "    def fit(self, plays): return lambda users, items: np.tile(-items, (len(users), 1))\n"
        "def first(candidates, bonus=0): return candidates.scores + bonus * candidates.promoted\n"
        "class OnlyPromoted:\n"
        "    def train(self, training): return training.plays.multiply(training.groups.item_promoted)\n"
        "def deaf(shown, rng): return shown.promoted\n"
        "def promoted(lists): return lists.promoted.sum(axis=1)\n"
        "def broken(candidates):\n    return 1 / 0\n"
    )
    cli(
        f"simulate {files} --model own.py:ByNumber --model pop --strategy own.py:first:bonus=1e6 --strategy "
        "own.py:OnlyPromoted --choice own.py:deaf --metric own.py:promoted --rounds 1 --seeds 1 "
        "--no-figures -o out"
    )
    metrics = (
        fairloop.open_run("out")
        .metrics.query("stage == 'shown' and k == 10")
        .set_index(["model", "strategy", "round", "metric", "group"])
        .value
    )
    assert metrics["own.py:ByNumber", "own.py:first:bonus=1e6", 0, "exposure", "promoted"] == 1
    assert metrics["own.py:ByNumber", "none", 0, "coverage", "all"] < 25
    assert metrics["pop", "own.py:OnlyPromoted", 0, "promoted", "all"] == 10
    # `deaf` plays promoted items alone, so the plays of men and of the unlabelled keep their ratio.
    heard = fairloop.open_run("out").metrics.query(
        "model == 'pop' and strategy == 'none' and metric == 'listened_share'"
    )
    shares = heard.groupby(["group", "round"]).value.mean()
    ratio = shares["male"] * (1 - shares["unlabelled"]) / shares["unlabelled"]
    assert shares["promoted"][1] > shares["promoted"][0]
    assert ratio[1] == pytest.approx(ratio[0], rel=1e-9)
    assert "own.py, line 10: ZeroDivisionError" in cli(f"audit {files} --strategy own.py:broken -o other", fails=True)
    with pytest.raises(FairloopError, match="shaped like"):
        fairloop.audit(**small, strategy=lambda candidates: [1])
    with pytest.raises(FairloopError, match="NaN"):
        fairloop.audit(**small, model=lambda plays: lambda users, items: np.full((len(users), len(items)), np.nan))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", ["implicit:bpr:iterations=300,factors=16", "implicit:als:factors=8", "implicit:cosine"]
)
def test_the_models_of_implicit_beat_random_and_repeat(small, model):
    one, two = (fairloop.audit(**small, model=[model, "random"], strategy=(), frontier=False).metrics for _ in range(2))
    ndcg = one.query("metric == 'ndcg' and k == 10 and group == 'all'").groupby("model").value.mean()
    assert ndcg[model] > 2 * ndcg["random"]
    assert one.equals(two)


def test_upweight_rises_with_the_ramp(small):
    ramped = fairloop.simulate(**small, strategy="upweight:9", ramp=2, rounds=1, seeds=1, frontier=False)
    halfway = fairloop.audit(**small, model="als", strategy="upweight:5", frontier=False)
    assert value(ramped, "exposure", "female", 10, "upweight:9") == value(
        halfway, "exposure", "female", 10, "upweight:5"
    )
