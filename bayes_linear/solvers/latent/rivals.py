"""Where a latent term's sd may have a second peak, from a scan that costs little beside any fit.

It has one where precise levels agree and imprecise ones do not, or where its prior contradicts the
levels. Each τ is scanned with the likelihood made Gaussian, and the other terms' effects held.
"""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.latent.cholesky import QUICK
from bayes_linear.solvers.latent.evidence import Evidence
from bayes_linear.solvers.latent.marginal import ROUGH, Marginal
from bayes_linear.solvers.latent.system import Squares, jacobian_of, squares_of, system_of

_GRID = np.geomspace(1e-7, 30, 36)  # of τ, over its typical size
_MOST_PRODUCTS = 10**6  # of the levels' columns, for which a factorisation is cheap
_TROUGH = 0.5  # nats, that a peak must stand above the way to any higher one
_AMPLE = 1e9  # a sum of squares, which only adds a constant so long as it exceeds what is explained


def rival_scales(problem: Problem) -> list[Array]:
    """A ψ at each peak of every τ that has several."""
    coordinates, system, found = Coordinates(problem, problem.free), system_of(problem), []
    psi, x, squares = _expansion(problem)
    sigma = coordinates.scales(psi)["sigma"] if problem.reducible else 1.0
    for k, (term, span) in enumerate(zip(problem.latent, coordinates.spans, strict=True)):
        evidence = Evidence(system, squares, [] if term.dense else [k], {})
        evidence.condition(x[:, None])
        for place, j in enumerate(term.inferred, span.start):
            scan = np.tile(psi, (1, len(_GRID), 1))
            scan[..., place] = term.typical[j] * _GRID
            with np.errstate(all="ignore"):
                precisions = coordinates.precisions(scan)
                values = evidence.log_density(precisions, np.full(scan.shape[:2], sigma))
                values += term.log_prior(scan[..., span], jacobian=True)
            peaks = _peaks(values[0])
            found += list(scan[0, peaks]) if len(peaks) > 1 else []
    return found


def _expansion(problem: Problem) -> tuple[Array, Array, Squares]:
    """ψ with room for any effects; the x that it gives, or 0; and squares to stand for the rows."""
    marginal = Marginal(problem, rough=True)
    system, psi, x = marginal.system, marginal.start.copy(), np.zeros(marginal.system.size)
    shapes = [term.shape for term in system.terms.values()]
    quick = system.m - np.prod(shapes[0]) <= QUICK
    quick &= sum(J * q**2 for J, q in shapes) <= _MOST_PRODUCTS
    if fitted := quick and np.isfinite(marginal.log_evidence(psi, None, ROUGH)):
        x = marginal.last.x
    if problem.reducible:
        squares = squares_of(problem)
        if fitted and problem.free:
            left = squares.residual(x)[0]
            psi[0] = np.sqrt(
                max(left, 1e-12 * squares.total) / max(problem.n - system.m, problem.n / 4)
            )
        return psi, x, squares
    at = system.at(jacobian := jacobian_of(problem), x, marginal.coordinates.scales(psi))
    products = jacobian.products(at.information())
    zy = jacobian.pullback(at.score()) + products @ x
    return psi, x, Squares(products, zy, _AMPLE + 2 * abs(float(x @ zy)))


def _peaks(values: Array) -> list[int]:
    """The places of the local maxima that a trough parts from each other."""
    found: list[int] = []
    for k in range(1, len(values) - 1):
        if not (
            np.isfinite(values[k - 1 : k + 2]).all() and values[k - 1] < values[k] >= values[k + 1]
        ):
            continue
        if not found or values[found[-1] : k].min() < values[[found[-1], k]].min() - _TROUGH:
            found.append(k)
    return found
