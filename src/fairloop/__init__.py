"""Audit which artists a music recommender exposes, simulate its feedback loop, and mitigate the imbalance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairloop.api.data import inspect, load
    from fairloop.api.lists import recommend, rerank
    from fairloop.api.result import Result, open_run
    from fairloop.api.runs import audit, demo, simulate
    from fairloop.api.sources import fetch, find_labels
    from fairloop.api.studies import reproduce
    from fairloop.core.errors import FairloopError
    from fairloop.data.generator import generate
    from fairloop.models.als import ALS
    from fairloop.strategies.policy import Policy

__all__ = [
    "ALS",
    "FairloopError",
    "Policy",
    "Result",
    "audit",
    "demo",
    "fetch",
    "find_labels",
    "generate",
    "inspect",
    "load",
    "open_run",
    "recommend",
    "reproduce",
    "rerank",
    "simulate",
]

# Imported on first use, so that the command line starts without numba and pandas.
_HOMES = {
    "api.data": "inspect load",
    "api.lists": "recommend rerank",
    "api.result": "Result open_run",
    "api.runs": "audit demo simulate",
    "api.sources": "fetch find_labels",
    "api.studies": "reproduce",
    "core.errors": "FairloopError",
    "data.generator": "generate",
    "models.als": "ALS",
    "strategies.policy": "Policy",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fairloop")
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"fairloop.{module}"), name)
    raise AttributeError(f"module 'fairloop' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
