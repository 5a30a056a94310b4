"""The textbook model's density with the effects integrated out, by the slow and obvious route.

With v the standardised effects, and A the matrix that takes them to η, Laplace's method gives

    log p(ψ, θ) = log p(y, v̂, ψ, θ) − ½ log det(AᵀWA + K),

where v̂ maximises the first term and K is v's prior precision. With Gaussian noise or a smooth, v
has θ too; with Gaussian noise the formula is exact.
The density and its gradient are PyMC's, and the determinant is SuperLU's.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import Comparison, chance_tolerance, compared
from bayes_linear.inference.mixed.marginal import is_restricted, noise_may_vanish
from bayes_linear.inference.mixed.mode import searches_coefficients
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.found import Mode
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import Evaluation, HasCurvature
from bayes_linear.model.families.base import of_output
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares
from bayes_linear.pymc_model.density import Point, Reported, plain_density
from bayes_linear.pymc_model.find_map import mode_rows

_STEP, _NUDGE = 0.03, 2e-3  # sds: for three points in a scale, and for two in a coefficient
_INSIDE = 1 - 1e-12  # a correlation whose density still has a logarithm
_SIMULATED = 20_000  # responses over which PyMC's curvature is averaged


class PlainMarginal:
    """About the closed form's `mode`. θ + `axes`·z is roughly the posterior, for normal z."""

    def __init__(self, problem: Problem, mode: Mode, axes: Array) -> None:
        assert mode.psi is not None
        self._problem, self._axes, self._rows = problem, axes, mode_rows(problem)
        self._density = plain_density(problem)
        self._coordinates = ScaleCoordinates(problem, problem.optimised_parameters)
        self._psi = np.where(self._coordinates.positive, mode.psi, mode.psi * _INSIDE)
        self.conditions_on_coefficients = searches_coefficients(problem)
        # Taking the terms with most levels first keeps the factor sparse.
        self._order = sorted(
            range(len(problem.latent)),
            key=lambda k: (problem.latent[k].dense, -problem.latent[k].shape[0]),
        )
        each = zip(self._coordinates.by_term(self._psi), mode.effects, strict=True)
        z = [term.standardised(own, effects) for (term, own), effects in each]
        start = self._moved(Point(problem.centring.to_theta(mode.beta), {}, (), z), self._psi)
        self._steps = self._factor(start, self._at(start), newton=True)
        self._mode, self._highest = self._log_density(start, polish=True)

    def conditional_mode(self) -> Reported:
        return self._density.reported(self._mode)

    def best_beta(self) -> Array:
        """One Newton step from the closed form's. Along the axes the curvature is about 1."""
        nudged = (replace(self._mode, theta=self._mode.theta + _NUDGE * a) for a in self._axes.T)
        rises = np.array([self._log_density(point)[1] for point in nudged]) - self._highest
        theta = self._mode.theta + self._axes @ (rises / _NUDGE + _NUDGE / 2)
        return self._density.reported(replace(self._mode, theta=theta)).beta

    def best_scales(self) -> tuple[list[str], Array, Array, Array]:
        """The names of ψ, its values, where each would move to by Newton's method, and its sd."""
        coordinates, psi, sizes = self._coordinates, self._psi, self._sizes()
        lowest = np.where(coordinates.positive, 0, -_INSIDE)
        highest = np.where(coordinates.positive, np.inf, _INSIDE)
        best, sds = np.empty((2, len(psi)))
        # Near ±1 a correlation can be known to a small part of what is left.
        left = np.where(coordinates.positive | (np.abs(psi) > 1 - 1e-6), np.inf, 1 - np.abs(psi))
        lengths = np.minimum(_STEP * sizes * coordinates.least_sd, left / 200)
        # Where σ is all but 0 the density is rough with rounding, and no parabola in σ.
        if noiseless := noise_may_vanish(self._problem) and psi[0] < sizes[0] / 300:
            lengths = 10 * _STEP * np.minimum(sizes, left) * coordinates.least_sd
        for j, h in enumerate(lengths):
            inwards = int(psi[j] - h < lowest[j]) - int(psi[j] + h > highest[j])
            steps = h * (np.array([-1, 0, 1]) + inwards)
            moved = (self._moved(self._mode, psi + step * np.eye(len(psi))[j]) for step in steps)
            rises = [
                self._log_density(point)[1] - self._highest if step else 0.0
                for step, point in zip(steps, moved, strict=True)
            ]
            _, slope, bend = np.linalg.solve(np.vander(steps / h, increasing=True), rises)
            slope *= not (noiseless and j == 0 and max(rises) <= 0)
            curvature = max(-2 * bend / h**2, sizes[j] ** -2)
            best[j] = np.clip(psi[j] + slope / h / curvature, lowest[j], highest[j])
            sds[j] = curvature**-0.5
        names = coordinates.names
        for term, span in zip(self._problem.latent, coordinates.spans, strict=True):
            names[span] = [name + " at the means" * any(term.moved) for name in names[span]]
        return names, psi, best, sds

    def weights_against_pymc(self) -> Iterator[Comparison]:
        """W is the family's own. Over simulated responses it must average to PyMC's curvature."""
        family, rng = self._problem.family, np.random.default_rng(0)
        if is_least_squares(self._problem):
            rows = self._rows[np.unique(rng.integers(len(self._rows), size=100))]
        else:
            rows = self._rows[rng.integers(len(self._rows), size=_SIMULATED)]
        at = self._at(self._mode, rows)
        if not isinstance(family, HasCurvature):  # which is PyMC's row by row
            at = replace(at, rows=replace(rows, y=at.draw(rng)))
        outputs = {term.output: term.prefix.strip(": ") for term in self._problem.latent}
        for output, label in outputs.items():
            ours, size = (
                of_output(family, x, output, 2) for x in (at.curvature(), at.information())
            )
            each_row = size / rows.weights
            h = 1e-4 / np.sqrt(each_row + (1e-6 * each_row.mean() if family.mean_is_eta else 1))
            each = (
                self._density.likelihood_at(at.moved(x, output).eta, at.scales, at.rows)
                for x in (h, -h)
            )
            up, down = (of_output(family, found.score, output) for found in each)
            theirs = (down - up) / (2 * h)
            misses = (ours - theirs) / size.mean()
            gap = misses.mean() / np.hypot(misses.std() / np.sqrt(len(misses)), 1e-4)
            name, pair = "rows' information against PyMC's curvature", (ours.mean(), theirs.mean())
            yield compared(name, label, pair, gap, chance_tolerance(len(outputs)), "MCSE")

    def _log_density(self, point: Point, *, polish: bool = False) -> tuple[Point, float]:
        """v̂, by Newton's method; and the formula above, which needs v̂ less exactly."""
        precision = 1e-18 if polish else 1e-13 if self.conditions_on_coefficients else 1e-10
        exact = is_least_squares(self._problem) and has_normal_priors(self._problem)
        factor = self._factor(point) if exact else self._steps
        (value, gradient), previous = self._expand(point), np.inf
        for _ in range(300):
            gain = gradient @ (step := factor.solve(gradient)) / 2
            if exact and not polish:
                point, value = self._stepped(point, step), value + gain
                break
            if not gain > precision or previous <= gain < 1e-8:
                break
            for _ in range(30):
                there = self._expand(moved := self._stepped(point, step))
                if there[0] > value - 1e-11 * abs(value) - 1e-5 * (gain < 1e-3):
                    break
                step /= 2
            point, (value, gradient), previous = moved, there, gain
        factor = factor if exact else self._factor(point, self._at(point))
        return point, value - np.log(np.abs(factor.U.diagonal())).sum() / 2

    def _expand(self, point: Point) -> tuple[float, Array]:
        """The log density of τ and R, not of R's factor as PyMC has it; and its gradient in v."""
        problem = self._problem
        value, gradient = self._density.log_density(point, self._rows)
        for term, psi in zip(problem.latent, point.psi, strict=True):
            later = [term.block_of(j).stop - 1 - j for j in range(len(term.columns))]
            value -= float(np.log(np.diag(term.factors(psi)[1])) @ later)
        ends = np.cumsum([len(problem.optimised_parameters), problem.d, *(z.size for z in point.z)])
        _, theta, *z, _ = np.split(gradient, ends)
        free = theta[:0] if self.conditions_on_coefficients else theta @ self._axes
        return value, np.concatenate([*(z[k] for k in self._order), free])

    def _stepped(self, point: Point, step: Array) -> Point:
        *parts, rest = np.split(step, np.cumsum([point.z[k].size for k in self._order]))
        steps = dict(zip(self._order, parts, strict=True))
        z = [z + steps[k].reshape(z.shape) for k, z in enumerate(point.z)]
        return replace(point, z=z, theta=point.theta + self._axes[:, : len(rest)] @ rest)

    def _moved(self, point: Point, psi: Array) -> Point:
        own = [x for _, x in self._coordinates.by_term(psi)]
        return replace(point, scales=self._coordinates.scales(psi), psi=own)

    def _at(self, point: Point, rows: Any = None) -> Evaluation:
        rows = self._rows if rows is None else rows
        return Evaluation(self._problem, rows, self._density.eta(point, rows), point.scales)

    def _factor(self, point: Point, at: Evaluation | None = None, *, newton: bool = False) -> Any:
        """Of AᵀWA + K: as Laplace's method has it, or with the weights of a `newton` step."""
        problem, (_, _, roots, links) = self._problem, self._density.reported(point)
        m = sum(z.size for z in point.z)
        if is_least_squares(problem):
            products = self._gaussian_products / point.scales["sigma"] ** 2
        else:
            assert at is not None
            rough = newton and not isinstance(problem.family, HasCurvature)
            products = self._products(at.derivatives()[1] if rough else at.curvature())
        each = [
            sparse.kron(sparse.eye_array(len(point.z[k])), roots[k], "csr") for k in self._order
        ]
        d = products.shape[0] - m
        axes = self._axes[:, :d]
        root = sparse.block_diag([*each, sparse.eye_array(d)], format="csr")
        prior = [
            _chain_precision(point.z[k].size, *links[3 * k + 1 : 3 * k + 3]) for k in self._order
        ]
        prior.append((axes.T * problem.priors.ridge_weight(point.theta)) @ axes)
        matrix = root.T @ products @ root + sparse.block_diag(prior, format="csr")
        size = m + d * (newton or is_restricted(problem))
        matrix = matrix if size == m + d else matrix[:size, :size]
        return splu(matrix.tocsc(), "NATURAL", 0, options={"SymmetricMode": True})

    def _products(self, weights: Array) -> Any:
        """[Z, U]ᵀW[Z, U], with the rows of every output one below another."""
        (Z, U), outputs = self._columns, len(self._problem.family.outputs)
        lines = weights.reshape(outputs, outputs, -1)
        W = sparse.block_array(
            [[sparse.diags_array(x) for x in line] for line in lines], format="csr"
        )
        ZW = Z.T.tocsr() @ W
        across = ZW @ U
        return sparse.block_array([[ZW @ Z, across], [across.T, U.T @ (W @ U)]], format="csr")

    @cached_property
    def _gaussian_products(self) -> Any:
        return self._products(self._rows.precision)

    @cached_property
    def _columns(self) -> tuple[Any, Array]:
        """Z of the terms with levels; then U of the smooths, and along the axes if v has θ."""
        problem, n = self._problem, len(self._rows)
        height = n * len(problem.family.outputs)
        Z, U = [sparse.csr_array((height, 0))], [np.empty((height, 0))]
        for term in (problem.latent[k] for k in self._order):
            part, (J, q), first = self._rows.latent[term.part], term.shape, n * term.output
            if term.dense:
                U.append(np.pad(part.Z, ((first, height - first - n), (0, 0))))
                continue
            places = (
                first + np.arange(n).repeat(q),
                (part.codes[:, None] * q + np.arange(q)).ravel(),
            )
            Z.append(sparse.csr_array((part.Z.ravel(), places), shape=(height, J * q)))
        if not self.conditions_on_coefficients:
            along = problem.centring.to_beta(self._axes.T).T
            each = np.zeros((height // n, n, problem.d))
            for fixed in problem.terms:
                for output, matrix in fixed.matrices(self._rows).items():
                    each[output] += matrix @ along[fixed.span]
            U.append(each.reshape(height, -1))
        return sparse.hstack(Z, format="csr"), np.hstack(U)

    def _sizes(self) -> Array:
        """Of each ψ, which its sd is no larger than. A τ near 0 has that of a level's own error."""
        problem = self._problem
        coordinates = self._coordinates
        information = self._at(self._mode).information()
        sizes = np.where(coordinates.positive, self._psi, 1.0)
        if noise_may_vanish(problem):
            sizes[0] = np.hypot(sizes[0], approximate(problem.without_latent).scales["sigma"] / 3)
        for term, span in zip(problem.latent, coordinates.spans, strict=True):
            squares = (
                of_output(problem.family, information, term.output, 2)
                @ (self._rows.latent[term.part].Z - term.centre) ** 2
            )
            errors = (squares.reshape(-1, term.shape[1]).sum(axis=0) / term.shape[0]) ** -0.5
            own, errors = (
                slice(span.start, span.start + len(term.inferred)),
                errors[: len(term.sds)],
            )
            sizes[own] = np.hypot(sizes[own], np.minimum(errors, term.typical)[list(term.inferred)])
        return sizes


def _chain_precision(size: int, a: Array, s: Array) -> Any:
    """BᵀB, where B·z is (zⱼ − aⱼ·zⱼ₋₁)/sⱼ."""
    a, s = np.broadcast_to(a, size), np.broadcast_to(s, size)
    B = sparse.diags_array([1 / s, -(a / s)[1:]], offsets=[0, -1], format="csr")
    B.eliminate_zeros()
    return B.T @ B
