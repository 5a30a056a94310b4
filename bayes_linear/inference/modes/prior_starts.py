"""Starts near each mode of a nonlinear curve, by ascents from many draws of the priors.

Newton's method needs a start in the right valley. Most of a curve's parameter space is elsewhere:
the curve overflows there, or is flat, or has two rates the other way round. So S ascents run at
once, as the columns of one array, on a sample of the rows.

Each is Levenberg and Marquardt's method (Marquardt 1963). With g the gradient of the log posterior
in the d coefficients θ, and H its Gauss-Newton curvature, a step is

    Δ = (H + λ·D)⁻¹·g.

D is diagonal, with the precisions of the distribution that the start was drawn from. λ falls after
a step that gains, and rises after one that does not, which is then not taken. The noise's σ follows
the residuals, so while the fit is bad the priors lead.

The numbers here are rules of thumb. They trade time against the chance of missing a mode.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation, evaluate
from bayes_linear.model.likelihood import likelihood_of
from bayes_linear.model.problem import Problem, Scales

_ROWS, _ROWS_PER_COEFFICIENT = 500, 20  # in the sample: whichever is more
_MOST_MOVED = 40  # coefficients. With more, the ascents leave the slopes to Newton's method
_CANDIDATES = 256  # of each of the two kinds of draw
_ASCENTS = 16  # from each kind

_MOST_STEPS = 100
_EASED, _STIFFENED = 1 / 4, 8  # the factors on λ
_STUCK = 1e12  # a λ at which no step has gained for long, as against a bound
_ARRIVED = 0.1  # posterior sds from a mode

_SAME = 1.0  # posterior sds between two ends that are taken for one mode
# Nats of mass below the heaviest end, beyond which one is dropped. It is generous, since the rows
# are a sample, and any groups are left out.
_NEGLIGIBLE = 25.0
_MOST_ENDS = 6
_EXACT = 1e-9  # of the response's sd: a σ that is only rounding


class Start(NamedTuple):
    theta: Array
    scales: Scales


@np.errstate(all="ignore")
def starts_from_priors(problem: Problem) -> list[Start]:
    """Distinct points near modes, at each of which every row is possible. There is at least one."""
    every_row = problem.require_rows("Fitting")
    rng = np.random.default_rng(0)
    size = max(_ROWS, _ROWS_PER_COEFFICIENT * problem.d)
    if every_row.n > size:
        sample = every_row.take(np.sort(rng.choice(every_row.n, size, replace=False)))
        value = likelihood_of(problem).value
        if ends := [x for x in _search(problem, sample, rng) if np.isfinite(value(*x))]:
            return ends
    rows = every_row.load("Finding where the curve is defined")
    if ends := _search(problem, rows, rng):
        return ends
    raise _nowhere_defined(problem, rows, rng)


@dataclass(eq=False)
class _Points:
    """S points, with the arrays (S, ...)."""

    theta: Array
    sigma: Array  # which means nothing unless the family infers a σ
    damping: Array  # the diagonal of D

    def __getitem__(self, chosen: NDArray[np.intp]) -> "_Points":
        return _Points(self.theta[chosen], self.sigma[chosen], self.damping[chosen])


class _Surface:
    """The log posterior on some rows, as a function of the `moved` coefficients."""

    def __init__(self, problem: Problem, rows: Block) -> None:
        self.problem = problem
        self.rows = problem.centred(rows.dense())
        intercepts = [p.span.start for p in problem.coefficients.predictors if p.intercept]
        self.moved = np.arange(problem.d) if problem.d <= _MOST_MOVED else np.array(intercepts)
        X = problem.eta(self.rows, np.eye(problem.d)[self.moved], offset=False)
        self._X = X.reshape(-1, len(rows), len(self.moved))  # dη/dθ, (output, n, moved)
        self.n = rows.weights.sum()
        noise = problem.family.noise_parameter
        # With no row to spare, σ would follow the residuals to 0.
        self._noise = noise if noise in problem.optimised_parameters else None
        self.follows_residuals = bool(self._noise) and self.n > problem.d

    def scales(self, sigma: Array) -> Scales:
        return self.problem.scales(**({self._noise: sigma} if self._noise else {}))

    def at(self, theta: Array, sigma: Array) -> Evaluation:
        return evaluate(self.problem, self.rows, theta, self.scales(sigma))

    def value(self, theta: Array, sigma: Array) -> Array:
        of_rows = self.rows.weights @ self.at(theta, sigma).log_likelihood()
        total = of_rows + self.problem.priors.log_density(theta)
        return np.where(np.isfinite(total), total, -np.inf)

    def better_sigma(self, theta: Array, sigma: Array) -> Array:
        """The score in log σ is the weighted sum of squares over σ², less n."""
        if not (self._noise and self.follows_residuals):
            return sigma
        squares = self.at(theta, sigma).parameter_score(self._noise) + self.n
        least = _EXACT / 2 * self.problem.moments.rms[-1]
        return np.maximum(sigma * np.sqrt(squares.clip(0) / self.n), least)

    def derivatives(self, theta: Array, sigma: Array) -> tuple[Array, Array]:
        """g, (S, moved), and H, (S, moved, moved)."""
        priors, moved = self.problem.priors, self.moved
        outputs, n, d = self._X.shape
        score, weight = self.at(theta, sigma).derivatives()
        stacked = self._X.reshape(-1, d)
        g = score.reshape(outputs * n, -1).T @ stacked - priors.subgradient(theta)[:, moved]
        W = weight.reshape(outputs, outputs, n, -1).transpose(2, 0, 3, 1)  # (n, output, S, output)
        WX = (W @ self._X.transpose(1, 0, 2)[:, None]).transpose(2, 1, 0, 3)
        H = stacked.T @ WX.reshape(len(theta), -1, d)
        return g, H + np.diag(priors.whitening_precision(priors.location)[moved])


def _search(problem: Problem, rows: Block, rng: np.random.Generator) -> list[Start]:
    """The distinct ends of the ascents on these rows, the heaviest first."""
    surface = _Surface(problem, rows)
    points = _first_points(surface, rng)
    if not len(points.theta):
        return []
    _ascend(surface, points)

    _, H = surface.derivatives(points.theta, points.sigma)
    log_mass = surface.value(points.theta, points.sigma) - np.linalg.slogdet(H)[1] / 2
    log_mass = np.where(np.isfinite(log_mass), log_mass, -np.inf)
    kept: list[int] = []
    for s in np.argsort(-log_mass):
        gaps = (points.theta[kept] - points.theta[s])[:, surface.moved]
        is_new = (np.vecdot(gaps, np.matvec(H[kept], gaps)) > _SAME**2).all()
        if is_new and log_mass[s] > log_mass.max() - _NEGLIGIBLE and len(kept) < _MOST_ENDS:
            kept.append(s)
    if surface.follows_residuals and points.sigma.min() < _EXACT * problem.moments.rms[-1]:
        raise InputError(
            "The curve fits every row exactly, so sigma collapses to 0 and the density grows "
            "without bound. Pass the noise scale as sigma=<number>."
        )
    return [Start(points.theta[s], surface.scales(points.sigma[s])) for s in kept]


def _first_points(surface: _Surface, rng: np.random.Generator) -> _Points:
    """Of each kind of draw, some at which every row is possible.

    Plain draws are taken as they come, so that they reach each valley about as the priors do. Of
    the narrowed ones, those that fit best are taken.
    """
    plain, narrowed, damping = _draws(surface.problem, surface.moved, rng)
    theta = np.vstack([plain, narrowed])
    sigma = surface.better_sigma(theta, np.full(len(theta), surface.problem.moments.sd[-1] or 1.0))
    value = surface.value(theta, sigma)
    possible = np.flatnonzero(np.isfinite(value))
    of_narrowed = possible[possible >= len(plain)]
    best = of_narrowed[np.argsort(-value[of_narrowed])]
    chosen = np.append(possible[possible < len(plain)][:_ASCENTS], best[:_ASCENTS])
    return _Points(theta, sigma, damping)[chosen]


def _draws(
    problem: Problem, moved: NDArray[np.intp], rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Plain draws of θ and narrowed ones, (candidates, d) each; and D for both in turn.

    Plain draws come in opposite pairs, so two rates with one prior start in both orders. Under a
    vague prior nearly all are useless, as exp(500) is. So a narrowed draw has each coefficient
    brought towards the prior's centre, to a spread anywhere between the prior's own and 1.
    """
    priors = problem.priors
    centre = priors.location.copy()
    sd = np.ones(problem.d)
    deviations = np.zeros((_CANDIDATES, problem.d))
    of_curve = [p for p in problem.coefficients.predictors if p.output.nonlinear]
    for j in (j for p in of_curve for j in range(p.span.start, p.span.stop)):
        if priors.each[j].proper:
            drawn = priors.each[j].draw(rng, _CANDIDATES)
            low, centre[j], high = np.quantile(drawn, [0.16, 0.5, 0.84])
            if priors.each[j].unbounded is priors.each[j]:
                centre[j] = priors.location[j]
            sd[j] = (high - low) / 2
            deviations[:, j] = (drawn - centre[j]) * (j in moved)
    slopes = [j for p in of_curve for j in p.slopes]

    plain = deviations.copy()
    plain[1::2] = -plain[::2]
    plain[np.ix_(np.arange(_CANDIDATES) % 4 < 2, slopes)] = 0  # half start as one curve for all
    shrinkage = np.minimum(1 / sd, 1) ** rng.random(deviations.shape)
    narrowed = deviations * shrinkage
    narrowed[:, slopes] = 0
    narrowed[0] = 0
    spreads = sd * np.vstack([np.ones(plain.shape), shrinkage])
    return _clipped(problem, centre + plain), _clipped(problem, centre + narrowed), spreads**-2.0


def _ascend(surface: _Surface, points: _Points) -> None:
    """Move the points, in place, until each has arrived or is stuck."""
    moved = surface.moved
    stiffness = np.ones(len(points.theta))  # λ
    active = np.arange(len(points.theta))
    for _ in range(_MOST_STEPS):
        theta = points.theta[active]
        sigma = points.sigma[active] = surface.better_sigma(theta, points.sigma[active])
        g, H = surface.derivatives(theta, sigma)
        damping = stiffness[active, None] * points.damping[active][:, moved]
        tried = theta.copy()
        tried[:, moved] += _solve(H + damping[:, None] * np.eye(len(moved)), g)
        tried = _clipped(surface.problem, tried)

        before, after = np.split(surface.value(np.vstack([theta, tried]), np.tile(sigma, 2)), 2)
        gained = after > before
        points.theta[active[gained]] = tried[gained]
        stiffness[active] *= np.where(gained, _EASED, _STIFFENED)
        arrived = np.abs(np.vecdot(g, _solve(H, g))) < _ARRIVED**2
        active = active[~arrived & (stiffness[active] < _STUCK)]
        if not len(active):
            return


def _solve(H: Array, g: Array) -> Array:
    """H⁻¹·g for each point. A little is added to a unit diagonal, so that no H is singular."""
    scale = np.sqrt(H.diagonal(0, 1, 2)) + np.finfo(float).tiny
    unit = np.nan_to_num(H / scale[:, None] / scale[:, :, None], posinf=0, neginf=0)
    unit += 1e-12 * np.eye(g.shape[1])
    return np.linalg.solve(unit, (g / scale)[..., None])[..., 0] / scale


def _clipped(problem: Problem, theta: Array) -> Array:
    return np.clip(theta, *np.transpose([prior.bounds for prior in problem.priors.each]))


def _nowhere_defined(problem: Problem, rows: Block, rng: np.random.Generator) -> InputError:
    """It names the rows that the best of some draws cannot give."""
    surface = _Surface(problem, rows)
    theta = np.vstack([x[:_ASCENTS] for x in _draws(problem, surface.moved, rng)[:2]])
    at = surface.at(theta, np.full(len(theta), problem.moments.sd[-1] or 1.0))
    impossible = ~np.isfinite(at.log_likelihood())
    labels = rows.index[impossible[:, impossible.sum(axis=0).argmin()]]
    support = problem.family.support
    rule = "be finite"
    if support.discrete:
        rule = "lie between 0 and 1" if support.probability else "not be negative"
        rule += ", and at such a limit it allows only one response"
    return InputError(
        f"At no draw of the priors is the curve possible in every row. It fails in the rows "
        f"labelled {listing(list(map(str, labels)))}, where it must {rule}. Check the formula, "
        "those rows, and that the priors are in the parameters' units."
    )
