"""How well a label sample estimates the exposure, on real data of which most labels are hidden."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fairloop
from benchmarks.advice import filled_in, hidden, real_cases
from benchmarks.measure import show, table
from benchmarks.quality import real_sets
from fairloop.core.config.read_options import ReadOptions
from fairloop.data.labels.sample import with_sample
from fairloop.goals.estimate import Question
from fairloop.metrics.sampling import draw, missing_exposure


def estimates(filled, exposure, catalogue):
    """Each metric and group, with its estimate."""
    sample = with_sample(catalogue, filled, ReadOptions())[0].sample
    for group, wanted in sample.groups.labelled_groups().items():
        for metric, of_all in ("exposure_estimate", False), ("exposure_of_all_estimate", True):
            yield metric, group, Question.of(sample, wanted, of_all).estimate(sample.of_items(exposure))


def trials(inputs, blank=0.0, draws=200):
    """By metric and group: the truth, the bias, how often the interval holds the truth, and its mean half-width.

    Nearly nine labels in ten are hidden, those of the most played artists least often. One hidden artist in a hundred
    is put into a small group, and one in ten is called a band.
    """
    data, rng = fairloop.load(**inputs), np.random.default_rng(0)
    lists, catalogue = fairloop.recommend(data, labelled_only=True, min_item_users=5).lists, data.catalogue
    exposure = (
        (1 / np.log2(lists["rank"] + 1)).groupby(lists["item"]).sum().reindex(catalogue.item_ids).fillna(0).to_numpy()
    )
    artists = catalogue.artists
    truth = pd.Series(np.array(data.groups.names)[artists.codes], artists.ids.ids.to_pylist())
    fame = pd.Series(catalogue.credits.T @ np.asarray(data.plays.sum(axis=0)).ravel()).rank(pct=True).to_numpy()
    hidden = (rng.random(len(truth)) < 1 - 0.35 * fame**2) & (truth != "unlabelled").to_numpy()
    lot = rng.random(len(truth))
    truth[hidden & (lot < 0.01) & (fame < 0.97)], truth[hidden & (lot > 0.9)] = "other", "band"
    known = pd.DataFrame({"artist": truth.index, "gender": truth.mask(hidden, "")})
    catalogue = fairloop.load(**inputs | {"labels": known}).catalogue
    by_label = pd.Series(exposure / exposure.sum()).groupby(truth.to_numpy()[catalogue.first_artists]).sum()
    wholes = {
        "exposure_estimate": by_label.drop(["band", "mixed"], errors="ignore").sum(),
        "exposure_of_all_estimate": 1,
    }
    missing, rows = missing_exposure(exposure, catalogue), []
    for seed in range(draws):
        drawn = pd.DataFrame(draw(missing, catalogue, 200, seed))
        drawn["gender"] = drawn.artist.map(truth).mask(rng.random(len(drawn)) < blank, "")
        # The last row is of no artist here, and only makes the small group known.
        filled = pd.concat([drawn, drawn[:1].assign(artist="nobody", gender="other")])
        for metric, group, found in estimates(filled, exposure, catalogue):
            true = by_label.get(group, 0) / wholes[metric]
            holds = found.low - 1e-12 <= true <= found.high + 1e-12
            rows.append(
                (
                    metric,
                    group,
                    true,
                    found.value - true,
                    holds,
                    (found.high - found.low) / 2,
                    "other" not in set(drawn.gender),
                )
            )
    rows = pd.DataFrame(rows, columns=["metric", "group", "truth", "bias", "holds", "half", "unseen"])
    return rows.query("group in ('female', 'other')").groupby(["metric", "group"]).mean().assign(missing=missing.sum())


def from_week_to_week(inputs, truth, seed, draws=100):
    """A sample is drawn from one model's lists, with 85% of the artists hidden, and then used on others.

    For each change: how many rows of a fresh sample are new, and how often the old one's interval holds the truth.
    """
    attribute, everything = truth.columns[1], fairloop.load(**inputs | {"labels": truth})
    artists = everything.catalogue.artists.ids.ids.to_pylist()
    fame = pd.Series(everything.catalogue.credits.T @ everything.plays.getnnz(axis=0), artists)
    known = hidden(truth, fame.reindex(truth.artist, fill_value=0).to_numpy(), 0.85, seed)
    data = fairloop.load(**inputs | {"labels": known})
    reading = ReadOptions(attribute=(attribute,), promote=data.groups.promote)

    def exposure_of(lists):
        by_item = (1 / np.log2(lists["rank"] + 1)).groupby(lists["item"]).sum()
        return by_item.reindex(data.catalogue.item_ids).fillna(0).to_numpy()

    first, again = (fairloop.recommend(data, seed=own, min_item_users=5).lists for own in (seed, seed + 1))
    with tempfile.TemporaryDirectory() as folder:
        fairloop.audit(data, model="als", strategy=(), frontier=False, figures=False, export=True, output=folder)
        other_split = pd.read_csv(next(Path(folder).glob("export/**/*lists.csv")), dtype={"item": str})
    fifth = pd.factorize(first["user"])[0] % 5
    week = exposure_of(first[fifth != 4])
    missing = missing_exposure(week, data.catalogue)
    order = np.argsort(-missing)
    top = np.take(artists, order[: np.searchsorted(missing[order].cumsum(), missing.sum() / 2)])
    labelled = fairloop.load(**inputs | {"labels": [known, truth[truth.artist.isin(top)]]}).catalogue
    changes = {
        "nothing": (week, data.catalogue),
        "retrained": (exposure_of(again[pd.factorize(again["user"])[0] % 5 != 4]), data.catalogue),
        "retrained on 80% of the plays": (exposure_of(other_split[other_split["rank"] <= 10]), data.catalogue),
        "a quarter of the listeners": (exposure_of(first[fifth != 0]), data.catalogue),
        "half of the missing exposure labelled": (week, labelled),
    }
    rows, groups = [], everything.groups
    for number in range(draws):
        filled = filled_in(pd.DataFrame(draw(missing, data.catalogue, 200, number)), truth, attribute)
        for name, (exposure, catalogue) in changes.items():
            sample = with_sample(catalogue, filled, reading)[0].sample
            found = Question.of(sample, sample.groups.promoted).estimate(sample.of_items(exposure))
            true = exposure[groups.item_promoted].sum() / exposure[groups.item_labelled].sum()
            fresh = {one.artist for one in draw(missing_exposure(exposure, catalogue), catalogue, 200, number)}
            rows.append(
                (name, len(fresh - set(filled.artist)), found.low <= true <= found.high, found.high - found.low)
            )
    by_change = pd.DataFrame(rows, columns=["change", "new", "holds", "width"]).groupby("change", sort=False)
    return by_change.agg(new=("new", "mean"), most_new=("new", "max"), holds=("holds", "mean"), width=("width", "mean"))


def run(folder):
    header = "data", "blank", "metric", "group", "truth", "bias", "holds", "half-width", "none of the small group"
    table("200 draws of 200 labels", *header, "missing")
    for name, inputs in real_sets(folder).items():
        for blank in 0.0, 0.2:
            for key, row in trials(inputs, blank).iterrows():
                show(name, blank, *key, *row.tolist())
    table("400 draws of 200 labels, used after a change", "data", "change", "new rows", "at most", "holds", "width")
    for name, (inputs, truth, *_) in real_cases(folder).items():
        for change, row in from_week_to_week(inputs, truth, 0, 400).iterrows():
            show(name, change, *row.tolist())
