"""The likelihood of some rows with their own effects integrated out, at each of S draws.

In one draw, write the n rows' linear predictor as η₀ + A·e. Here e has p standard normals, which
make the effects of the rows' levels, and η₀ is all the rest. With ℓ the rows' log likelihood and
f(e) = ℓ(η₀ + A·e) − eᵀe/2, the integral is

    (2π)^(−p/2) ∫ exp f(e) de.

It is taken by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994). Newton's method finds the
mode ê of f. With W the rows' information about η, the curvature there is AᵀWA + I = LLᵀ. Then, for
nodes zₖ and weights wₖ that average over a standard normal, the integral is about

    Σ wₖ·exp(f(ê + L⁻ᵀzₖ) + zₖᵀzₖ/2) / |L|.

Under Gaussian noise f is quadratic. One Newton step then finds the mode, and exp f(ê)/|L| is exact.

For one level with an intercept of sd τ, p is 1 and A is a column of τ.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.level_factors import colour
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.properties import is_least_squares
from bayes_linear.posterior.cubature import gauss_hermite, sobol
from bayes_linear.posterior.fitted import FittedModel

# On each axis, by p. A rule of thumb that keeps a grid to about a hundred points. Beyond three
# dimensions Sobol's points serve.
_HERMITE_NODES = {1: 21, 2: 7, 3: 5}

# The mode only centres the nodes, so it need not be found closely, or at all.
_MOST_STEPS = 30
_SMALL_STEP = 0.01  # in prior sds
_LONGEST_STEP = 2  # in an η that acts through a link, where a full Newton step may overshoot

_CELLS_AT_ONCE = 2**21  # of A and the curvature, over the draws that are worked on together: 16 MB


def integrated_log_likelihood(fitted: FittedModel, rows: Block, terms: list[int]) -> Array:
    """The logarithm of the integral over the rows' effects in the latent `terms`: (S,)."""
    at = fitted.at(rows)
    if not terms:
        return rows.weights @ at.log_likelihood()
    eta0 = at.eta
    p = 0
    for k in terms:
        term = fitted.problem.latent[k]
        part = rows.latent[term.part]
        output = of_output(fitted.problem.family, eta0, term.output)
        output -= part.times(fitted.effects[k])
        p += len(np.unique(part.codes)) * term.shape[1]

    size = max(_CELLS_AT_ONCE // (p * (p + eta0[..., 0].size)), 1)
    pieces = []
    for start in range(0, len(fitted.beta), size):
        draws = slice(start, start + size)
        by_term = [_in_standard_normals(fitted, rows, k, draws) for k in terms]
        A = np.concatenate([A for A, _ in by_term], axis=-1)
        drawn_e = np.concatenate([e for _, e in by_term], axis=-1)
        scales = {name: x[draws] if np.ndim(x) else x for name, x in fitted.scales.items()}
        integrand = _Integrand(Evaluation(fitted.problem, rows, eta0[..., draws], scales), A)
        pieces.append(_log_integral(integrand, _mode(integrand, start=drawn_e)))
    return np.concatenate(pieces)


def _in_standard_normals(
    fitted: FittedModel, rows: Block, k: int, draws: slice
) -> tuple[Array, Array]:
    """Term k's columns of A, (S, output, n, q·J), and the e of its effects as drawn, (S, q·J).

    The rows have J of its levels, with q effects each. Those are Λ·u, where u = C·e along the
    levels. C is the identity unless they are a series. So a row with the columns Z at level j has
    the Kronecker product of ZΛ and row j of C as its row of A.
    """
    term, all_psi = fitted.terms[k]
    psi = all_psi[draws]  # the term's scales
    part = term.centred(rows.latent[term.part])
    levels, level_of_row = np.unique(part.codes, return_inverse=True)
    prior = term.precision(psi).of_levels(levels)
    S = len(psi)
    J = len(levels)
    n, q = part.Z.shape

    C = colour(prior, np.tile(np.eye(J), (S, 1, 1, 1)))[:, 0].mT  # (S, J, J)
    Z_Lambda = part.Z @ prior.root  # (S, n, q)
    A = np.zeros((S, len(fitted.problem.family.outputs), n, q * J))
    A[:, term.output] = (Z_Lambda[..., None] * C[:, level_of_row, None]).reshape(S, n, q * J)

    effects = fitted.effects[k][levels][..., draws].transpose(2, 0, 1)  # (S, J, q)
    u = term.standardised(psi, effects)
    return A, prior.innovations(u.mT).reshape(S, q * J)


@dataclass(frozen=True, eq=False)
class _Integrand:
    """f for S draws at once. `base` has the rows at η₀, A is (S, output, n, p), and e is (S, p)."""

    base: Evaluation
    A: Array

    @property
    def stacked_A(self) -> Array:
        """With the outputs one under another: (S, output·n, p)."""
        return self.A.reshape(len(self.A), -1, self.A.shape[-1])

    def rows_at(self, e: Array) -> Evaluation:
        shift = np.matvec(self.stacked_A, e).T.reshape(self.base.eta.shape)
        return replace(self.base, eta=self.base.eta + shift)

    def f(self, e: Array) -> Array:
        return self.base.rows.weights @ self.rows_at(e).log_likelihood() - np.vecdot(e, e) / 2

    def gradient(self, e: Array, score: Array) -> Array:
        """Aᵀ·score − e, where the rows' score is dℓ/dη."""
        return np.vecmat(score.reshape(-1, len(e)).T, self.stacked_A) - e

    def curvature(self, W: Array) -> Array:
        """AᵀWA + I, (S, p, p). W has a matrix over the outputs for each row and draw."""
        S, outputs, n, p = self.A.shape
        WA = np.einsum("abns,sbnp->sanp", W.reshape(outputs, outputs, n, S), self.A)
        return self.stacked_A.mT @ WA.reshape(S, outputs * n, p) + np.eye(p)


def _mode(integrand: _Integrand, start: Array) -> Array:
    """ê, by Newton's method with a limit on the step."""
    problem = integrand.base.problem
    n = len(integrand.base.rows)
    # A first output that is the mean itself has no link, and its units are the response's.
    linked_A = integrand.stacked_A[:, n:] if problem.family.mean_is_eta else integrand.stacked_A
    e = start
    for _ in range(1 if is_least_squares(problem) else _MOST_STEPS):
        score, W = integrand.rows_at(e).derivatives()
        gradient = integrand.gradient(e, score)
        step = np.linalg.solve(integrand.curvature(W), gradient[..., None])[..., 0]
        step_in_eta = np.abs(np.matvec(linked_A, step)).max(axis=1, keepdims=True, initial=0)
        e = e + step / np.maximum(step_in_eta / _LONGEST_STEP, 1)
        if np.abs(step).max() < _SMALL_STEP:
            break
    return e


def _log_integral(integrand: _Integrand, mode: Array) -> Array:
    L = np.linalg.cholesky(integrand.curvature(integrand.rows_at(mode).information()))
    log_det_L = np.log(np.diagonal(L, axis1=1, axis2=2)).sum(axis=1)
    if is_least_squares(integrand.base.problem):
        return integrand.f(mode) - log_det_L
    p = mode.shape[1]
    nodes, weights = gauss_hermite((_HERMITE_NODES[p],) * p) if p in _HERMITE_NODES else sobol(p)
    inverse_LT = np.linalg.inv(L).mT
    exponents = [integrand.f(mode + inverse_LT @ z) + z @ z / 2 for z in nodes]
    return special.logsumexp(exponents, axis=0, b=weights[:, None]) - log_det_L
