"""Modes and approximations of problems with latent terms."""
