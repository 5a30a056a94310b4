"""What a fit says of its predictors: coefficients, averages and contrasts."""
