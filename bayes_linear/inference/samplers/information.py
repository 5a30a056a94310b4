"""How much the rows say about each level's effects, which a fit keeps beside its draws.

A level's information H, set against its prior precision, says how far it is pooled. H is that
level's q × q block of A = Jᵀ·W·J, where J is the derivative of η in the effects and coefficients,
and W has the rows' information about η.

A smooth's basis functions overlap, so its blocks mean nothing alone. It is given the information
along its principal axes, with all else integrated out: 1/λ − 1/τ², for each eigenvalue λ of its
effects' posterior covariance, and their prior sd τ.
"""

from collections.abc import Sequence

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import solve
from bayes_linear.inference.mixed.layout import Products
from bayes_linear.inference.mixed.system import jacobian_of, squares_of, system_of
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.properties import is_least_squares

_AVERAGED = 40  # draws over which W is averaged. Each costs a pass over the rows


def level_information(
    problem: Problem, psi: Array, theta: Array, effects: Sequence[Array]
) -> tuple[Array, ...]:
    """For each latent term (J, q, q), at the scales ψ.

    The draws of θ are (chain, draw, d), and those of each term's effects (J, q, chain, draw).
    """
    system = system_of(problem)
    coordinates = ScaleCoordinates(problem, problem.inferred_parameters)
    precisions = coordinates.precisions(psi)
    gaussian = system.fixed_fit
    of_priors = (gaussian.L.T * gaussian.precision) @ gaussian.L
    A = _mean_information(problem, coordinates.scales(psi), theta, effects).with_corner(of_priors)

    by_term = []
    for k, term in enumerate(problem.latent):
        if term.dense:
            span = system.spans[k]
            unit_columns = np.eye(system.size, term.shape[0], -span.start)
            covariance = solve(system, A, precisions, unit_columns)[span]
            tau = precisions[k].root.item()
            along_axes = 1 / np.linalg.eigvalsh(covariance) - tau**-2
            by_term.append(along_axes.clip(0)[:, None, None])
        else:
            by_term.append(A.level_blocks(system, k).T)
    return tuple(by_term)


def _mean_information(
    problem: Problem, scales: Scales, theta: Array, effects: Sequence[Array]
) -> Products:
    """A, on average over the posterior. Under Gaussian noise it is the same for every draw."""
    if is_least_squares(problem):
        return squares_of(problem).products * scales["sigma"] ** -2
    jacobian = jacobian_of(problem)
    theta = theta.reshape(-1, problem.d)
    effects = [b.reshape(*b.shape[:2], -1) for b in effects]
    total = np.zeros(())
    for s in np.linspace(0, len(theta) - 1, _AVERAGED).astype(int):
        evaluation = evaluate(
            problem, jacobian.rows, theta[s], scales, [b[..., s] for b in effects]
        )
        total = total + evaluation.information()
    return jacobian.products(total / _AVERAGED)
