"""What groups, smooths and series read of a table.

Each is a *latent term*: it adds Z·b to the linear predictor, where b are Gaussian effects whose
size is learnt. This folder makes Z. The prior of b is in `bayes_linear.model`.
"""
