"""The compiled loops of ALS and top-k."""
