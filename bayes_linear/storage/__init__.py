"""Saved fits, and writing files safely."""
