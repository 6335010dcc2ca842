"""What can be said only once all loops have finished a round: each against `none`."""

from collections.abc import Mapping

from fairloop.core.dataset import popularity
from fairloop.metrics.artists import movers, to_label
from fairloop.metrics.changes import changes
from fairloop.runs.records import Arm
from fairloop.strategies.strategy import NONE
from fairloop.study.plan import Plan
from fairloop.study.step import ArmResult


def compare(results: Mapping[Arm, ArmResult], plan: Plan, seed: int) -> None:
    """Add the comparisons to the records."""
    catalogue = plan.data.catalogue
    for arm, result in results.items():
        record, none = result.record, results[arm._replace(strategy=NONE.name)]
        if result is not none:
            shown = record.outcome.shown
            record.changes = {
                stage: list(changes(own, none.paired[stage], shown)) for stage, own in result.paired.items()
            }
        if record.first and result.artist_exposure is not None and none.artist_exposure is not None:
            record.first.artists = list(movers(result.artist_exposure, none.artist_exposure, catalogue))
            if (arm, seed) == (plan.arms(0)[0], plan.seeds[0]):
                training = plan.split(seed).training
                plays = None if training is None else popularity(training)
                record.first.to_label = to_label(result.artist_exposure, plays, catalogue)
