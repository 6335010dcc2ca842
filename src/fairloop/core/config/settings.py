"""The settings of each command, and the order in which they are settled."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from fairloop.core.config.model_options import ALSOptions
from fairloop.core.config.options import (
    Cutoffs,
    FilePath,
    Input,
    LabelInputs,
    ListInputs,
    Options,
    Organic,
    PolicyInput,
    Spec,
    Specs,
    Texts,
    TextsOrPaths,
    Varied,
    as_tuple,
    checked,
)
from fairloop.core.config.protocols import protocol_defaults
from fairloop.core.config.read_options import (
    CatalogueOptions,
    FilterOptions,
    GroupOptions,
    LabelOptions,
    ListOptions,
    PlayOptions,
    ReadOptions,
    SplitOptions,
    TableOptions,
)
from fairloop.core.errors import FairloopError
from fairloop.core.limits import MAX_DEPTH, MAX_ROUNDS, MAX_SEEDS

DEFAULT_STRATEGIES = ("shift:7", "move-first", "balanced", "target:0.5", "spread:0.5")
PATHS = (
    "labels",
    "items",
    "test",
    "recs",
    "history",
    "policy",
    "save_policy",
    "save_offsets",
    "dump",
    "catalogue",
    "listeners",
    "sampled",
)


class Settings(TableOptions, LabelOptions):
    """What every command takes."""

    command: ClassVar[str]
    config: FilePath | None = None
    """A TOML file of options, named as here. Options given beside it win."""

    @property
    def reading(self) -> ReadOptions:
        """For the readers. An option that this command does not offer has its default."""
        return ReadOptions.model_construct(**{name: value for name, value in self if name in ReadOptions.model_fields})


class InspectSettings(CatalogueOptions, PlayOptions, GroupOptions, Settings):
    command: ClassVar[str] = "inspect"


class LoadSettings(SplitOptions, InspectSettings):
    command: ClassVar[str] = "load"

    test: Input | None = None
    """Held-out plays. PLAYS is then the training set as it stands: no filter, no split."""


class WritingOptions(Options):
    seed: int = Field(0, ge=0, lt=2**63)
    """The seed of every random draw."""
    overwrite: bool = False
    """Replace an output that is already there."""


class ClusterOptions(Options):
    scheduler: str | None = None
    """The address of a Dask scheduler, or local to start one on this machine."""

    @property
    def remote(self) -> bool:
        return self.scheduler not in (None, "local")


class TrainingOptions(ALSOptions, FilterOptions):
    protocol: Literal["chiir2021", "bauer2023"] | None = None
    """Take a paper's settings as the defaults."""
    tune: bool = False
    """Pick the settings of als and ease that are not given, on a validation split of the training data."""
    depth: int = Field(100, ge=1, le=MAX_DEPTH)
    """The length of a model's lists, which strategies act on."""
    exclude: Literal["heard", "recent", "history", "none"] = "heard"
    """Left out of a list: all that the listener has played; the training items and what was heard within --memory;
    only the training items; nothing."""


class RerankingOptions(Options):
    goal: Texts = ()
    """A bound on a group's exposure, such as 'female>=0.4', 'female>=0.4 on surface=radio' or
    'country=local>=history each country'; may be repeated. target and spread meet them all."""
    sampled: Input | None = None
    """A label sample that has been filled in. The exposure is then estimated for all artists, labelled or not, and
    goals go by that."""
    listeners: Input | None = None
    """A table of user and any columns about the listeners, for goals and breakdowns."""
    attention: TextsOrPaths = ()
    """The weight of each place: log, flat, decay:0.8, or the folder of an audit with --clicks; for one surface as
    radio=flat; may be repeated. By default log, or that of a policy."""
    max_per_artist: int | None = Field(None, ge=1)
    """Drop an artist's further tracks from every list's candidates, before any strategy and under none too."""
    scores: Literal["score", "rank"] = "score"
    """What target and spread add their offsets to: the scores, where there are any, or the rank weights."""


class FrozenOption(Options):
    frozen: bool = False
    """Apply the policy's offsets as they are stored, even where they miss its goal."""


class RunSettings(RerankingOptions, ClusterOptions, WritingOptions, TrainingOptions, LoadSettings):
    default_models: ClassVar[tuple[str, ...]] = ()

    model: Specs = ()
    """als, ease, pop, random, implicit:NAME or file.py:name, with :key=value and as=NAME; may be repeated."""
    strategy: Specs = DEFAULT_STRATEGIES
    """A strategy to compare with none, such as target:0.5 or file.py:name; may be repeated.
    With --goal, the default is target and spread."""
    metric: Specs = ()
    """A metric of your own, as file.py:name; may be repeated."""
    k: Cutoffs = Field((1, 10, 100), max_length=50)
    """The cut-offs to measure, as 1,10,100. --shown is always among them."""
    shown: int = Field(10, ge=1, le=MAX_DEPTH)
    """How many items a listener sees."""
    seeds: int = Field(1, ge=1, le=MAX_SEEDS)
    """How many seeds to run, counting up from --seed."""
    by: Texts = ()
    """Break results down by a column of the lists or of --listeners; a comma crosses; may be repeated.
    Without it, each column of --listeners is one. With a history, activity, mainstream and history-share are
    always there, unless this is none."""
    label_sample: int = Field(200, ge=2, le=100_000)
    """How many of the artists whose label is missing to draw for label-sample.csv."""
    require: Texts = ()
    """A condition, such as 'exposure:female>=0.4 each surface', or goals for the run's own; may be repeated."""
    export: bool = False
    """Also write the split, the lists and each listener's metrics. These hold listeners' ids."""
    export_format: Literal["csv", "parquet"] | None = None
    """The format of --export, which this implies; by default csv."""
    vary: Varied = ()
    """Also run other values of an option, as OPTION=A,B; may be repeated, and all are crossed."""
    frontier: bool = True
    """Sweep target and shift at round 0, to show the price of each level of exposure."""
    figures: bool = True
    """Write each chart as PDF, SVG and PNG, beside the page."""


class AuditSettings(FrozenOption, ListOptions, RunSettings):
    command: ClassVar[str] = "audit"
    default_models: ClassVar[tuple[str, ...]] = ("als", "pop", "random")

    recs: ListInputs = ()
    """Lists from your own recommender; may be repeated. PLAYS is then the listeners' history."""
    policy: PolicyInput | None = None
    """A saved policy to compare with none, in place of the default strategies."""
    arm: str | None = None
    """Read an online test: the column of the log or of --listeners that names the arms, and its control, as
    variant=control."""
    outcome: Texts = ()
    """A column of the log to compare between the arms, such as seconds or skipped; may be repeated."""
    arm_shares: str | None = None
    """The shares of the listeners that the arms should have got, as control=0.9,new=0.1."""


class SimulateSettings(RunSettings):
    command: ClassVar[str] = "simulate"
    default_models: ClassVar[tuple[str, ...]] = ("als",)

    seeds: int = Field(3, ge=1, le=MAX_SEEDS)
    """How many seeds to run, counting up from --seed."""
    rounds: int = Field(20, ge=0, le=MAX_ROUNDS)
    """Rounds of listening and retraining after round 0."""
    choice: Spec = "attention"
    """How listeners choose: attention, cascade, all, random, biased, taste, wary or file.py:name, with :key=value."""
    plays_per_listen: int = Field(10, ge=1, le=10**6)
    """The plays that one simulated listen adds."""
    retrain: Literal["cold", "warm"] = "cold"
    """Train from scratch each round, or continue from the last round's factors."""
    ramp: int | None = Field(None, ge=1)
    """Bring a strategy to its full strength over this many rounds."""
    stop_after: int | None = Field(None, ge=0)
    """Withdraw the strategies after this round."""
    organic: Organic = 0.0
    """The share of new listens that come not from the lists, but from the listeners' own taste; or replay, for the
    real plays after --split-at."""
    memory: int | None = Field(None, ge=0)
    """Train on the real plays and the simulated ones of this many rounds; by default of all."""
    worlds: bool = True
    """With --stop-after, also run organic=0.5 with and without memory=3, unless you set those yourself."""


class ListSettings(RerankingOptions, WritingOptions, PlayOptions, GroupOptions, Settings):
    strategy: Spec | None = None
    """The strategy to apply, such as target:0.5; with --goal, by default target."""
    n: int | None = Field(None, ge=1, le=MAX_DEPTH)
    """The length of the lists written; by default all of each."""
    shown: int = Field(10, ge=1, le=MAX_DEPTH)
    """How many items a listener sees; -n, where that is given."""
    save_policy: FilePath | None = None
    """Save the fitted policy to this JSON file."""
    save_offsets: FilePath | None = None
    """Save the offset that target or spread adds to each item's score, as a table for any serving engine."""

    @model_validator(mode="before")
    @classmethod
    def _shown_follows_n(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"shown": values["n"], **values} if values.get("n") else values


class RecommendSettings(TrainingOptions, ListSettings):
    command: ClassVar[str] = "recommend"

    model: Spec = "als"
    """als, ease, pop, random, implicit:NAME or file.py:name, with :key=value."""
    n: int = Field(10, ge=1, le=MAX_DEPTH)
    """The length of the lists written."""
    min_item_users: int = Field(1, ge=0)
    """Keep the items with at least this many listeners."""
    min_user_items: int = Field(1, ge=0)
    """Then keep the listeners with at least this many of those items."""


class RerankSettings(FrozenOption, ClusterOptions, CatalogueOptions, ListOptions, ListSettings):
    command: ClassVar[str] = "rerank"

    policy: PolicyInput | None = None
    """A saved policy to apply, in place of a strategy."""
    history: Input | None = None
    """The listeners' plays, for a goal of history, calibrated and strategies of your own."""


class PolicySettings(FrozenOption, GroupOptions, Settings):
    command: ClassVar[str] = "policy"

    window: int = Field(5000, ge=200, le=10**6)
    """On how many of each surface's latest lists the policy is judged. A listener counts once among them."""


class LabelSettings(PlayOptions, Settings):
    command: ClassVar[str] = "labels"

    labels: LabelInputs = ()
    """Your own labels and corrections, which win over MusicBrainz's; may be repeated."""
    top: int | None = Field(None, ge=1)
    """Look up only this many artists: the most played, or the first of to-label.csv."""
    contact: str | None = None
    """Your e-mail address or web page, which MusicBrainz requires of every caller."""
    musicbrainz: str | None = None
    """The address of a mirror's web service, up to and including /ws/2."""
    rate: float = Field(1.0, gt=0)
    """Requests a second. Above 1 for a mirror only."""
    dump: FilePath | None = None
    """Work offline, from artist.tar.xz of MusicBrainz's JSON dumps."""
    by_name: bool = False
    """Look up artists without an id by name. Only a single exact match counts, and it may be a namesake."""
    bands: bool = False
    """Give a band its members' gender, or where they differ, how many have each."""
    overwrite: bool = False
    """Start the output afresh. Otherwise the labels already in it are kept."""


def settle[S: Settings](kind: type[S], given: Mapping[str, Any]) -> S:
    """Defaults, then those of the protocol and of goals, then the TOML file, then what was given."""
    given = {name: value for name, value in given.items() if value is not None}
    chosen = {**(_read_config(Path(given["config"]).expanduser()) if "config" in given else {}), **given}
    defaults = protocol_defaults(chosen.get("protocol"), kind.command)
    if chosen.get("goal"):
        defaults["strategy"] = ("target", "spread") if issubclass(kind, RunSettings) else "target"
        if "policy" in chosen:
            del defaults["strategy"]
    if chosen.get("arm"):  # its lists have been shown, and there is nothing left to re-rank
        defaults |= {"strategy": (), "frontier": False}
    return checked(kind, {**{name: defaults[name] for name in defaults if name in kind.model_fields}, **chosen})


def _read_config(path: Path) -> dict[str, Any]:
    """Paths in the file count from the file's own folder."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FairloopError(f"--config {path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise FairloopError(f"--config {path} is not TOML: {error}.") from None
    values = {name.replace("-", "_"): value for name, value in values.items()}
    for name in values.keys() & set(PATHS):
        value = values[name]
        if (name, value) == ("catalogue", "labels"):
            continue
        places = [entry and str(path.parent / Path(str(entry)).expanduser()) for entry in as_tuple(value)]
        values[name] = places if isinstance(value, list) else places[0]
    return values
