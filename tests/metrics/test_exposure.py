from math import log2

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop.core.attention import LOG_ATTENTION, Curve
from fairloop.exposure import exposure, exposure_by_row
from fairloop.metrics.artists import to_label
from tests.helpers import LABELS, audit, value


def test_exposure_worked_by_hand():
    codes, weights = np.array([[0, 2, -1], [2, -2, 0]]), LOG_ATTENTION.weights(3)
    assert exposure(codes, weights, 3) == pytest.approx([1.5, 0, 1 + 1 / log2(3)])
    by_list = exposure_by_row(codes, weights, 3, np.array([1, 0]), 2)
    assert by_list == pytest.approx(np.array([[0.5, 0, 1], [1, 0, 1 / log2(3)]]))


def test_the_attention_weighs_every_exposure_and_leaves_ndcg_its_own_discount(monkeypatch):
    monkeypatch.setattr(Curve, "weights", lambda attention, length: np.ones(length))
    result = audit({"a": "M1 M2 F1"}, test={"a": "F1"}, frontier=True)
    assert value(result, "exposure", "female", 3) == pytest.approx(1 / 3)
    assert result.artist_exposure.value.tolist() == pytest.approx([1 / 3] * 3)
    assert value(result, "ndcg", k=3) == pytest.approx(0.5)
    unchanged = result.frontier.query("strategy == 'shift:0'").iloc[0]
    assert (unchanged.exposure, unchanged.ndcg) == pytest.approx((1 / 3, 0.5))


def test_artists_to_label_whose_exposure_differs_only_by_rounding_go_by_their_plays():
    catalogue = fairloop.load(pd.DataFrame({"user": "a", "item": ["F1", "x", "y"]}), labels=LABELS).catalogue
    rows = to_label(np.array([0.4, 0.1 + 0.2, 0.3]), np.array([1.0, 1.0, 9.0]), catalogue)
    assert [row.artist for row in rows] == ["y", "x"]
