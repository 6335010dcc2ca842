"""From a block of lists to a tally, and from a tally to rows of metrics.csv."""
