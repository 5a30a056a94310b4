"""The gradient of Laplace's approximation, by the adjoint method (Kristensen and others 2016).

It costs one conditional mode and one further solve, however many scales there are.

The vector v has the standardised effects u ~ N(0, K⁻¹) and then the coefficients γ, and x = Λ·v
has the effects in their own units. f is the log density of the data and of v. With v̂ its mode, and
L the Cholesky factor of its curvature there, the approximation is

    f(v̂) − log|L|.

When the scales change, or any coefficients that are held, v̂ moves. To first order that changes
nothing in f, which is level there. But it changes each row's weight Wᵢ, and so L. With Sᵢ the
covariance of row i's linear predictor ηᵢ, the gradient of −log|L| in x is

    t = −½·∇ Σᵢ tr(Wᵢ·Sᵢ).

The mode moves by (−∇²f)⁻¹ times the change in ∇f. So with the adjoint λ = (−∇²f)⁻¹·Λᵀt, the
approximation changes to first order as

    f + λ·∇f + t·x − log|L|

does while v and W are held. That is `Tangent`. It is cheap to evaluate, so its caller can take
differences of it, and no term needs derivatives in its own scales. In those scales it reads no row.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import Cholesky
from bayes_linear.inference.mixed.conditional_mode import ConditionalMode, GivenScales
from bayes_linear.inference.mixed.system import jacobian_of
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.terms.precision import Precision

# The step of a central difference in η, in units of its sd. It is about the cube root of the
# precision of a float, where rounding and truncation balance.
_STEP = 1e-5
_SD_RANGE = 1e-3, 1.0  # of those units: a family bends over about 1, and less meets rounding
_PRIOR_STEP = 1e-3  # sds of a coefficient. It is longer, since a prior's weight may be a difference
# For conjugate gradients. λ gives only a correction, so these digits are ample.
_CG_RELATIVE = 1e-7
_CG_ABSOLUTE = 1e-8
_CG_STEPS = 100


class Tangent:
    """A function of the scales that has the same gradient as Laplace's approximation at `given`.

    `mode` is v̂ there, and `factor` is L. The last `not_integrated` entries of v are left out of
    the determinant, and the last `held` were not maximised over.
    """

    def __init__(
        self,
        given: GivenScales,
        mode: ConditionalMode,
        factor: Cholesky,
        not_integrated: int,
        held: int,
    ) -> None:
        system = given.system
        self._given = given
        self._mode = mode
        self._factor = factor
        self._not_integrated = not_integrated
        self._jacobian = jacobian_of(given.problem)
        self._at = system.at(self._jacobian, mode.x, given.scales)
        probes = factor.probes(without=not_integrated)
        self._S: Any = sum(self._jacobian.covariance(columns) for columns in probes)

        # g is the gradient in x of the likelihood and of γ's prior, so that ∇f = Λᵀg − K·u.
        self._g = self._jacobian.pullback(self._at.score())
        self._g[system.m :] += system.prior(mode.x).gradient

        t = self._t_of_rows()
        if not not_integrated:
            t[system.m :] += self._t_of_priors()
        self._lambda = self._solve(system.scaled(given.precisions, t, transposed=True), held)
        self._lambda_in_x = given.x(self._lambda)
        # The gradient in x of f + λ·∇f + t·x, with Λλ held.
        self._gradient_in_x = self._g + t + self._hessian_times(self._lambda_in_x)

    def __call__(self, other: GivenScales, gamma: Array | None) -> float:
        """f + λ·∇f + t·x − log|L| at other scales and any held γ, up to a constant."""
        system = other.system
        v = self._mode.v.copy()
        if gamma is not None:
            v[system.m :] = gamma
        # Through Λ and γ, which move both x and Λλ.
        through_x = self._gradient_in_x @ (other.x(v) - self._mode.x)
        total = through_x + self._g @ other.x(self._lambda)
        # Through K.
        for k in system.terms:
            u = system.by_level(v, k)
            prior = other.precisions[k]
            adjoint_part = np.vdot(system.by_level(self._lambda, k), prior.gradient(u))
            total += prior.log_density(u) + adjoint_part
        # Through Λ and K in the determinant.
        factor = self._factor
        if not all(map(_equal, other.precisions, self._given.precisions)):
            factor = factor.with_precisions(other.precisions)
        total -= factor.log_det(self._not_integrated)
        # Through the family's parameters.
        if other.scales != self._given.scales:
            total += self._of_rows(replace(self._at, scales=other.scales)) - self._of_rows(self._at)
        return float(total)

    def _of_rows(self, at: Evaluation) -> Any:
        """All that the family's parameters change: in f, in −log|L| to first order, and in λ·∇f."""
        by_row = at.rows.weights * at.log_likelihood() - self._traces(at) / 2
        return by_row.sum() + self._jacobian.pullback(at.score()) @ self._lambda_in_x

    def _traces(self, at: Evaluation) -> Array:
        """tr(Wᵢ·Sᵢ) for each row, (n,). W and S are (output, output, n)."""
        W = at.curvature().reshape(self._S.shape)
        return np.einsum("abn,abn->n", W, self._S)

    def _t_of_rows(self) -> Array:
        """t, (size,), by a central difference in each output of η."""
        sd = np.sqrt(np.einsum("aan->an", self._S))
        in_eta = []
        for output, h in enumerate(_STEP * sd.clip(*_SD_RANGE)):
            below = self._traces(self._at.moved(-h, output))
            above = self._traces(self._at.moved(h, output))
            in_eta.append((below - above) / (4 * h))
        return self._jacobian.pullback(np.reshape(in_eta, self._at.eta.shape))

    def _t_of_priors(self) -> Array:
        """What γ's part of t gains, (d,), because a prior that is not normal has a weight too."""
        system = self._given.system
        weight = system.problem.priors.ridge_weight
        theta = system.theta(self._mode.x)
        variance = (system.covariance_root(self._factor) ** 2).sum(axis=1)
        h = _PRIOR_STEP * np.sqrt(variance)
        in_theta = variance * (weight(theta - h) - weight(theta + h)) / (4 * h)
        return in_theta @ system.fixed_fit.L

    def _hessian_times(self, direction: Array) -> Array:
        """The derivative of g along a direction in x.

        It is a difference of scores, because a family's weights need not be its true curvature.
        """
        system = self._given.system
        at = self._at
        in_eta = self._jacobian.times(direction).reshape(at.eta.shape)
        h = _STEP / (np.abs(in_eta).max() or 1.0)
        score_above = replace(at, eta=at.eta + h * in_eta).score()
        score_below = replace(at, eta=at.eta - h * in_eta).score()
        prior_above = system.prior(self._mode.x + h * direction).gradient
        prior_below = system.prior(self._mode.x - h * direction).gradient
        difference = self._jacobian.pullback(score_above - score_below)
        difference[system.m :] += prior_above - prior_below
        return difference / (2 * h)

    def _solve(self, right_side: Array, held: int) -> Array:
        """(−∇²f)⁻¹·right_side, over all of v but the last `held`, by conjugate gradients.

        They work on L⁻¹(−∇²f)L⁻ᵀ. Under a canonical link that is the identity, and one step does.
        """
        given = self._given
        system = given.system
        factor = self._factor
        moves = np.arange(system.size) < system.size - held

        def whitened_curvature(white: Array) -> Array:
            v = factor.backward(np.where(moves, white, 0))
            in_x = self._hessian_times(given.x(v))
            product = -system.scaled(given.precisions, in_x, transposed=True)
            for k in system.terms:
                minus_Ku = given.precisions[k].gradient(system.by_level(v, k))
                system.by_level(product, k)[...] -= minus_Ku
            return np.where(moves, factor.forward(product), 0)

        matrix = LinearOperator((system.size, system.size), whitened_curvature, dtype=float)
        white_side = np.where(moves, factor.forward(right_side), 0)
        white, _ = cg(matrix, white_side, rtol=_CG_RELATIVE, atol=_CG_ABSOLUTE, maxiter=_CG_STEPS)
        return factor.backward(white)


def _equal(a: Precision, b: Precision) -> bool:
    return all(map(np.array_equal, vars(a).values(), vars(b).values()))
