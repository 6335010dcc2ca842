"""`recommend` and `rerank`."""

from collections.abc import Sequence
from typing import Literal

from fairloop.api.inputs import dataset_of, inputs_of, policy_of, settled
from fairloop.api.ranked import Ranked, write_lists
from fairloop.core.config.given import FilePath, Input, LabelInput, OneOrMore, Spec
from fairloop.core.config.options import given, keywords
from fairloop.core.config.settings import RecommendSettings, RerankSettings
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.system.progress import Progress, silent
from fairloop.core.system.runner import Runner
from fairloop.data.load import load
from fairloop.data.prepare import filtered
from fairloop.serving.policy import SavedPolicy
from fairloop.strategies.registry import choose_strategy
from fairloop.strategies.strategy import Aim
from fairloop.study.planning.scenario import Scenario


@keywords
def recommend(
    plays: Input | Dataset,
    *,
    output: FilePath | None = None,
    progress: Progress = silent,
    # Written by `make signatures`:
    labels: OneOrMore[LabelInput] | None = None,
    items: Input | None = None,
    credit: Literal["primary", "any"] | None = None,
    level: Literal["artist", "track"] | None = None,
    columns: OneOrMore[str] | None = None,
    header: OneOrMore[str] | None = None,
    encoding: OneOrMore[str] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    where: OneOrMore[str] | None = None,
    threads: int | None = None,
    config: FilePath | None = None,
    attribute: OneOrMore[str] | None = None,
    promote: OneOrMore[str] | None = None,
    mixed: Literal["apart", "share", "any", "half"] | None = None,
    same: OneOrMore[str] | None = None,
    layout: str | None = None,
    seed: int | None = None,
    overwrite: bool | None = None,
    goal: OneOrMore[str] | None = None,
    sampled: Input | None = None,
    listeners: Input | None = None,
    attention: OneOrMore[FilePath] | None = None,
    max_per_artist: int | None = None,
    scores: Literal["score", "rank"] | None = None,
    strategy: Spec | None = None,
    n: int | None = None,
    shown: int | None = None,
    save_policy: FilePath | None = None,
    save_offsets: FilePath | None = None,
    min_item_users: int | None = None,
    min_user_items: int | None = None,
    labelled_only: bool | None = None,
    sample_users: int | None = None,
    factors: int | None = None,
    epochs: int | None = None,
    regularization: float | None = None,
    alpha: float | None = None,
    confidence: Literal["log", "linear", "raw"] | None = None,
    init: Literal["normal", "uniform"] | None = None,
    protocol: Literal["chiir2021", "bauer2023"] | None = None,
    tune: bool | None = None,
    depth: int | None = None,
    exclude: Literal["heard", "recent", "history", "none"] | None = None,
    model: Spec | None = None,
) -> Ranked:
    """Train on all the plays and give every listener a list.

    Args:
        plays: A path, a pandas, Polars or Arrow table, or what `load` returned.
        output: The lists to write: .csv, .tsv, .csv.gz, .parquet, or a folder.
        progress: Is told how far the work is.

    Keyword Args:
        labels: Each item's or artist's group: a table, or the papers' JSON map; or a list of them. Later files win.
        items: A table that maps tracks to their artists.
        credit: A track takes the label of its first artist, or is promoted if any of them is. Default: primary.
        level: What to recommend; by default whatever the plays name.
        columns: Columns with unusual names, as user=NAME,item=NAME; also track, artist, plays, timestamp, rank, score.
            FIELD= says that there is no such column.
        header: The columns of a file without a header, as user,item,plays or labels=artist,gender; or a list of them.
        encoding: The encoding of text files that are not UTF-8, as cp1252, or for one input as labels=cp1252.
        decimal: The decimal mark, where a number such as 1,234 leaves it open.
        date_order: The order in a date such as 01/02/2024, where the dates leave it open.
        where: Keep only the rows of an input that meet an SQL condition, as 'recs: position >= 0'; or a list of them.
        threads: Threads to use; by default every core. Results do not depend on it.
        config: A TOML file of options, named as here. Options given beside it win.
        attribute: The label column; two, as A,B, are crossed. Default: gender.
        promote: The groups to lift, as A,B; for gender by default female, non-binary and other.
        mixed: How a band of several genders counts: as a group apart from the labelled; by its members' shares; as
            promoted if any member is; or if at least half are. Default: apart.
        same: Two spellings of one value, in the labels and the listeners alike, as country:UK=GB; or a list of them.
        layout: The published layout of the plays, where the file's name does not tell.
        seed: The seed of every random draw. Default: 0.
        overwrite: Replace an output that is already there.
        goal: A bound on a group's exposure, such as 'female>=0.4', 'female>=0.4 on surface=radio' or
            'country=local>=history each country'; or a list of them. target and spread meet them all.
        sampled: A label sample that has been filled in. The exposure is then estimated for all artists, labelled or
            not, and goals go by that.
        listeners: A table of user and any columns about the listeners, for goals and breakdowns.
        attention: The weight of each place: log, flat, decay:0.8, or the folder of an audit with `clicks`; for one
            surface as radio=flat; or a list of them. By default log, or that of a policy.
        max_per_artist: Drop an artist's further tracks from every list's candidates, before any strategy and under none
            too.
        scores: What target and spread add their offsets to: the scores, where there are any, or the rank weights.
            Default: score.
        strategy: The strategy to apply, such as target:0.5; with `goal`, by default target.
        n: The length of the lists written. Default: 10.
        shown: How many items a listener sees; -n, where that is given. Default: 10.
        save_policy: Save the fitted policy to this JSON file.
        save_offsets: Save the offset that target or spread adds to each item's score, as a table for any serving
            engine.
        min_item_users: Keep the items with at least this many listeners. Default: 1.
        min_user_items: Then keep the listeners with at least this many of those items. Default: 1.
        labelled_only: Keep labelled items only.
        sample_users: Keep a seeded sample of this many listeners.
        factors: ALS: the length of a listener's and an item's vector. Default: 128.
        epochs: ALS: passes over the data. Default: 10.
        regularization: ALS: the weight of the factors' squared length in the loss. Default: 60.0.
        alpha: ALS: how much a play adds to the confidence; unused by raw. Default: 16.0.
        confidence: ALS: for p plays, 1 + alpha log1p(p) / its mean; 1 + alpha p; or p. Default: log.
        init: ALS: the starting factors; uniform is the papers' start. Default: normal.
        protocol: Take a paper's settings as the defaults.
        tune: Pick the settings of als and ease that are not given, on a validation split of the training data.
        depth: The length of a model's lists, which strategies act on. Default: 100.
        exclude: Left out of a list: all that the listener has played; the training items and what was heard within
            `memory`; only the training items; nothing. Default: heard.
        model: als, ease, pop, random, implicit:NAME or file.py:name, with :key=value. Default: als.
    """
    plays, settings = settled(RecommendSettings, plays, given(RecommendSettings, locals()))

    def read(by: Sequence[str], runner: Runner) -> Dataset:
        return filtered(dataset_of(plays, settings, by, runner, progress), settings, settings.seed)

    goals = Aim.of(settings.goal)
    scenario = Scenario.of_lists(settings, choose_strategy(settings.strategy or "none", goals), goals)
    return write_lists(settings, inputs_of(plays, settings), read, scenario, output, progress)


@keywords
def rerank(
    recs: Input,
    *,
    output: FilePath | None = None,
    progress: Progress = silent,
    # Written by `make signatures`:
    labels: OneOrMore[LabelInput] | None = None,
    items: Input | None = None,
    credit: Literal["primary", "any"] | None = None,
    level: Literal["artist", "track"] | None = None,
    columns: OneOrMore[str] | None = None,
    header: OneOrMore[str] | None = None,
    encoding: OneOrMore[str] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    where: OneOrMore[str] | None = None,
    threads: int | None = None,
    config: FilePath | None = None,
    attribute: OneOrMore[str] | None = None,
    promote: OneOrMore[str] | None = None,
    mixed: Literal["apart", "share", "any", "half"] | None = None,
    same: OneOrMore[str] | None = None,
    layout: str | None = None,
    seed: int | None = None,
    overwrite: bool | None = None,
    goal: OneOrMore[str] | None = None,
    sampled: Input | None = None,
    listeners: Input | None = None,
    attention: OneOrMore[FilePath] | None = None,
    max_per_artist: int | None = None,
    scores: Literal["score", "rank"] | None = None,
    strategy: Spec | None = None,
    n: int | None = None,
    shown: int | None = None,
    save_policy: FilePath | None = None,
    save_offsets: FilePath | None = None,
    list_id: OneOrMore[str] | None = None,
    surface: str | None = None,
    ranks: Literal["places", "places-from-0", "order"] | None = None,
    clicks: str | None = None,
    catalogue: Input | None = None,
    scheduler: str | None = None,
    frozen: bool | None = None,
    policy: FilePath | SavedPolicy | None = None,
    history: Input | None = None,
) -> Ranked:
    """Apply a `strategy`, or a saved `policy`, to lists from any recommender.

    Args:
        recs: The lists: a path, or a pandas, Polars or Arrow table.
        output: The lists to write: .csv, .tsv, .csv.gz, .parquet, or a folder.
        progress: Is told how far the work is.

    Keyword Args:
        labels: Each item's or artist's group: a table, or the papers' JSON map; or a list of them. Later files win.
        items: A table that maps tracks to their artists.
        credit: A track takes the label of its first artist, or is promoted if any of them is. Default: primary.
        level: What to recommend; by default whatever the plays name.
        columns: Columns with unusual names, as user=NAME,item=NAME; also track, artist, plays, timestamp, rank, score.
            FIELD= says that there is no such column.
        header: The columns of a file without a header, as user,item,plays or labels=artist,gender; or a list of them.
        encoding: The encoding of text files that are not UTF-8, as cp1252, or for one input as labels=cp1252.
        decimal: The decimal mark, where a number such as 1,234 leaves it open.
        date_order: The order in a date such as 01/02/2024, where the dates leave it open.
        where: Keep only the rows of an input that meet an SQL condition, as 'recs: position >= 0'; or a list of them.
        threads: Threads to use; by default every core. Results do not depend on it.
        config: A TOML file of options, named as here. Options given beside it win.
        attribute: The label column; two, as A,B, are crossed. Default: gender.
        promote: The groups to lift, as A,B; for gender by default female, non-binary and other.
        mixed: How a band of several genders counts: as a group apart from the labelled; by its members' shares; as
            promoted if any member is; or if at least half are. Default: apart.
        same: Two spellings of one value, in the labels and the listeners alike, as country:UK=GB; or a list of them.
        layout: The published layout of the plays, where the file's name does not tell.
        seed: The seed of every random draw. Default: 0.
        overwrite: Replace an output that is already there.
        goal: A bound on a group's exposure, such as 'female>=0.4', 'female>=0.4 on surface=radio' or
            'country=local>=history each country'; or a list of them. target and spread meet them all.
        sampled: A label sample that has been filled in. The exposure is then estimated for all artists, labelled or
            not, and goals go by that.
        listeners: A table of user and any columns about the listeners, for goals and breakdowns.
        attention: The weight of each place: log, flat, decay:0.8, or the folder of an audit with `clicks`; for one
            surface as radio=flat; or a list of them. By default log, or that of a policy.
        max_per_artist: Drop an artist's further tracks from every list's candidates, before any strategy and under none
            too.
        scores: What target and spread add their offsets to: the scores, where there are any, or the rank weights.
            Default: score.
        strategy: The strategy to apply, such as target:0.5; with `goal`, by default target.
        n: The length of the lists written; by default all of each.
        shown: How many items a listener sees; -n, where that is given. Default: 10.
        save_policy: Save the fitted policy to this JSON file.
        save_offsets: Save the offset that target or spread adds to each item's score, as a table for any serving
            engine.
        list_id: The columns that, with the listener, tell one supplied list from another, such as date,surface.
        surface: The column that says where a supplied list is shown; by default one named surface. Goals hold on each.
        ranks: Where supplied ranks have gaps: whether those are places that something else filled, or mean nothing.
        clicks: The column of supplied lists that counts each row's clicks, or says true or false.
        catalogue: All the items that could have been listed: a table of them, or `labels` for those of the label file.
        scheduler: The address of a Dask scheduler, or local to start one on this machine.
        frozen: Apply the policy's offsets as they are stored, even where they miss its goal.
        policy: A saved policy to apply, in place of a strategy.
        history: The listeners' plays, for a goal of history, calibrated and strategies of your own.
    """
    _, settings = settled(RerankSettings, None, given(RerankSettings, locals()))
    if (settings.strategy is None) == (settings.policy is None):
        raise FairloopError("Give --goal or --strategy to fit a rule, or else --policy to apply one.")
    saved, goals = policy_of(settings), Aim.of(settings.goal)
    chosen = saved.as_strategy(settings.frozen) if saved else choose_strategy(settings.strategy, goals)
    if chosen.trains:
        raise FairloopError(f"{chosen.name} changes training, so it cannot re-rank lists. Use `fairloop recommend`.")
    if chosen.needs_history and settings.history is None:
        raise FairloopError(f"{chosen.name} needs the listeners' plays. Give them with --history.")

    def read(by: Sequence[str], runner: Runner) -> Dataset:
        keys = saved.keys if saved else ()
        data = load(
            settings.reading,
            settings.history,
            None,
            [{"recs": recs}],
            by=by,
            carry=True,
            keys=keys,
            runner=runner,
            progress=progress,
        )
        if len(data.lists) > 1:
            raise FairloopError(
                f"These are the lists of several recommenders ({', '.join(list(data.lists)[:5])}), whose scores are "
                "not on one scale. Give those of one."
            )
        return saved.for_data(data) if saved else data

    return write_lists(
        settings, inputs_of(recs, settings), read, Scenario.of_lists(settings, chosen, goals), output, progress
    )
