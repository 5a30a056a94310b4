"""The log likelihood of some rows at a given linear predictor η, by PyMC's distribution.

Row i has the weight wᵢ and the log likelihood ℓᵢ = pm.logp(distribution(ηᵢ, parameters), yᵢ). The
total is Σ wᵢ·ℓᵢ, and its derivatives are PyTensor's.

PyMC's distributions lose their digits far out in a tail. For example, a probability within 1e-16 of
1 is rounded to 1, and the other outcome then has the log likelihood −∞. On such rows the family's
own formula stands in, and the result says by how much, so that the check claims no second opinion.

η is (n,) for n rows, or (outputs, n) for a family with several outputs.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

from bayes_linear.pymc_model.uncompiled import Graph, NumPyFunction

# isort: split
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.problem import Problem, Scales

# Rows that are evaluated at once. Each array of the graph is then 256 kB, and stays in the cache.
_PIECE = 2**15


@runtime_checkable
class RoundsInPyMC(Protocol):
    """A family whose PyMC distribution loses its digits far out in a tail."""

    def pymc_rounds(self, y: Any, eta: Any, **given: Any) -> Any:
        """Which rows lose so many that PyMC is no second opinion on them."""


class RowLikelihood(NamedTuple):
    value: float  # Σ wᵢ·ℓᵢ
    eta: Array
    score: Array  # the derivative of the value in η, with η's shape
    parameter_scores: Array  # and in the logarithm of each of the family's optimised parameters
    stood_in: float = 0.0  # how many nats of the value are by the family's own formula


class PyMCLikelihood:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._function: NumPyFunction | None = None

    def __call__(self, eta: Array, scales: Scales, rows: Block) -> RowLikelihood:
        rows = replace(rows, X=np.empty((len(rows), 0)), latent=())  # so that no columns are copied
        pieces = [slice(start, start + _PIECE) for start in range(0, max(len(rows), 1), _PIECE)]
        parts = [self._of_piece(eta[..., piece], scales, rows[piece]) for piece in pieces]
        return RowLikelihood(
            sum(part.value for part in parts),
            eta,
            np.concatenate([part.score for part in parts], axis=-1),
            np.sum([part.parameter_scores for part in parts], axis=0),
            sum(part.stood_in for part in parts),
        )

    @np.errstate(all="ignore")
    def _of_piece(self, eta: Array, scales: Scales, rows: Block) -> RowLikelihood:
        problem = self._problem
        lost = np.zeros(len(rows), bool)  # the rows that PyMC rounds, or fails on
        if isinstance(problem.family, RoundsInPyMC):
            lost |= Evaluation(problem, rows, eta, scales).call(problem.family.pymc_rounds)

        value = 0.0
        score = np.zeros_like(eta)
        parameter_scores = np.zeros(len(problem.optimised_parameters))
        # A row that fails spoils the parameters' scores, so the others are evaluated again.
        while not lost.all():
            kept: Any = np.flatnonzero(~lost) if lost.any() else slice(None)
            by_row, in_eta, *in_parameters = self._by_pymc(eta[..., kept], scales, rows[kept])
            failed = ~np.isfinite(by_row + np.atleast_2d(in_eta).sum(axis=0))
            if not failed.any():
                value = rows.weights[kept] @ by_row
                score[..., kept] = in_eta
                parameter_scores += in_parameters
                break
            lost[kept] = failed
        if not lost.any():
            return RowLikelihood(value, eta, score, parameter_scores)

        by_family = Evaluation(problem, rows[np.flatnonzero(lost)], eta[..., lost], scales)
        stood_in = float(by_family.rows.weights @ by_family.log_likelihood())
        score[..., lost] = by_family.score()
        parameter_scores += list(map(by_family.parameter_score, problem.optimised_parameters))
        return RowLikelihood(value + stood_in, eta, score, parameter_scores, abs(stood_in))

    def _by_pymc(self, eta: Array, scales: Scales, rows: Block) -> list[Any]:
        """Each row's ℓ, then the score, then each parameter's."""
        family = self._problem.family
        given = {name: np.asarray(scales[name]) for name in family.parameters} | dict(rows.known)
        if self._function is None:
            axes = {name: values.ndim for name, values in given.items()}
            self._function = NumPyFunction(partial(_graph, self._problem, eta.ndim, axes))
        y = rows.y.astype(np.int64) if family.support.discrete else rows.y
        return self._function(y, eta, rows.weights, *given.values())


def _graph(problem: Problem, axes_of_eta: int, axes_of_given: dict[str, int]) -> Graph:
    """What is given is the family's parameters, and what is known of each row, such as trials."""
    y = pt.vector(dtype="int64" if problem.family.support.discrete else "float64")
    eta = pt.tensor(shape=(None,) * axes_of_eta)
    weights = pt.vector()
    given = {name: pt.tensor(shape=(None,) * axes) for name, axes in axes_of_given.items()}

    distribution, arguments = problem.family.pymc(eta, **given)
    by_row = pm.logp(distribution.dist(**arguments), y)

    parameters = [given[name] for name in problem.optimised_parameters]
    score, *slopes = pytensor.grad(None, [eta, *parameters], known_grads={by_row: weights})
    in_logarithms = [x * slope for x, slope in zip(parameters, slopes, strict=True)]
    return [y, eta, weights, *given.values()], [by_row, score, *in_logarithms]
