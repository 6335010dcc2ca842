"""Answers that would mislead if they went by one figure alone."""

import pandas as pd
import pytest

import fairloop
from tests.helpers import LABELS, frame
from tests.report.test_answers import crowd, said

QUICK = {"labels": LABELS, "strategy": (), "frontier": False}


def test_the_sentence_and_the_chart_have_the_one_reference_that_the_gap_is_measured_from(tmp_path):
    plays = frame(crowd("F1 M1 M2 M3")).assign(plays=[97, 1, 1, 1] * 60)
    result = fairloop.audit(plays, recs=frame(crowd("F2", "M4")), **QUICK, output=tmp_path, figures=False)
    assert "50.0% of the exposure, against 25% of listeners' own histories" in said(result)["Who is shown"]
    assert "25.0 points" in said(result)["Amplified?"]
    assert "97%" not in " ".join(said(result).values())
    assert "Listeners\\u0027 own histories" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("men_first", "verdict"), [(0.9, "It depends on whether"), (0.99, "Yes, it widens the gap")])
def test_a_direction_needs_distinct_items_and_plays_to_agree(men_first, verdict):
    plays = frame(crowd("F1 M1", size=400)).assign(plays=[1, 9] * 400)
    lists = {f"u{n}": "M1" if n < 400 * men_first else "F1" for n in range(400)}
    assert said(fairloop.audit(plays, recs=frame(lists), **QUICK))["Amplified?"].startswith(verdict)


def test_surfaces_that_point_in_different_directions_are_said_to_differ():
    lists = {
        "home": "M1 M2 M3 M4 F1",
        "radio": "M1 M2 M3 M4 F1",
        "search": "M1 M2 M3 M4 F1",
        "editorial": "F1 F2 F3 F4",
    }
    recs = pd.concat(frame(crowd(items)).assign(surface=name) for name, items in lists.items())
    result = fairloop.audit(frame(crowd("F5 M5 M6 M1")), recs=recs, **QUICK)
    assert result.answers["exposure_gap"]["value"] > 0
    expected = "The surfaces differ (less for women on home, radio, search; more on editorial)"
    assert said(result)["Amplified?"].startswith(expected)
