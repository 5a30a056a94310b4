"""The only code that builds PyMC models."""
