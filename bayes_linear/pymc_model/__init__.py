"""The model as PyMC states it, and what PyMC can do with it: NUTS and `find_MAP`."""
