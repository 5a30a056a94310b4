"""The textbook model's log density and its gradient, as functions of a point and of any rows.

A PyMC model holds all its rows, and its `logp` is one graph. Here the same graph is cut at the
linear predictor η, so that rows can come block by block from a file or a cluster:

    log p(x, y) = log p(x) + Σ wᵢ·ℓᵢ(ηᵢ(x)),    ∇ = ∇log p(x) + (∂η/∂x)ᵀ·score.

x is a point: the values of the free variables. The prior log p(x) and η are those of `textbook.py`.
Row i has the weight wᵢ and the log likelihood ℓᵢ, and the score is the sum's derivative in η;
`row_likelihood.py` gives those. Nothing is compiled.

The density has no Jacobian, as that of a mode must not. It leaves out a joint prior such as the
horseshoe, which has no mode.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from bayes_linear.pymc_model.startup import building

# isort: split
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import for_pytensor
from bayes_linear.model.problem import Problem, Scales, cached_per_problem
from bayes_linear.model.terms.predictors import textbook_bases
from bayes_linear.pymc_model.row_likelihood import PyMCLikelihood, RowLikelihood
from bayes_linear.pymc_model.textbook import Labels, Unknowns, linear_predictor, unknowns
from bayes_linear.pymc_model.uncompiled import Graph, NumPyFunction
from bayes_linear.pymc_model.variables import coefficient_variables, latent_variables

# At a correlation of ±1 the Cholesky factor has a 0 on its diagonal, whose logarithm the prior
# takes. This is added to the diagonal, and is far too small to change any other number.
_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Point:
    """Values of the textbook model's free variables."""

    theta: Array  # (d,), the coefficients that the priors are written on
    scales: Scales  # all the family's parameters
    psi: Sequence[Array] = ()  # each latent term's sds and correlations
    z: Sequence[Array] = ()  # and its standardised effects, (levels, columns)
    joint: Mapping[str, Array] = field(default_factory=dict)  # a joint prior's own variables


@dataclass(frozen=True, eq=False)
class Gradient:
    """In those parts of a point that a search moves."""

    log_scales: Array  # in the logarithm of each of the family's optimised parameters
    theta: Array
    z: Sequence[Array]

    def __add__(self, other: "Gradient") -> "Gradient":
        z = [ours + theirs for ours, theirs in zip(self.z, other.z, strict=True)]
        return Gradient(self.log_scales + other.log_scales, self.theta + other.theta, z)


class Link(NamedTuple):
    """Each level's standardised effect is N(a × the one before, s²). In a series ρ sets both."""

    rho: Array
    a: Array
    s: Array


class Reported(NamedTuple):
    """What the textbook model makes of a point. All but β are by latent term."""

    beta: Array
    effects: tuple[Array, ...]
    roots: tuple[Array, ...]  # a level's effects have the covariance root·rootᵀ
    links: tuple[Link, ...]


class TextbookDensity:
    """Each function is built when it is first called."""

    def __init__(self, problem: Problem) -> None:
        self._problem = replace(problem, rows=None)
        self._graphs = _Graphs.of(self._problem)
        self._likelihood = PyMCLikelihood(self._problem)
        self._of_rows: dict[tuple[str, type], NumPyFunction] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker on a cluster builds its own graphs."""
        return TextbookDensity, (self._problem,)

    def log_density(self, point: Point, rows: Block) -> tuple[float, Gradient]:
        """The logarithm of prior × likelihood, and its gradient."""
        log_prior, of_prior = self.prior(point)
        likelihood = self.likelihood(point, rows)
        return log_prior + likelihood.value, of_prior + self.gradient(point, rows, likelihood)

    def prior(self, point: Point) -> tuple[float, Gradient]:
        """log p(x), and its gradient."""
        value, *slopes = self._prior(*self._graphs.values_at(point))
        return float(value), self._as_gradient(slopes)

    def eta(self, point: Point, rows: Block) -> Array:
        [eta] = self._on_rows(self._graphs.eta, point, rows)
        return eta

    def likelihood(self, point: Point, rows: Block) -> RowLikelihood:
        return self.likelihood_at(self.eta(point, rows), point.scales, rows)

    def likelihood_at(self, eta: Array, scales: Scales, rows: Block) -> RowLikelihood:
        return self._likelihood(eta, scales, rows)

    def gradient(self, point: Point, rows: Block, likelihood: RowLikelihood) -> Gradient:
        """Of the rows' likelihood: through η, and in the family's parameters directly."""
        slopes = self._on_rows(self._graphs.pullback, point, rows, likelihood.score)
        through_eta = self._as_gradient(slopes)
        return replace(through_eta, log_scales=through_eta.log_scales + likelihood.parameter_scores)

    def reported(self, point: Point) -> Reported:
        beta, *rest = self._reported(*self._graphs.values_at(point))
        terms = len(self._problem.latent)
        effects, roots, links = rest[:terms], rest[terms : 2 * terms], rest[2 * terms :]
        by_term = tuple(map(Link, links[0::3], links[1::3], links[2::3]))
        return Reported(beta, tuple(effects), tuple(roots), by_term)

    @cached_property
    def _prior(self) -> NumPyFunction:
        return NumPyFunction(self._graphs.prior)

    @cached_property
    def _reported(self) -> NumPyFunction:
        return NumPyFunction(self._graphs.reported)

    def _on_rows(
        self, graph: Callable[["_Columns"], Graph], point: Point, rows: Block, *more: Array
    ) -> list[Any]:
        """Call a graph that takes a point, the rows' columns and any `more`."""
        columns = _Columns.of(self._problem, rows)
        key = graph.__name__, type(rows.X)  # sparse and dense rows have different graphs
        if key not in self._of_rows:
            self._of_rows[key] = NumPyFunction(partial(graph, columns))
        return self._of_rows[key](*self._graphs.values_at(point), *columns.flat(), *more)

    def _as_gradient(self, slopes: Sequence[Array]) -> Gradient:
        count = len(self._problem.optimised_parameters)
        theta, *z = slopes[count:]
        return Gradient(np.array(slopes[:count]), theta, z)


@cached_per_problem
def textbook_density(problem: Problem) -> TextbookDensity:
    return TextbookDensity(problem)


class _Columns(NamedTuple):
    """What `linear_predictor` takes of some rows, as arrays or as tensors."""

    X: Any
    offset: Any
    latent: list[tuple[Any, Any]]  # each latent term's level of every row, and its Z
    bases: dict[int, Any]  # of a baseline, by output

    @staticmethod
    def of(problem: Problem, rows: Block) -> "_Columns":
        parts = [rows.latent[term.part] for term in problem.latent]
        bases = textbook_bases(problem.family, rows)
        return _Columns(for_pytensor(rows.X), rows.offset, [(p.codes, p.Z) for p in parts], bases)

    def as_tensors(self) -> "_Columns":
        latent = [(_tensor_like(levels), _tensor_like(Z)) for levels, Z in self.latent]
        bases = {output: _tensor_like(basis) for output, basis in self.bases.items()}
        return _Columns(_tensor_like(self.X), _tensor_like(self.offset), latent, bases)

    def flat(self) -> list[Any]:
        latent = [x for pair in self.latent for x in pair]
        return [self.X, self.offset, *latent, *self.bases.values()]


def _tensor_like(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return pt.tensor(dtype=array.dtype, shape=(None,) * array.ndim)
    from pytensor import sparse

    return sparse.csr_dmatrix()


class _LatentInputs(NamedTuple):
    """One latent term's sds, the Cholesky factor of its correlations, its ρ, and its z."""

    tau: Any
    cholesky: Any
    rho: Any
    z: Any


@dataclass(frozen=True, eq=False)
class _Graphs:
    """The textbook model with tensors for the parts of a point in place of its random variables."""

    problem: Problem
    theta: Any
    scales: dict[str, Any]  # the inferred ones
    latent: list[_LatentInputs]
    joint: dict[str, Any]
    log_prior: Any
    unknowns: Unknowns

    @staticmethod
    def of(problem: Problem) -> "_Graphs":
        with building(), pm.Model(model=None) as model:
            random = unknowns(model, problem, Labels.numbered(problem).levels)

            theta = pt.dvector()
            scales = {name: pt.dscalar() for name in problem.inferred_parameters}
            latent = [
                _LatentInputs(pt.dvector(), pt.dmatrix(), pt.dscalar(), pt.dmatrix())
                for _ in problem.latent
            ]
            by_name = _variables(problem, theta, scales, latent)
            joint = {rv.name: rv.type() for rv in model.free_RVs if rv.name not in by_name}
            values = {
                model[name]: model[name].type.filter_variable(x)
                for name, x in (by_name | joint).items()
            }

            log_priors = [pm.logp(model[name], values[model[name]]).sum() for name in by_name]
            outputs = [pt.add(0.0, *log_priors), *_flat(random)]
            log_prior, beta, *rest = graph_replace(outputs, values, strict=False)
        terms = len(latent)
        at_point = Unknowns({}, beta, rest[:terms], rest[terms : 2 * terms], rest[2 * terms :])
        return _Graphs(problem, theta, scales, latent, joint, log_prior, at_point)

    @property
    def inputs(self) -> list[Any]:
        latent = [x for of_term in self.latent for x in of_term]
        return [self.theta, *self.scales.values(), *latent, *self.joint.values()]

    def values_at(self, point: Point) -> list[Any]:
        """Those of the `inputs`."""
        values = [point.theta, *(point.scales[name] for name in self.scales)]
        for term, psi, z in zip(self.problem.latent, point.psi, point.z, strict=True):
            tau, cholesky = term.factors(psi)
            values += _LatentInputs(tau, cholesky + _TINY * np.eye(len(tau)), term.rho(psi), z)
        return [*values, *(point.joint[name] for name in self.joint)]

    def prior(self) -> Graph:
        return self.inputs, [self.log_prior, *self._slopes(self.log_prior, pt.ones(()))]

    def reported(self) -> Graph:
        return self.inputs, _flat(self.unknowns)

    def eta(self, like: _Columns) -> Graph:
        columns = like.as_tensors()
        eta = linear_predictor(self.problem, self.unknowns, *columns)
        return [*self.inputs, *columns.flat()], [eta]

    def pullback(self, like: _Columns) -> Graph:
        """(∂η/∂x)ᵀ·score, with the score as a last input."""
        inputs, [eta] = self.eta(like)
        score = eta.type()
        return [*inputs, score], self._slopes(eta, score)

    def _slopes(self, output: Any, weights: Any) -> list[Any]:
        """Of Σ weights·output: in each optimised parameter's logarithm, in θ, and in each z."""
        scales = [self.scales[name] for name in self.problem.optimised_parameters]
        variables = [*scales, self.theta, *(term.z for term in self.latent)]
        slopes = pytensor.grad(
            None, variables, known_grads={output: weights}, disconnected_inputs="ignore"
        )
        in_logarithms = [scale * slopes[k] for k, scale in enumerate(scales)]
        return [*in_logarithms, *slopes[len(scales) :]]


def _variables(
    problem: Problem, theta: Any, scales: dict[str, Any], latent: list[_LatentInputs]
) -> dict[str, Any]:
    """The value of each of the textbook model's free variables, but for a joint prior's own."""
    values = dict(scales)
    for name, dim, places in coefficient_variables(problem):
        values[name] = theta[np.array(places)] if dim else theta[places[0]]
    for k, of_term in enumerate(latent):
        values |= latent_variables(problem, k, *of_term)
    return values


def _flat(tensors: Unknowns) -> list[Any]:
    return [tensors.beta, *tensors.effects, *tensors.roots, *tensors.links]
