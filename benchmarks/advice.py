"""Does the advice deliver? Do what "What to do" says, and measure the lists with the true labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import fairloop
from benchmarks.measure import show, table
from benchmarks.quality import real_sets

SURFACES = (
    {"home": fairloop.Surface(1, 0.2)},
    {"home": fairloop.Surface(1, 0.1), "radio": fairloop.Surface(50, 0.6)},
    {"home": fairloop.Surface(1, 0), "radio": fairloop.Surface(50, 0.5), "editorial": fairloop.Surface(0.1, -0.3)},
)


def filled_in(rows, truth, attribute="gender"):
    """As somebody would who can find out all that `truth` says."""
    known = truth.set_index(truth.iloc[:, 0].astype(str))[attribute]
    return rows.assign(**{attribute: rows.artist.map(known).fillna("not applicable")})


def true_shares(lists, truth, attribute="gender", groups=("female",)):
    """Of the exposure in the top 10 that goes to artists who have a label in truth, on each surface."""
    rows = lists[lists["rank"] <= 10]
    known = truth.set_index(truth.iloc[:, 0].astype(str))[attribute]
    labels = rows["item"].astype(str).map(known).fillna("")
    attention = 1 / np.log2(rows["rank"] + 1) * ~labels.isin(["", "band", "mixed", "not applicable"])
    surfaces = rows.get("surface", np.zeros(len(rows)))
    return (attention * labels.isin(groups)).groupby(surfaces).sum() / attention.groupby(surfaces).sum()


class Followed(NamedTuple):
    verdict: str  # the last pick's
    labels: int  # further ones, from the top of to-label.csv
    sampled: int  # rows of label samples that were filled in
    audits: int
    result: fairloop.Result
    inputs: dict  # as they were in the end


def follow(inputs, truth, attribute="gender", **options):
    """Audit, find the labels that the advice asks for, and audit again, until it asks for none."""
    inputs, labels, sampled = inputs | {"labels": [inputs["labels"]]}, 0, 0
    for audits in range(1, 20):
        result = fairloop.audit(**inputs, **options, frontier=False)
        if not (step := result.answers["label_next"]):
            return Followed(result.answers["pick"]["verdict"], labels, sampled, audits, result, inputs)
        if step["file"] == "to-label.csv":
            rows = result.to_label[: step["rows"]]
            labels += int((rows[attribute] == "").sum())
            inputs["labels"] = [*inputs["labels"], filled_in(rows, truth, attribute)]
        else:
            sampled += step["rows"]
            inputs["sampled"] = filled_in(result.label_sample, truth, attribute)
    raise AssertionError("The advice never stops asking for labels.")


def on_a_generated_service(seed, listeners=1000, artists=3000):
    """The services differ in how much is labelled, in who is labelled more often, in their surfaces and in the goal.

    Half draw a sample of only 50, since one of 200 holds most of what so small a catalogue exposes.
    """
    rng = np.random.default_rng(seed)
    labelled, odds, wanted = (
        rng.choice(some) for some in ((0.1, 0.25, 0.5, 0.8), (0.25, 1, 4), (0.15, 0.25, 0.3, 0.35))
    )
    surfaces = SURFACES[seed % len(SURFACES)]
    world = fairloop.generate_service(
        listeners, artists, labelled=labelled, odds_for_women=odds, surfaces=surfaces, seed=seed
    )
    goal = {"goal": f"female>={wanted}", "seed": seed}
    done = follow(
        {"recs": world.candidates, "labels": world.labels}, world.truth, **goal, label_sample=int(rng.choice([50, 200]))
    )
    strategy = done.result.answers["pick"]["strategy"]
    lists = fairloop.rerank(**done.inputs, **goal, strategy=strategy).lists if strategy else world.candidates
    about = {"labelled": labelled, "verdict": done.verdict, "short": wanted - true_shares(lists, world.truth).min()}
    return about | {"labels": done.labels, "sampled": done.sampled, "audits": done.audits}


def hidden(truth, fame, share, seed):
    """The labels of this share of the artists are blank, those of the famous a little less often."""
    draws = 0.3 * np.log1p(fame) + np.random.default_rng(seed).logistic(size=len(truth))
    column = truth.columns[1]
    return truth.assign(**{column: truth[column].where(draws > np.quantile(draws, share), "")})


def real_cases(folder):
    """By name: the inputs, each artist's true label, the group, and its goal."""
    sets, read = real_sets(folder), {"sep": "\t", "quoting": 3, "keep_default_na": False, "dtype": str}
    countries = pd.read_csv(folder / "data/lfm2b-tracks/countries.tsv", **read)
    origin = np.where(countries["country"].isin(["US", "GB"]), "US or GB", "elsewhere")
    origins = pd.DataFrame({"artist": countries.iloc[:, 0], "origin": origin})
    loaded = fairloop.load(**sets["lfm1b"])
    genders = pd.DataFrame(
        {"artist": loaded.catalogue.item_ids, "gender": np.array(loaded.groups.names)[loaded.groups.codes]}
    )
    plays = loaded.plays.tocoo()
    pairs = pd.DataFrame({"user": plays.row, "artist": loaded.catalogue.item_ids[plays.col], "plays": plays.data})
    genders = genders[genders.gender != "unlabelled"]
    return {
        "countries": (sets["tracks"] | {"attribute": "origin", "promote": "elsewhere"}, origins, "elsewhere", 0.4),
        "lfm1b": ({"plays": pairs[pairs.artist.isin(genders.artist)]}, genders, "female", 0.4),
    }


def on_real_data(inputs, truth, group, wanted, seed, share=0.85):
    """With this share of the artists hidden. The true share is that of the exported lists."""
    attribute, everything = truth.columns[1], fairloop.load(**inputs | {"labels": truth})
    artists = everything.catalogue.artists.ids.ids.to_pylist()
    fame = pd.Series(everything.catalogue.credits.T @ everything.plays.getnnz(axis=0), artists)
    known = hidden(truth, fame.reindex(truth.artist, fill_value=0).to_numpy(), share, seed)
    options = {"model": "als", "goal": f"{group}>={wanted}", "strategy": "target", "seed": seed}
    done = follow(inputs | {"labels": known}, truth, attribute, **options)
    exposure = done.result.artist_exposure.query("strategy == 'target'").merge(truth)
    complete = fairloop.audit(**inputs | {"labels": truth}, **options, frontier=False)
    return {
        "verdict": done.verdict,
        "true share": exposure.value[exposure[attribute] == group].sum() / exposure.value.sum(),
        "labels": done.labels,
        "sampled": done.sampled,
        "nDCG lost": done.result.answers["cost"]["value"],
        "with every label": complete.answers["cost"]["value"],
    }


def generated(runs=120):
    found = pd.DataFrame(map(on_a_generated_service, range(runs)))
    header = (
        "labelled",
        "runs",
        "met or reached",
        "of those within 1.5 points",
        "most short",
        "labels",
        "sampled",
        "audits",
    )
    table("Following the advice on generated services; labels, sampled rows and audits are medians", *header)
    for labelled, own in [*found.groupby("labelled"), ("all", found)]:
        short = own.short[own.verdict.isin(["met", "take"])]
        asked = own[["labels", "sampled", "audits"]].median()
        show(labelled, len(own), len(short), int((short <= 0.015).sum()), short.max(), *asked)
    return found


def run(folder):
    generated()
    header = "data", "seed", "verdict", "true share", "labels", "sampled", "nDCG lost", "with every label"
    table("Following the advice to a goal of 0.4, with 85% of the artists hidden", *header)
    for name, case in real_cases(folder).items():
        for seed in range(5):
            show(name, seed, *on_real_data(*case, seed).values())
