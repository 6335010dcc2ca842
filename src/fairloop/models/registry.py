"""Every model by name. A model is one entry here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fairloop.core.config.components import Component
from fairloop.core.config.model_options import ALSOptions, EASEOptions
from fairloop.core.config.options import Options, checked
from fairloop.core.errors import FairloopError
from fairloop.models.adapters import fit_implicit, fit_own, implicit_model
from fairloop.models.als import ALS
from fairloop.models.baselines import Popular, Random
from fairloop.models.ease import fit_ease
from fairloop.models.scorers import Fit, Scorer

Grid = Mapping[str, tuple[float, ...]]


@dataclass(frozen=True)
class Entry[Own: Options]:
    options: type[Own]
    fit: Callable[[Own, Fit], Scorer]
    memory: Callable[[Own, int, int], int] = lambda options, listeners, items: 68 * (listeners + 3 * items)
    """Bytes for so many listeners and items, while it is fitted and listed."""
    grid: Callable[[Own], Grid] = lambda options: {}
    """The values that --tune tries."""
    smaller: str = "Lower --depth"
    """How else than by less data it needs less memory."""
    warm: bool = False
    """Whether it can continue from its last factors."""
    baseline: bool = False
    """Whether it is only there to compare with, and so gets a row of the report, not a section."""


def _fit_als(options: ALSOptions, fit: Fit, seed: int | None = None) -> Scorer:
    model = ALS(
        seed=fit.seed if seed is None else seed + fit.run_seed,
        threads=fit.threads,
        progress=fit.progress,
        **dict(options),
    )
    return model.fit(fit.plays, fit.start, fit.weights)


def _grid_of_als(options: ALSOptions) -> Grid:
    alpha = {} if options.confidence == "raw" else {"alpha": (2, 4, 8, 16, 32, 64)}
    return {"regularization": (3, 10, 30, 60, 120, 300), **alpha, "factors": (32, 64, 128, 256)}


_ALS = Entry(
    ALSOptions,
    _fit_als,
    lambda options, listeners, items: 4 * (options.factors + 16) * (listeners + 3 * items),
    _grid_of_als,
    "Lower --factors or --depth",
    warm=True,
)
MODELS: dict[str, Entry[Any]] = {
    "als": _ALS,
    "ease": Entry(
        EASEOptions,
        lambda options, fit: fit_ease(fit.plays, options, fit.weights, fit.threads),
        lambda options, listeners, items: 9 * items**2,  # its weights, and their copy by tiles
        lambda options: {"regularization": (10, 30, 100, 200, 500, 1500, 5000)},
        "ease grows with the square of the items, so choose another model",
    ),
    "pop": Entry(Options, lambda options, fit: Popular().fit(fit.weighted_plays()), baseline=True),
    "random": Entry(Options, lambda options, fit: Random(fit.seed).fit(fit.plays), baseline=True),
}


@dataclass(frozen=True, eq=False)
class Model:
    """A model as a run chose it."""

    name: str
    entry: Entry[Any]
    options: Options
    checksum: str = ""  # of a user's code

    def fit(self, fit: Fit) -> Scorer:
        return self.entry.fit(self.options, fit)

    def with_options(self, values: Mapping[str, float]) -> Model:
        return replace(self, options=type(self.options)(**dict(self.options) | dict(values)))

    @property
    def grid(self) -> Grid:
        """Of the options that nobody set."""
        grid = self.entry.grid(self.options)
        return {name: values for name, values in grid.items() if name not in self.options.model_fields_set}

    def memory(self, listeners: int, items: int, tuning: bool) -> int:
        largest = self.with_options({name: max(values) for name, values in self.grid.items()} if tuning else {})
        return self.entry.memory(largest.options, listeners, items)


def choose_model(component: Component, settings: Options) -> Model:
    """Check a model before any long work. Where its options are the command's too, as --factors is, those apply."""
    if isinstance(code := component.code, ALS):
        return Model(
            component.name, replace(_ALS, fit=partial(_fit_als, seed=code.seed)), code.options, component.checksum
        )
    if component.kind is None:
        if not hasattr(code, "fit") and not callable(code):
            raise FairloopError(f"The model {component.name} needs a method fit(plays) that returns a scorer.")
        return Model(
            component.name, Entry(Options, lambda _, fit: fit_own(component, fit)), Options(), component.checksum
        )
    if component.kind == "implicit":
        implicit_model(component, 0)
        entry = Entry(Options, lambda _, fit: fit_implicit(implicit_model(component, fit.seed), fit, component.name))
        return Model(component.name, entry, Options())
    if component.kind not in MODELS or component.values:
        known = ", ".join(MODELS)
        raise FairloopError(
            f"There is no model {component.name!r}. Choose {known}, implicit:NAME or file.py:name; "
            "options follow as :key=value."
        )
    entry = MODELS[component.kind]
    shared = (
        entry.options.model_fields.keys() & settings.model_fields_set if isinstance(settings, entry.options) else ()
    )
    values = {name: value for name, value in settings if name in shared} | component.parameters
    try:
        return Model(component.name, entry, checked(entry.options, values))
    except FairloopError as error:
        raise FairloopError(f"--model {component.name}: {str(error).removeprefix('--')}") from None
