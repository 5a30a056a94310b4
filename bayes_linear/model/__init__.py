"""What is believed, with no algorithm: a family, its terms and their priors make a `Problem`."""
