"""Comparing two loops on common candidates.

Heard items are not listed again. So a strategy that has shown many women has used up their best matches, and its
model seems to favour men afterwards, even if it has learned nothing. Likewise `none` uses up the hits sooner, and
then seems less accurate. Neither can happen where both loops leave out what was heard in either of them.
"""

from collections.abc import Hashable, Mapping

from fairloop.metrics.tally import Kept
from fairloop.runs.records import Stage
from fairloop.strategies.strategy import NONE
from fairloop.study.listing.pipeline import Application, Applied, Pipeline
from fairloop.study.loop.state import LoopState

Paired = Mapping[Stage, Mapping[str, Kept]]  # each listener's values, by stage and metric


class CommonCandidates:
    """For the loops of one pipeline, whose listeners have all heard the same."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._measured: dict[Hashable, Paired] = {}

    def measure(self, application: Application, applied: Applied, rival: LoopState, reranked: bool) -> Paired:
        """The model's own lists, as the stage `learned`. If `reranked`, also the strategy's, as `common`."""
        if (key := (application, rival.digest, reranked)) not in self._measured:
            heard, strategy = self._pipeline.audience.heard, application.strategy
            assert heard is not None and applied.trained
            acting = Application(
                strategy if reranked or strategy.trains else NONE, application.strength, applied.origins
            )
            # Listens from beside the lists are the same in both loops, and are among `heard` already.
            again = self._pipeline.list_again(applied.trained, acting, heard + rival.heard_from_lists(heard.shape))
            stages: dict[Stage, Mapping[str, Kept]] = {"learned": again.before_reranking.paired}
            self._measured[key] = stages | {"common": again.tally.paired} if reranked else stages
        return self._measured[key]
