"""The gradient of Laplace's approximation, from one conditional mode and one further solve.

With f the log density of the data and of v, the approximation is f(v̂) − log|F|. The mode v̂ moves
with the scales and with any coefficients that are held. That changes nothing in f, but it changes
the rows' information W, and so F. With Sᵢ the covariance of row i's η, that part is

    t = −½·∇ Σᵢ tr(Wᵢ·Sᵢ),    λ = (−∇²f)⁻¹·Λᵀt,

and to first order the approximation is f + λ·∇f + t·x − log|F|, with v and W held (Kristensen and
others 2016). In a term's scales that takes no pass over the rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import Cholesky
from bayes_linear.inference.mixed.conditional import ConditionalMode, GivenScales
from bayes_linear.inference.mixed.system import jacobian_of
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.terms.precision import Precision

_STEP = 1e-5  # of a difference in η or in a coefficient, in units of its own sd or of 1


class Tangent:
    """About a `mode`, with `factor` from the information there.

    The last `kept` of v are not integrated out, and the last `held` were not maximised over.
    """

    def __init__(
        self, given: GivenScales, mode: ConditionalMode, factor: Cholesky, kept: int, held: int
    ) -> None:
        self._given, self._mode, self._factor, self._kept = given, mode, factor, kept
        system, self._jacobian = given.system, jacobian_of(given.problem)
        self._at = at = system.at(self._jacobian, mode.x, given.scales)
        self._S: Any = sum(map(self._jacobian.covariance, factor.probes(without=kept)))
        self._slope = self._jacobian.pullback(at.score())
        self._slope[system.m :] += system.prior(mode.x)[1]

        sd = np.sqrt(np.einsum("aan->an", self._S)).clip(1e-100, 1)
        in_eta = [
            (self._trace(at.moved(-h, k)) - self._trace(at.moved(h, k))) / (4 * h)
            for k, h in enumerate(_STEP * np.maximum(sd, 1e-3))
        ]
        t = self._jacobian.pullback(np.reshape(in_eta, at.eta.shape))
        t[system.m :] += 0 if kept else self._of_priors()
        self._lambda = self._solve(system.scaled(given.precisions, t, transposed=True), held)
        self._shift = given.x(self._lambda)
        self._x_bar = self._slope + t + self._bend(self._shift)

    def __call__(self, other: GivenScales, gamma: Array | None) -> float:
        """At other scales and held coefficients, up to a constant."""
        system, v = other.system, self._mode.v.copy()
        v[system.m :] = v[system.m :] if gamma is None else gamma
        total = self._x_bar @ (other.x(v) - self._mode.x) + self._slope @ other.x(self._lambda)
        for k in system.terms:
            u, prior = system.by_level(v, k), other.precisions[k]
            total += prior.log_density(u) + np.vdot(
                system.by_level(self._lambda, k), prior.gradient(u)
            )
        same = all(map(_same, other.precisions, self._given.precisions))
        total -= (self._factor if same else self._factor.at(other.precisions)).log_det(self._kept)
        if other.scales != self._given.scales:
            total += self._of_rows(replace(self._at, scales=other.scales)) - self._of_rows(self._at)
        return float(total)

    def _of_rows(self, at: Evaluation) -> Any:
        each = at.rows.weights * at.log_likelihood() - self._trace(at) / 2
        return each.sum() + self._jacobian.pullback(at.score()) @ self._shift

    def _trace(self, at: Evaluation) -> Array:
        return np.einsum("abn,abn->n", at.curvature().reshape(self._S.shape), self._S)

    def _of_priors(self) -> Array:
        """t's part from the curvature of the coefficients' priors."""
        system = self._given.system
        priors, L, theta = system.problem.priors, system.near.L, system.theta(self._mode.x)
        variance = (system.covariance_root(self._factor) ** 2).sum(axis=1)
        h = 100 * _STEP * np.sqrt(variance)
        return (
            variance
            * (priors.ridge_weight(theta - h) - priors.ridge_weight(theta + h))
            / (4 * h)
            @ L
        )

    def _bend(self, x: Array) -> Array:
        """∇²f·x, without the effects' prior, by differences: a family's weights may be rough."""
        system, change = self._given.system, self._jacobian.times(x).reshape(self._at.eta.shape)
        h = _STEP / (np.abs(change).max() or 1.0)
        up, down = (replace(self._at, eta=self._at.eta + a * change).score() for a in (h, -h))
        found = self._jacobian.pullback(up - down)
        found[system.m :] += np.subtract(*(system.prior(self._mode.x + a * x)[1] for a in (h, -h)))
        return found / (2 * h)

    def _solve(self, side: Array, held: int) -> Array:
        """By conjugate gradients, whitened by the factor. Under a canonical link one step does."""
        given, system, factor = self._given, self._given.system, self._factor
        free = np.arange(system.size) < system.size - held

        def curvature(white: Array) -> Array:
            v = factor.backward(white * free)
            found = -system.scaled(given.precisions, self._bend(given.x(v)), transposed=True)
            for k in system.terms:
                system.by_level(found, k)[...] -= given.precisions[k].gradient(
                    system.by_level(v, k)
                )
            return factor.forward(found) * free

        operator = LinearOperator((system.size,) * 2, curvature, dtype=float)
        white = cg(operator, factor.forward(side) * free, rtol=1e-7, atol=1e-8, maxiter=100)[0]
        return factor.backward(white)


def _same(a: Precision, b: Precision) -> bool:
    return all(map(np.array_equal, vars(a).values(), vars(b).values()))
