"""A family and its terms: what every solver, graph and sampler starts from."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.sparse import as_csr, stacked, times
from bayes_linear.inputs.formula.limits import MAX_COLUMNS
from bayes_linear.model.centring import Centring
from bayes_linear.model.families.base import Family
from bayes_linear.model.moments import Moments
from bayes_linear.model.predictors import Predictor
from bayes_linear.model.priors import Distribution, IndependentPriors, Prior, ScalePrior
from bayes_linear.model.terms.base import JointTerm, Term
from bayes_linear.model.terms.basis import BasisTerm
from bayes_linear.model.terms.fixed import FixedTerm
from bayes_linear.model.terms.latent import LatentTerm

type Scales = Mapping[str, Any]  # the family's parameters by name: numbers, or (S,) for S draws
type Effects = Sequence[Any]  # of each latent term: (J, q), or (J, q, S) for S draws


@dataclass(frozen=True, eq=False)
class Problem:
    """y ~ family(η), with η the offset plus the sum of the terms and the `latent` ones.

    θ is the vector that the priors are written on, and β the one that is reported. A `wide` one
    has sparse rows, and so many columns that no d × d matrix is formed.
    """

    names: tuple[str, ...]  # of the coefficients
    family: Family
    terms: tuple[Term, ...]
    centring: Centring
    moments: Moments
    triangle: Array | None  # of √w·[X, y − offset], if the family has additive noise
    rows: Rows | None  # None once discarded
    latent: tuple[LatentTerm, ...] = ()
    wide: bool = False
    guess: Array | None = None  # a θ from which a search may start

    @property
    def too_wide(self) -> bool:
        """For any d × d matrix."""
        return len(self.centring.centre) > MAX_COLUMNS

    def narrowed(self, purpose: str) -> Problem:
        """For work that needs a d × d matrix."""
        if self.too_wide:
            raise InputError(f"{purpose} serves at most {MAX_COLUMNS:,} columns.")
        return replace(self, wide=False) if self.wide else self

    @property
    def pooled(self) -> Problem:
        """Without its latent terms."""
        return self._without_latent if self.latent else self

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return self.centring.predictors

    @property
    def has_intercept(self) -> bool:
        """Whether the first coefficient is one."""
        return self.predictors[0].intercept

    @cached_property
    def columns(self) -> Any:
        """The design column of each coefficient. The family's `own` count as the intercept's."""
        each = (np.r_[predictor.columns] for predictor in self.predictors)
        return np.concatenate([*each, np.zeros(len(self.own), int)])

    @property
    def own(self) -> range:
        """The places of the family's own coefficients, which come last."""
        return range(self.predictors[-1].span.stop, self.d)

    @cached_property
    def slopes(self) -> list[int]:
        """The places of the coefficients that are neither intercepts nor auxiliary."""
        return [j for p in self.predictors if not p.output.auxiliary for j in p.slopes]

    @cached_property
    def hidden(self) -> list[str]:
        """The coefficients that say nothing alone, and are rows of no table: the smooths' lines,
        and the family's own with any intercept that belongs to them."""
        lines = (j for p in self.predictors for j in range(p.span.stop - p.lines, p.span.stop))
        intercepts = (p.span.start for p in self.predictors if p.output.nuisance)
        return [self.names[j] for j in (*intercepts, *lines, *self.own)]

    @cached_property
    def term_places(self) -> list[int]:
        """Of the coefficients that are neither auxiliary nor hidden."""
        each = (range(self.d)[p.span] for p in self.predictors if not p.output.auxiliary)
        return [j for places in each for j in places if self.names[j] not in self.hidden]

    @cached_property
    def term_names(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.term_places)

    @property
    def grouped(self) -> list[int]:
        """The places of the latent terms that have levels, and on which `groups=` acts."""
        return [k for k, term in enumerate(self.latent) if term.grouped]

    def with_priors(self, each: Sequence[Prior]) -> Problem:
        terms = (FixedTerm.leading(p, each[p.span])[0] for p in self.predictors)
        return replace(self, terms=(*terms, *BasisTerm.last(self.family, each)))

    @property
    def scale_names(self) -> list[str]:
        """What is inferred beside the coefficients and the effects."""
        return [*self.inferred, *(name for term in self.latent for name in term.names)]

    @property
    def d(self) -> int:
        return len(self.names)

    @property
    def n(self) -> float:
        """The number of observations: rows, counted by their weights and trials."""
        return self.moments.n

    @cached_property
    def priors(self) -> IndependentPriors:
        """The priors that the solvers see. They are the real ones but `under_joint`."""
        each = tuple(prior for term in self.terms for prior in term.stand_ins)
        return IndependentPriors(
            each, tuple(p.span.start for p in self.predictors if p.output.threshold)
        )

    @property
    def stated(self) -> dict[str, Distribution]:
        """The prior of each coefficient and inferred parameter, as the user knows it."""
        each = (prior for term in self.terms for prior in term.priors)
        return dict(zip(self.names, each, strict=True)) | self.inferred

    @cached_property
    def joint(self) -> JointTerm | None:
        """The term whose coefficients share a prior, if there is one."""
        return next((term for term in self.terms if isinstance(term, JointTerm)), None)

    @property
    def under_joint(self) -> range:
        """The places of those."""
        return range(self.d)[self.joint.span] if self.joint else range(0)

    @property
    def normal_priors(self) -> bool:
        """Whether every coefficient's prior is normal or flat."""
        return not self.joint and self.priors.gaussian

    @property
    def reducible(self) -> bool:
        """Whether the likelihood needs only `reduced`, and not the rows."""
        return self.family.noise is not None and self.family.noise.quadratic and not self.wide

    @property
    def restricted(self) -> bool:
        """Whether the mode of its latent terms' scales has the coefficients integrated out."""
        return self.reducible or any(term.dense for term in self.latent)

    @property
    def noise_may_vanish(self) -> bool:
        """Whether a series has an effect for every row, so that an inferred σ can be 0."""
        alone = any(term.linked and term.rows.max() <= 1 for term in self.latent)
        return alone and self.family.unit in self.free

    @property
    def concave(self) -> bool:
        """Whether the log density is, at any scales."""
        return self.family.convex and all(prior.convex for prior in self.priors.each)

    @property
    def kinked_rows(self) -> bool:
        """Whether the likelihood has a corner at y = η."""
        return self.family.noise is not None and self.family.noise.kinked

    @property
    def kinked(self) -> bool:
        return self.kinked_rows or bool(self.priors.kink.any())

    @cached_property
    def inferred(self) -> dict[str, ScalePrior]:
        """The priors of the family's parameters that are not known."""
        return {k: p for k, p in self.family.parameters.items() if isinstance(p, ScalePrior)}

    @cached_property
    def free(self) -> dict[str, ScalePrior]:
        """Those of `inferred` that a mode is taken over."""
        return {k: prior for k, prior in self.inferred.items() if k not in self.family.held}

    def scales(self, **values: Any) -> dict[str, Any]:
        """All the family's parameters: `values`, then those that are known or held."""
        return {**self.family.parameters, **self.family.held, **values}

    @cached_property
    def reduced(self) -> tuple[Array, Array]:
        """(A, b), of at most d + 1 rows, with ‖b − Aθ‖² = Σw(y − η)² for every θ."""
        assert self.triangle is not None and not self.latent
        return self.centring.triangle(self.triangle[:, :-1]), self.triangle[:, -1]

    def require_rows(self, purpose: str) -> Rows:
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
        outputs, unset = len(self.family.outputs), set(range(len(self.family.outputs)))
        each = np.empty((outputs, len(rows.offset), *coefficients.shape[:-1]))
        for term in self.terms:
            for output, matrix in term.matrices(rows).items():
                own = coefficients[..., term.span].T
                if output in unset and isinstance(matrix, np.ndarray):
                    np.matmul(matrix, own, out=each[output])
                else:
                    each[output] = times(matrix, own) + (0 if output in unset else each[output])
                unset.discard(output)
        each[list(unset)] = 0
        for latent, b in zip(self.latent, effects, strict=True):
            each[latent.output] += rows.latent[latent.part].times(b)
        if offset and rows.offset.any():
            each[0] += rows.offset if coefficients.ndim == 1 else rows.offset[:, None]
        return each if self.family.several else each[0]

    def by_output(self, X: Any) -> Any:
        """For a sparse X, the matrix from β to each output's η in turn, without the offset."""
        n, parts = X.shape[0], {p.place: (p, X[:, p.columns]) for p in self.predictors}
        each = [as_csr((n, self.d))] * len(self.family.outputs)
        for place, (predictor, own) in parts.items():
            each[place] = as_csr(
                (own.data, own.indices + predictor.span.start, own.indptr), (n, self.d)
            )
        return stacked(each)

    def pullback(self, rows: Block, score: Array) -> Array:
        """From a derivative in η to that in the coefficients, (d,) or (S, d)."""
        scores = score if self.family.several else [score]
        each = (sum(scores[k].T @ M for k, M in t.matrices(rows).items()) for t in self.terms)
        return np.concatenate(list(each), axis=-1)

    def at(
        self, rows: Block, coefficients: Array, scales: Scales, effects: Effects = ()
    ) -> Evaluation:
        eta = self.eta(rows, coefficients, effects)
        return Evaluation(self, rows, eta, self.with_own(scales, coefficients))

    def with_own(self, scales: Scales, coefficients: Array) -> Scales:
        """With any of the family's own coefficients, whose axis of draws is last too."""
        own = coefficients[..., self.own.start :].T
        return {**scales, "coefficients": own} if self.own else scales

    def reduce[T](
        self,
        summarise: Callable[[Evaluation], T],
        merge: Callable[..., Any],
        theta: Array,
        scales: Scales,
        purpose: str = "Fitting",
        effects: Effects = (),
        *,
        dense: bool = False,
    ) -> T:
        """Summarise the centred training rows at θ, piece by piece, and merge the summaries.

        Unless they are to be `dense`, their X may serve only for products.
        """
        local = self._without_rows  # which is all that travels to a cluster

        def piece(block: Block) -> T:
            return summarise(local.at(local.centred(block), theta, scales, effects))

        outputs = len(self.family.outputs)
        width = outputs * ((theta.size // self.d if theta.ndim > 1 else outputs) + len(self.own))
        dense |= self.centring.mixing is not None or bool(self.own)
        return reduce_rows(self.require_rows(purpose), piece, merge, width, dense=dense)

    def log_likelihood(self, theta: Array, scales: Scales, effects: Effects = ()) -> Any:
        """The total over rows, for θ of shape (d,) or (S, d)."""
        if not self.reducible or self.latent:
            return self.reduce(_total, np.add, theta, scales, "The log density", effects)
        A, b = self.reduced
        return self.gaussian_log_likelihood(((b - theta @ A.T) ** 2).sum(axis=-1), scales["sigma"])

    def gaussian_log_likelihood(self, squares: Any, sigma: Any) -> Any:
        """From Σw(y − η)²."""
        constant = self.family.constant(self.moments.totals)
        return constant - squares / (2 * sigma**2) - self.n * np.log(np.sqrt(2 * np.pi) * sigma)

    def log_density(self, theta: Array, scales: Scales) -> Any:
        """The log of likelihood × prior, with no Jacobian: what a mode maximises."""
        on_scales = sum(prior.log_density(scales[name]) for name, prior in self.free.items())
        return self.log_likelihood(theta, scales) + self.priors.log_density(theta) + on_scales

    def unpack(self, x: Array) -> tuple[Array, dict[str, Any]]:
        """θ and all the scales, from points (S, ·) of θ and the inferred scales' logarithms."""
        inferred = zip(self.inferred, np.exp(x.T[self.d :]), strict=True)
        return x[:, : self.d], self.scales(**dict(inferred))

    def log_prior(self, theta: Array, scales: Scales) -> Array:
        """Of such points, up to a constant."""
        total = self.priors.log_density(theta)
        total += sum(p.log_density(scales[k]) + np.log(scales[k]) for k, p in self.inferred.items())
        inside = self.priors.bounds.inside(theta) if self.priors.bounds else True
        return np.where(inside, total, -np.inf)

    def prior_score(self, name: str, value: Any) -> Any:
        """The derivative of that in one of the logarithms."""
        return 1 - value * self.inferred[name].gradient(value)

    def log_posterior(self, theta: Array, scales: Scales) -> Array:
        return self.log_likelihood(theta, scales) + self.log_prior(theta, scales)

    @cached_property
    def _without_latent(self) -> Problem:
        return replace(self, latent=())

    @cached_property
    def _without_rows(self) -> Problem:
        return replace(self, rows=None, triangle=None)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The family at some rows' η. Each result is (n,), or (n, S) where η has S draws."""

    problem: Problem
    rows: Block
    eta: Array
    scales: Scales

    def column(self, values: Array) -> Array:
        """A figure of each row, shaped to go with η."""
        several = self.eta.ndim > 1 + self.problem.family.several
        return values[:, None] if several else values

    @property
    def given(self) -> dict[str, Any]:
        return {**self.scales, **{k: self.column(x) for k, x in self.rows.known.items()}}

    def ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """One of the family's methods that take y and η first."""
        return method(self.column(self.rows.y), self.eta, *arguments, **self.given)

    def log_likelihood(self) -> Array:
        """Of each row, counted once whatever its weight."""
        return self.ask(self.problem.family.log_likelihood)

    def varying(self) -> Array:
        """The same, less `constant_of` and any part that depends on nothing inferred."""
        family = self.problem.family
        whole = self.problem.inferred and not family.support.discrete
        return self.ask(family.log_likelihood if whole else family.kernel)

    def derivatives(self) -> tuple[Array, Array]:
        """The score and the weight in η, each times the row's own weight."""
        score, weight = self.ask(self.problem.family.derivatives)
        return self.column(self.rows.weights) * score, self.column(self.rows.weights) * weight

    def score(self) -> Array:
        return self.column(self.rows.weights) * self.ask(self.problem.family.score)

    def gradient(self) -> Array:
        """Of these rows' total log likelihood, in the coefficients."""
        return self.problem.pullback(self.rows, self.score())

    def moved(self, step: Array, output: int = 0) -> Evaluation:
        """With `step` added to one output."""
        family = self.problem.family
        eta = np.array(np.broadcast_to(self.eta, self.eta.shape[: family.several] + step.shape))
        family.of_output(eta, output)[...] += step
        return replace(self, eta=eta)

    def parameter_score(self, name: str) -> Any:
        """Of these rows' total log likelihood, in the logarithm of a parameter."""
        method = functools.partial(self.problem.family.parameter_score, name)
        return self.rows.weights @ self.ask(method)

    def mean(self) -> Array:
        return self.problem.family.mean(self.eta, **self.scales)

    @property
    def growth(self) -> float | None:
        """k, if the mean is a multiple of exp(k·η), plus a constant."""
        return self.problem.family.growth

    def mean_change(self, step: Array) -> Array:
        return self.problem.family.mean_change(self.eta, step, **self.scales)

    def quantiles(self, p: list[float]) -> Array:
        """Of a new response, over the draws."""
        return self.problem.family.quantiles(p, self.eta, **self.scales)

    def variance(self) -> Array:
        return self.problem.family.variance(self.eta, **self.given)

    def information(self) -> Array:
        """About each row's η, times its weight."""
        return self.column(self.rows.weights) * self.ask(self.problem.family.information)

    def dispersion(self) -> float:
        """The first output's squared scores over its information: near 1 if the noise is right."""
        of_output = self.problem.family.of_output
        squares = (of_output(self.score(), 0) ** 2 / self.rows.weights).sum()
        return float(squares / of_output(self.information(), 0, 2).sum())

    def curvature(self) -> Array:
        """What Laplace's method weighs the rows by."""
        exact = self.problem.family.curvature
        return self.column(self.rows.weights) * self.ask(exact) if exact else self.information()

    @property
    def sharpness(self) -> float:
        """About how many times faster than a logistic curve the mean bends in η."""
        return 1.0

    def draw(self, rng: np.random.Generator) -> Array:
        return self.problem.family.draw(rng, self.eta, **self.given)


def _total(at: Evaluation) -> Any:
    return at.rows.weights @ at.log_likelihood()


def _responses(*blocks: Block) -> Block:
    bare = [replace(x, X=np.empty((len(x), 0)), offset=0 * x.offset, latent=()) for x in blocks]
    return Block.join(bare).distinct()


def remembered[T](compute: Callable[[Problem], T]) -> Callable[[Problem], T]:
    """Compute once for each problem. The result must not refer to the problem."""
    results: WeakKeyDictionary[Problem, T] = WeakKeyDictionary()

    @functools.wraps(compute)
    def recall(problem: Problem) -> T:
        if problem not in results:
            results[problem] = compute(problem)
        return results[problem]

    return recall


@remembered
def constant_of(problem: Problem) -> Callable[[Scales], Any]:
    """What the total log likelihood has beyond `Evaluation.varying`, at S sets of scales.

    That has no η in it, so it is worked out once for each distinct response.
    """
    if not (problem.family.support.discrete and problem.inferred):
        return lambda scales: 0.0
    few = problem.require_rows("Sampling").reduce(_responses, _responses)
    local = replace(problem, rows=None, triangle=None)
    eta = np.zeros((*[len(problem.family.outputs)] * problem.family.several, len(few), 1))

    def total(scales: Scales) -> Any:
        at = Evaluation(local, few, eta, scales)
        return few.weights @ (at.log_likelihood() - at.varying())

    return total
