"""Plots of what the model says of the response."""
