"""Curves, forecasts and online tests, against generated listeners whose clicks are known; and on two real logs."""

import json
import tempfile

import numpy as np
import pandas as pd

import fairloop
from benchmarks.logs import write_large
from benchmarks.measure import SEED, command, show, table

PLACES = np.arange(10)
CURVES = {
    "steep": 0.7**PLACES,
    "flat": np.ones(10),
    "grid": np.array([1, 0.85, 0.7, 0.6, 0.65, 0.55, 0.42, 0.35, 0.4, 0.3]) * np.tile([1, 0.8, 0.8, 1, 1.1], 2),
}
LISTENERS = "as modelled", "go down and leave", "other taste"
_LEAVING = 0.7  # after a click


class World:
    """One surface of a generated service, whose listeners attend to its places by `curve`."""

    def __init__(self, curve, listeners="as modelled", seed=0, size=(3000, 2000)):
        surfaces = {"home": fairloop.Surface(tilt=0.2, decay=1)}
        self.service = fairloop.generate_service(*size, labelled=1, bands=0, surfaces=surfaces, seed=seed)
        self.other = (
            fairloop.generate_service(*size, surfaces=surfaces, seed=seed + 1) if listeners == "other taste" else None
        )
        self.curve, self.leaves, self.labels = curve, listeners == "go down and leave", self.service.labels
        self.rng = np.random.default_rng(seed)

    def requests(self, count, depth=60):
        """Candidates whose scores vary from one request to the next, as a real recommender's do."""
        offered = self.service.candidates
        users = self.rng.integers(0, len(self.service.listeners), count)
        items, scores = (offered[name].to_numpy().reshape(-1, 60)[users] for name in ("item", "score"))
        scores = scores + 0.3 * self.rng.standard_normal(scores.shape)
        order = np.argsort(-scores, axis=1)[:, :depth]
        columns = {"user": users.repeat(depth), "request": np.arange(count).repeat(depth)}
        columns |= {"item": np.take_along_axis(items, order, 1).ravel(), "rank": np.tile(np.arange(depth) + 1, count)}
        return pd.DataFrame(columns | {"score": np.take_along_axis(scores, order, 1).ravel()})

    def chances(self, lists):
        """Lists by places: of a click, for a listener who has not left."""
        rows = lists.assign(surface="home")
        liking = self.service.click_chance(rows)
        if self.other:  # half of the taste is unknown to the recommender
            liking = (liking + np.minimum(1, 3 * self.other.click_chance(rows))) / 2
        return liking.reshape(-1, 10) * self.curve

    def expected(self, lists):
        """The true clicks of a list, on average."""
        chances = self.chances(lists[lists["rank"] <= 10].sort_values(["request", "rank"]))
        staying = np.cumprod(1 - _LEAVING * self.leaves * chances, axis=1)
        return (chances[:, 0].sum() + (chances[:, 1:] * staying[:, :-1]).sum()) / len(chances)

    def clicked(self, lists):
        chances = self.chances(lists)
        clicks = self.rng.random(chances.shape) < chances
        leaves = clicks & (self.rng.random(chances.shape) < _LEAVING * self.leaves)
        return lists.assign(clicked=(clicks & (np.cumsum(leaves, axis=1) == leaves)).ravel())

    def learn(self, lists, folder):
        log = self.clicked(self.requests(lists, 10))
        return audit_log(log, labels=self.labels, output=folder, overwrite=True), log

    def price(self, folder, share, count=6000):
        """The true cost of a floor for women, and its forecast, as parts of the clicks."""
        offered = self.requests(count)
        given = {"labels": self.labels, "list_id": "request", "attention": folder, "goal": f"female>={share}"}
        true = 1 - self.expected(fairloop.rerank(offered, **given).lists) / self.expected(offered)
        result = fairloop.audit(recs=offered, strategy="target", frontier=False, **given)
        return true, result


def audit_log(log, **options):
    return fairloop.audit(recs=log, list_id="request", clicks="clicked", strategy=(), frontier=False, **options)


def misplaced(weights, truth):
    """The part of the attention that is put on the wrong place."""
    return float(np.abs(weights / np.sum(weights) - truth / truth.sum()).sum() / 2)


def forecasts(folder):
    header = "listeners", "attention", "misplaced: learned", "raw rate", "log", "floor", "true cost %", "forecast %"
    table("Curves and forecasts from 60,000 generated lists", *header, "±", "outside %")
    for listeners in LISTENERS:
        for name, curve in CURVES.items() if listeners == LISTENERS[0] else [("steep", CURVES["steep"])]:
            world = World(curve, listeners, SEED)
            learned, log = world.learn(60_000, folder / "log")
            truth = curve
            if world.leaves:  # a place's attention is then also the chance that the listener has stayed
                staying = np.cumprod(1 - _LEAVING * world.chances(log), axis=1).mean(axis=0)
                truth = curve * np.append(1, staying[:-1])
            guesses = learned.attention["weight"], log.groupby("rank")["clicked"].mean(), 1 / np.log2(PLACES + 2)
            for share in 0.35, 0.45:
                true, result = world.price(folder / "log", share)
                cost, rows = result.answers["cost"], result.metrics
                outside = rows["value"][(rows["metric"] == "outside_log") & (rows["strategy"] == "target")].iloc[0]
                figures = 100 * np.array([true, cost["value"], cost["high"] - cost["value"], outside])
                show(listeners, name, *(misplaced(np.asarray(one), truth) for one in guesses), share, *figures.tolist())


def online_tests(trials=200, seed=SEED):
    """How often a test finds a difference in clicks: without one, and at the size that an audit prints."""
    world = World(CURVES["steep"], seed=seed, size=(12_000, 2000))
    with tempfile.TemporaryDirectory() as folder:
        world.learn(120_000, folder)
        true, result = world.price(folder, 0.5, 12_000)
        rows = result.changes
        size = int(rows["arm_size"][(rows["metric"] == "expected_clicks") & (rows["group"] == "all")].iloc[0])
        offered = world.requests(120_000)
        given = {"labels": world.labels, "list_id": "request", "attention": folder, "goal": "female>=0.5", "n": 10}
        new = fairloop.rerank(offered, **given).lists.astype({"user": int, "item": int, "request": int})
    old, new = offered[offered["rank"] <= 10], new.sort_values(["request", "rank"])
    # Each listener's clicks, in twenty replays of the same lists.
    by_listener = [
        np.concatenate([world.clicked(lists).groupby("user")["clicked"].sum() for _ in range(20)])
        for lists in (old, new)
    ]
    title = (
        f"{trials} generated tests; the true cost is {true:.1%}, and its forecast {result.answers['cost']['value']:.1%}"
    )
    table(title, "difference", "listeners an arm", "found %")
    for name, other in ("none", by_listener[0]), ("the true one", by_listener[1]):
        found = 0
        for _ in range(trials):
            totals = [world.rng.choice(arm, size) for arm in (by_listener[0], other)]
            log = pd.DataFrame({"user": range(2 * size), "item": 0, "clicks": np.concatenate(totals)})
            log = log.assign(rank=1, arm=np.repeat(["control", "new"], size))
            arms = fairloop.audit(recs=log, labels=world.labels, clicks="clicks", arm="arm=control").arms
            [row] = arms[arms["metric"] == "clicks"].itertuples()
            found += not row.low <= 0 <= row.high
        show(name, size, 100 * found / trials)


def musiclab(real):
    """Each download with the list that its listener saw: the 48 songs by their downloads so far in that world."""
    lists = []
    for file in sorted((real / "data/musiclab").glob("*_w[1-8]_*")):
        rows = np.loadtxt(file, delimiter=",", comments="%", usecols=range(50))
        flags = rows[:, 2:50]
        order = np.argsort(-(np.cumsum(flags, axis=0) - flags), axis=1, kind="stable")
        columns = {"user": rows[:, 0].astype(int).repeat(48), "item": order.ravel()}
        columns |= {
            "rank": np.tile(np.arange(1, 49), len(rows)),
            "clicked": np.take_along_axis(flags, order, 1).ravel(),
        }
        lists.append(pd.DataFrame(columns))
    log = pd.concat(lists, ignore_index=True)
    return log.assign(request=log.index // 48)


def parity_labels(items):
    """These logs have no genders. The curve needs none, so items are grouped by their numbers."""
    return {"labels": pd.DataFrame({"item": items, "kind": np.where(items % 2, "odd", "even")})} | {
        "attribute": "kind",
        "promote": "odd",
    }


def open_bandit(real):
    log = pd.read_csv(real / "data/open-bandit/log.csv.gz")
    columns = {"user": log.index, "request": log.index, "item": log["item_id"], "rank": log["position"]}
    return pd.DataFrame(columns | {"clicked": log["click"]})


def real_logs(real):
    table("Real logs", "log", "place", "weight", "from", "to")
    for name, log, places in ("MusicLab", musiclab(real), (2, 5, 10, 20)), ("Open Bandit", open_bandit(real), (2, 3)):
        result = audit_log(log, ranks="places", **parity_labels(log["item"].unique()))
        for row in result.attention[result.attention["rank"].isin(places)].itertuples():
            show(name, row.rank, row.weight, row.low, row.high)
        if result.attention.empty:
            show(name, result.answers["answers"]["Clicks"], "", "", "")


def learning(folder):
    write_large(folder, clicks=True)
    line = "audit", "--recs", folder / "log", "--labels", folder / "labels.csv", "--list-id", "request"
    line += "--surface", "surface", "--by", "date", "--strategy", "none", "--no-frontier"
    table("100 million generated rows with scores, by surface and date", "seconds", "of them learning", "peak GB")
    seconds, peak = command(*line, "--clicks", "clicked", "-o", folder / "out")
    if not (folder / "out/clicks.json").exists():
        raise RuntimeError("Nothing was learned.")
    show(seconds, json.loads((folder / "out/run.json").read_text())["timings"]["learning"], peak)
