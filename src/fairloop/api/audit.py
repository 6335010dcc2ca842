"""`audit`."""

from datetime import date
from typing import Literal

from fairloop.api.result import Result
from fairloop.api.runs import execute
from fairloop.core.config.given import FilePath, Input, LabelInput, ListInput, NamedSpec, OneOrMore, Variation
from fairloop.core.config.options import given, keywords
from fairloop.core.config.settings import AuditSettings
from fairloop.core.dataset import Dataset
from fairloop.core.system.progress import Progress, silent
from fairloop.serving.policy import SavedPolicy


@keywords
def audit(
    plays: Input | Dataset | None = None,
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
    catalogue: Input | None = None,
    split: Literal["random", "temporal"] | None = None,
    test_share: float | None = None,
    split_at: date | str | None = None,
    test: Input | None = None,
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
    seed: int | None = None,
    overwrite: bool | None = None,
    scheduler: str | None = None,
    goal: OneOrMore[str] | None = None,
    sampled: Input | None = None,
    listeners: Input | None = None,
    attention: OneOrMore[FilePath] | None = None,
    max_per_artist: int | None = None,
    scores: Literal["score", "rank"] | None = None,
    model: OneOrMore[NamedSpec] | None = None,
    strategy: OneOrMore[NamedSpec] | None = None,
    metric: OneOrMore[NamedSpec] | None = None,
    k: OneOrMore[int] | str | None = None,
    shown: int | None = None,
    seeds: int | None = None,
    by: OneOrMore[str] | None = None,
    label_sample: int | None = None,
    require: OneOrMore[str] | None = None,
    export: bool | None = None,
    export_format: Literal["csv", "parquet"] | None = None,
    vary: OneOrMore[Variation] | None = None,
    frontier: bool | None = None,
    figures: bool | None = None,
    list_id: OneOrMore[str] | None = None,
    surface: str | None = None,
    ranks: Literal["places", "places-from-0", "order"] | None = None,
    clicks: str | None = None,
    frozen: bool | None = None,
    recs: OneOrMore[ListInput] | None = None,
    policy: FilePath | SavedPolicy | None = None,
    arm: str | None = None,
    outcome: OneOrMore[str] | None = None,
    arm_shares: str | None = None,
) -> Result:
    """Measure who gets the exposure, and what each strategy would reach and cost.

    An input is a path or a pandas, Polars or Arrow table. An option that is None takes its value from `config`,
    else from `protocol`, else its default.

    Args:
        plays: The listeners' plays, or what `load` returned.
        output: The run folder to write.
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
        catalogue: All the items that could have been listed: a table of them, or `labels` for those of the label file.
        split: Hold out a random part of each listener's items, or those they found last. Default: random.
        test_share: The share of each listener's items to hold out. Default: 0.2.
        split_at: Train on the plays before this day, such as 2024-07-01, and hold out what listeners found from then
            on.
        test: Held-out plays. PLAYS is then the training set as it stands: no filter, no split.
        min_item_users: Keep the items with at least this many listeners. Default: 5.
        min_user_items: Then keep the listeners with at least this many of those items. Default: 5.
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
        seed: The seed of every random draw. Default: 0.
        overwrite: Replace an output that is already there.
        scheduler: The address of a Dask scheduler, or local to start one on this machine.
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
        model: als, ease, pop, random, implicit:NAME or file.py:name, with :key=value and as=NAME; or a list of them.
        strategy: A strategy to compare with none, such as target:0.5 or file.py:name; or a list of them. With `goal`,
            the default is target and spread. Default: shift:7, move-first, balanced, target:0.5, spread:0.5.
        metric: A metric of your own, as file.py:name; or a list of them.
        k: The cut-offs to measure, as 1,10,100. `shown` is always among them. Default: 1, 10, 100.
        shown: How many items a listener sees. Default: 10.
        seeds: How many seeds to run, counting up from `seed`. Default: 1.
        by: Break results down by a column of the lists or of `listeners`; a comma crosses; or a list of them. Without
            it, each column of `listeners` is one. With a history, activity, mainstream and history-share are always
            there, unless this is none.
        label_sample: How many of the artists whose label is missing to draw for label-sample.csv. Default: 200.
        require: A condition, such as 'exposure:female>=0.4 each surface', or goals for the run's own; or a list of
            them.
        export: Also write the split, the lists and each listener's metrics. These hold listeners' ids.
        export_format: The format of `export`, which this implies; by default csv.
        vary: Also run other values of an option, as OPTION=A,B; or a list of them, and all are crossed.
        frontier: Sweep target and shift at round 0, to show the price of each level of exposure. Default: True.
        figures: Write each chart as PDF, SVG and PNG, beside the page. Default: True.
        list_id: The columns that, with the listener, tell one supplied list from another, such as date,surface.
        surface: The column that says where a supplied list is shown; by default one named surface. Goals hold on each.
        ranks: Where supplied ranks have gaps: whether those are places that something else filled, or mean nothing.
        clicks: The column of supplied lists that counts each row's clicks, or says true or false.
        frozen: Apply the policy's offsets as they are stored, even where they miss its goal.
        recs: Lists from your own recommender; or a list of them. PLAYS is then the listeners' history.
        policy: A saved policy to compare with none, in place of the default strategies.
        arm: Read an online test: the column of the log or of `listeners` that names the arms, and its control, as
            variant=control.
        outcome: A column of the log to compare between the arms, such as seconds or skipped; or a list of them.
        arm_shares: The shares of the listeners that the arms should have got, as control=0.9,new=0.1.
    """
    return execute(AuditSettings, plays, given(AuditSettings, locals()), output, progress)
