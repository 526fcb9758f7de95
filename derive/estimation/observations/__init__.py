"""Models that state their data, as `X = 6` or `n = 20; xbar = 3.2` does."""
