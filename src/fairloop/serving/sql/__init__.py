"""A policy as a query in DuckDB's dialect, for those who re-rank in a warehouse."""
