"""Starting values near each further mode of a latent term's sd τ, from a scan that costs little.

Chains that start together can all miss a mode, and so can a search. There is a second one

- in a group's sd, where precise levels agree and imprecise ones do not, or where the prior
  contradicts the levels;
- in a smooth's, where quick wiggles can be either curve or noise;
- in a series', where it can either drift or alternate.

Each τ in turn runs over a grid. The likelihood is made Gaussian, and the effects of the other terms
with levels are held, so that a whole grid is one cheap factorisation.

What a term explains is no longer noise, so the noise is estimated afresh at each point. Multiplying
its sd σ and every τ by c leaves the effects as they are, and with n observations it makes the log
likelihood

    (the determinants' part) − n·log c − r²/(2c²),

where r² is the penalised sum of squares over σ². So the best c² is r²/n. Below, ψ is the vector of
all the scales, and x that of the effects and the coefficients.
"""

from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.blocks import FEW_CROSSED
from bayes_linear.inference.mixed.collapsed_likelihood import CollapsedLikelihood
from bayes_linear.inference.mixed.laplace import ROUGH, Marginal
from bayes_linear.inference.mixed.system import Squares, jacobian_of, squares_of, system_of
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares

# The grid's ends, in units of the term's typical τ: from as good as 0 to far out in the default
# prior. A smooth's goes on until no penalty is left, but rounding leaves nothing past the third.
_LOWEST = 1e-7
_HIGHEST = 30
_HIGHEST_OF_SMOOTH = 1e12
_UNPENALISED = 10  # times an effect's standard error, a τ shrinks it by only 1%
_RATIO = 1.75  # between neighbours on the grid, which is less than the width of a trough

# These are rules of thumb. A start too many costs one search, and one too few may miss a mode.
_TROUGH = 0.5  # nats that a maximum must stand above the way to a higher one
_OUTDONE = 5  # nats below a drifting series, at which an alternating one is not worth a search

_MOST_PRODUCTS = 10**6  # Σ levels × effects², up to which a factorisation is cheap
# The least share of a sum of squares that a fit is taken to leave. The first is against rounding.
# The second is for a likelihood that was made Gaussian, which can explain more than there is.
_LEAST_LEFT = 1e-12
_LEAST_LEFT_OF_EXPANSION = 1e-2
_AMPLE = 1e9  # a made-up total of squares. It only adds a constant, if it exceeds what is explained


def starts_from_scan(problem: Problem) -> list[Array]:
    """A ψ at each maximum of any τ that has several, or has one that a search might not reach."""
    gaussian = _made_gaussian(problem)
    psi = gaussian.psi.copy()
    starts: list[Array] = []
    for k, term in enumerate(problem.latent):
        span = gaussian.coordinates.spans[k]
        for place, j in enumerate(term.inferred, span.start):
            grid = gaussian.grid(k, j)
            scan = np.tile(psi, (len(grid), 1))
            scan[:, place] = grid
            values, fitted = gaussian.log_density(k, scan)
            maxima = _separate_maxima(values)

            if term.least_rho < 0:  # a series that may alternate: scan again with ρ's sign changed
                scan[:, span.stop - 1] = term.stretched(-term.rho(psi[span]))
                alternating, fitted_alternating = gaussian.log_density(k, scan)
                in_doubt = bool(alternating.max() > values.max() - _OUTDONE)
                if in_doubt:
                    starts.append(fitted_alternating[alternating.argmax()])
            else:
                in_doubt = any(grid[maxima] > _HIGHEST * term.typical[j])

            if in_doubt or len(maxima) > 1:
                starts.extend(fitted[maxima])
                if term.dense:  # so that the later smooths need not explain what this one does
                    psi[place] = grid[maxima[int(values[maxima].argmax())]]
    return starts


def factorises_quickly(problem: Problem) -> bool:
    """Whether a factorisation is cheap even if all the other terms are crossed with the largest."""
    effects = [term.shape for term in system_of(problem).terms.values()]
    beside_largest = sum(J * q for J, q in effects[1:])
    return beside_largest <= FEW_CROSSED and sum(J * q**2 for J, q in effects) <= _MOST_PRODUCTS


@dataclass(frozen=True, eq=False)
class _Gaussian:
    """The likelihood as a sum of `squares` with noise of sd `sigma`.

    It is expanded about x, which is the mode at `psi` if that is cheap, and otherwise 0. The sum
    exceeds that of the residuals by a `constant`.
    """

    coordinates: ScaleCoordinates
    psi: Array
    x: Array
    squares: Squares
    sigma: float
    constant: float

    def grid(self, k: int, j: int) -> Array:
        """The values to try for term k's sd number j."""
        problem = self.coordinates.problem
        typical = problem.latent[k].typical[j]
        highest: float = _HIGHEST
        if not problem.latent[k].grouped:
            information = self.squares.products.level_blocks(system_of(problem), k).diagonal()
            with np.errstate(divide="ignore"):
                unpenalised = _UNPENALISED * self.sigma / np.sqrt(information.min())
            highest = np.clip(unpenalised / typical, _HIGHEST, _HIGHEST_OF_SMOOTH)
        count = round(np.log(highest / _LOWEST) / np.log(_RATIO)) + 1
        return typical * np.geomspace(_LOWEST, highest, count)

    @np.errstate(all="ignore")
    def log_density(self, k: int, scan: Array) -> tuple[Array, Array]:
        """At each row ψ of `scan`, with term k integrated out; and the ψ to start from there."""
        coordinates = self.coordinates
        problem = coordinates.problem
        log_det, r_squared = self._parts(k, scan)
        if problem.optimised_parameters:
            least = _LEAST_LEFT if is_least_squares(problem) else _LEAST_LEFT_OF_EXPANSION
            c = np.sqrt(np.maximum(r_squared / problem.n, least))
            r_squared = r_squared.clip(0)
        else:  # the noise is known
            c = np.ones(len(scan))

        is_sd = coordinates.positive.copy()
        for j, name in enumerate(problem.optimised_parameters):
            is_sd[j] = name == problem.family.noise_parameter
        rescaled = np.where(is_sd, c[:, None] * scan, scan)
        values = log_det - problem.n * np.log(c) - r_squared / (2 * c**2)
        values += coordinates.log_prior(rescaled, jacobian=True)
        # Without a σ to shrink with it, τ stays as it was, for the same amount of smoothing.
        starts = rescaled if problem.family.noise_parameter else scan
        return np.nan_to_num(values, nan=-np.inf), starts

    def _parts(self, k: int, scan: Array) -> tuple[Array, Array]:
        """The determinants' part and r², for each row of `scan`."""
        problem = self.coordinates.problem
        nest = [] if problem.latent[k].dense else [k]
        likelihood = CollapsedLikelihood(system_of(problem), self.squares, nest, {})
        likelihood.condition(self.x[:, None])  # as one chain, whose proposals are the grid
        sigma = np.full((1, len(scan)), self.sigma)
        log_det, r_squared = likelihood.parts(self.coordinates.precisions(scan[None]), sigma)
        return log_det[0], r_squared[0] - self.constant


def _made_gaussian(problem: Problem) -> _Gaussian:
    marginal = Marginal(problem, always_restricted=True)
    system = marginal.system
    coordinates = marginal.coordinates
    psi = marginal.start.copy()
    x = np.zeros(system.size)
    if factorises_quickly(problem) and np.isfinite(marginal.log_evidence(psi, None, ROUGH)):
        x = marginal.last.x

    if is_least_squares(problem):
        squares = squares_of(problem)
        if x.any() and problem.optimised_parameters:  # then σ, the first of ψ, is what x leaves
            left = max(squares.residual(x)[0], _LEAST_LEFT * squares.total)
            # Shrunken effects use less than a degree of freedom each, so some are always left.
            freedom = max(problem.n - system.m, problem.n / 4)
            psi[0] = np.sqrt(left / freedom)
        return _Gaussian(coordinates, psi, x, squares, coordinates.scales(psi)["sigma"], 0.0)

    # The working response of iteratively reweighted least squares, whose noise has an sd of 1.
    jacobian = jacobian_of(problem)
    at = system.at(jacobian, x, coordinates.scales(psi))
    products = jacobian.products(at.information())
    zy = jacobian.pullback(at.score()) + products @ x
    squares = Squares(products, zy, _AMPLE + 2 * abs(float(x @ zy)))
    constant = squares.residual(x)[0] - problem.n * _dispersion(at)
    return _Gaussian(coordinates, psi, x, squares, 1.0, constant)


def _dispersion(at: Evaluation) -> float:
    """The first output's squared scores over its information: near 1 if the noise is right."""
    family = at.problem.family
    squares = (of_output(family, at.score()) ** 2 / at.rows.weights).sum()
    return float(squares / of_output(family, at.information(), axes=2).sum())


def _separate_maxima(values: Array) -> list[int]:
    """The places of the local maxima. Of those that no trough parts, only the highest is kept."""
    maxima: list[int] = []
    for place in range(1, len(values) - 1):
        before, value, after = values[place - 1 : place + 2]
        if not (np.isfinite([before, value, after]).all() and before < value >= after):
            continue
        if not maxima:
            maxima.append(place)
            continue
        previous = maxima[-1]
        if values[previous:place].min() < min(values[previous], value) - _TROUGH:
            maxima.append(place)
        elif value > values[previous]:
            maxima[-1] = place
    return maxima
