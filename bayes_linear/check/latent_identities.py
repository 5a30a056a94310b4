"""Stein's identities for draws with groups, smooths or series.

A latent term has J levels of q effects each. A level's effects are b = Λ·u, where u is standardised
and Λ, (q, q), is a root of their covariance. In a series each u follows the one before by a
correlation ρ, and e are the independent standard normal innovations; otherwise e = u. ψ holds all
the scales, and φ the same without bounds. x holds all effects b, and then the coefficients,
whitened as θ = θ₀ + L·γ. β are the coefficients as they are reported. There are S draws.

Integration by parts shows that the gradient of the log posterior has the mean 0, in any
coordinates. That gives three tests:

- The gradient in φ with b held. It tells most where the data pin the effects down.
- The gradient in φ with u held, which is called non-centred. It tells most where they do not.
  Between them the two catch a wrong prior, Jacobian or determinant in a sampler's step for ψ.
- With g the gradient in x, and t = C·g for a matrix C that depends on ψ alone, E[tⱼ] = 0 and
  E[(aⱼ − βⱼ)·tⱼ] = sdⱼ² for any constant a, where sdⱼ² = Σᵢ Cⱼᵢ·∂βⱼ/∂xᵢ. These catch coefficients
  that are shifted, or too narrow or too wide.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import Unavailable
from bayes_linear.check.identities import (
    IN_SCALES,
    GivenScales,
    Identity,
    require_clear_of_bounds,
    thinned,
)
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.cholesky import solve
from bayes_linear.inference.mixed.level_factors import block_diagonal, factorise
from bayes_linear.inference.mixed.system import information, jacobian_of, squares_of, system_of
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.properties import is_least_squares
from bayes_linear.model.terms.precision import Precision

# The draws are thinned to this budget, which takes a few seconds. In its units a draw costs roughly
# 20 for each element of x, and 3 for each row that must be read.
_MOST_WORK = 2e8
_COST_OF_AN_EFFECT = 20
_COST_OF_A_ROW = 3
# Rows × draws that are evaluated at once: 2 MB for each array, which stays in the cache.
_CELLS_AT_ONCE = 2**18
# Of a central difference in φ. At about the cube root of float64's precision, its truncation error
# and its rounding error are equal.
_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class _Points:
    """The draws in the symbols above, and the likelihood's gradient at each."""

    coordinates: ScaleCoordinates
    psi: Array  # (S, scales)
    x: Array  # (size, S)
    likelihood_gradient: Array  # in x, (size, S)


def latent_identities(problem: Problem, draws: Draws) -> Iterator[Identity]:
    """Those of the scales come first, since they hold even where the coefficients' do not."""
    system = system_of(problem)
    rows_read = 0 if is_least_squares(problem) else problem.moments.count
    cost = _COST_OF_AN_EFFECT * system.size + _COST_OF_A_ROW * rows_read
    draws = thinned(draws, cost / _MOST_WORK)

    coordinates = ScaleCoordinates(problem, problem.inferred_parameters)
    psi = coordinates.from_report(draws.scales, len(draws.beta))
    scales = coordinates.scales(psi)
    x = system.joined(problem.centring.to_theta(draws.beta), draws.effects)
    gradient, parameter_scores = _likelihood_gradient(problem, x, scales)
    points = _Points(coordinates, psi, x, gradient)

    names = ScaleCoordinates(problem, {}).names  # without the family's parameters
    if names:
        centred, non_centred = _gradients_in_scales(points)
        yield Identity(IN_SCALES, names, centred)
        yield Identity(f"{IN_SCALES}, non-centred", names, non_centred)
    if problem.joint:
        raise Unavailable(f"under {problem.joint.word}, only the latent terms' scales are compared")

    if parameter_scores:
        posterior = LogPosterior(problem)
        values = [
            score + posterior.prior_score(name, scales[name])
            for name, score in parameter_scores.items()
        ]
        yield Identity(IN_SCALES, list(parameter_scores), np.array(values))

    require_clear_of_bounds(problem, system.theta(x))
    newton_step, sd = _newton_step_in_beta(points)
    to_mean = (draws.beta.mean(axis=0) - draws.beta).T
    yield from GivenScales(to_mean, newton_step, sd).identities(problem.names)


def _likelihood_gradient(
    problem: Problem, x: Array, scales: Scales
) -> tuple[Array, dict[str, Array]]:
    """In x, (size, S); and in the logarithm of each of the family's inferred parameters, (S,)."""
    if is_least_squares(problem):
        # The log likelihood is −squares/(2σ²) − n·log σ, and no row need be read.
        squares, minus_half_gradient = squares_of(problem).residual(x)
        variance = scales["sigma"] ** 2
        in_log_sigma = squares / variance - problem.n
        scores = dict.fromkeys(problem.inferred_parameters, in_log_sigma)
        return minus_half_gradient / variance, scores

    system = system_of(problem)
    jacobian = jacobian_of(problem)  # of η in x
    count = x.shape[1]
    gradient = np.empty_like(x)
    scores = {name: np.empty(count) for name in problem.inferred_parameters}
    at_once = max(_CELLS_AT_ONCE // len(jacobian.rows), 1)
    for start in range(0, count, at_once):
        batch = slice(start, start + at_once)
        of_batch = {name: s[batch] if np.ndim(s) else s for name, s in scales.items()}
        evaluation = system.at(jacobian, x[:, batch], of_batch)
        gradient[:, batch] = jacobian.pullback(evaluation.score())
        for name, values in scores.items():
            values[batch] = evaluation.parameter_score(name)
    return gradient, scores


def _gradients_in_scales(points: _Points) -> tuple[Array, Array]:
    """In each latent term's φ, with b held and with u held. Each is (scales, S).

    Let ′ be the derivative in one element of φ, and ℓ the log likelihood. With sums over levels,

        b held:    [log p(φ) + log p(u | ρ)]′ + tr[(Λ⁻¹Λ′)ᵀ·(Σ e·eᵀ − J·I)],
        u held:    [log p(φ) + log p(u | ρ)]′ + tr[Λ′ᵀ·Σ (∂ℓ/∂b)·uᵀ].

    The first bracket, in which u is fixed, and Λ′ are taken by central differences.
    """
    coordinates = points.coordinates
    system = system_of(coordinates.problem)
    phi = coordinates.unconstrain(points.psi)
    centred, non_centred = [], []
    for k, (term, psi) in enumerate(coordinates.by_term(points.psi)):
        J, q = term.shape
        prior = term.precision(psi)
        inverse_root = np.linalg.inv(prior.root)
        u = inverse_root @ system.by_level(points.x, k)  # (S, q, J)
        e = prior.innovations(u)
        excess_scatter = e @ e.mT - J * np.eye(q)
        gradient_in_root = system.by_level(points.likelihood_gradient, k) @ u.mT

        span = coordinates.spans[k]
        for step in _STEP * np.eye(coordinates.size)[span]:
            above = coordinates.constrain(phi + step)[:, span]
            below = coordinates.constrain(phi - step)[:, span]
            rise = term.log_prior(above, jacobian=True) - term.log_prior(below, jacobian=True)
            if term.persistent:  # so it has a ρ
                rise += term.precision(above).log_density(u) - term.precision(below).log_density(u)
            of_prior = rise / (2 * _STEP)
            root_derivative = (term.root(above) - term.root(below)) / (2 * _STEP)
            centred.append(of_prior + _trace(inverse_root @ root_derivative, excess_scatter))
            non_centred.append(of_prior + _trace(root_derivative, gradient_in_root))
    return np.array(centred), np.array(non_centred)


def _trace(A: Array, B: Array) -> Array:
    """tr(AᵀB) for each of S pairs of matrices."""
    return (A * B).sum(axis=(1, 2))


def _newton_step_in_beta(points: _Points) -> tuple[Array, Array]:
    """t, (d, S), which is about β's mean given the scales less each draw; and sd, (d, 1).

    Let H be the rows' information about x, and Q its prior precision, at the median scales. Let
    T = ∂β/∂x. Then D = (H + Q)⁻¹·T has the directions in which each β moves with the effects
    following, and Dᵀg is Newton's step in β.

    That would have heavy tails, since the part gₖ for term k's effects grows without limit as a
    draw's sd nears 0. So gₖ is replaced by (Hₖ + Qₖ)·δₖ. Here δₖ is Newton's step in those effects
    alone at the draw's own scales, and Hₖ has only each level's own block of H. At the median
    scales that changes nothing.
    """
    coordinates, x = points.coordinates, points.x
    problem = coordinates.problem
    system = system_of(problem)
    m = system.m  # the number of effects, which come before γ in x
    L = system.fixed_fit.L

    median = np.median(points.psi, axis=0)
    median_scales = coordinates.scales(median)
    median_priors = coordinates.precisions(median)
    H = information(problem, x.mean(axis=1), median_scales)
    prior_of_gamma = (L.T * system.fixed_fit.precision) @ L
    T = np.vstack([np.zeros((m, problem.d)), problem.centring.to_beta(L.T)])
    D = solve(system, H.with_corner(prior_of_gamma), median_priors, T)
    sd = np.sqrt((T * D).sum(axis=0))

    priors = coordinates.precisions(points.psi)
    gradient = points.likelihood_gradient
    terms = list(system.terms)
    if not system.terms[terms[0]].dense:
        # The term with most levels takes its step exactly, with the information κH of the draw's
        # own noise σ. That leaves it no gradient, and keeps the others' finite as σ nears 0.
        k = terms.pop(0)
        noise = problem.family.noise_parameter
        kappa = (median_scales[noise] / coordinates.scales(points.psi)[noise]) ** 2 if noise else 1
        H_k = np.reshape(kappa, (-1, 1, 1, 1)) * H.level_blocks(system, k)
        delta = np.zeros_like(x)
        system.by_level(delta, k)[...] = _newton_step_in_effects(
            priors[k], H_k, system.by_level(x, k), system.by_level(gradient, k)
        )
        gradient = gradient - kappa * (H @ delta)

    in_gamma = gradient[m:] - (problem.priors.subgradient(system.theta(x)) @ L).T
    t = D[m:].T @ in_gamma
    for k in terms:
        H_k = H.level_blocks(system, k)
        Q_k = median_priors[k].matrix(H_k.shape[-1])
        weights = (block_diagonal(H_k) + Q_k) @ D[system.spans[k]]
        delta = _newton_step_in_effects(
            priors[k], H_k[None], system.by_level(x, k), system.by_level(gradient, k)
        )
        t += weights.T @ delta.T.reshape(len(weights), -1)
    return t, sd[:, None]


def _newton_step_in_effects(prior: Precision, H: Array, b: Array, of_likelihood: Array) -> Any:
    """δ = Λ·(ΛᵀHΛ + K)⁻¹·(Λᵀ·∂ℓ/∂b − K·u), where K is the prior precision of u.

    H is (S, q, q, J) or (1, q, q, J). The effects b, their gradient and δ are (S, q, J).
    """
    u = np.linalg.inv(prior.root) @ b
    in_u = prior.root.mT @ of_likelihood + prior.gradient(u)
    factor = factorise(prior, H)
    step_in_u = factor.backward(factor.forward(in_u[:, :, None]))[:, :, 0]
    return prior.root @ step_in_u
