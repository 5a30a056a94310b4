"""The blocks that the linear predictor is a sum of, each with its prior."""
