"""Matplotlib in the package's style: figures, panels, axes, labels and common marks."""
