"""Other people's models: the `implicit` library's, and a user's own."""

import copy
import inspect
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fairloop.core.components import own_code, parameters_of, with_parameters
from fairloop.core.errors import FairloopError
from fairloop.core.threads import workers
from fairloop.models.scorers import Factors, Scorer

_IMPLICIT = {
    "als": "cpu.als.AlternatingLeastSquares",
    "bpr": "cpu.bpr.BayesianPersonalizedRanking",
    "lmf": "cpu.lmf.LogisticMatrixFactorization",
    "cosine": "nearest_neighbours.CosineRecommender",
    "tfidf": "nearest_neighbours.TFIDFRecommender",
    "bm25": "nearest_neighbours.BM25Recommender",
}


def implicit_model(spec: str, seed: int) -> Any:
    """An unfitted model from `implicit:NAME[:key=value,...]`."""
    name, _, text = spec.partition(":")[2].partition(":")
    if name.lower() not in _IMPLICIT:
        raise FairloopError(f"--model {spec}: write implicit:NAME, with one of {', '.join(_IMPLICIT)}.")
    module, _, kind = _IMPLICIT[name.lower()].rpartition(".")
    try:
        target = getattr(__import__(f"implicit.{module}", fromlist=[kind]), kind)
    except ImportError:
        raise FairloopError(f'--model {spec} needs the implicit extra: pip install ".[implicit]".') from None
    defaults = {"random_state": seed % 2**32} if "random_state" in inspect.signature(target).parameters else {}
    if name.lower() in ("bpr", "lmf"):
        defaults["num_threads"] = 1  # their threads race, and one seed would give different lists
    with workers(1), own_code(spec):
        return with_parameters(target, defaults | parameters_of(text, spec), spec)


@dataclass(frozen=True)
class Foreign:
    """Fits a fresh copy each time, so that no fit continues another."""

    name: str
    model: Any

    def __post_init__(self) -> None:
        if not hasattr(self.model, "fit") and not callable(self.model):
            raise FairloopError(f"The model {self.name} needs a method fit(plays) that returns a scorer.")

    def fit(self, plays: csr_matrix) -> Scorer:
        from_implicit = type(self.model).__module__.startswith("implicit.")
        with own_code(self.name):
            model = copy.deepcopy(self.model)
            if from_implicit:
                with workers(1), warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Method expects CSR")  # its kNN models, of their own weighting
                    model.fit(plays.astype(np.float32), show_progress=False)
                fitted = model.to_cpu() if hasattr(model, "to_cpu") else model  # under CUDA it picks a GPU model
            else:
                fitted = getattr(model, "fit", model)(plays.copy())
                fitted = model if fitted is None else fitted
        if from_implicit and hasattr(fitted, "similarity"):
            return _Neighbours(plays, fitted.similarity)
        return as_scorer(fitted, plays.shape, self.name)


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
