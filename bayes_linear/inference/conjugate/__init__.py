"""Normal priors with Gaussian noise, for which the posterior is known exactly."""
