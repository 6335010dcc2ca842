"""Writing lists for listeners: `recommend` and `rerank`."""

from pathlib import Path

from fairloop.core.config.settings import ListSettings
from fairloop.core.dataset import Dataset, SuppliedLists, popularity
from fairloop.core.system.progress import Progress
from fairloop.core.system.runner import Runner
from fairloop.metrics.sums import Gauge
from fairloop.strategies.context import Context
from fairloop.strategies.hashes import KnownHashes
from fairloop.study.listing.pipeline import Application, Applied, ListFiles, Pipeline
from fairloop.study.listing.sources import Audience
from fairloop.study.listing.trainer import Trainer
from fairloop.study.listing.tune import tune
from fairloop.study.planning.aims import Aims
from fairloop.study.planning.scenario import Scenario

_MEASURED = "score_loss", "exposure", "exposure_of_all", "share", "changed", "click_share"


def serve(
    data: Dataset,
    scenario: Scenario,
    aims: Aims,
    settings: ListSettings,
    output: Path,
    runner: Runner,
    progress: Progress,
) -> Applied:
    """Apply the scenario's one strategy to its one model, or else to the data's one set of lists."""
    seed, shown = settings.seed, scenario.listing.shown
    recommender: SuppliedLists | Trainer
    if scenario.models:
        [model] = scenario.models.values()
        if scenario.tune:
            model = model.with_options(
                tune(model, data, data.plays, None, shown, seed, runner.threads, progress).settings
            )
        recommender = Trainer(model, data, data.plays, seed, start={}, threads=runner.threads, progress=progress)
    else:
        [recommender] = data.lists.values()
    plays = None if data.plays is None else popularity(data.plays)
    context = Context(
        data.catalogue,
        shown,
        seed,
        popularity=plays,
        hashes=KnownHashes(data.users.ids),
        attention=scenario.listing.attention,
        cells=aims.cells.values,
    )
    gauge = Gauge(data.catalogue, (shown,), shown, only=_MEASURED, paired=())
    pipeline = Pipeline(scenario, Audience(data.users, data.plays), aims, context, gauge, runner, progress, settings.n)
    [strategy] = scenario.strategies.values()
    application = Application(strategy, files=[ListFiles(output)])
    return pipeline.run(recommender, [application])[application]
