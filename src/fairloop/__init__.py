"""Audit which artists a music recommender exposes, simulate its feedback loop, and mitigate the imbalance."""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "api.audit": "audit",
    "api.data": "inspect load",
    "api.lists": "recommend rerank",
    "api.ranked": "Ranked",
    "api.result": "Result open_run",
    "api.demo": "demo",
    "api.simulate": "simulate",
    "api.sources": "FoundLabels fetch find_labels",
    "api.studies": "reproduce",
    "core.dataset": "Dataset",
    "core.errors": "FairloopError",
    "core.groups": "Groups",
    "data.generated.service": "GeneratedService Surface generate_service",
    "data.generated.plays": "generate",
    "metrics.own": "ShownLists",
    "models.als": "ALS",
    "models.scorers": "Factors Scorer",
    "report.table": "Table",
    "strategies.context": "Context",
    "strategies.own": "Candidates",
    "serving.policy": "SavedPolicy",
    "serving.service": "Policy",
    "strategies.training": "Training",
    "serving.status": "Status",
}
__all__ = [
    "ALS",
    "Candidates",
    "Context",
    "Dataset",
    "Factors",
    "FairloopError",
    "FoundLabels",
    "GeneratedService",
    "Groups",
    "Policy",
    "Ranked",
    "Result",
    "SavedPolicy",
    "Scorer",
    "ShownLists",
    "Status",
    "Surface",
    "Table",
    "Training",
    "audit",
    "demo",
    "fetch",
    "find_labels",
    "generate",
    "generate_service",
    "inspect",
    "load",
    "open_run",
    "recommend",
    "reproduce",
    "rerank",
    "simulate",
]

if TYPE_CHECKING:
    from fairloop.api.audit import audit
    from fairloop.api.data import inspect, load
    from fairloop.api.demo import demo
    from fairloop.api.lists import recommend, rerank
    from fairloop.api.ranked import Ranked
    from fairloop.api.result import Result, open_run
    from fairloop.api.simulate import simulate
    from fairloop.api.sources import FoundLabels, fetch, find_labels
    from fairloop.api.studies import reproduce
    from fairloop.core.dataset import Dataset
    from fairloop.core.errors import FairloopError
    from fairloop.core.groups import Groups
    from fairloop.data.generated.plays import generate
    from fairloop.data.generated.service import GeneratedService, Surface, generate_service
    from fairloop.metrics.own import ShownLists
    from fairloop.models.als import ALS
    from fairloop.models.scorers import Factors, Scorer
    from fairloop.report.table import Table
    from fairloop.serving.policy import SavedPolicy
    from fairloop.serving.service import Policy
    from fairloop.serving.status import Status
    from fairloop.strategies.context import Context
    from fairloop.strategies.own import Candidates
    from fairloop.strategies.training import Training

    __version__: str
else:  # on first use, so that the command line starts without numba and pandas

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("fairloop")
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"fairloop.{module}"), name)
        raise AttributeError(f"module 'fairloop' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
