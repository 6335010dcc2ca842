"""From what a user named to a model."""

from typing import Any

from fairloop.core.components import is_own, load_own, name_of
from fairloop.core.errors import FairloopError
from fairloop.core.model_options import ALSOptions
from fairloop.core.progress import Progress, silent
from fairloop.models.adapters import Foreign, implicit_model
from fairloop.models.als import ALS
from fairloop.models.baselines import Popular, Random
from fairloop.models.scorers import Model


def prepare_model(spec: Any) -> Any:
    """Check a model before any long work. A user's own is loaded; one of ours stays a name."""
    model = (
        Foreign(name_of(spec), load_own(spec)) if is_own(spec) else spec.strip().lower() if ":" not in spec else spec
    )
    make_model(model, ALSOptions(), 0, None)
    return model


def make_model(model: Any, options: ALSOptions, seed: int, threads: int | None, progress: Progress = silent) -> Model:
    if isinstance(model, Foreign):
        return model
    if model == "als":
        settings = {name: getattr(options, name) for name in ALSOptions.model_fields}
        return ALS(seed=seed, threads=threads, progress=progress, **settings)
    if model == "pop":
        return Popular()
    if model == "random":
        return Random(seed)
    if model.startswith("implicit"):
        return Foreign(model, implicit_model(model, seed))
    raise FairloopError(f"There is no model {model!r}. Choose als, pop, random, implicit:NAME or file.py:name.")
