"""How well a label sample estimates the exposure, on real data of which most labels are hidden."""

import numpy as np
import pandas as pd

import fairloop
from benchmarks.measure import show, table
from benchmarks.quality import real_sets
from fairloop.core.read_options import ReadOptions
from fairloop.data.label_sample import with_sample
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


def run(folder):
    header = (
        "data",
        "blank",
        "metric",
        "group",
        "truth",
        "bias",
        "holds",
        "half-width",
        "none of the small group",
        "missing",
    )
    table("200 draws of 200 labels", *header)
    for name, inputs in real_sets(folder).items():
        for blank in 0.0, 0.2:
            for key, row in trials(inputs, blank).iterrows():
                show(name, blank, *key, *row.tolist())
