"""The machine: files, memory, threads and random streams."""
