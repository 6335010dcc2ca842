"""Rounds of training, listing, measuring and listening, and the run folder that records them."""
