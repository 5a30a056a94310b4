"""A model as plain numbers: a family, its terms and their priors, and summaries of the rows."""
