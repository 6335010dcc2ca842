"""Your own strategy: a function that gives the labelled candidates new scores."""

import numpy as np

import fairloop


def long_tail(candidates, bonus=0.3):
    """Lift promoted artists, and the less they have been played, the more."""
    plays = candidates.popularity[candidates.items]
    obscurity = 1 - np.log1p(plays) / np.log1p(candidates.popularity.max())
    return candidates.scores + bonus * obscurity * candidates.promoted


if __name__ == "__main__":
    data = fairloop.generate(1000, 500, 20_000)
    result = fairloop.audit(
        data.plays_table(), labels=data.labels_table(), model="als", strategy=[long_tail, "target:0.5"]
    )
    print("On generated data:", result.summary, sep="\n")
