"""Plots that hold the model against its data."""
