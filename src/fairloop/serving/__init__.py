"""Saved policies: the file, a service that applies one, and the same as SQL or as a table of offsets."""
