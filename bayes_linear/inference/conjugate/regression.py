"""The exact posterior of a linear regression with Gaussian noise, and normal or flat priors.

Given the noise's sd σ, the d coefficients θ are normal. A singular value decomposition gives a
basis, θ = base + B·c, in which they are independent at every σ. In it the n rows say only

    tₖ ~ N(sₖ·cₖ, σ²),

and leave a sum of squares, `rest`, that no θ can explain. The prior is cₖ ~ N(0, 1), or else flat.
With pₖ = 1 for the first and 0 for the second,

    cₖ | σ, y ~ N(sₖtₖ/(sₖ² + pₖσ²), σ²/(sₖ² + pₖσ²)),

    −2·log p(y | σ) = n·log(2πσ²) + rest/σ² + Σ [log(sₖ²/σ² + pₖ) + pₖtₖ²/(sₖ² + σ²)].

That costs d operations for each σ. So σ's own posterior is found by quadrature on a fine grid, and
its prior need not be conjugate. It can have several modes, where the priors contradict the data.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from bayes_linear.arrays import Array
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.priors import ScalePrior
from bayes_linear.model.problem import Problem, cached_per_problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares
from bayes_linear.model.summaries.qr import inverse, triangle

# The first look at log σ, about the residuals' own sd: 26 powers of ten each way, 12% apart.
_COARSE = np.linspace(-60, 60, 1021)
_ZOOM_NODES = 256  # in each closer look. It ends when a quarter of them are on the mode
_NODES = 2048  # for each mode, in the end
_NEGLIGIBLE = 40  # nats below the top, where a density adds less than rounding to the total
_TRACE = 1e-6  # of the mass. No run of ordinary length has a draw in a mode with less


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The basis, and what the rows say in it. In the methods σ is a number or (..., 1)."""

    base: Array  # (d,): the priors' means
    B: Array  # (d, d)
    s: Array  # (d,)
    t: Array  # (d,)
    proper: Array  # (d,): p
    rest: float
    n: float

    @staticmethod
    def of(problem: Problem, precision: Array) -> Spectrum:
        """For normal priors of these precisions, which are flat where they are 0."""
        A, b = reduced_rows(problem)  # for which the sum of squares is ‖b − Aθ‖²
        location = problem.priors.location
        flat = precision == 0
        d = len(precision)
        k = int(flat.sum())
        prior_sd = precision[~flat] ** -0.5
        # QR takes the k flat columns out of the others, which are in units of their priors' sds.
        R = triangle(np.column_stack([A[:, flat], A[:, ~flat] * prior_sd, b - A @ location]))
        U, s, Vt = linalg.svd(R[k:, k:d])
        t = U.T @ R[k:, d]

        # The first k of c are the flat columns' fit, which has s = 1. The rest are along V.
        from_fit = inverse(R[:k, :k])
        B = np.zeros((d, d))
        B[flat, :k] = from_fit
        B[flat, k:] = -from_fit @ R[:k, k:d] @ Vt.T
        B[~flat, k:] = prior_sd[:, None] * Vt.T
        unseen = np.zeros(d - k - len(s))  # directions beyond the number of rows
        unexplained = t[len(s) :]
        return Spectrum(
            base=location,
            B=B,
            s=np.concatenate([np.ones(k), s, unseen]),
            t=np.concatenate([R[:k, d], t[: len(s)], unseen]),
            proper=np.concatenate([np.zeros(k), np.ones(d - k)]),
            rest=float(unexplained @ unexplained),
            n=problem.n,
        )

    def conditional(self, sigma: Any) -> tuple[Array, Array]:
        """The mean and the sd of each cₖ, given σ."""
        total = self.s**2 + self.proper * sigma**2
        return self.s * self.t / total, sigma * total**-0.5

    def theta(self, z: Any, sigma: Any) -> Array:
        """Turn standard normal z, (..., d), into draws of θ given σ. A z of 0 gives the mean."""
        mean, sd = self.conditional(sigma)
        return self.base + (mean + sd * z) @ self.B.T

    def log_evidence(self, sigma: Array) -> Array:
        """log p(y | σ), without σ's last axis. If a prior is flat it is up to a constant."""
        total = self.s**2 + self.proper * sigma**2
        of_columns = np.log(total / sigma**2) + self.proper * self.t**2 / total
        of_rest = self.n * np.log(2 * np.pi * sigma**2) + self.rest / sigma**2
        return -(of_columns.sum(axis=-1) + of_rest.sum(axis=-1)) / 2


class SigmaGrid(NamedTuple):
    sigma: Array  # rising, and evenly spaced in log σ about each mode
    mass: Array  # which sums to 1
    log_evidence: float  # log p(y)


@dataclass(frozen=True, eq=False)
class ExactPosterior:
    spectrum: Spectrum
    sigma: float | ScalePrior  # its known value, or its prior

    @cached_property
    def grid(self) -> SigmaGrid:
        """σ's posterior."""
        if not isinstance(self.sigma, ScalePrior):
            known = np.array([self.sigma])
            return SigmaGrid(known, np.ones(1), float(self.spectrum.log_evidence(known)))
        modes = [self._about_mode(low, high) for low, high in self._between_troughs()]
        log_totals = np.array([special.logsumexp(log_masses) for _, log_masses in modes])
        kept = itertools.compress(modes, log_totals > log_totals.max() - _NEGLIGIBLE)
        log_sigma, log_masses = np.hstack(list(kept))
        log_evidence = float(special.logsumexp(log_masses))
        return SigmaGrid(np.exp(log_sigma), np.exp(log_masses - log_evidence), log_evidence)

    @property
    def basins(self) -> list[tuple[Array, Array]]:
        """The grid's σ and masses about each mode that holds more than a trace."""
        sigma, mass, _ = self.grid
        parts = [slice(start, start + _NODES) for start in range(0, len(sigma), _NODES)]
        return [(sigma[part], mass[part]) for part in parts if mass[part].sum() > _TRACE]

    def sigma_quantile(self, p: Any) -> Array:
        sigma, mass, _ = self.grid
        below = np.cumsum(mass) - mass / 2
        return np.exp(np.interp(p, below, np.log(sigma)))

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        """Independent draws of θ, (size, d), and of σ, (size,)."""
        sigma = self.sigma_quantile(rng.random(size))
        z = rng.standard_normal((size, len(self.spectrum.s)))
        # Rounding decides the signs of singular vectors, and their directions where values tie.
        # Turning z with the basis makes a seed's draws depend on the posterior alone.
        Q, R = linalg.qr(self.spectrum.B.T)
        rotation = Q * np.where(np.diag(R) < 0, -1.0, 1.0)
        return self.spectrum.theta(z @ rotation.T, sigma[:, None]), sigma

    def log_density(self, theta: Array, sigma: float) -> float:
        """That of θ and log σ, up to a constant."""
        spectrum = self.spectrum
        c = np.linalg.solve(spectrum.B, theta - spectrum.base)
        mean, sd = spectrum.conditional(sigma)
        total = -(((c - mean) / sd) ** 2 / 2 + np.log(sd)).sum()
        if isinstance(self.sigma, ScalePrior):
            total += self._log_joint(np.log([sigma]))[0]
        return float(total)

    def _between_troughs(self) -> list[tuple[float, float]]:
        """Ranges of log σ with one mode each.

        A mode may be far narrower than the coarse grid, but the slopes up to it are not.
        """
        spectrum = self.spectrum
        squares = spectrum.rest or spectrum.t @ spectrum.t or spectrum.s @ spectrum.s or 1.0
        log_sigma = np.log(squares / max(spectrum.n, 1)) / 2 + _COARSE
        rises = np.diff(self._log_joint(log_sigma))
        troughs = 1 + np.flatnonzero((rises[:-1] < 0) & (rises[1:] > 0))
        return list(itertools.pairwise(log_sigma[[0, *troughs, -1]]))

    def _about_mode(self, low: float, high: float) -> tuple[Array, Array]:
        """Close in on where the density matters in this range: values of log σ, and log masses."""
        while True:
            log_sigma = np.linspace(low, high, _ZOOM_NODES)
            values = self._log_joint(log_sigma)
            first, last = np.flatnonzero(values >= values.max() - _NEGLIGIBLE)[[0, -1]]
            low = log_sigma[max(first - 1, 0)]
            high = log_sigma[min(last + 1, _ZOOM_NODES - 1)]
            if last - first > _ZOOM_NODES // 4:
                break
        log_sigma, width = np.linspace(low, high, _NODES, retstep=True)
        return log_sigma, self._log_joint(log_sigma) + np.log(max(width, 1e-300))

    def _log_joint(self, log_sigma: Array) -> Array:
        """log p(y, log σ)."""
        assert isinstance(self.sigma, ScalePrior)
        sigma = np.exp(log_sigma)
        log_prior = self.sigma.log_density(sigma) + log_sigma
        return self.spectrum.log_evidence(sigma[:, None]) + log_prior


def has_exact_posterior(problem: Problem) -> bool:
    return is_least_squares(problem) and has_normal_priors(problem) and not problem.latent


@cached_per_problem
def exact_posterior(problem: Problem) -> ExactPosterior:
    assert has_exact_posterior(problem)
    spectrum = Spectrum.of(problem, problem.priors.precision)
    return ExactPosterior(spectrum, problem.scales()["sigma"])
