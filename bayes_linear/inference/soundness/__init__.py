"""Refusing a model that has no answer, and keeping a default from deciding the answer.

`requirements` has the tests that callers run. It calls on `exact_fit`, `separation` and
`default_priors`. `offsets` runs before those, on the rows alone.
"""
