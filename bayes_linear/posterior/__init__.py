"""What is computed from a problem and its draws.

Everything starts from a `FittedModel`, in `fitted.py`. Each of the folders rests on those before
it: `diagnose`, then `predict`, then `effects` and `validate`.
"""
