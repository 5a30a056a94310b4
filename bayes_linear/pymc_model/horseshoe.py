"""Parameterisations for the horseshoe, whose funnels no whitening can straighten."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import linalg

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import Approximation
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.problem import Problem
from bayes_linear.model.summaries.qr import triangle
from bayes_linear.model.terms.horseshoe import HorseshoeTerm
from bayes_linear.pymc_model.parameterisation import Parameterisation

_NUMBERS = ("global_scale", "slab", "column_sd")


class _Horseshoe(Parameterisation):
    """The horseshoe's scales, as logarithms, and the other coefficients, such as an intercept."""

    tune = 1000

    def __init__(self, problem: Problem, at: Approximation) -> None:
        super().__init__(problem, at)
        term, own = problem.joint, self.own
        assert isinstance(term, HorseshoeTerm)
        self._term = term
        self.free |= {"z_others": (len(own),), "log_local": (problem.d - len(own),)}
        self.free |= {"log_tau": (), "log_c2": ()}
        self.data |= {name: getattr(term, name) for name in _NUMBERS}
        root = np.zeros((problem.d, len(own)))
        root[own] = triangle(at.L[own].T).T
        self.data |= {"others": at.theta[own], "others_root": root[own]}
        self.confine(at.theta, root)

    def joint_scales(self, points: Array) -> dict[str, Array]:
        v = self.variables(points)
        logs = {"local": v.log_local, "tau": v.log_tau[:, 0], "c2": v.log_c2[:, 0]}
        return {name: np.exp(values) for name, values in logs.items()}

    def others(self, v: Any, xp: Any) -> Any:
        z = self.allowed(v.z_others, v, xp)[0]
        return v.others + (v.others_root * z[..., None, :]).sum(axis=-1)

    def prior_sd(self, v: Any, xp: Any) -> Any:
        scales = (xp.exp(v.log_local), xp.exp(v.log_tau), xp.exp(v.log_c2))
        term = replace(self._term, **{name: getattr(v, name) for name in _NUMBERS})
        return term.sd(*scales, self.scales(v, xp))

    def log_hyperprior(self, v: Any, xp: Any) -> Any:
        # The logarithm of a half-Cauchy has density 1/(π·cosh); c² is InvGamma(2, 2).
        cauchy = xp.log(xp.cosh(v.log_local)).sum() + xp.log(xp.cosh(v.log_tau))
        slab = 2 * v.log_c2 + 2 * xp.exp(-v.log_c2)
        jacobian = self.allowed(v.z_others, v, xp)[1]
        return self.log_prior(self.others(v, xp), v) + jacobian - cauchy - slab


class HorseshoeCollapsed(_Horseshoe):
    """Gaussian noise: the slopes are integrated out, and drawn afterwards given the scales.

    With prior variances D, the reduced residual r is N(0, K), where K = σ²I + A·D·Aᵀ.
    """

    tune = 500
    target_accept = 0.9

    def __init__(self, problem: Problem, at: Approximation) -> None:
        super().__init__(problem, at)
        (A, b), first = reduced_rows(problem), int(problem.coefficients.has_intercept)
        self.data |= {"A": A[:, first:], "ones": A[:, :first].sum(axis=1), "b": b}
        self.data["spare"] = problem.n - len(b)

    def log_density(self, v: Any, xp: Any) -> Any:
        from pytensor.gradient import disconnected_grad as fixed

        sigma, sd = self.scale("sigma", v, xp), self.prior_sd(v, xp)
        r = v.b - v.ones * self.others(v, xp).sum()
        scaled, identity = v.A * sd, xp.eye(v.b.shape[0])
        root = xp.linalg.cholesky(scaled @ scaled.T + sigma**2 * identity)
        W = xp.linalg.solve_triangular(root, identity, lower=True)
        white = W @ r
        alpha = white @ W
        value = -xp.log(xp.diagonal(root)).sum() - white @ white / 2
        # Differentiating through the Cholesky factor costs several times as much as the known
        # gradient, ½·tr((ααᵀ − K⁻¹)·dK) − α·dr, which `tangent` supplies.
        by_column = (alpha @ v.A) ** 2 - ((W @ v.A) ** 2).sum(axis=0)
        by_noise = alpha @ alpha - (W**2).sum()
        tangent = (sd**2 @ fixed(by_column) + sigma**2 * fixed(by_noise)) / 2 - r @ fixed(alpha)
        marginal = fixed(value - tangent) + tangent - v.spare * xp.log(sigma)
        return marginal + self.log_hyperprior(v, xp)

    def theta(self, v: SimpleNamespace, xp: Any) -> Any:
        """Perturb prior draws by the data (Bhattacharya, Chakraborty and Mallick 2016)."""
        intercept, sds = self.others(v, np), self.prior_sd(v, np)
        sigmas = np.broadcast_to(self.scale("sigma", v, np), (len(sds), 1))[:, 0]
        slopes = np.empty_like(sds)
        for k, (sd, sigma) in enumerate(zip(sds, sigmas, strict=True)):
            scaled, u = v.A * sd, v.rng.standard_normal(len(sd))
            noise = sigma * v.rng.standard_normal(len(v.b))
            missed = v.b - v.ones * intercept[k].sum() - scaled @ u - noise
            K = linalg.cho_factor(scaled @ scaled.T + sigma**2 * np.eye(len(v.b)))
            slopes[k] = sd * (u + linalg.cho_solve(K, missed) @ scaled)
        return np.hstack([intercept, slopes])


class HorseshoeRows(_Horseshoe):
    """Any family. Each slope is standardised as if the data about it were Gaussian.

    That is the non-centred form for a slope the data say little about, and the centred form for
    one they pin down; each of those alone has a funnel in the other case.
    """

    target_accept = 0.95
    adaptation = "low_rank"

    def __init__(self, problem: Problem, at: Approximation) -> None:
        super().__init__(problem, at)
        span = self._term.span
        self.free["z"] = self.free["log_local"]
        self.data["order"] = np.argsort(np.r_[np.array(self.own, int), span])
        total = at.sd**-2
        self.data["information"] = np.maximum(total - at.precision, 0)[span]
        self.data["score_at_zero"] = (total * at.theta)[span]
        self.hold_rows(np.zeros(problem.d), np.eye(problem.d))

    def theta(self, v: Any, xp: Any) -> Any:
        both = xp.concatenate([self.others(v, xp), self._slopes(v, xp)[0]], axis=-1)
        return both[..., v.order.astype("int64")]

    def log_density(self, v: Any, xp: Any) -> Any:
        _, standard, jacobian = self._slopes(v, xp)
        likelihood = (v.w * self.row_terms(self.theta(v, xp), v, xp)).sum()
        return likelihood + (xp.log(jacobian) - standard**2 / 2).sum() + self.log_hyperprior(v, xp)

    def _slopes(self, v: Any, xp: Any) -> tuple[Any, Any, Any]:
        """The slopes, the same over their prior sds, and that ratio's derivative in z."""
        sd = self.prior_sd(v, xp)
        shrink = (1 + v.information * sd**2) ** -0.5
        standard = shrink * (v.z + shrink * sd * v.score_at_zero)
        return sd * standard, standard, shrink
