"""Missing predictors, by data augmentation (Tanner and Wong 1987).

The model is p(y | x, β)·p(missing x | the other predictors), and values are missing at random. Two
steps take turns, in each chain on a table of its own:

1. Each gap gets a new value, in proportion to its column's regression on the other predictors times
   its row's likelihood under the user's own model (Bartlett, Seaman, White and Carpenter 2015). So
   the values agree with any product, transform, smooth, group or survival time in that model.
2. β and all else take a few moves of Hamiltonian Monte Carlo on the completed table.

So the draws are one Markov chain, and its ordinary diagnostics are right.

    regressions.py   each column's regression on the others
    table.py         one chain's completed table, and the first step
    run.py           the second step, the tuning, and keeping the draws
"""
