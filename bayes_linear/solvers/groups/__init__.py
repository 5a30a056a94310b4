"""Modes and approximations where there are group-level terms."""
