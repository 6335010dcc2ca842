"""From bytes to typed batches of rows, and from tables to bytes."""
