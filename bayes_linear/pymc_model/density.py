"""The textbook model's log density and gradient, as functions of arrays and of any rows.

PyTensor runs the graph on NumPy, one operation after another, so nothing is compiled.
"""

import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import bayes_linear.pymc_model.startup  # noqa: F401  (before PyMC)

# isort: split
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.mode import Mode
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import (
    MergeOptimizer,
    SequentialGraphRewriter,
    in2out,
    node_rewriter,
)
from pytensor.scalar import Clip, Second
from pytensor.tensor.elemwise import Elemwise

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import for_pytensor
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.problem import Problem, Scales, cached_per_problem
from bayes_linear.model.terms.predictors import HasBaseline
from bayes_linear.pymc_model import textbook as plain
from bayes_linear.pymc_model.startup import building
from bayes_linear.pymc_model.variables import coefficient_variables, latent_variables

_PIECE = 2**15  # rows whose arrays stay in the processor's cache


@runtime_checkable
class RoundsInPyMC(Protocol):
    """A family whose PyMC distribution loses its digits far out in a tail."""

    def pymc_rounds(self, y: Any, eta: Any, **given: Any) -> Any:
        """Which rows lose so many that PyMC is no second opinion on them."""


@dataclass(frozen=True, eq=False)
class Point:
    """Values of the free variables. Each latent term has its ψ and its standardised effects.

    A gradient is one vector: in the logarithms of the free scales, in θ, and in each term's `z`.
    """

    theta: Array
    scales: Scales
    psi: Sequence[Array] = ()
    z: Sequence[Array] = ()
    joint: Mapping[str, Array] = field(default_factory=dict)  # a joint prior's own variables


class Reported(NamedTuple):
    """What the textbook model makes of a point. The fields are as in `plain.Unknowns`."""

    beta: Array
    effects: tuple[Array, ...]
    roots: tuple[Array, ...]
    links: tuple[Array, ...]


class Likelihood(NamedTuple):
    """Of some rows, with its derivatives in their η and in the logarithms of the free scales.

    `rounded` is how much of the `value` is the family's own, since PyMC's distribution rounds.
    """

    value: Any
    eta: Array
    score: Array
    scale_scores: Any
    rounded: Any = 0.0


class PlainDensity:
    """With no Jacobian, and without the prior of a joint prior's own variables."""

    def __init__(self, problem: Problem) -> None:
        self._problem = replace(problem, rows=None)
        self._functions: dict[Any, Callable[..., list[Any]]] = {}
        self._lock = threading.Lock()  # a PyTensor function keeps its inputs in itself
        with building(), pm.Model(model=None) as model:
            found = plain.unknowns(model, problem, [range(t.shape[0]) for t in problem.latent])
            self._inputs, values = _inputs(problem)
            own = {model[name]: x for name, x in values.items()}
            prior = pt.add(
                0.0, *(pm.logp(rv, rv.type.filter_variable(x)).sum() for rv, x in own.items())
            )
            self._joint = {rv.name: rv.type() for rv in model.free_RVs if rv not in own}
            own |= {model[name]: x for name, x in self._joint.items()}
            outputs = [prior, found.beta, *found.effects, *found.roots, *found.links]
            swaps = {rv: rv.type.filter_variable(x) for rv, x in own.items()}
            prior, beta, *rest = graph_replace(outputs, swaps, strict=False)
        self._prior, k = prior, len(problem.latent)
        self._found = plain.Unknowns({}, beta, rest[:k], rest[k : 2 * k], rest[2 * k :])

    def __reduce__(self) -> tuple[Any, ...]:
        return PlainDensity, (self._problem,)

    def log_density(self, point: Point, rows: Block) -> tuple[float, Array]:
        """The log of likelihood × prior, and its gradient."""
        (prior, gradient), found = self.prior(point), self.likelihood(point, rows)
        return prior + found.value, gradient + self.gradient(point, rows, found)

    def reported(self, point: Point) -> Reported:
        found, k = self._found, len(self._problem.latent)
        outputs = [found.beta, *found.effects, *found.roots, *found.links]
        beta, *rest = self._call("reported", lambda: ([], outputs), point)
        return Reported(beta, tuple(rest[:k]), tuple(rest[k : 2 * k]), tuple(rest[2 * k :]))

    def prior(self, point: Point) -> tuple[float, Array]:
        def graph() -> tuple[list[Any], list[Any]]:
            return [], [self._prior, *self._slopes({self._prior: pt.ones(())})]

        value, *slopes = self._call("prior", graph, point)
        return float(value), np.concatenate([x.ravel() for x in slopes])

    def eta(self, point: Point, rows: Block) -> Array:
        def graph() -> tuple[list[Any], list[Any]]:
            inputs, eta = self._eta(rows)
            return inputs, [eta]

        return self._call(("eta", type(rows.X)), graph, point, *self._arrays(rows))[0]

    def likelihood(self, point: Point, rows: Block) -> Likelihood:
        return self.likelihood_at(self.eta(point, rows), point.scales, rows)

    def gradient(self, point: Point, rows: Block, found: Likelihood) -> Array:
        """Of the rows' likelihood."""

        def graph() -> tuple[list[Any], list[Any]]:
            inputs, eta = self._eta(rows)
            return [*inputs, score := eta.type()], self._slopes({eta: score})

        key = "gradient", type(rows.X)
        slopes = self._call(key, graph, point, *self._arrays(rows), found.score)
        gradient = np.concatenate([x.ravel() for x in slopes])
        gradient[: len(found.scale_scores)] += found.scale_scores
        return gradient

    def likelihood_at(self, eta: Array, scales: Scales, rows: Block) -> Likelihood:
        rows = replace(rows, X=np.empty((len(rows), 0)), latent=())
        ends = itertools.pairwise([0, *range(_PIECE, len(rows), _PIECE), len(rows)])
        parts = [self._piece(eta[..., a:b], scales, rows[a:b]) for a, b in ends]
        value, _, score, scale_scores, rounded = zip(*parts, strict=True)
        return Likelihood(
            sum(value), eta, np.concatenate(score, axis=-1), sum(scale_scores), sum(rounded)
        )

    @np.errstate(all="ignore")
    def _piece(self, eta: Array, scales: Scales, rows: Block) -> Likelihood:
        """By PyMC's distribution. Rows that it rounds, or fails on, get the family's own."""
        problem, score = self._problem, np.zeros_like(eta)
        lost = np.zeros(len(rows), bool)
        if isinstance(problem.family, RoundsInPyMC):
            lost |= Evaluation(problem, rows, eta, scales).call(problem.family.pymc_rounds)
        value, scale_scores = 0.0, np.zeros(len(problem.optimised_parameters))
        while not lost.all():
            kept: Any = np.flatnonzero(~lost) if lost.any() else slice(None)
            each, own, *others = self._by_pymc(eta[..., kept], scales, rows[kept])
            failed = ~np.isfinite(each + np.atleast_2d(own).sum(axis=0))
            if not failed.any():
                value = rows.weights[kept] @ each
                scale_scores = np.array(others)
                score[..., kept] = own
                break
            lost[kept] = failed
        if not lost.any():
            return Likelihood(value, eta, score, scale_scores)
        at = Evaluation(problem, rows[np.flatnonzero(lost)], eta[..., lost], scales)
        rounded, score[..., lost] = at.rows.weights @ at.log_likelihood(), at.score()
        scale_scores += [at.parameter_score(name) for name in problem.optimised_parameters]
        return Likelihood(value + rounded, eta, score, scale_scores, abs(rounded))

    def _by_pymc(self, eta: Array, scales: Scales, rows: Block) -> list[Any]:
        family = self._problem.family
        given = {name: scales[name] for name in family.parameters} | dict(rows.known)
        y = rows.y.astype(np.int64) if family.support.discrete else rows.y
        arrays = [np.asarray(x) for x in (y, eta, rows.weights, *given.values())]

        def graph() -> tuple[list[Any], list[Any]]:
            inputs = [
                _tensor_like(arrays[0]),
                *(pt.tensor(shape=(None,) * x.ndim) for x in arrays[1:]),
            ]
            named = dict(zip(given, inputs[3:], strict=True))
            distribution, arguments = family.pymc(inputs[1], **named)
            each = pm.logp(distribution.dist(**arguments), inputs[0])
            free = [named[name] for name in self._problem.optimised_parameters]
            score, *others = pytensor.grad(None, [inputs[1], *free], known_grads={each: inputs[2]})
            return inputs, [each, score, *map(pt.mul, free, others)]

        return self._call("likelihood", graph, None, *arrays)

    def _eta(self, rows: Block) -> tuple[list[Any], Any]:
        inputs, k = list(map(_tensor_like, self._arrays(rows))), 2 + 2 * len(self._problem.latent)
        parts = list(zip(inputs[2:k:2], inputs[3:k:2], strict=True))
        bases = dict(zip(self._bases(rows), inputs[k:], strict=True))
        X, offset = inputs[:2]
        return inputs, plain.linear_predictor(self._problem, self._found, X, offset, parts, bases)

    def _bases(self, rows: Block) -> dict[int, Array]:
        family = self._problem.family
        basis = family.basis if isinstance(family, HasBaseline) else None
        return basis(rows.y, **rows.known) if basis else {}

    def _arrays(self, rows: Block) -> list[Any]:
        parts = (rows.latent[term.part] for term in self._problem.latent)
        latent = (x for part in parts for x in (part.codes, part.Z))
        return [for_pytensor(rows.X), rows.offset, *latent, *self._bases(rows).values()]

    def _slopes(self, known: dict[Any, Any]) -> list[Any]:
        theta, scales, *_, z = self._inputs
        free = [scales[name] for name in self._problem.optimised_parameters]
        found = pytensor.grad(
            None, [*free, theta, *z], known_grads=known, disconnected_inputs="ignore"
        )
        return [*map(pt.mul, free, found), *found[len(free) :]]

    def _call(self, key: Any, graph: Callable[[], Any], point: Point | None, *more: Any) -> Any:
        """The outputs of `graph`, whose own inputs follow those of a point."""
        if key not in self._functions:
            theta, scales, *by_term = self._inputs
            first = [theta, *scales.values(), *itertools.chain(*by_term), *self._joint.values()]
            # With a C++ compiler, PyTensor would use it on an inner graph, such as a mixture's.
            with building(), pytensor.config.change_flags(cxx=""):
                inputs, outputs = graph()
                self._functions[key] = pytensor.function(
                    [*first, *inputs] if point else inputs,
                    outputs,
                    _NUMPY,
                    on_unused_input="ignore",
                )
        with self._lock, np.errstate(all="ignore"):
            return self._functions[key](*(self._values(point) if point else ()), *more)

    def _values(self, point: Point) -> list[Any]:
        problem = self._problem
        each = [
            (*t.factors(psi), t.rho(psi)) for t, psi in zip(problem.latent, point.psi, strict=True)
        ]
        # At a correlation of ±1 the prior needs a logarithm of the factor's diagonal.
        factors = [(tau, L + 1e-100 * np.eye(len(L)), rho) for tau, L, rho in each]
        scales = (point.scales[name] for name in problem.inferred_parameters)
        joint = (point.joint[name] for name in self._joint)
        return [
            point.theta,
            *scales,
            *itertools.chain(*zip(*factors, strict=True)),
            *point.z,
            *joint,
        ]


@cached_per_problem
def plain_density(problem: Problem) -> PlainDensity:
    return PlainDensity(problem)


def triangle_rows(problem: Problem) -> Block:
    """For Gaussian noise: a few rows with the same sum of squares as the real ones, for every β.

    Their log likelihood lacks a constant, and −log σ for each of the other observations.
    """
    assert problem.triangle is not None
    R, ones = problem.triangle, np.ones(len(problem.triangle))
    known = dict.fromkeys(problem.family.support.known, ones)
    return Block(R[:, :-1], R[:, -1], ones, 0 * ones, pd.RangeIndex(len(R)), known)


def _tensor_like(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return pt.tensor(dtype=array.dtype, shape=(None,) * array.ndim)
    from pytensor import sparse

    return sparse.csr_dmatrix()


def _inputs(problem: Problem) -> tuple[Any, dict[str, Any]]:
    """Tensors for θ, the scales and each term's τ, L, ρ and z; and the variables they make."""
    theta, scales = pt.dvector(), {name: pt.dscalar() for name in problem.inferred_parameters}
    by_term = [
        [make() for _ in problem.latent]
        for make in (pt.dvector, pt.dmatrix, pt.dscalar, pt.dmatrix)
    ]
    values = dict(scales)
    for name, dim, places in coefficient_variables(problem):
        values[name] = theta[np.array(places) if dim else places[0]]
    for k, own in enumerate(zip(*by_term, strict=True)):
        values |= latent_variables(problem, k, *own)
    return (theta, scales, *by_term), values


@node_rewriter([Elemwise, CheckParameterValue])
def _for_numpy(_: Any, node: Any) -> list[Any] | None:
    """A bad parameter gives NaN, not an error. PyTensor would run the other two row by row."""
    if isinstance(node.op, CheckParameterValue):
        return node.inputs[:1]
    if isinstance(node.op.scalar_op, Second):
        model, value = node.inputs
        return [pt.where(pt.isnan(model), value, value)]
    if isinstance(node.op.scalar_op, Clip):
        x, low, high = node.inputs
        return [pt.minimum(pt.maximum(x, low), high)]
    return None


_NUMPY = Mode("py", SequentialGraphRewriter(in2out(_for_numpy), MergeOptimizer()))
