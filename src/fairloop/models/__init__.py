"""Recommenders, and the exact top-k that turns their scores into lists."""
