"""Starting values near each further mode of a latent term's sd, from a scan that costs little.

A group's sd has a second mode where precise levels agree and imprecise ones do not, or where its
prior contradicts the levels. A smooth's has one where quick wiggles can be either curve or noise,
and a series' where it can either drift or alternate. Chains that start together can all miss one.

Each τ in turn runs over a grid, with the likelihood made Gaussian and the other groups' effects
held. What a term explains is no longer noise, so the noise is estimated afresh at every point.
"""

from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import QUICK
from bayes_linear.inference.mixed.evidence import Evidence
from bayes_linear.inference.mixed.marginal import ROUGH, Marginal
from bayes_linear.inference.mixed.system import Squares, jacobian_of, squares_of, system_of
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares

# The grid, in units of τ's typical size. Its ratio is less than the width of any trough.
_LOWEST, _HIGHEST, _RATIO = 1e-7, 30, 1.75
_UTMOST = 1e12  # a smooth's goes on until no penalty is left, but rounding leaves nothing past this
_MOST_PRODUCTS = 10**6  # of the levels' columns, for which a factorisation is cheap
_TROUGH = 0.5  # nats, that a peak must stand above the way to any higher one
_OUTDONE = 5  # nats below a drifting series, at which an alternating one is not worth a search
_AMPLE = 1e9  # a sum of squares, which only adds a constant so long as it exceeds what is explained


def rival_scales(problem: Problem) -> list[Array]:
    """A ψ at each peak, if some τ has several, or has one that a search might not reach."""
    expansion, found = _Expansion.of(problem), list[Array]()
    coordinates, psi = expansion.coordinates, expansion.psi.copy()
    for k, (term, span) in enumerate(zip(problem.latent, coordinates.spans, strict=True)):
        for place, j in enumerate(term.inferred, span.start):
            scan = np.tile(psi, (len(grid := expansion.grid(k, j)), 1))
            scan[:, place] = grid
            values, starts = expansion.log_density(k, scan)
            peaks = _peaks(values)
            far = any(grid[peaks] > _HIGHEST * term.typical[j])
            if term.least_rho < 0:
                scan[:, span.stop - 1] = term.stretched(-term.rho(psi[span]))
                alternating, others = expansion.log_density(k, scan)
                if far := bool(alternating.max() > values.max() - _OUTDONE):
                    found.append(others[alternating.argmax()])
            if far or len(peaks) > 1:
                found += list(starts[peaks])
                if term.dense:  # which the later smooths then need not explain
                    psi[place] = grid[peaks[int(values[peaks].argmax())]]
    return found


@dataclass(frozen=True, eq=False)
class _Expansion:
    """The likelihood as a sum of `squares` about x, which is the effects at ψ, or 0.

    That sum has a `constant` more than the residuals' own, and their sd is taken to be `sigma`.
    """

    coordinates: ScaleCoordinates
    psi: Array
    x: Array
    squares: Squares
    sigma: float
    constant: float

    @staticmethod
    def of(problem: Problem) -> "_Expansion":
        marginal = Marginal(problem, rough=True)
        system, psi, x = marginal.system, marginal.start.copy(), np.zeros(marginal.system.size)
        coordinates = marginal.coordinates
        if factorises_quickly(problem) and np.isfinite(marginal.log_evidence(psi, None, ROUGH)):
            x = marginal.last.x
        if is_least_squares(problem):
            squares = squares_of(problem)
            if x.any() and problem.optimised_parameters:
                left = max(squares.residual(x)[0], 1e-12 * squares.total)
                psi[0] = np.sqrt(left / max(problem.n - system.m, problem.n / 4))
            return _Expansion(coordinates, psi, x, squares, coordinates.scales(psi)["sigma"], 0.0)
        at = system.at(jacobian := jacobian_of(problem), x, coordinates.scales(psi))
        products, score = jacobian.products(at.information()), jacobian.pullback(at.score())
        zy = score + products @ x
        squares = Squares(products, zy, _AMPLE + 2 * abs(float(x @ zy)))
        constant = squares.residual(x)[0] - problem.n * _dispersion(at)
        return _Expansion(coordinates, psi, x, squares, 1.0, constant)

    def grid(self, k: int, j: int) -> Array:
        """Of term k's τⱼ. Its effects are unpenalised once τ is ten times their errors."""
        problem, highest = self.coordinates.problem, _HIGHEST
        typical = problem.latent[k].typical[j]
        if not problem.latent[k].grouped:
            information = self.squares.products.own(system_of(problem), k).diagonal()
            with np.errstate(divide="ignore"):
                unpenalised = 10 * self.sigma / np.sqrt(information.min()) / typical
            highest = np.clip(unpenalised, _HIGHEST, _UTMOST)
        count = round(np.log(highest / _LOWEST) / np.log(_RATIO)) + 1
        return typical * np.geomspace(_LOWEST, highest, count)

    @np.errstate(all="ignore")
    def log_density(self, k: int, scan: Array) -> tuple[Array, Array]:
        """At each row ψ of `scan`; and those ψ, with the noise and the sds scaled to fit.

        Scaling σ and every τ by c leaves the effects as they are, and adds −n·log c − S/(2c²),
        where S is the penalised sum of squares over σ². So c² is S/n.
        """
        coordinates, problem = self.coordinates, self.coordinates.problem
        nest = [] if problem.latent[k].dense else [k]
        evidence = Evidence(system_of(problem), self.squares, nest, {})
        evidence.condition(self.x[:, None])
        sigma = np.full((1, len(scan)), self.sigma)
        log_det, total = evidence.parts(coordinates.precisions(scan[None]), sigma)
        log_det, total, n = log_det[0], total[0] - self.constant, problem.n
        # A Gaussian expansion can explain more than there is, so it may claim only so much.
        least = 1e-12 if is_least_squares(problem) else 1e-2
        c = (
            np.sqrt(np.maximum(total / n, least))
            if problem.optimised_parameters
            else np.ones(len(scan))
        )
        scaled = coordinates.positive.copy()
        scaled[: len(problem.optimised_parameters)] = [
            name == problem.family.noise_parameter for name in problem.optimised_parameters
        ]
        fitted = np.where(scaled, c[:, None] * scan, scan)
        values = (
            log_det
            - n * np.log(c)
            - total.clip(0 if problem.optimised_parameters else None) / (2 * c**2)
        )
        values += coordinates.log_prior(fitted, jacobian=True)
        # Without a σ to shrink with it, τ stays as it was, for the same amount of smoothing.
        return np.nan_to_num(
            values, nan=-np.inf
        ), fitted if problem.family.noise_parameter else scan


def _dispersion(at: Evaluation) -> float:
    """The first output's squared scores over its information: near 1 if the noise is right."""
    family = at.problem.family
    squares = (of_output(family, at.score()) ** 2 / at.rows.weights).sum()
    return float(squares / of_output(family, at.information(), axes=2).sum())


def factorises_quickly(problem: Problem) -> bool:
    system = system_of(problem)
    shapes = [term.shape for term in system.terms.values()]
    few_crossed = system.m - np.prod(shapes[0]) <= QUICK
    return bool(few_crossed and sum(J * q**2 for J, q in shapes) <= _MOST_PRODUCTS)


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
        elif values[k] > values[found[-1]]:
            found[-1] = k
    return found
