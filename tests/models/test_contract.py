"""What every model must do. A new entry in MODELS is tested here by itself."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_matrix

import fairloop
from examples.own_model import CoListening
from fairloop.core.config.components import parse
from fairloop.core.config.settings import AuditSettings
from fairloop.models.registry import MODELS, choose_model
from fairloop.models.scorers import Fit, make_lister
from tests.helpers import value

pytestmark = [
    pytest.mark.parametrize("spec", [*MODELS, "implicit:als:factors=8", "implicit:cosine", CoListening], ids=str),
    pytest.mark.filterwarnings("ignore"),
]
PLAYS = fairloop.generate(120, 80, 1500).plays
USERS, ITEMS = np.arange(120), np.arange(80)


def model_of(spec):
    return choose_model(parse(spec), AuditSettings(factors=8, epochs=3, regularization=3))


def test_a_seed_repeats_whatever_the_threads_and_the_plays_stay_as_they_were(spec):
    plays = PLAYS.copy()
    one, two = (model_of(spec).fit(Fit(plays, 5, threads=threads)).scores(USERS, ITEMS) for threads in (1, 3))
    assert one.shape == (120, 80)
    assert np.isfinite(one).all()
    assert np.array_equal(one, two)
    assert (plays != PLAYS).nnz == 0


def test_a_score_does_not_depend_on_what_else_is_asked(spec):
    scorer = model_of(spec).fit(Fit(PLAYS, 0))
    whole = scorer.scores(USERS, ITEMS)
    np.testing.assert_allclose(scorer.scores(USERS[7:20], ITEMS[::-3]), whole[7:20, ::-3], rtol=1e-4, atol=1e-6)


def test_its_lists_are_its_best_scores_without_known_items(spec):
    scorer = model_of(spec).fit(Fit(PLAYS, 0))
    scores = np.where(PLAYS.toarray() > 0, -np.inf, scorer.scores(USERS, ITEMS))
    lists = make_lister(scorer, np.zeros(80, int), 10).top(range(120), PLAYS)
    np.testing.assert_allclose(np.take_along_axis(scores, lists.items, 1), -np.sort(-scores)[:, :10], 1e-4, 1e-6)


def test_a_listener_and_an_item_without_plays_break_nothing(spec):
    plays = PLAYS.toarray()
    plays[3], plays[:, 5] = 0, 0
    assert np.isfinite(model_of(spec).fit(Fit(csr_matrix(plays), 0)).scores(USERS, ITEMS)).all()


def test_its_memory_grows_with_the_catalogue_and_its_grid_is_valid(spec):
    model = model_of(spec)
    assert 0 < model.memory(1000, 1000, False) < model.memory(1000, 10_000, False) <= model.memory(1000, 10_000, True)
    for name, values in model.entry.grid(model.options).items():
        assert [dict(model.with_options({name: one}).options)[name] for one in values] == list(values)


@pytest.mark.slow
def test_it_runs_the_loop_with_every_kind_of_strategy(spec, small):
    strategies = ["target:0.6", "upweight:3", "combined"]
    result = fairloop.simulate(**small, model=spec, strategy=strategies, rounds=1, seeds=1, frontier=False)
    assert value(result, "exposure", "promoted", 10, "target:0.6", round=1) == pytest.approx(0.6, abs=0.003)
    lifted = value(result, "exposure", "promoted", 10, "upweight:3") > value(result, "exposure", "promoted", 10)
    assert lifted == (spec != "random") or spec in (CoListening, "implicit:cosine")  # which ignore the plays' scale
    assert pickle.loads(pickle.dumps(result)).metrics.equals(result.metrics)
