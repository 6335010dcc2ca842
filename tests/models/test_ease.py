import numpy as np
import pytest

import fairloop
from fairloop.core.config.model_options import EASEOptions
from fairloop.models.ease import fit_ease
from fairloop.study.planning import memory


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    plays = fairloop.generate(400, 600, 9000).plays  # more items than are multiplied at a time
    played, found = (plays.toarray() > 0) * 1.0, fit_ease(plays, EASEOptions(regularization=7), None, 2)
    for item in 0, 300, 511, 512, 599:
        others = np.delete(played, item, axis=1)
        weights = np.linalg.solve(others.T @ others + 7 * np.eye(599), others.T @ played[:, item])
        np.testing.assert_allclose(found.scores(np.arange(400), np.array([item]))[:, 0], others @ weights, atol=1e-4)


def test_too_large_a_catalogue_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(memory, "machine_bytes", lambda: 10**9)
    data = fairloop.generate(200, 40_000, 100_000)
    with pytest.raises(fairloop.FairloopError, match="ease grows with the square of the items"):
        fairloop.audit(data.plays_table(), labels=data.labels_table(), model="ease", min_item_users=1)


def test_each_model_is_tuned_on_its_own_grid(small):
    result = fairloop.audit(
        **small | {"alpha": 4, "regularization": None}, model=["als", "ease"], tune=True, strategy=()
    )
    assert {one["model"]: list(one["settings"]) for one in result.info["tuned"].values()} == {
        "als": ["regularization"],
        "ease": ["regularization"],
    }
