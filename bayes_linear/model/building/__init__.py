"""From a design, its rows and the arguments of a constructor to a `Problem`."""
