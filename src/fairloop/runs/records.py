"""What a run stores: run.json, and the progress of each round."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from fairloop.clicks.learning import Lesson
from fairloop.core.dataset import Reading
from fairloop.goals.goal import Goal
from fairloop.goals.judgement import Verdict
from fairloop.metrics.artists import Concentration, Mover, Place, ToLabel
from fairloop.metrics.bands import UnderRule
from fairloop.metrics.changes import Change
from fairloop.metrics.sampling import Sampled
from fairloop.metrics.segments import SegmentRow
from fairloop.metrics.tally import Row
from fairloop.strategies.offsets.promise import Check

FORMAT = 3
BASE = "base"  # the scenario of the run's own settings
# Which lists are measured: as shown, or the model's own before re-ranking. The last two are the same pair on common
# candidates, where a strategy's loop and that of `none` both leave out what was heard in either.
Stage = Literal["shown", "organic", "common", "learned"]
# What a folder of an older format does not have.
Lacking = Literal[
    "exposure_gap", "missing", "label sample", "sample's answers", "estimates by segment", "held unlabelled"
]


class Record(BaseModel):
    """A field that an older format lacks has a default."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=())


class Branch(NamedTuple):
    """One strategy under one model in one scenario. It has a loop of its own for each seed."""

    scenario: str
    model: str
    strategy: str


class GoalRow(NamedTuple):
    """One bound. A segment with so few listeners that they could be told apart has no name and no figures."""

    goal: str
    segment: str
    wanted: float | None
    value: float | None
    low: float | None
    high: float | None
    verdict: Verdict


class Unmet(Record):
    """A bound that a strategy was fitted to, and did not reach."""

    goal: Goal
    segment: str
    wanted: float | None
    reached: float | None
    conflicts: list[str] = []  # the goals that stand in its way; none where it is out of reach by itself
    small_pool: bool = False  # whether it is that of `others`, with too few listeners to go by


class Outcome(Record):
    """What a strategy reached beside what was asked."""

    goal: Literal["exposure", "share"] | None
    asked: dict[str, float]  # by group, of the goals that are plain floors
    reached: dict[str, float]  # always exposure, since that is what differs from a count of places
    changed: float
    lists: int
    short: int  # lists whose candidates ran out within the shown places
    shown: int
    trains: bool
    reranks: bool = False
    ramps: bool
    rule: dict[str, JsonValue] | None = None  # in round 0; None for a user's own
    spread: float = 0
    check: Check | None = None  # of a policy
    unmet: list[Unmet] = []
    lacking: float = 0  # how far the lists are from the run's goals, summed over the bounds that they miss
    verdict: Verdict | None = None  # on the run's goals: the worst of any bound
    own_verdict: Verdict | None = None  # likewise, on the strategy's own goals
    longest: int | None = None  # of the lists, with their candidates
    labelled_yet_missing: float = 0  # the share of the exposure that goes to such tracks, under `--credit any`

    @property
    def reaches_own_goals(self) -> bool:
        return all(unmet.small_pool for unmet in self.unmet)

    @property
    def only_trains(self) -> bool:
        return self.trains and not self.reranks


class FrontierPoint(NamedTuple):
    strategy: str
    family: str
    parameter: float
    k: int
    exposure: float | None
    exposure_of_all: float | None
    score_loss: float | None
    ndcg: float | None = None
    ndcg_change: float | None = None
    ndcg_low: float | None = None
    ndcg_high: float | None = None
    ndcg_relative: float | None = None
    effective_artists: float | None = None  # of the promoted groups


class FirstRound(Record):
    """What only round 0 gives."""

    left_out: dict[str, int]
    places: list[Place]
    concentration: list[Concentration]
    bands: list[UnderRule] = []
    artists: list[Mover] = []
    frontier: list[FrontierPoint] = []
    to_label: list[ToLabel] = []
    label_sample: list[Sampled] = []


class BranchRound(Record):
    branch: Branch
    rows: dict[Stage, list[Row]]
    changes: dict[Stage, list[Change]] = {}  # against `none`
    pairs: dict[str, dict[Stage, list[Change]]] = {}  # against each earlier strategy
    comparisons: dict[str, dict[Stage, list[Change]]] = {}  # against the first recommender
    segments: dict[Stage, list[SegmentRow]] = {}
    outcome: Outcome
    goals: list[GoalRow] = []
    first: FirstRound | None = None
    origins: dict[str, float] = {}  # where the ramp of each goal starts
    heard: list[str] = []  # the stored listens of each round so far, by their digests
    organic: list[str] = []  # likewise, those that came from no list


class RoundRecord(Record):
    """One round of one seed."""

    branches: list[BranchRound]
    seconds: dict[str, float]


class Tuned(Record):
    settings: dict[str, int | float]
    validation_ndcg: float
    model: str = "als"
    seed: int | None = None


class BranchOutcome(Outcome):
    scenario: str = BASE
    model: str
    strategy: str
    seed: int
    round: int


class LeftOut(Record):
    model: str
    strategy: str
    seed: int
    round: int
    listeners: dict[str, int]


class GroupSize(Record):
    name: str
    items: int | float  # under --mixed share, a band counts by its members
    artists: int
    plays: int
    labelled: bool
    promoted: bool


class AsRead(Record):
    """Before any filter."""

    rows: int
    users: int
    items: int
    artists: int
    catalogue: Literal["given", "played", "listed"] | None = None
    labels: dict[str, int] = {}  # the label file's rows by group


class Replayed(Record):
    period_ends: list[str]  # the day of each round's last play; the first is that of --split-at
    newcomers: int  # among the items
    newcomers_share: float  # of the pairs that listeners really found after the date


class DataRecord(Record):
    users: int
    items: int
    artists: int
    pairs: int
    plays: int
    level: str
    attribute: str
    groups: list[GroupSize]
    read: AsRead
    counts: dict[str, int]
    notes: list[str]
    split: bool
    replay: Replayed | None = None


class SettingsRecord(Record):
    """All settings as plain values; those that the report reads are named."""

    model_config = ConfigDict(extra="allow")

    labels: str | list[str]  # a list where there are several files
    model: list[str]
    strategy: list[str]
    protocol: str | None = None
    promote: list[str]
    seed: int
    seeds: int
    shown: int
    exclude: str
    split: str
    test_share: float
    split_at: str | None = None
    min_item_users: int
    min_user_items: int
    require: list[str] = []
    rounds: int = 0
    ramp: int | None = None
    stop_after: int | None = None
    choice: str | None = None
    plays_per_listen: int | None = None
    retrain: str | None = None


class ScenarioRecord(Record):
    name: str = BASE
    models: list[str]
    strategies: list[str]
    rounds: int = 0
    ramp: int | None = None
    stop_after: int | None = None
    organic: float = 0
    memory: int | None = None

    @property
    def last_applied(self) -> int:
        return last_applied_round(self.rounds, self.stop_after)

    @property
    def compared(self) -> int:
        return compared_round(self.rounds, self.ramp, self.stop_after)


def last_applied_round(rounds: int, stop_after: int | None) -> int:
    """The last round in which the strategies act."""
    return rounds if stop_after is None else min(stop_after, rounds)


def compared_round(rounds: int, ramp: int | None, stop_after: int | None) -> int:
    """The round in which the strategies are compared: where they first have their full strength, or else last act."""
    return min((ramp or 1) - 1, last_applied_round(rounds, stop_after))


class Content(Record):
    name: str
    checksum: str


class Identity(Record):
    """What must be the same for an interrupted run to go on. An input counts by its content, not its path."""

    command: str
    fairloop: str
    settings: dict[str, JsonValue]
    inputs: dict[str, Content]


class Comparison(Record):
    """A paper's figures beside ours."""

    name: str
    note: str
    columns: list[str]
    rows: list[list[str]]


class Clicks(Record):
    """What a log's clicks say, of the group that the report follows."""

    lessons: list[Lesson]
    exposure: tuple[float, float] | None = None  # among labelled artists: by the run's attention, and by the learned
    appeal: tuple[float, float, float] | None = None  # its clicks at equal places over the other labelled's; low; high


class OnlineTest(Record):
    control: str
    listeners: dict[str, int]  # by arm
    left_out: dict[str, int]  # by reason
    goals: dict[str, list[GoalRow]]  # by arm
    split_chance: float | None = None  # of a split at least so far from --arm-shares


class RunRecord(Record):
    format: int = FORMAT
    finished: bool
    command: str
    command_line: str
    generated: bool
    settings: SettingsRecord
    models: list[str]
    model_options: dict[str, dict[str, JsonValue]] = {}
    strategies: list[str]
    goals: list[Goal] = []  # those of --goal, or else of the first strategy that has any
    scenarios: list[ScenarioRecord] = []  # the run's own first
    uncompared: dict[str, int] = {}  # by breakdown, the listeners whose segments are too small to stand alone
    own_metrics: list[str] = []
    inputs: list[Reading]
    data: DataRecord
    versions: dict[str, str]
    identity: Identity
    outcomes: list[BranchOutcome] = []
    left_out: list[LeftOut] = []
    tuned: dict[str, Tuned] = {}  # by seed; for a further model, by seed and name
    rows: dict[str, int] = {}  # of each table
    timings: dict[str, float] = {}
    study: Comparison | None = None
    attention: str = "log"
    clicks: Clicks | None = None
    test: OnlineTest | None = None
    date: str | None = None  # on which the run was started
    lacks: frozenset[Lacking] = Field(frozenset(), exclude=True)  # set by `upgrade.py`
