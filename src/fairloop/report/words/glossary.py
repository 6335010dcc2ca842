"""What the strategies and the measures are, in plain words."""

from typing import NamedTuple

from fairloop.core.config.components import kind_of
from fairloop.report.facts.results import Results

GENERATED = "Generated data: these figures describe no real listeners or artists."
EXPOSURE = "Exposure is the attention that a list gives an artist: the higher the place, the more it counts."
HISTORY = "A history counts each item once, however often it was played."
ACCURACY = "Accuracy is nDCG: how high a listener's held-out favourites are listed."
CLICKS = "Clicks are a forecast, by a model of an earlier log."
ARMS = (
    "Intervals are at 95%, over listeners. Smallest visible: the least true change that a test of this size finds "
    "four times in five."
)
COST_TITLES = {"expected_clicks": "Clicks lost", "ndcg": "Accuracy lost", "score_loss": "Score given up"}
VERDICTS = (
    "Shares are among labelled artists, or for all where a label sample estimates them. A goal is met if the share "
    "reaches it, and missing labels could take off no more than a point. It is missed if it fails whatever they are, "
    "and otherwise open."
)


class Explained(NamedTuple):
    brief: str
    whole: str


_STRATEGIES = {
    "none": Explained("nothing", "The recommender's own lists."),
    "target": Explained(
        "a bonus for each goal's artists", "The least bonus on some artists' scores that reaches the goal."
    ),
    "spread": Explained(
        "a bonus, larger for small artists", "A bonus that reaches the goal, larger for less exposed artists."
    ),
    "shift": Explained("moving others down", "Moves every other labelled artist some places down."),
    "move-first": Explained("one promoted artist first", "Puts the best promoted artist first."),
    "balanced": Explained("taking turns", "Promoted and other artists take turns."),
    "quota": Explained("a quota of places", "Keeps a share of the places for promoted artists."),
    "fair": Explained("a minimum of places", "Keeps as many places for promoted artists as a fair draw would give."),
    "calibrated": Explained("each listener's own mix", "Gives each listener the mix of their own history."),
    "upweight": Explained("weighted training", "Trains with more weight on the plays of promoted artists."),
    "div1": Explained("training without half the others", "Trains and lists without one half of the other artists."),
    "div2": Explained(
        "training without half the others", "Trains and lists without the second half of the other artists."
    ),
    "combined": Explained(
        "two models combined", "Merges the lists of two models, each trained without half of the other artists."
    ),
}


def explained(results: Results, strategy: str) -> Explained:
    outcome, kind = results.outcomes(strategy, 0)[0], kind_of(results.spec_of(strategy))
    if outcome.trains and outcome.reranks:
        return Explained("training, then re-ranking", "Changes the training, and then re-ranks.")
    if kind == "policy":
        return Explained("your saved policy", "Your saved policy.")
    return _STRATEGIES.get(kind, Explained("your own strategy", "A strategy of your own."))
