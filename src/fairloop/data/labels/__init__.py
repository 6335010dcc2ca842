"""From label files to each item's artist and group."""
