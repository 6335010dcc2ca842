"""Timings beside `implicit`, and the figures on real data. Run `python -m benchmarks --help`."""
