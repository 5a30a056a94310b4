"""One statistical test for every sampler: do its draws match the truth, within their own error?"""

import numpy as np
from arviz_stats.base import array_stats as az

LIMIT = 4.5  # Monte Carlo standard errors; a sound sampler exceeds it once in 150,000 comparisons
PROBABILITIES = (0.01, 0.1, 0.5, 0.9, 0.99)


def draws_of(fit, name):
    posterior = fit.idata["posterior"]
    if name in posterior.indexes.get("scale", ()):
        return posterior["group_scale"].sel(scale=name).values
    return (posterior[name] if name in posterior else posterior["beta"].sel(term=name)).values


def quadrature(log_density, axes):
    """Each axis's marginal probabilities. `log_density` gets open grids, and is per grid cell."""
    heights = log_density(*np.ix_(*axes.values()))
    mass = np.exp(heights - heights.max())
    mass /= mass.sum()
    marginals = {}
    for k, (name, axis) in enumerate(axes.items()):
        marginal = np.moveaxis(mass, k, 0).reshape(len(axis), -1).sum(axis=1)
        assert max(marginal[0], marginal[-1]) < 2e-4, f"the grid for {name} is too narrow"
        marginals[name] = axis, marginal
    return marginals


def errors_against_quadrature(draws, axis, mass):
    """In standard errors: of the mean, and of the share of draws below each of five quantiles."""
    errors = [(draws.mean() - mass @ axis) / az.mcse(draws)]
    cdf = np.cumsum(mass)
    for p in PROBABILITIES:
        k = np.searchsorted(cdf, p)
        below = draws <= (axis[k] + axis[k + 1]) / 2
        error = np.sqrt(cdf[k] * (1 - cdf[k]) / az.ess(draws, method="quantile", prob=p))
        errors.append((below.mean() - cdf[k]) / error)
    return np.abs(errors)


def assert_matches_quadrature(fit, marginals):
    for name, marginal in marginals.items():
        errors = errors_against_quadrature(draws_of(fit, name), *marginal)
        assert errors.max() < LIMIT, (name, errors)


def assert_same_distribution(ours, theirs):
    """Two sets of draws, (chain, draw, parameter), agree in their means and in both tails."""
    for a, b in zip(np.moveaxis(ours, -1, 0), np.moveaxis(theirs, -1, 0), strict=True):
        assert abs(a.mean() - b.mean()) < LIMIT * np.hypot(az.mcse(a), az.mcse(b))
        for p in (0.025, 0.975):
            cut = np.quantile(np.append(a, b), p)
            sizes = np.array([az.ess(x, method="quantile", prob=p) for x in (a, b)])
            error = np.sqrt(p * (1 - p) * (1 / sizes).sum())
            assert abs((a < cut).mean() - (b < cut).mean()) < LIMIT * error
