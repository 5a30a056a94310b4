"""`fit.check()`: the mode and the draws, held against answers that were reached another way.

`crosscheck.py` says how the parts make one argument. Each other file says what it compares, the
tolerance, and the faults that it would catch.
"""
