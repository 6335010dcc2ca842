"""Ways to mitigate an imbalance: training strategies, re-rankers and their saved policies."""
