"""A regression problem: a family, its terms and their priors, and the rows to learn from.

Row i has the response yᵢ and the linear predictor ηᵢ, and

    yᵢ ~ family(ηᵢ, parameters),    η = offset + X·β + Σₖ Zₖ·bₖ.

β is the vector of coefficients that is reported. The priors are written on θ, which is the same for
the centred columns of X; `centring.py` maps one to the other. bₖ are the effects of latent term k,
which are not among the coefficients. The parameters are the family's, such as σ.

Shapes are given with n rows, d coefficients, S draws, and J levels of q effects each.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.sparse import times
from bayes_linear.inputs.formula.limits import MAX_COLUMNS
from bayes_linear.model.centring import Centring
from bayes_linear.model.coefficients import Coefficients
from bayes_linear.model.families.base import Family, has_several_outputs
from bayes_linear.model.priors import Distribution, IndependentPriors, Prior, ScalePrior
from bayes_linear.model.summaries.moments import Moments
from bayes_linear.model.terms.base import JointTerm, Term
from bayes_linear.model.terms.basis import BasisTerm
from bayes_linear.model.terms.fixed import FixedTerm
from bayes_linear.model.terms.latent import LatentTerm

type Scales = Mapping[str, Any]  # the family's parameters by name: numbers, or (S,) for S draws
type Effects = Sequence[Any]  # of each latent term: (J, q), or (J, q, S) for S draws


@runtime_checkable
class HoldsParameters(Protocol):
    """A family with a parameter that is sampled, but in which the posterior has no mode."""

    @property
    def held_parameters(self) -> dict[str, float]:
        """The value at which each such parameter is held while a mode is found."""


@dataclass(frozen=True, eq=False)
class Problem:
    """What every solver, sampler and PyMC model starts from."""

    names: tuple[str, ...]  # of the coefficients
    family: Family
    terms: tuple[Term, ...]  # which have the coefficients between them, in order
    centring: Centring
    moments: Moments
    triangle: Array | None  # the QR triangle of √w·[X, y − offset], under additive noise
    rows: Rows | None  # None once they have been discarded
    latent: tuple[LatentTerm, ...] = ()
    wide: bool = False  # whether X is sparse, with so many columns that no d × d matrix is formed
    guess: Array | None = None  # a θ from which a search may start

    @property
    def d(self) -> int:
        """The number of coefficients."""
        return len(self.names)

    @property
    def n(self) -> float:
        """The number of observations: the rows, counted by their weights and trials."""
        return self.moments.n

    @cached_property
    def coefficients(self) -> Coefficients:
        """Which coefficient is which."""
        return Coefficients(self.names, self.centring.predictors)

    @cached_property
    def priors(self) -> IndependentPriors:
        """The priors on θ. Where a `joint` prior is, wide normal ones stand in for it."""
        each = tuple(prior for term in self.terms for prior in term.independent_priors)
        cutpoints = tuple(p.span.start for p in self.centring.predictors if p.output.threshold)
        return IndependentPriors(each, increasing=cutpoints)

    @cached_property
    def joint(self) -> JointTerm | None:
        """The term whose coefficients share one prior, such as a horseshoe, if there is one."""
        return next((term for term in self.terms if isinstance(term, JointTerm)), None)

    @property
    def grouped(self) -> list[int]:
        """The places among `latent` of the terms that have levels, on which `groups=` acts."""
        return [k for k, term in enumerate(self.latent) if term.grouped]

    @property
    def without_latent(self) -> Problem:
        """The same problem with no groups, smooths or series."""
        return _without_latent(self) if self.latent else self

    @cached_property
    def inferred_parameters(self) -> dict[str, ScalePrior]:
        """The prior of each of the family's parameters that is not known."""
        parameters = self.family.parameters
        return {name: x for name, x in parameters.items() if isinstance(x, ScalePrior)}

    @cached_property
    def held_parameters(self) -> dict[str, float]:
        """The inferred parameters that have no mode, and the values at which modes hold them."""
        return self.family.held_parameters if isinstance(self.family, HoldsParameters) else {}

    @cached_property
    def optimised_parameters(self) -> dict[str, ScalePrior]:
        """The prior of each inferred parameter that a mode is taken over: all that are not held."""
        inferred = self.inferred_parameters
        return {name: x for name, x in inferred.items() if name not in self.held_parameters}

    def scales(self, **values: Any) -> dict[str, Any]:
        """All the family's parameters: these `values`, and the others as known or as held."""
        return {**self.family.parameters, **self.held_parameters, **values}

    def require_rows(self, purpose: str) -> Rows:
        """The rows, or an error that says that `purpose` needs them."""
        if self.rows is None:
            raise InputError(
                f"{purpose} needs the training rows, which this model no longer holds. "
                "Pass them all, old and new, as `data`."
            )
        return self.rows

    def centred(self, rows: Block) -> Block:
        """The rows with the columns whose coefficients are θ."""
        return replace(rows, X=self.centring.columns(rows.X))

    def eta(
        self, rows: Any, coefficients: Any, effects: Effects = (), *, offset: bool = True
    ) -> Any:
        """The linear predictor: of β on rows as they are, or of θ on `centred` ones.

        It is (n,) for coefficients (d,), and (n, S) for (S, d). A family with several outputs gets
        one more axis in front. Without the `offset` it is linear in coefficients and effects.
        """
        outputs = len(self.family.outputs)
        eta = np.empty((outputs, len(rows.offset), *coefficients.shape[:-1]))
        unwritten = set(range(outputs))
        for term in self.terms:
            values = coefficients[..., term.span].T
            for output, matrix in term.matrices(rows).items():
                if output not in unwritten:
                    eta[output] += times(matrix, values)
                elif isinstance(matrix, np.ndarray):
                    np.matmul(matrix, values, out=eta[output])  # with no copy of n × S numbers
                else:
                    eta[output] = times(matrix, values)
                unwritten.discard(output)
        eta[list(unwritten)] = 0
        for latent, b in zip(self.latent, effects, strict=True):
            eta[latent.output] += rows.latent[latent.part].times(b)
        if offset and rows.offset.any():
            eta[0] += rows.offset if coefficients.ndim == 1 else rows.offset[:, None]
        return eta if has_several_outputs(self.family) else eta[0]


def cached_per_problem[T](compute: Callable[[Problem], T]) -> Callable[[Problem], T]:
    """Compute once for each problem, and keep the result for as long as the problem lives.

    The result must not refer to the problem, or neither would ever be freed.
    """
    results: WeakKeyDictionary[Problem, T] = WeakKeyDictionary()

    @functools.wraps(compute)
    def recall(problem: Problem) -> T:
        if problem not in results:
            results[problem] = compute(problem)
        return results[problem]

    return recall


@cached_per_problem
def _without_latent(problem: Problem) -> Problem:
    """Always the same object, so that what is cached for it is found again."""
    return replace(problem, latent=())


def scale_names(problem: Problem) -> list[str]:
    """The names of all that is inferred beside the coefficients and the effects."""
    of_latent_terms = [name for term in problem.latent for name in term.names]
    return [*problem.inferred_parameters, *of_latent_terms]


def stated_priors(problem: Problem) -> dict[str, Distribution]:
    """The prior of each coefficient and inferred parameter, as the user knows it."""
    priors = [prior for term in problem.terms for prior in term.priors]
    return dict(zip(problem.names, priors, strict=True)) | problem.inferred_parameters


def under_joint_prior(problem: Problem) -> range:
    """The places of the coefficients that share one prior."""
    return range(problem.d)[problem.joint.span] if problem.joint else range(0)


def with_priors(problem: Problem, priors: Sequence[Prior]) -> Problem:
    """The problem with these independent priors, one for each coefficient."""
    fixed = [FixedTerm.leading(p, priors[p.span])[0] for p in problem.coefficients.predictors]
    return replace(problem, terms=(*fixed, *BasisTerm.last(problem.family, priors)))


def is_too_wide(problem: Problem) -> bool:
    """Whether it has too many columns for any d × d matrix."""
    return len(problem.centring.centre) > MAX_COLUMNS


def narrowed(problem: Problem, purpose: str) -> Problem:
    """The problem for a `purpose` that needs a d × d matrix: not `wide`, or else an error."""
    if is_too_wide(problem):
        raise InputError(f"{purpose} serves at most {MAX_COLUMNS:,} columns.")
    return replace(problem, wide=False) if problem.wide else problem
