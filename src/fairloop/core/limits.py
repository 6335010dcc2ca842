"""Stated limits. Each lies above real use, and input past one is refused before any long work."""

MAX_FACTORS = 2048
MAX_DEPTH = 10_000  # also the longest supplied list
MAX_GROUPS = 500
MAX_LABELS = 10_000  # the groups, and each different line-up of a mixed band
MAX_LINE_BYTES = 1_000_000
MAX_ROUNDS = 10_000
MAX_SEEDS = 1000
MAX_THREADS = 1024
MAX_JSON_ARRAY_BYTES = 500_000_000
MAX_RECOMMENDERS = 100  # in one list file
MAX_SEGMENTS = 200  # of one breakdown
MAX_VALUES = 100_000  # of a column of the lists to break down by
LEAST_IN_SEGMENT = 20  # listeners; fewer could be told apart
MAX_SCENARIOS = 200
MAX_COMBINATIONS = 1_000_000  # of the labels that a service's goals tell apart
MAX_GOALS = 50
MAX_KINDS = 1024  # of items that the goals tell apart
LEAST_LISTENERS = 50  # of a segment with a bound of its own; with fewer, even the noise is unknown
MAX_OFFSETS = 100_000_000  # rows of a policy's table
