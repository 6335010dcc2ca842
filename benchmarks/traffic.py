"""A policy in a service under generated traffic: a month's replay, its speed and its memory."""

import gc
import logging
import time
from itertools import count, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

import fairloop
from benchmarks.measure import SEED, show, table

ARTISTS = 3000
GOALS = {"female>=0.4": ("gender", "female", 0.4), "country=SE>=0.15": ("country", "SE", 0.15)}
SCALES = {"home": 1, "radio": 50, "car": 3}  # of the scores; the policy is not fitted on the last


class Traffic:
    """Lists whose scores are noise, less a tilt against women that differs between the day's two audiences."""

    def __init__(self, seed=0, length=40, swing=0.17):
        self.rng, self.length, self.swing = np.random.default_rng(seed), length, swing
        genders = self.rng.choice(["female", "male", "band"], ARTISTS, p=[0.3, 0.6, 0.1])
        countries = self.rng.choice(["SE", "US", "GB"], ARTISTS, p=[0.12, 0.55, 0.33])
        self.labels = pd.DataFrame({"item": range(ARTISTS), "gender": genders, "country": countries})
        self.women, self._ids = genders == "female", count()
        self.tilt, self.scale = 0.4, 1.0  # a retrained model has others

    def lists(self, number, surface="home", audience=0):
        """Items and scores, best first. `audience` is -1 or 1, or 0 for one between the two."""
        step = ARTISTS // self.length
        items = step * np.arange(self.length) + self.rng.integers(0, step, (number, self.length))
        scores = self.rng.standard_normal(items.shape) - (self.tilt - audience * self.swing) * self.women[items]
        order = np.argsort(-scores, axis=1)
        return np.take_along_axis(items, order, 1), SCALES[surface] * self.scale * np.take_along_axis(scores, order, 1)

    def table(self, number=3000, surfaces=("home", "radio")):
        """Of so many listeners of each audience."""
        parts = []
        for surface in surfaces:
            for audience in -1, 1:
                items, scores = self.lists(number, surface, audience)
                users = np.repeat(np.arange(number) + number * (audience > 0), self.length)
                parts.append(
                    pd.DataFrame({"user": users, "surface": surface, "item": items.ravel(), "score": scores.ravel()})
                )
        return pd.concat(parts)

    def fitted(self, goals=tuple(GOALS), surfaces=("home", "radio"), **options):
        return fairloop.rerank(self.table(surfaces=surfaces), labels=self.labels, goal=goals, **options).policy

    def requests(self, number, surface="home", audience=0):
        """Each from a listener who never comes back, which is the hardest case for a watch."""
        items, scores = self.lists(number, surface, audience)
        return [Request(next(self._ids), *row, surface) for row in zip(items.tolist(), scores.tolist(), strict=True)]

    def share(self, served, column="gender", value="female"):
        weights = 1 / np.log2(np.arange(np.shape(served)[1]) + 2)
        labels = self.labels[column].to_numpy(str)[np.asarray(served)]
        return ((labels == value) @ weights).sum() / ((labels != "band") @ weights).sum()


class Request(NamedTuple):
    user: object
    items: list
    scores: list
    surface: str

    def as_fallback(self):
        return self._replace(scores=[1.0] * len(self.items))


def serve(policy, requests, n=10):
    """It waits for each fit, so that the result does not depend on how busy the machine is."""
    served = []
    for user, items, scores, surface in requests:
        served.append(policy.rerank(user, items, scores, n=n, context={"surface": surface}))
        policy._watch.wait()
    return served


def month(seed=0, days=30, hourly=500, window=5000):
    """Each day's share for each goal and surface, by default and frozen; `hourly` lists on each surface.

    The audiences take turns of twelve hours. A fifth of the way in comes a crawler, then an hour of fallback, then a
    retrained model, and last a new surface. The crawler's own lists are not counted, since nobody hears them.
    """
    traffic, rows = Traffic(seed), []
    saved = traffic.fitted()
    policies = {name: fairloop.Policy(saved, traffic.labels, frozen=name == "frozen", window=window) for name in NAMES}
    crawler, fallback, retrained, new_surface = (days * fifths // 5 for fifths in range(1, 5))
    for day in range(days):
        if day == retrained:
            traffic.tilt, traffic.scale = 0.7, 8
        served = {(name, surface): [] for name in NAMES for surface in ("home", "radio")}
        for hour in range(24):
            for surface in ["home", "radio", *(["car"] if day >= new_surface else [])]:
                requests = traffic.requests(hourly, surface, 1 if hour < 12 else -1)
                if (day, hour) == (fallback, 9):
                    requests = [request.as_fallback() for request in requests]
                for name, policy in policies.items():
                    if (day, hour, surface) == (crawler, 3, "home"):
                        serve(policy, [requests[0]._replace(user="crawler")] * 6000)
                    served.get((name, surface), []).extend(serve(policy, requests))
        for (name, surface), lists in served.items():
            for goal, (column, value, wanted) in GOALS.items():
                rows.append((day, surface, goal, name, traffic.share(lists, column, value) - wanted))
    misses = pd.DataFrame(rows, columns=["day", "surface", "goal", "policy", "miss"])
    return misses.pivot(index=["day", "surface", "goal"], columns="policy", values="miss"), policies["default"]


NAMES = "default", "frozen"


def replay():
    table("A month of 12,000 lists a day on each surface; points", "worst day", "frozen", "beyond frozen", "refits")
    misses, policy = month(SEED)
    off = 100 * misses.abs()
    show(off["default"].max(), off["frozen"].max(), (off["default"] - off["frozen"]).max(), policy.status()["refits"])


def cycles():
    """Over four turns of each: the worse audience's distance from the goal, and that of the two together."""
    header = "lists a turn", "worse audience", "frozen", "together", "frozen", "refits"
    table("Two audiences take turns; points from the goal", *header)
    for swing, turn in product((0.17, 0.5), (500, 2000, 5000, 10_000, 20_000)):
        traffic = Traffic(SEED, swing=swing)
        saved = traffic.fitted(surfaces=["home"])
        policies = [fairloop.Policy(saved, traffic.labels, frozen=frozen) for frozen in (False, True)]
        shares = np.zeros((2, 2))
        for number in range(8):
            requests = traffic.requests(turn, audience=1 if number % 2 else -1)
            shares[:, number % 2] += [traffic.share(serve(policy, requests)) / 4 for policy in policies]
        off = 100 * (shares - 0.4)
        show(turn, *np.abs(off).max(axis=1), *np.abs(off.mean(axis=1)), policies[0].status()["refits"])


def speed(calls=1_000_000):
    """In a loop without pauses, so that every fit competes with the requests."""
    header = "strategy", "mean µs", "99.9% ms", "longest ms", "of it collecting", "refits", "MB gained after 100,000"
    table(f"{calls:,} lists of 200 under three goals; the scores' scale changes four times", *header)
    for strategy in "target", "spread":
        traffic = Traffic(SEED, length=200)
        saved = traffic.fitted([*GOALS, "country=US<=0.45"], strategy=strategy)
        policy, times, memory = fairloop.Policy(saved, traffic.labels), np.ones(calls), []
        with Collections() as collections:
            for start in range(0, calls, 10_000):
                traffic.scale = 10 ** (5 * start // calls)
                requests = zip(traffic.requests(5000, "home"), traffic.requests(5000, "radio"), strict=True)
                collections.counting = True
                for number, (user, items, scores, surface) in enumerate(
                    (one for two in requests for one in two), start
                ):
                    began = time.perf_counter()
                    policy.rerank(user, items, scores, n=10, context={"surface": surface})
                    times[number] = time.perf_counter() - began
                collections.counting = False
                policy.status()
                memory.append(psutil.Process().memory_info().rss / 1e6)
        figures = 1e6 * times.mean(), 1e3 * np.quantile(times, 0.999), 1e3 * times.max(), 1e3 * collections.longest
        show(strategy, *figures, policy.status()["refits"], memory[-1] - memory[len(memory) // 10])


class Collections:
    """Times Python's garbage collector."""

    counting, longest = True, 0.0

    def __enter__(self):
        gc.callbacks.append(self._note)
        return self

    def __exit__(self, *error):
        gc.callbacks.remove(self._note)

    def _note(self, phase, info):
        if phase == "start":
            self._began = time.perf_counter()
        elif self.counting:
            self.longest = max(self.longest, time.perf_counter() - self._began)


def collecting():
    """A full collection stops every thread, for as long as it takes to visit all that the process holds."""
    table("A full garbage collection", "the process holds", "ms")
    traffic = Traffic(SEED, length=200)

    def collect(what):
        with Collections() as collections:
            gc.collect()
        show(what, 1e3 * collections.longest)

    policy = fairloop.Policy(traffic.fitted(), traffic.labels)
    serve(policy, traffic.requests(10_000))
    collect("the libraries and a policy")
    requests = traffic.requests(20_000)
    collect(f"also {len(requests):,} requests")
    gc.freeze()
    collect("the same, after gc.freeze()")
    gc.unfreeze()


def run():
    logging.getLogger("fairloop").setLevel(logging.ERROR)
    for part in speed, collecting, replay, cycles:
        part()
