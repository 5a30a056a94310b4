"""From a formula and typed columns to checked blocks of numbers.

`prepare` is the way in. It gives a `Design`, which holds all that the training rows fixed, and
those `Rows` as numbers. `new_rows` and `scenarios` put other rows through the same design.
"""
