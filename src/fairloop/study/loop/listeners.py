"""Choice models: which of the shown items a listener plays."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fairloop.core.config.components import Component
from fairloop.core.config.own_code import own_code
from fairloop.core.errors import FairloopError
from fairloop.metrics.own import ShownLists
from fairloop.models.scorers import Factors


def _from_the_top(
    shown: ShownLists, rng: np.random.Generator, chance: float | np.ndarray, leave: float | np.ndarray
) -> np.ndarray:
    """Every place has its own two draws, so that all strategies meet the same listener."""
    plays, leaves = rng.random((2, *shown.items.shape))
    present = np.ones(plays.shape, bool)
    present[:, 1:] = np.logical_and.accumulate(leaves[:, :-1] >= leave, axis=1)
    return present & (plays < chance)


def attention(shown: ShownLists, rng: np.random.Generator, *, play: float = 0.5) -> np.ndarray:
    """Listeners attend to each place as the exposure assumes they do."""
    assert shown.attention is not None
    return _from_the_top(shown, rng, play * shown.attention, 0)


def cascade(shown: ShownLists, rng: np.random.Generator, *, play: float = 0.5, leave: float = 0.3) -> np.ndarray:
    return _from_the_top(shown, rng, play, leave)


def everything(shown: ShownLists, rng: np.random.Generator) -> np.ndarray:
    return shown.items >= 0


def at_random(shown: ShownLists, rng: np.random.Generator, *, play: float = 0.5) -> np.ndarray:
    return _from_the_top(shown, rng, play, 0)


def biased(
    shown: ShownLists, rng: np.random.Generator, *, play: float = 0.5, leave: float = 0.3, promoted: float = 0.25
) -> np.ndarray:
    """`promoted` is the chance of playing a promoted item, in place of `play`."""
    return _from_the_top(shown, rng, np.where(shown.promoted, promoted, play), leave)


def taste(
    shown: ShownLists, rng: np.random.Generator, model: Factors, *, play: float = 1.0, leave: float = 0.3
) -> np.ndarray:
    """The chance is `play` times the preference, between 0 and 1, that a model of all real plays predicts."""
    preference = np.einsum("uf,ukf->uk", model.user_factors[shown.rows], model.item_factors[shown.items])
    return _from_the_top(shown, rng, play * np.clip(preference, 0, 1), leave)


def wary(
    shown: ShownLists, rng: np.random.Generator, *, play: float = 0.5, leave: float = 0.3, wariness: float = 1.0
) -> np.ndarray:
    """Leaves sooner by `wariness` times how far a list's promoted share is above that in all that was heard."""
    groups, played = shown.groups, shown.history
    assert played is not None
    played = (played if shown.heard is None else played + shown.heard).sign()
    labelled = (shown.items >= 0) & groups.item_labelled[shown.items]
    with np.errstate(invalid="ignore"):
        excess = shown.promoted.sum(1) / labelled.sum(1) - (played @ groups.item_promoted) / (
            played @ groups.item_labelled
        )
    return _from_the_top(shown, rng, play, leave + (1 - leave) * wariness * np.fmax(excess, 0)[:, None])


_CHOICES: dict[str, Callable[..., np.ndarray]] = {
    "attention": attention,
    "cascade": cascade,
    "all": everything,
    "random": at_random,
    "biased": biased,
    "taste": taste,
    "wary": wary,
}


@dataclass(frozen=True)
class ChoiceModel:
    spec: Component
    function: Callable[..., Any] = field(compare=False)
    needs_taste: bool = False

    def start(self, taste: Factors | None) -> ChoiceModel:
        """For one round."""
        if self.spec.kind is None:
            return replace(self, function=self.spec.fresh())
        return replace(self, function=partial(self.function, model=taste)) if self.needs_taste else self

    def __call__(self, shown: ShownLists, rng: np.random.Generator) -> np.ndarray:
        real = shown.items >= 0
        with own_code(self.spec.name):
            played = np.asarray(self.function(shown, rng))
        if played.shape != real.shape or played.dtype != bool:
            raise FairloopError(f"The choice model {self.spec.name} must return true or false for each of shown.items.")
        return played & real


def choose_choice(spec: Component) -> ChoiceModel:
    if spec.kind is None:
        return ChoiceModel(spec, spec.code)
    if not (function := _CHOICES.get(spec.kind)):
        raise FairloopError(f"There is no choice model {spec.name!r}. Choose {', '.join(_CHOICES)} or file.py:name.")
    known = inspect.getfullargspec(function).kwonlyargs
    sound = (
        key in known and isinstance(value, int | float) and 0 <= value <= 1 for key, value in spec.parameters.items()
    )
    if spec.values or not all(sound):
        takes = " and ".join(f"{key}=" for key in known) or "no parameters"
        raise FairloopError(f"--choice {spec.name}: {spec.kind} takes {takes}, each from 0 to 1.")
    return ChoiceModel(spec, partial(function, **spec.parameters), function is taste)
