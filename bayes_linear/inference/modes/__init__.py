"""Answers by linear algebra and classical solvers. Nothing here imports PyMC."""
