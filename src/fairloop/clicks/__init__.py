"""What a log's clicks say: the attention that each place gets, and the clicks that other lists would get."""
