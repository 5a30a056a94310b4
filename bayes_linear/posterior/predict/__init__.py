"""Predictions and simulations, row by row."""
