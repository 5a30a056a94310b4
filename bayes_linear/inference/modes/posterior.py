"""The exact posterior under Gaussian noise, normal or flat priors on θ, and any prior on σ."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, special

from bayes_linear.arrays import Array
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.priors import ScalePrior
from bayes_linear.model.problem import Problem, cached_per_problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares
from bayes_linear.model.summaries.qr import inverse, triangle

_NODES = 2048


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A basis in which the coefficients are independent given σ: θ = base + B·c.

    The data say tₖ ~ N(sₖcₖ, σ²), and leave a sum of squares `rest` that no θ can explain. The
    prior says cₖ ~ N(0, 1) where `proper` is 1, and nothing where it is 0. The methods serve
    arrays and tensors alike, with σ a scalar or of shape (..., 1).
    """

    base: Any
    B: Any
    s: Any
    t: Any
    proper: Any
    rest: Any
    n: Any

    @staticmethod
    def of(problem: Problem, precision: Array) -> Spectrum:
        """For normal priors of the given precisions, flat where they are 0."""
        A, b = reduced_rows(problem)
        flat, location = precision == 0, problem.priors.location
        k, d = int(flat.sum()), len(precision)
        tau = precision[~flat] ** -0.5
        R = triangle(np.column_stack([A[:, flat], A[:, ~flat] * tau, b - A @ location]))
        U, s, Vt = linalg.svd(R[k:, k:d])
        t = U.T @ R[k:, d]

        B, solve_flat = np.zeros((d, d)), inverse(R[:k, :k])
        B[flat, :k] = solve_flat
        B[flat, k:] = -solve_flat @ R[:k, k:d] @ Vt.T
        B[~flat, k:] = tau[:, None] * Vt.T
        unseen = np.zeros(d - k - len(s))
        return Spectrum(
            base=location,
            B=B,
            s=np.concatenate([np.ones(k), s, unseen]),
            t=np.concatenate([R[:k, d], t[: len(s)], unseen]),
            proper=(np.arange(d) >= k).astype(float),
            rest=float(t[len(s) :] @ t[len(s) :]),
            n=problem.n,
        )

    def conditional(self, sigma: Any) -> tuple[Any, Any]:
        """The mean and sd of each cₖ, given σ."""
        total = self.s**2 + self.proper * sigma**2
        return self.s * self.t / total, sigma * total**-0.5

    def theta(self, z: Any, sigma: Any) -> Any:
        """Turn standard normal z into a draw of θ given σ."""
        mean, sd = self.conditional(sigma)
        return self.base + (mean + sd * z) @ self.B.T

    def log_evidence(self, sigma: Any, xp: Any = np) -> Any:
        """log p(y | σ), without σ's last axis; up to a constant if a prior is flat."""
        total = self.s**2 + self.proper * sigma**2
        seen = xp.log(total / sigma**2) + self.proper * self.t**2 / total
        unexplained = self.n * xp.log(2 * np.pi * sigma**2) + self.rest / sigma**2
        return -(seen.sum(axis=-1) + unexplained.sum(axis=-1)) / 2


@dataclass(frozen=True, eq=False)
class Posterior:
    """θ is normal given σ, and σ's own density is one-dimensional, so quadrature does the rest."""

    spectrum: Spectrum
    sigma: float | ScalePrior

    @cached_property
    def grid(self) -> tuple[Array, Array, float]:
        """Rising values of σ, evenly spaced in log σ about each mode; their masses; log p(y)."""
        if not isinstance(self.sigma, ScalePrior):
            known = np.array([self.sigma])
            return known, np.ones(1), float(self.spectrum.log_evidence(known))
        spectrum = self.spectrum
        size = spectrum.rest or spectrum.t @ spectrum.t or spectrum.s @ spectrum.s or 1.0
        coarse = np.log(size / max(spectrum.n, 1)) / 2 + np.linspace(-60, 60, 1021)
        # Modes may be far narrower than this grid, but the slopes up to them are not.
        rises = np.diff(self._log_joint(coarse))
        troughs = 1 + np.flatnonzero((rises[:-1] < 0) & (rises[1:] > 0))
        found = [self._zoom(*ends) for ends in itertools.pairwise(coarse[[0, *troughs, -1]])]
        top = max(special.logsumexp(masses) for _, masses in found)
        logs, masses = np.hstack([mode for mode in found if special.logsumexp(mode[1]) > top - 40])
        total = float(special.logsumexp(masses))
        return np.exp(logs), np.exp(masses - total), total

    @property
    def basins(self) -> list[tuple[Array, Array]]:
        """The grid's values and masses about each mode that holds more than a trace."""
        sigma, mass, _ = self.grid
        parts = (np.split(x, range(_NODES, len(sigma), _NODES)) for x in (sigma, mass))
        return [
            (values, masses) for values, masses in zip(*parts, strict=True) if masses.sum() > 1e-6
        ]

    def _zoom(self, low: float, high: float) -> tuple[Array, Array]:
        """Values of log σ where the density is within e⁻⁴⁰ of its peak, and their log masses."""
        while True:
            logs = np.linspace(low, high, 256)
            values = self._log_joint(logs)
            first, last = np.flatnonzero(values >= values.max() - 40)[[0, -1]]
            low, high = logs[max(first - 1, 0)], logs[min(last + 1, len(logs) - 1)]
            if last - first > len(logs) // 4:
                break
        logs, step = np.linspace(low, high, _NODES, retstep=True)
        return logs, self._log_joint(logs) + np.log(max(step, 1e-300))

    def sigma_quantile(self, p: Any) -> Array:
        sigma, mass, _ = self.grid
        return np.exp(np.interp(p, np.cumsum(mass) - mass / 2, np.log(sigma)))

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        """Independent draws of θ, (size, d), and of σ, (size,)."""
        sigma = self.sigma_quantile(rng.random(size))
        z = rng.standard_normal((size, len(self.spectrum.s)))
        # Rounding decides the signs of singular vectors, and their directions where values tie.
        # Turning z with the basis makes a seed's draws depend on the posterior alone.
        Q, R = linalg.qr(self.spectrum.B.T)
        z = z @ (Q * np.where(np.diag(R) < 0, -1.0, 1.0)).T
        return self.spectrum.theta(z, sigma[:, None]), sigma

    def log_density(self, theta: Array, sigma: float) -> float:
        """Of θ and of log σ, up to a constant."""
        spectrum = self.spectrum
        mean, sd = spectrum.conditional(sigma)
        c = np.linalg.solve(spectrum.B, theta - spectrum.base)
        own = self._log_joint(np.log([sigma]))[0] if isinstance(self.sigma, ScalePrior) else 0.0
        return float(own - (((c - mean) / sd) ** 2 / 2 + np.log(sd)).sum())

    def _log_joint(self, log_sigma: Array) -> Array:
        assert isinstance(self.sigma, ScalePrior)
        sigma = np.exp(log_sigma)
        prior = self.sigma.log_density(sigma) + log_sigma
        return self.spectrum.log_evidence(sigma[:, None]) + prior


def has_exact_posterior(problem: Problem) -> bool:
    return is_least_squares(problem) and has_normal_priors(problem) and not problem.latent


@cached_per_problem
def exact_posterior(problem: Problem) -> Posterior:
    assert has_exact_posterior(problem)
    return Posterior(Spectrum.of(problem, problem.priors.precision), problem.scales()["sigma"])
