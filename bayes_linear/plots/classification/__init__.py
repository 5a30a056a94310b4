"""Plots for two classes, which take a table or scores and need no fit."""
