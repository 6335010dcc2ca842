"""One recommender in one round: train, list, re-rank and measure. Start at `pipeline`."""
