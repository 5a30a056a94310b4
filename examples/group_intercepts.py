"""Extend the plain PyMC model with an intercept for each group, and sample it with PyMC."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import bayes_linear as bl

GROUPS, ROWS = 12, 360

rng = np.random.default_rng(1)
true_effect = rng.normal(0, 1.5, GROUPS)
true_effect -= true_effect.mean()
group, x = rng.integers(GROUPS, size=ROWS), rng.normal(size=ROWS)
rows = pd.DataFrame({"x": x, "y": 1 + 2 * x + true_effect[group] + rng.normal(size=ROWS)})

plain = bl.linear("y ~ x", rows).to_pymc()
with plain:
    plain.add_coord("group", range(GROUPS))
    spread = pm.HalfNormal("spread", 3)
    # Effects that sum to zero do not compete with the intercept, so the chains mix well.
    effect = pm.ZeroSumNormal("effect", spread, dims="group")

# The plain model adds the data "offset" to its linear predictor; the effects take its place.
with pm.do(plain, {"offset": effect[group]}):
    idata = pm.sample(chains=4, random_seed=1, quiet=True)

summary = az.summary(idata, var_names=["beta", "sigma", "spread", "effect"], round_to="none")
truth = {"beta[Intercept]": 1, "beta[x]": 2, "sigma": 1, "spread": 1.5}
truth |= {f"effect[{g}]": value for g, value in enumerate(true_effect)}
print(
    summary[["mean", "sd", "ess_bulk", "r_hat"]].assign(truth=pd.Series(truth)).round(3).to_string()
)
print("divergences:", int(idata["sample_stats"]["diverging"].sum()))
