"""Changes of variables in which the textbook model's posterior is nearly standard normal."""
