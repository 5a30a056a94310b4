"""The priors of a group, a smooth or a series in the textbook model, in their non-centred form.

A term has J levels of q effects each. The effects are z·rootᵀ, (J, q), where

    root = diag(τ)·L,    τ ~ its prior,    L·Lᵀ ~ LKJ,

and z is standard normal: independent, or for a series a Markov chain over the levels.
"""

import itertools
from typing import Any

import bayes_linear.pymc_model.startup  # noqa: F401  (before PyMC)

# isort: split
import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linear.model.priors import ScalePrior
from bayes_linear.model.terms.latent import LatentTerm


def scale(name: str, given: float | ScalePrior) -> Any:
    """A positive quantity, such as σ or a τ: a variable with its prior, or data if it is known."""
    if isinstance(given, ScalePrior):
        numbers = {key: pm.Data(f"{name}_{key}", x) for key, x in given.parameters.items()}
        return given.pymc_class()(name, **numbers)
    return pm.Data(f"known_{name}", float(given))


def covariance_root(name: str, term: LatentTerm) -> Any:
    """(q, q), of the effects where the columns are zero. The priors are on those at the centre."""
    taus = [scale(f"{name}_tau_{j}", given) for j, given in enumerate(term.sds)]
    tau = pt.stack(taus)
    if len(taus) < len(term.columns):  # the further columns share the last τ
        tau = pt.concatenate([tau, tau[-1].repeat(len(term.columns) - len(taus))])

    L = pt.eye(len(term.columns))
    for span in term.spans:
        if len(span) > 1:
            block = slice(span.start, span.stop)
            factor = pm.LKJCorr(  # which is the Cholesky factor of the correlation matrix
                f"{name}_cholesky_{span.start}",
                n=len(span),
                eta=term.lkj(span),
                default_transform=PartialCorrelations(len(span)),
            )
            L = L[block, block].set(factor)

    root = tau[:, None] * L
    if term.centre.any():
        centre = pm.Data(f"{name}_centre", np.array(term.centre))
        root = root[term.columns.index("Intercept")].inc(-centre @ root)
    return root


def standardised_effects(name: str, term: LatentTerm) -> tuple[Any, tuple[Any, ...]]:
    """z, (J, q); and the ρ, a and s for which each level's is N(a·the one before, s)."""
    if not term.linked:
        return pm.Normal(f"{name}_z", dims=(f"{name}_level", f"{name}_term")), (1.0, 0.0, 1.0)
    if term.persistent:
        rho = pm.Uniform(f"{name}_rho", term.least_rho, 1, default_transform=FisherZ(term))
    else:
        rho = pt.ones(())
    a, s = term.pymc_transition(rho, pt)
    z = pm.CustomDist(
        f"{name}_z",
        a,
        s,
        logp=_chain_log_density,
        random=_draw_chain,
        support_point=lambda rv, size, a, s: rv.zeros_like(),
        signature="(j),(j)->(j)",
        dims=f"{name}_level",
    )
    return z[:, None], (rho, a, s)


def _chain_log_density(z: Any, a: Any, s: Any) -> Any:
    before = pt.concatenate([z[:1], z[:-1]])  # the first level's a is 0
    return pm.logp(pm.Normal.dist(a * before, s), z).sum()


def _draw_chain(a: Any, s: Any, rng: np.random.Generator, size: Any) -> Any:
    z = s * rng.standard_normal((*(size or a.shape[:-1]), a.shape[-1]))
    for j in range(1, z.shape[-1]):
        z[..., j] += a[..., j] * z[..., j - 1]
    return z


# Samplers see a correlation c as atanh(c), as ours do. Whitening then needs no other coordinates.


def _log_sech(x: Any) -> Any:
    """½·log(1 − tanh²x), without overflow."""
    return x + np.log(2) - pt.softplus(2 * x)


class FisherZ(pm.distributions.transforms.Transform):
    """ρ, stretched from its range to (−1, 1), as its inverse hyperbolic tangent."""

    name = "fisher"

    def __init__(self, term: LatentTerm) -> None:
        self._middle = (1 + term.least_rho) / 2
        self._half_width = (1 - term.least_rho) / 2

    def forward(self, rho: Any, *inputs: Any) -> Any:
        return pt.arctanh((rho - self._middle) / self._half_width)

    def backward(self, x: Any, *inputs: Any) -> Any:
        return self._middle + self._half_width * pt.tanh(x)

    def log_jac_det(self, x: Any, *inputs: Any) -> Any:
        return np.log(self._half_width) + 2 * _log_sech(x)


class PartialCorrelations(pm.distributions.transforms.Transform):
    """A correlation matrix's Cholesky factor L, by its canonical partial correlations c = tanh x.

    As in Lewandowski, Kurowicka and Joe (2009), for a < b

        L[b, a] = c[a, b]·Π √(1 − c[k, b]²) over k < a,

    and each row has length 1. x is in the order (0, 1), (0, 2), ..., (1, 2), ... of (a, b).
    """

    name = "partial"

    def __init__(self, size: int) -> None:
        self._size = size
        self._a, self._b = np.transpose(list(itertools.combinations(range(size), 2)))

    def forward(self, L: Any, *inputs: Any) -> Any:
        # What is left of each row's squared length, from each column on.
        left = pt.cumsum(L[..., ::-1] ** 2, axis=-1)[..., ::-1]
        return pt.arctanh(L[..., self._b, self._a] / pt.sqrt(left[..., self._b, self._a]))

    def backward(self, x: Any, *inputs: Any) -> Any:
        c = self._below_diagonal(pt.tanh(x)) + np.eye(self._size)
        return c * pt.exp(self._log_shrinkage(x))

    def log_jac_det(self, x: Any, *inputs: Any) -> Any:
        """Of x to the entries of L below its diagonal, which is a triangular map."""
        shrinkage = self._log_shrinkage(x)[..., self._b, self._a]
        return (2 * _log_sech(x) + shrinkage).sum(axis=-1)

    def _log_shrinkage(self, x: Any) -> Any:
        """The logarithm of the product above, at [b, a]."""
        terms = self._below_diagonal(_log_sech(x))
        return pt.cumsum(terms, axis=-1) - terms

    def _below_diagonal(self, values: Any) -> Any:
        zeros = pt.zeros((*tuple(values.shape)[:-1], self._size, self._size))
        return zeros[..., self._b, self._a].set(values)
