"""Does the advice deliver? Do what "What to do" says, and measure the lists with the true labels."""

import numpy as np


def filled_in(rows, truth, attribute="gender"):
    """As somebody would who can find out every artist's label."""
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
