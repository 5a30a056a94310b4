"""Likelihoods. Only a family's own file knows which family it is."""
