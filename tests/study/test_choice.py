"""Simulated listeners attend to the places as the exposure does."""

import numpy as np
import pandas as pd
import pytest

import fairloop


@pytest.mark.parametrize(
    ("options", "chances"),
    [
        ({}, 0.5 / np.log2(np.arange(10) + 2)),
        ({"attention": "decay:0.7", "choice": "attention:play=0.9"}, 0.9 * 0.7 ** np.arange(10)),
    ],
)
def test_each_place_is_played_by_its_weight(here, options, chances):
    data = fairloop.generate(5000, 100, 40_000)
    quick = {"model": "pop", "strategy": (), "rounds": 1, "seeds": 1, "frontier": False, "figures": False, "depth": 10}
    fairloop.simulate(
        data.plays_table(), labels=data.labels_table(), **quick, **options, export_format="parquet", output="out"
    )
    lists, played = (
        pd.read_parquet(f"out/export/seed-0/round-0/pop.none.{name}.parquet") for name in ("lists", "played")
    )
    by_place = lists.merge(played).groupby("rank").size() / lists.user.nunique()
    assert by_place.to_numpy() == pytest.approx(chances, abs=0.025)
