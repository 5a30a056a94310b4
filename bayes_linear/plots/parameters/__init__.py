"""Plots of the draws themselves: coefficients, group effects, priors and chains."""
