"""From settings and data to a `Plan`, with everything checked before any long work."""
