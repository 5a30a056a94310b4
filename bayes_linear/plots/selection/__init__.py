"""Which parameters and rows of a fit a plot shows, and under what names."""
