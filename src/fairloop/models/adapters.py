"""Other people's models: the `implicit` library's, and a user's own."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.config.components import Component
from fairloop.core.config.own_code import asked_for, own_code, with_parameters
from fairloop.core.errors import FairloopError
from fairloop.core.system.threads import workers
from fairloop.models.scorers import Factors, Fit, Scorer

_IMPLICIT = {
    "als": "cpu.als.AlternatingLeastSquares",
    "bpr": "cpu.bpr.BayesianPersonalizedRanking",
    "lmf": "cpu.lmf.LogisticMatrixFactorization",
    "cosine": "nearest_neighbours.CosineRecommender",
    "tfidf": "nearest_neighbours.TFIDFRecommender",
    "bm25": "nearest_neighbours.BM25Recommender",
}
_RACING = ("bpr", "lmf")  # on several threads, one seed would give different lists


def implicit_model(component: Component, seed: int) -> Any:
    """An unfitted model from `implicit:NAME[:key=value,...]`."""
    name, spec = "".join(component.values).lower(), component.name
    if name not in _IMPLICIT:
        raise FairloopError(f"--model {spec}: write implicit:NAME, with one of {', '.join(_IMPLICIT)}.")
    module, _, kind = _IMPLICIT[name].rpartition(".")
    try:
        target = vars(import_module(f"implicit.{module}"))[kind]
    except ImportError:
        raise FairloopError(f'--model {spec} needs the implicit extra: pip install ".[implicit]".') from None
    defaults = asked_for(target, {"random_state": lambda: seed % 2**32})
    if name in _RACING:
        defaults["num_threads"] = 1
    with workers(1), own_code(spec):
        return with_parameters(target, defaults | component.parameters, spec)


def fit_implicit(model: Any, fit: Fit, name: str) -> Scorer:
    with own_code(name), workers(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Method expects CSR")  # its kNN models, of their own weighting
        model.fit(fit.weighted_plays().astype(np.float32), show_progress=False)
        fitted = model.to_cpu() if hasattr(model, "to_cpu") else model  # under CUDA it picks a GPU model
    if hasattr(fitted, "similarity"):
        return _Neighbours(fit.weighted_plays(), fitted.similarity)
    return as_scorer(fitted, fit.plays.shape, name)


def fit_own(component: Component, fit: Fit) -> Scorer:
    """Fits a fresh copy each time, so that no fit continues another."""
    model, data = component.fresh(), fit.data
    if type(model).__module__.startswith("implicit."):
        model_seed = getattr(model, "random_state", False)
        if model_seed is None or type(model_seed) is int:
            model.random_state = (fit.seed if model_seed is None else model_seed + fit.run_seed) % 2**32
        return fit_implicit(model, fit, component.name)
    function = getattr(model, "fit", model)
    offered: dict[str, Callable[[], Any]] = {"seed": lambda: fit.seed % 2**32}
    if data:
        offered["user_ids"] = lambda: data.users.ids.to_numpy(zero_copy_only=False)
        offered["item_ids"] = lambda: data.catalogue.item_ids
    with own_code(component.name):
        fitted = function(fit.weighted_plays(), **asked_for(function, offered))
    return as_scorer(model if fitted is None else fitted, fit.plays.shape, component.name)


def as_scorer(fitted: Any, shape: tuple[int, int], name: str) -> Scorer:
    if isinstance(fitted, Factors):
        scorer = fitted
    elif callable(scores := getattr(fitted, "scores", fitted)):
        return _OwnScorer(name, scores)
    elif hasattr(fitted, "user_factors") and hasattr(fitted, "item_factors"):
        scorer = Factors(np.asarray(fitted.user_factors, np.float32), np.asarray(fitted.item_factors, np.float32))
    else:
        raise FairloopError(
            f"{name} must return an object with scores(users, items), or with user_factors and item_factors."
        )
    users, items = scorer.user_factors.shape, scorer.item_factors.shape
    if len(users) != 2 or (users, items) != ((shape[0], users[1]), (shape[1], users[1])):
        raise FairloopError(f"{name} gave factors of the shapes {users} and {items}, for plays of the shape {shape}.")
    return scorer


@dataclass(frozen=True)
class _OwnScorer:
    name: str
    function: Any

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        with own_code(self.name):
            scores = self.function(users, items)
            return np.asarray(scores.toarray() if hasattr(scores, "toarray") else scores, np.float32)


@dataclass(frozen=True, eq=False)
class _Neighbours:
    plays: csr_matrix
    similarity: csr_matrix

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return (self.plays[users] @ self.similarity)[:, items].toarray()
