"""What a run shows, by stated rules. Start at `results`, which looks figures up."""
