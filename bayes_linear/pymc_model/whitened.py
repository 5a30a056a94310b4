"""For independent priors: coordinates in which the posterior is round."""

from typing import Any

from bayes_linear.inference.modes.approximation import Approximation
from bayes_linear.inference.modes.posterior import Spectrum, exact_posterior
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.problem import Problem
from bayes_linear.pymc_model.parameterisation import Parameterisation


class Affine(Parameterisation):
    """θ = origin + L·z."""

    def __init__(self, problem: Problem, at: Approximation) -> None:
        super().__init__(problem, at)
        self.free["z"] = (problem.d,)
        self.data["origin"] = at.theta
        self.hold_matrix("L", at.L)
        self.confine(at.theta, at.L)

    def theta(self, v: Any, xp: Any) -> Any:
        return v.origin + self.times("L", self.allowed(v.z, v, xp)[0], v, xp)

    def log_density(self, v: Any, xp: Any) -> Any:
        theta, (z, jacobian) = self.theta(v, xp), self.allowed(v.z, v, xp)
        return self.log_likelihood(z, v, xp) + self.log_prior(theta, v) + jacobian

    def log_likelihood(self, z: Any, v: Any, xp: Any) -> Any:
        """Up to a constant."""
        raise NotImplementedError


class Reduced(Affine):
    """Gaussian noise, from the QR triangle: a gradient costs O(d²) for any number of rows."""

    def __init__(self, problem: Problem, at: Approximation) -> None:
        super().__init__(problem, at)
        A, b = reduced_rows(problem)
        residual = (b - A @ at.theta) / at.scales["sigma"]
        self.data |= {"M": A @ at.L / at.scales["sigma"], "residual": residual, "n": problem.n}
        self.data["squares"] = residual @ residual

    def log_likelihood(self, z: Any, v: Any, xp: Any) -> Any:
        u, moved = self.log_ratio("sigma", v), xp.matvec(v.M, z)
        more_squares = (moved * (moved - 2 * v.residual)).sum()
        return -v.n * u - (v.squares * xp.expm1(-2 * u) + more_squares * xp.exp(-2 * u)) / 2


class WhitenedRows(Affine):
    """Any family, from the whitened rows."""

    def __init__(self, problem: Problem, at: Approximation) -> None:
        super().__init__(problem, at)
        self.hold_rows(at.theta, at.L)
        if problem.inferred_parameters or problem.family.mean_is_eta or problem.wide:
            self.tune = 400

    def log_likelihood(self, z: Any, v: Any, xp: Any) -> Any:
        return (v.w * self.row_terms(z, v, xp)).sum()


class GivenSigma(Parameterisation):
    """Gaussian noise with few rows to spare, where θ's spread depends on σ.

    No constant map can whiten that funnel. Here σ follows its marginal under normal priors, z is
    θ's standard score given σ, and a correction turns the normal priors into the real ones.
    """

    tune = 300

    def __init__(self, problem: Problem, at: Approximation) -> None:
        super().__init__(problem, at)
        if problem.priors.gaussian:
            spectrum = exact_posterior(problem).spectrum
        else:
            spectrum = Spectrum.of(problem, at.precision)
        self.free["z"] = (problem.d,)
        self.data |= vars(spectrum) | {"precision": at.precision}

    def theta(self, v: Any, xp: Any) -> Any:
        return self._spectrum(v).theta(v.z, self.scale("sigma", v, xp))

    def log_density(self, v: Any, xp: Any) -> Any:
        theta = self.theta(v, xp)
        evidence = self._spectrum(v).log_evidence(self.scale("sigma", v, xp)[None], xp)
        stand_in = -(v.precision * (theta - v.base) ** 2).sum() / 2
        return evidence - (v.z**2).sum() / 2 + self.log_prior(theta, v) - stand_in

    @staticmethod
    def _spectrum(v: Any) -> Spectrum:
        return Spectrum(v.base, v.B, v.s, v.t, v.proper, v.rest, v.n)
