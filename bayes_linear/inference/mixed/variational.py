"""A Gaussian near the posterior of the effects and coefficients, at scales that suit the data.

A sampler standardises by it, so a poor one costs time and never correctness. It has to be cheap
even where terms are so crossed that Laplace's method cannot be used. The method is a few rounds of
variational expectation-maximisation. With x the effects b and then the coefficients γ, a round

1. takes one Newton step in x, with each row's log likelihood averaged over the doubt in its linear
   predictor η. That average is of two points, η ± its sd;
2. draws each term's effects from their Gaussian, and sets the term's scales ψ to those that best
   explain the draws;
3. sets each of the family's parameters to its best value, with the same average over η.

The effects have the prior precision Q. The coefficients' priors are replaced by normal ones.

Step 2 moves a scale only as far as the effects' draws show it to be wrong. The draws of a series
mostly repeat the ρ that they were made with, so the rounds can stop at 0.5 where the posterior has
0.97. For a sampler, Laplace's method then finishes the search, and only step 1 is repeated.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import solve
from bayes_linear.inference.mixed.incomplete_cholesky import incomplete_cholesky
from bayes_linear.inference.mixed.laplace import Marginal
from bayes_linear.inference.mixed.layout import Precisions, Products
from bayes_linear.inference.mixed.level_factors import factorise, times
from bayes_linear.inference.mixed.other_modes import separate_modes_with_effects
from bayes_linear.inference.mixed.sd_scan import factorises_quickly
from bayes_linear.inference.mixed.system import System, jacobian_of, system_of
from bayes_linear.inference.mixed.working_variance import Dispersion, dispersion_of
from bayes_linear.inference.modes.ascent import Step, ascend
from bayes_linear.inference.modes.bounded import normals_for_bounds
from bayes_linear.inference.modes.profile import stationary_point
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, Scales, cached_per_problem
from bayes_linear.model.properties import has_kinked_likelihood, is_kinked
from bayes_linear.model.terms.latent import LatentTerm

# All these are rules of thumb, which trade the time spent here against a sampler's.
_MOST_ROUNDS = 14
_ROUNDS_AT_GIVEN_SCALES = 3  # of step 1, from an x that is near already
_LESS_NOISE = 0.1  # the r at which a drift is measured: a ridge is longest towards no noise
_SETTLED = 0.05  # posterior sds by which a round may still move a scale when the rounds stop
_SIMULATED = 2000  # levels, at least, over which the effects' squares are averaged
_PARAMETER_TOLERANCE = 0.02  # in the logarithm of a family's parameter
_PARAMETER_MOVES = -3, 2  # the most that one round changes that logarithm
_PRIOR_LEVELS = 3  # made-up levels with no correlation, which keep a correlation off ±1

_SIDES = np.array([-1.0, 1.0])  # sds of η: Gauss and Hermite's rule of two points
_RHOS = np.tanh(np.linspace(-4, 4, 17))  # that are tried for a series, as ψ has them
# The ratios of an sd to the effects' root mean square that are tried. They are 0.1% apart near 1,
# where many levels put it, and reach from about 1/20 to 6, where a prior can.
_SD_RATIOS = np.exp(np.sinh(np.linspace(-5, 4.5, 381)) / 25)


@dataclass(frozen=True, eq=False)
class LatentApproximation:
    """x is about normal, with the mean `x` and the precision `curvature` + Q."""

    x: Array
    scales: Scales  # the family's parameters
    psi: list[Array]  # of each term
    curvature: Products  # of the likelihood and of the coefficients' priors
    precisions: Precisions  # of each term, which make Q
    dispersion: Dispersion | None = None  # for the term that has most levels


@cached_per_problem
def approximate_latent(problem: Problem) -> LatentApproximation:
    """The choice of knots and the sampler share the result, so neither may change it."""
    fit = _VariationalFit(problem)
    coordinates = fit.coordinates
    last_phi = np.full(coordinates.size, np.inf)
    for round_number in range(1, _MOST_ROUNDS + 1):
        precisions = [term.precision(fit.psi[k]) for k, term in enumerate(problem.latent)]
        information, curvature, step = fit.update_x(precisions)

        phi = coordinates.unconstrain(coordinates.join(fit.scales, fit.psi))
        scales_settled = (np.abs(phi - last_phi) < _SETTLED * coordinates.least_sd).all()
        last_phi = phi
        if round_number == _MOST_ROUNDS or (scales_settled and step @ (curvature @ step) < 1):
            break
        fit.update_terms(information, precisions)
        fit.update_eta_sd(information, precisions)
        fit.update_parameters()
    return fit.result(curvature, precisions)


@cached_per_problem
def approximate_for_sampling(problem: Problem) -> LatentApproximation:
    """The same; but with a series, at the scales' marginal mode if that can be found quickly."""
    rough = approximate_latent(problem)
    has_series = any(term.linked for term in problem.latent)
    if not has_series or is_kinked(problem) or not factorises_quickly(problem):
        return rough
    marginal = Marginal(problem, always_restricted=True)
    coordinates = marginal.coordinates
    marginal.restart(marginal.system.theta(rough.x))
    phi = marginal.rough_mode(coordinates.unconstrain(coordinates.join(rough.scales, rough.psi)))
    if not np.isfinite(marginal.log_density(phi)):  # as where the mode is beyond a prior's bound
        return rough

    psi = coordinates.constrain(phi)
    fit = _VariationalFit(problem)
    fit.x = marginal.last.x
    fit.psi = [of_term for _, of_term in coordinates.by_term(psi)]
    gaussian = fit.given(coordinates.scales(psi))
    dispersion = gaussian.dispersion
    if dispersion is None or next(iter(marginal.system.terms.values())).shape[1] > 1:
        return gaussian
    less_noisy = fit.given({**gaussian.scales, **dispersion.at_ratio(_LESS_NOISE)})
    drift = _change_in_g(marginal.system, gaussian, less_noisy) / (_LESS_NOISE - 1)
    return replace(gaussian, dispersion=replace(dispersion, drift=drift))


def _change_in_g(system: System, first: LatentApproximation, second: LatentApproximation) -> Array:
    """H₁·(g₂/H₂ − g₁/H₁), (J,), for the term of most levels, if each has one effect.

    The rows add g·b − ½·H·b² to the log density of its effects b, with the rest of x as in `first`.
    """
    k, span = next(iter(system.spans.items()))
    Q = system.precision(first.precisions)
    rest = first.x.copy()
    rest[span] = 0

    def g_and_H(fit: LatentApproximation) -> tuple[Array, Array]:
        g = (fit.curvature @ (fit.x - rest))[span] + (Q @ fit.x[: system.m])[span]
        return g, fit.curvature.level_blocks(system, k)[0, 0]

    (g1, H1), (g2, H2) = g_and_H(first), g_and_H(second)
    return np.divide(g2 * H1, H2, out=g1.copy(), where=H2 > 0) - g1


class _NormalPriors(NamedTuple):
    """The log prior −‖offset + G·γ‖²/2, with a row for each coefficient and any for bounds."""

    G: Array
    offset: Array

    def residuals(self, gamma: Array) -> Array:
        return self.offset + self.G @ gamma


class _VariationalFit:
    """What the rounds change: x, the family's `scales`, each term's ψ, and the sd of each η."""

    def __init__(self, problem: Problem) -> None:
        system = system_of(problem)
        self.coordinates = ScaleCoordinates(problem, problem.optimised_parameters)
        self._problem = problem
        self._system = system
        self._jacobian = jacobian_of(problem)
        self._rng = np.random.default_rng(0)
        self._eta_sd = np.zeros(self._jacobian.U.shape[:2])  # (output, n)

        self.x = np.zeros(system.size)
        start = self.coordinates.start(system.fixed_fit.scales)
        modes = separate_modes_with_effects(problem)
        if modes:  # the rounds would keep to the nearest, so they start at the heaviest
            start = self.coordinates.constrain(modes[0].phi)
            self.x[system.m :] = system.gamma(modes[0].theta)
        self.psi = [psi for _, psi in self.coordinates.by_term(start)]
        self.scales = dict(system.fixed_fit.scales)
        for j, name in enumerate(problem.optimised_parameters):
            self.scales[name] = float(start[j])

    def update_x(self, precisions: Precisions) -> tuple[Products, Products, Array]:
        """Step 1. It gives the rows' information, that with γ's priors, and Newton's full step."""
        system = self._system
        m = system.m
        Q = system.precision(precisions)
        gradient, information = self._averaged_derivatives()

        def newton(priors: _NormalPriors) -> tuple[Products, Array]:
            curvature = information.with_corner(priors.G.T @ priors.G)
            of_priors = np.append(Q @ self.x[:m], priors.residuals(self.x[m:]) @ priors.G)
            return curvature, solve(system, curvature, precisions, gradient - of_priors)

        priors = _normal_priors(system)
        curvature, step = newton(priors)
        if self._problem.priors.bounds:  # a first step shows what they must do
            priors = _with_bounds(system, priors, self.x + step, curvature, precisions)
            curvature, step = newton(priors)

        def objective(x: Array) -> tuple[float, Array]:
            by_row = self._at(x).log_likelihood_in_eta().mean(axis=1)
            penalty = x[:m] @ Q @ x[:m] + (priors.residuals(x[m:]) ** 2).sum()
            return self._jacobian.rows.weights @ by_row - penalty / 2, x

        def along_step(x: Array) -> Step:
            return Step(np.inf, lambda share: x + share * step)

        self.x = ascend(
            objective, along_step, self.x, most=1
        ).expansion  # which halves it if need be
        return information, curvature, step

    def update_terms(self, information: Products, precisions: Precisions) -> None:
        """Step 2."""
        system = self._system
        for k, H, _ in incomplete_cholesky(system, information, precisions):
            term = system.terms[k]
            J, q = term.shape
            root = precisions[k].root
            normals = self._rng.standard_normal((1 + _SIMULATED // J, q, 1, J))
            deviations = factorise(precisions[k], H).backward(normals)[:, :, 0]
            antithetic = np.concatenate([deviations, -deviations])
            draws = system.by_level(self.x, k) + times(root, antithetic)
            self.psi[k] = _best_psi(term, self.psi[k], draws)

    def update_eta_sd(self, information: Products, precisions: Precisions) -> None:
        """A row's sd is from the term that leaves its η most in doubt, given the rest."""
        system = self._system
        self._eta_sd[:] = 0
        for k, term in system.terms.items():
            factor = factorise(precisions[k], information.level_blocks(system, k))
            variances = factor.variances(precisions[k].root.T)
            rows = term.centred(self._jacobian.rows.latent[term.part])
            sd = np.sqrt(replace(rows, Z=rows.Z**2).times(variances.T))
            self._eta_sd[term.output] = np.maximum(self._eta_sd[term.output], sd)

    def update_parameters(self) -> None:
        """Step 3."""
        for name in self._problem.optimised_parameters:
            self.scales[name] = _best_parameter(name, self.scales[name], partial(self._at, self.x))

    def given(self, scales: Scales) -> LatentApproximation:
        """With the family's parameters held at these, and each term's ψ as it is."""
        self.scales = dict(scales)
        precisions = [term.precision(self.psi[k]) for k, term in enumerate(self._problem.latent)]
        for _ in range(_ROUNDS_AT_GIVEN_SCALES):
            information, curvature, _ = self.update_x(precisions)
            self.update_eta_sd(information, precisions)
        return self.result(curvature, precisions)

    def result(self, curvature: Products, precisions: Precisions) -> LatentApproximation:
        at = self._system.at(self._jacobian, self.x, self.scales)
        dispersion = dispersion_of(at, next(iter(self._system.terms.values())))
        return LatentApproximation(self.x, self.scales, self.psi, curvature, precisions, dispersion)

    def _at(self, x: Array, **changed: float) -> Evaluation:
        """The family at η − sd and η + sd, as two draws, with any of its parameters changed."""
        at = self._system.at(self._jacobian, x[:, None], self.scales | changed)
        return replace(at, eta=at.eta + self._eta_sd.reshape(at.eta.shape) * _SIDES)

    def _averaged_derivatives(self) -> tuple[Array, Products]:
        """The likelihood's gradient in x, and its information."""
        at = self._at(self.x)
        score, weight = at.derivatives()
        # The weights of these are no curvature.
        if additive_noise(self._problem.family) or has_kinked_likelihood(self._problem):
            weight = at.information()
        gradient = self._jacobian.pullback(score.mean(axis=-1))
        return gradient, self._jacobian.products(weight.mean(axis=-1))


def _normal_priors(system: System) -> _NormalPriors:
    """Those that stand in for the coefficients' priors in the fit without latent terms."""
    fixed_fit = system.fixed_fit
    root = np.sqrt(fixed_fit.precision)
    offset = root * (fixed_fit.theta - system.problem.priors.location)
    return _NormalPriors(root[:, None] * fixed_fit.L, offset)


def _with_bounds(
    system: System, priors: _NormalPriors, x: Array, curvature: Products, precisions: Precisions
) -> _NormalPriors:
    """With further rows, which act on the Gaussian about x as the coefficients' bounds do."""
    bounds = system.problem.priors.bounds
    assert bounds is not None
    in_gamma = bounds.A @ system.fixed_fit.L  # the bounded combinations of the coefficients
    in_x = np.pad(in_gamma, ((0, 0), (system.m, 0)))
    mean = bounds.A @ system.theta(x)
    covariance = in_x @ solve(system, curvature, precisions, in_x.T)
    precision, centres = normals_for_bounds(bounds, mean, covariance)
    root = np.sqrt(precision)
    G = np.vstack([priors.G, root[:, None] * in_gamma])
    offset = np.append(priors.offset, root * (bounds.A @ system.fixed_fit.theta - centres))
    return _NormalPriors(G, offset)


def _best_psi(term: LatentTerm, psi: Array, draws: Array) -> Array:
    """The ψ that best explains S draws of the effects, (S, q, J). A series' ρ is last in it."""
    if not term.persistent:
        return _best_covariance(term, psi, draws)
    candidates = [
        np.append(_best_covariance(term, np.append(psi[:-1], rho), draws), rho) for rho in _RHOS
    ]
    return max(candidates, key=partial(_mean_log_posterior, term, draws))


def _mean_log_posterior(term: LatentTerm, draws: Array, psi: Array) -> Any:
    """log p(b | ψ) averaged over the draws, plus the log prior of ψ without bounds."""
    prior = term.precision(psi)
    of_standardised = prior.log_density(np.linalg.solve(prior.root, draws)).mean()
    log_jacobian = term.shape[0] * np.log(np.diag(prior.root)).sum()
    return of_standardised + (term.log_prior(psi, jacobian=True) - log_jacobian)


def _best_covariance(term: LatentTerm, psi: Array, draws: Array) -> Array:
    """The sds τ and the partial correlations that best explain the draws, at any ρ in `psi`."""
    J, q = term.shape
    innovations = term.precision(psi).innovations(draws)
    scatter = (innovations @ innovations.mT).mean(axis=0)  # (q, q), summed over the levels
    lengths = np.sqrt(np.diag(scatter))

    best = []
    for j, prior in term.inferred.items():
        has_this_sd = term.sd_of == j
        length = np.linalg.norm(lengths[has_this_sd])
        count = J * has_this_sd.sum()
        tau = length / np.sqrt(count) * _SD_RATIOS
        of_log_tau = prior.log_density(tau) - (count - 1) * np.log(tau) - (length / tau) ** 2 / 2
        best.append(tau[np.argmax(of_log_tau)])

    observed = J * scatter / np.outer(lengths, lengths)
    correlation = (observed + _PRIOR_LEVELS * np.eye(q)) / (J + _PRIOR_LEVELS)
    for span in term.spans:
        best += _partial_correlations(correlation[np.ix_(span, span)])
    return np.array(best)


def _partial_correlations(correlation: Array) -> list[float]:
    """For each pair of columns a < b, their correlation given all the columns before a."""
    L = np.linalg.cholesky(correlation)
    # The sd that is left of column b, given the columns before a.
    sd_left = np.sqrt(np.cumsum(L[:, ::-1] ** 2, axis=1)[:, ::-1])
    return [L[b, a] / sd_left[b, a] for a in range(len(L)) for b in range(a + 1, len(L))]


def _best_parameter(name: str, value: float, evaluate: Callable[..., Evaluation]) -> float:
    """Where the log posterior of a parameter's logarithm is level, uphill from this value."""

    def slope(log_ratio: float) -> float:
        tried = value * np.exp(log_ratio)
        at = evaluate(**{name: tried})
        return at.parameter_score(name).mean() + LogPosterior(at.problem).prior_score(name, tried)

    log_ratio = stationary_point(slope, 0.0, _PARAMETER_TOLERANCE)
    return float(value * np.exp(np.clip(log_ratio, *_PARAMETER_MOVES)))
