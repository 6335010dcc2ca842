import numpy as np
import pandas as pd
import pytest

import fairloop


def test_its_labels_are_a_part_of_the_truth_and_lean_as_asked(service):
    known = service.labels.gender != ""
    assert known.mean() == 0.8
    assert service.labels.gender[known].equals(service.truth.gender[known])
    assert ((service.truth.gender == "band") == (service.truth.members != "")).all()
    leaning = fairloop.generate_service(200, 800, labelled=0.3, odds_for_women=5, depth=20)
    labelled = (leaning.labels.gender != "").groupby(leaning.truth.gender).mean()
    assert labelled["female"] > 2 * labelled["male"]


def test_each_surface_has_its_own_scale_and_tilt_and_offers_nothing_played(service):
    rows = service.candidates.merge(service.truth).query("rank <= 10")
    spread, women = rows.groupby("surface").score.std(), (rows.gender == "female").groupby(rows.surface).mean()
    assert spread["radio"] / spread["home"] == pytest.approx(50, rel=0.1)
    assert women["radio"] < women["home"] - 0.03
    assert service.candidates.merge(service.plays).empty
    pd.testing.assert_frame_equal(fairloop.generate_service(1000, 800, depth=40).candidates, service.candidates)


def test_its_log_has_clicks_by_each_surfaces_attention_and_arms_by_listener(service):
    log = service.log(8000)
    assert log.groupby("request")["rank"].agg(list).tolist() == [list(range(1, 11))] * 8000
    assert log.clicked.sum() == pytest.approx(service.click_chance(log).sum(), rel=0.03)
    unweighted = service.click_chance(log.assign(rank=1))
    fifth = (log.clicked / unweighted)[log["rank"] == 5].groupby(log.surface).mean()
    assert fifth.tolist() == pytest.approx([0.75**4, 0.95**4], rel=0.15)
    backwards = service.candidates.assign(rank=41 - service.candidates["rank"])
    test = service.log(2000, {"control": service.candidates, "backwards": backwards})
    assert (test.groupby("user").arm.nunique() == 1).all()
    assert np.diff(test.groupby("arm").clicked.mean()[["backwards", "control"]]) > 0.03
