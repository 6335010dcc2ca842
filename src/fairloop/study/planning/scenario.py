"""A scenario: the frozen settings of one world, with its components checked and loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from scipy.sparse import csr_matrix

from fairloop.clicks.choosing import choose_attention
from fairloop.clicks.model import ClickModel
from fairloop.core.attention import LOG_ATTENTION, Attention
from fairloop.core.config.components import Component, parse, parse_all
from fairloop.core.config.settings import (
    AuditSettings,
    ListSettings,
    RecommendSettings,
    RunSettings,
    SimulateSettings,
    TrainingOptions,
)
from fairloop.core.errors import FairloopError
from fairloop.metrics.definitions import METRICS, OVER_ITEMS
from fairloop.models.registry import Model, choose_model
from fairloop.runs.records import BASE, compared_round, last_applied_round
from fairloop.serving.policy import SavedPolicy
from fairloop.strategies.registry import choose_strategies
from fairloop.strategies.strategy import NONE, Aim, Strategy
from fairloop.study.loop.listeners import ChoiceModel, choose_choice

POLICY = "policy"  # its name in the results


@dataclass(frozen=True)
class Listing:
    """How a trained model's scores become the lists that listeners see."""

    shown: int
    max_per_artist: int | None = None
    by_rank: bool = False
    attention: Attention = LOG_ATTENTION
    depth: int = 0
    exclude: str = "heard"


@dataclass(frozen=True)
class Measuring:
    cutoffs: tuple[int, ...] = ()
    metrics: tuple[Component, ...] = ()
    frontier: bool = False


@dataclass(frozen=True)
class Listening:
    """What listeners play, of the lists and beside them."""

    choice: ChoiceModel
    organic: float


@dataclass(frozen=True)
class Learning:
    """How the model is trained on what they have played."""

    plays_per_listen: int
    warm: bool
    memory: int | None

    def remembered(self, round: int) -> int:
        """How many of the earlier rounds the model of this one trains on."""
        return round if self.memory is None else min(round, self.memory)

    def training_plays(self, history: csr_matrix, remembered: csr_matrix) -> csr_matrix:
        """The real plays, and the simulated listens that the model remembers."""
        return history + remembered * float(self.plays_per_listen)

    def in_round(self, round: int) -> Learning:
        """Equal for two memories that both still hold every earlier round."""
        return replace(self, memory=self.remembered(round))


@dataclass(frozen=True)
class Loop:
    """What happens between two rounds."""

    rounds: int
    listening: Listening
    learning: Learning
    ramp: int | None
    stop_after: int | None
    replays: bool = False  # whether real later plays arrive between the rounds


@dataclass(frozen=True, eq=False)
class Scenario:
    """Scenarios share a piece of work where the parts that it depends on are equal.

    So a new setting belongs in the part that it changes, and needs no entry anywhere else.
    """

    name: str
    strategies: Mapping[str, Strategy]
    listing: Listing
    measuring: Measuring = field(default_factory=Measuring)
    models: Mapping[str, Model] = field(default_factory=dict)
    tune: bool = False
    loop: Loop | None = None
    goals: Aim | None = None  # of --goal
    strategies_chosen: bool = True  # or else they are the defaults, whose numbers are nobody's goal
    clicks: ClickModel | None = None  # of --attention
    named_surfaces: tuple[str, ...] = ()  # likewise

    @classmethod
    def of_run(cls, settings: RunSettings, has_plays: bool, name: str = BASE) -> Scenario:
        supplied = isinstance(settings, AuditSettings) and bool(settings.recs)
        if not has_plays and (settings.model or not supplied):
            raise FairloopError("Give PLAYS for the models to train on, or audit only lists, with --recs.")
        models = parse_all(settings.model or (() if supplied else settings.default_models), "models")
        policy = settings.policy if isinstance(settings, AuditSettings) else None
        chosen = "strategy" in settings.model_fields_set or policy is not None
        listed = settings.strategy if policy is None or "strategy" in settings.model_fields_set else ()
        strategies = choose_strategies((NONE.name, *listed), goals := Aim.of(settings.goal))
        if isinstance(settings, AuditSettings) and policy is not None:
            strategies[POLICY] = replace(SavedPolicy.open(policy).as_strategy(settings.frozen), name=POLICY)
        if supplied and (training := [strategy.name for strategy in strategies.values() if strategy.trains]):
            raise FairloopError(f"{training[0]} changes training, so it cannot act on lists given by --recs.")
        measuring = Measuring(settings.k, _metrics(settings), settings.frontier)
        scenario = cls(name, strategies, _listing(settings), measuring, goals=goals, strategies_chosen=chosen)
        scenario = scenario._attending(settings)._training(models, settings, settings.shown)
        return scenario._looping(settings) if isinstance(settings, SimulateSettings) else scenario

    @classmethod
    def of_lists(cls, settings: ListSettings, strategy: Strategy, goals: Aim | None) -> Scenario:
        scenario = cls(BASE, {strategy.name: strategy}, _listing(settings), goals=goals)._attending(settings)
        if not isinstance(settings, RecommendSettings):
            return scenario
        return scenario._training([parse(settings.model)], settings, max(settings.n, settings.shown))

    def _attending(self, settings: RunSettings | ListSettings) -> Scenario:
        chosen, policy = choose_attention(settings.attention), dict(settings).get("policy")
        attention = (
            SavedPolicy.open(policy).attention if policy is not None and not settings.attention else chosen.attention
        )
        listing = replace(self.listing, attention=attention)
        return replace(self, listing=listing, clicks=chosen.clicks, named_surfaces=chosen.named)

    def _training(self, specs: list[Component], settings: TrainingOptions, shown: int) -> Scenario:
        models = {spec.name: choose_model(spec, settings) for spec in specs}
        if models and shown > settings.depth:
            raise FairloopError(f"{shown} items are to be shown from lists of {settings.depth}. Raise --depth.")
        if settings.tune and not any(model.grid for model in models.values()):
            raise FairloopError("--tune needs a model with a setting to pick, that no option or protocol sets.")
        listing = replace(self.listing, depth=settings.depth, exclude=settings.exclude)
        return replace(self, models=models, listing=listing, tune=settings.tune)

    def _looping(self, settings: SimulateSettings) -> Scenario:
        warm = settings.retrain == "warm"
        if warm and (cold := [model.name for model in self.models.values() if not model.entry.warm]):
            raise FairloopError(f"--retrain warm continues from factors, as with --model als; {cold[0]} cannot.")
        choice, replays = choose_choice(parse(settings.choice)), settings.organic == "replay"
        if replays and not settings.split_at:
            raise FairloopError("--organic replay needs the day from which to replay. Add --split-at DATE.")
        if replays and choice.needs_taste:
            raise FairloopError(
                "--choice taste knows all later plays, which --organic replay must hide. Choose another."
            )
        listening = Listening(choice, 0 if settings.organic == "replay" else settings.organic)
        learning = Learning(settings.plays_per_listen, warm, settings.memory)
        loop = Loop(settings.rounds, listening, learning, settings.ramp, settings.stop_after, replays)
        followed = [name for strategy in self.strategies.values() for name in strategy.follows]
        lacking = choose_strategies(dict.fromkeys(name for name in followed if name not in self.strategies))
        return replace(self, loop=loop, strategies={**self.strategies, **lacking})

    @property
    def aims(self) -> list[Aim]:
        """That of --goal, and then those of the strategies."""
        return list(dict.fromkeys(filter(None, [self.goals, *(strategy.aim for strategy in self.strategies.values())])))

    @property
    def aim(self) -> Aim | None:
        """What every strategy is judged by."""
        return next(iter(self.aims), None) if self.strategies_chosen else self.goals

    @property
    def rounds(self) -> range:
        return range(1 + (self.loop.rounds if self.loop else 0))

    @property
    def compared(self) -> int:
        """The round in which the strategies are compared."""
        loop = self.loop
        return compared_round(loop.rounds, loop.ramp, loop.stop_after) if loop else 0

    @property
    def main_rounds(self) -> set[int]:
        """Those that are measured in more detail."""
        return {0, self.compared, self.rounds[-1]}

    def compares_on_common_candidates(self, round: int) -> bool:
        """From the strategies' last round on, and where they are priced. Round 0 has nothing to leave out."""
        if not (self.loop and round):
            return False
        return round == self.compared or round >= last_applied_round(self.loop.rounds, self.loop.stop_after)

    def applied(self, strategy: str, round: int) -> tuple[Strategy, Fraction]:
        """The strategy that acts in a round, and its strength."""
        loop, chosen = self.loop, self.strategies[strategy]
        if loop and loop.stop_after is not None and round > loop.stop_after:
            return NONE, Fraction(1)
        return chosen, min(Fraction(1), Fraction(round + 1, (chosen.ramps and loop and loop.ramp) or 1))

    def checksums(self) -> dict[str, str]:
        """Of the user's code, by its name."""
        checksums = {model.name: model.checksum for model in self.models.values()}
        checksums |= {strategy.name: strategy.checksum for strategy in self.strategies.values()}
        choices = [self.loop.listening.choice.spec] if self.loop else []
        checksums |= {component.name: component.checksum for component in (*self.measuring.metrics, *choices)}
        return {name: checksum for name, checksum in checksums.items() if checksum}


def _listing(settings: RunSettings | ListSettings) -> Listing:
    return Listing(settings.shown, settings.max_per_artist, settings.scores == "rank")


def _metrics(settings: RunSettings) -> tuple[Component, ...]:
    metrics = [
        replace(metric, name=metric.name.rpartition(".py:")[2]) for metric in parse_all(settings.metric, "metrics")
    ]
    names = [metric.name for metric in metrics]
    for metric in metrics:
        if not callable(metric.code) or metric.name in METRICS | OVER_ITEMS or names.count(metric.name) > 1:
            raise FairloopError(f"--metric {metric.name}: give a function, as file.py:name, with a name of its own.")
    return tuple(metrics)
