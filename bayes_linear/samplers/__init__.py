"""Three ways to draw from the same posterior, each `sample(problem, settings) -> Draws`."""
