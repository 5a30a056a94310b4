"""Ways to draw from the same posterior. Each module is a `choose.Sampler`."""
