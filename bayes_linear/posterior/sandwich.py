"""The spread of the draws, where the likelihood is only a working one.

A survey's weighted likelihood, one that takes clustered rows for independent, and a quantile's all
put the posterior in the right place, with the wrong spread. The right one is Huber's (1967)
sandwich, which Williams and Savitsky (2021) apply to draws:

    V = Σ·(J + P)·Σ.

Σ is the draws' covariance, P the prior's precision, and J the variance of the summed scores between
clusters (`clusters.py`). If the likelihood is true then J + P is Σ⁻¹, and V is Σ. Each draw is
moved along a straight map from the one covariance to the other, so it keeps its chain and any skew.
It is then stretched, to give Student's tails on the design's degrees of freedom.

Scores at the estimate are too small, as residuals are. Those of a cluster that has a coefficient to
itself are 0. So J is averaged over the draws, which gives back what the fit took out. That part, B,
also shows where a few clusters decide the answer, and there the tails are longer.

x is all that the likelihood depends on: θ, any smooths' effects, and the logarithms of the family's
parameters. It has D entries, and z is x in units where Σ is the identity.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing, warn
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.newton import gram_by_blocks
from bayes_linear.inputs.design.clusters import Clusters
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.model.evaluation import Evaluation, evaluate
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, narrowed
from bayes_linear.posterior.fitted import FittedModel

_PURPOSE = "A survey, cluster= or quantile="
# J is averaged over as many draws as this many products allow, between two limits. Where that is
# few the rows are many, and B is then a small part of J.
_WORK, _FEWEST_DRAWS, _MOST_DRAWS = 4e6, 3, 200
_ESS_PER_DRAW = 0.5  # of a covariance, on the safe side for every sampler
_STEP = 1e-3  # of a difference in the logarithm of a parameter
# The floor of an axis's degrees of freedom is so many below the design's, between these limits. The
# first keeps its variance finite, and the second its sd near that of survey software.
_DEGREES_LOST, _FLOORS = 4, (3, 10)
# That a coefficient rests on. With three among many, its 90% interval covers about 76%, as
# Student's t on 2 degrees of freedom lies within ±1.68.
_FEWEST_CLUSTERS = 3.75


def require_correctable(design: Design, problem: Problem) -> None:
    """Refuse a model whose spread cannot be corrected, or a design that cannot show it."""
    narrowed(problem, _PURPOSE)
    cause = "quantile=" if design.spec.survey is None else "a survey or cluster="
    if design.spec.sampling_weights:
        cause = "a survey's weights (weights that are not whole numbers are those)"
    if problem.joint:
        raise InputError(f"{problem.joint.word.capitalize()} cannot be used with {cause}.")
    if others := [term.title for term in problem.latent if not term.dense]:
        raise InputError(
            f"{listing(dict.fromkeys(others))} cannot be fitted with {cause}, since the spread of "
            "a level's own effects cannot be corrected. Leave the term out, and name the groups "
            "in cluster=. The coefficients are then of the population, with intervals that allow "
            "for the groups."
        )
    Clusters.of(design, problem.require_rows(_PURPOSE))


@dataclass(frozen=True, eq=False)
class Scores:
    """The clusters' scores in x."""

    problem: Problem
    rows: Block  # centred
    clusters: Clusters

    @staticmethod
    def of(design: Design, problem: Problem, rows: Rows) -> Scores:
        centred = problem.centred(rows.load(_PURPOSE).dense())
        return Scores(problem, centred, Clusters.of(design, rows))

    @cached_property
    def _spans(self) -> list[slice]:
        """Of θ, of each smooth, and last of the parameters."""
        problem = self.problem
        sizes = [problem.d, *(t.shape[0] for t in problem.latent), len(problem.inferred_parameters)]
        ends = np.cumsum(sizes).tolist()
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def _columns(self) -> list[tuple[slice, int, Array]]:
        """What each part of x but the last multiplies, in an output of η."""
        problem, rows = self.problem, self.rows
        columns = [
            (term.span, output, X)
            for term in problem.terms
            for output, X in term.matrices(rows).items()
        ]
        for term, span in zip(problem.latent, self._spans[1:], strict=False):
            columns.append((span, term.output, rows.latent[term.part].matrix(term.shape[0])))
        return columns

    def unknowns(self, fitted: FittedModel) -> Array:
        """x at each draw, (S, D)."""
        theta = self.problem.centring.to_theta(fitted.beta)
        logs = [np.log(fitted.scales[name]) for name in self.problem.inferred_parameters]
        return np.column_stack([theta, *(b[:, 0].T for b in fitted.effects), *logs])

    def with_unknowns(self, draws: Draws, x: Array) -> Draws:
        """The inverse of that. A draw beyond a bound of the priors is put on it."""
        problem, shape = self.problem, draws.beta.shape[:2]
        theta, *effects, logs = (x[:, span] for span in self._spans)
        if bounds := problem.priors.bounds:
            theta = np.array([bounds.clipped(each) for each in theta])
        parameters = zip(problem.inferred_parameters, np.exp(logs.T), strict=True)
        return replace(
            draws,
            beta=problem.centring.to_beta(theta).reshape(draws.beta.shape),
            scales=draws.scales | {name: values.reshape(shape) for name, values in parameters},
            effects=tuple(b.T.reshape(-1, 1, *shape) for b in effects),
        )

    def _at(self, x: Array) -> Evaluation:
        problem = self.problem
        theta, *effects, logs = (x[span] for span in self._spans)
        scales = problem.scales(**dict(zip(problem.inferred_parameters, np.exp(logs), strict=True)))
        return evaluate(problem, self.rows, theta, scales, [b[:, None] for b in effects])

    def deviations(self, x: Array) -> Array:
        """The U, (clusters, D), for which UᵀU is J at this one point."""
        at = self._at(x)
        score = at.score().reshape(-1, len(self.rows))
        totals = np.zeros((len(self.clusters), len(x)))
        for span, output, X in self._columns:
            totals[:, span] += self.clusters.totals(score[output], X)
        for j, name in enumerate(self.problem.inferred_parameters, self._spans[-1].start):
            by_row = self.problem.family.parameter_score(name, self.rows.y, at.eta, **at.given)
            totals[:, j] = self.clusters.totals(by_row, self.rows.weights)
        return self.clusters.deviations(totals)

    def prior_precision(self, fitted: FittedModel, x: Array) -> Array:
        """The diagonal of P."""
        problem = self.problem
        parts: list[Any] = [problem.priors.whitening_precision(x[self._spans[0]])]
        for term, root in zip(problem.latent, fitted.roots, strict=True):
            parts.append(np.full(term.shape[0], 1 / np.mean(root**2)))
        prior_score = LogPosterior(problem).prior_score
        for name, log in zip(problem.inferred_parameters, x[self._spans[-1]], strict=True):
            below, above = (prior_score(name, np.exp(log + h)) for h in (-_STEP, _STEP))
            parts.append(max((below - above) / (2 * _STEP), 0))
        return np.hstack(parts)

    def laplace_root(self, draws: Array, precision: Array) -> Array:
        """An L for which LLᵀ is roughly Σ: by the curvature, and the parameters' own sds."""
        size = self._spans[-1].start
        at = self._at(draws.mean(axis=0))
        for weight in (at.curvature, at.information):
            H = gram_by_blocks(self._columns, weight(), size) + np.diag(precision[:size])
            sds = np.abs(np.diag(H)) ** -0.5
            values, vectors = np.linalg.eigh(H * sds * sds[:, None])
            if values.min() > 0:
                break
        root = sds[:, None] * vectors / np.sqrt(values.clip(np.finfo(float).eps))
        return block_diag(root, np.diag(draws[:, size:].std(axis=0)))


def corrected(fitted: FittedModel, rng: np.random.Generator) -> Draws:
    """The draws with their spread corrected. They keep those of the working likelihood."""
    design, problem = fitted.design, fitted.problem
    scores = Scores.of(design, problem, problem.require_rows(_PURPOSE))
    x = scores.unknowns(fitted)
    S, D = x.shape
    if S <= 2 * D:
        raise InputError(
            f"Correcting the spread of {D} parameters needs over {2 * D} draws in all."
        )
    centre = x.mean(axis=0)
    precision = scores.prior_precision(fitted, centre)
    L, z = _whitened(x - centre, scores.laplace_root(x, precision))

    P = L.T @ (precision[:, None] * L)
    J, B = _score_variances(scores, x, L)
    values, vectors = np.linalg.eigh(J + B + P)
    values = values.clip(np.finfo(float).eps)
    _warn_of_few_clusters(design, scores)

    normal = z @ (vectors * np.sqrt(values) @ vectors.T)
    places = (rng.permutation(S) + 0.5) / S
    moved = _with_tails(normal, B, scores.clusters, places) @ L.T

    # For `effects/sampled_rows.py`: (J + P)⁻¹, and the map from x to the sum of scores behind it.
    inverse = L @ (vectors / values @ vectors.T)
    record = {
        "inverse": inverse @ L.T,
        "pull": np.linalg.solve(L.T, inverse.T).T,
        "stretch": _stretch(scores.clusters.freedom, places).reshape(fitted.draws.beta.shape[:2]),
        "freedom": np.array(scores.clusters.freedom),
        "clusters": np.array(len(scores.clusters)),
    }
    draws = scores.with_unknowns(fitted.draws, centre + moved)
    return replace(draws, correction=record, checked=fitted.draws)


def _with_tails(z: Array, B: Array, clusters: Clusters, places: Array) -> Array:
    """The draws, stretched along each axis of B by that axis's own degrees of freedom.

    If each of M clusters has a share h of the information there, then B is about Σh² − 1/M, and the
    degrees are 1/Σh² − 1 (Satterthwaite's, as in Bell and McCaffrey 2002). So the mean of one arm
    of four equal clusters has three.
    """
    if len(clusters) == len(clusters.of_row):  # B is then no such sum, if the scores have a jump
        return z * _stretch(clusters.freedom, places[:, None])
    shares, axes = np.linalg.eigh(B)
    floor = np.clip(clusters.freedom - _DEGREES_LOST, *_FLOORS)
    own = (1 / (shares + 1 / len(clusters)) - 1).round().clip(floor, clusters.freedom)
    distinct, of_axis = np.unique(own, return_inverse=True)
    return z @ axes * _stretch(distinct, places[:, None])[:, of_axis] @ axes.T


def _stretch(freedom: Any, places: Array) -> Array:
    """√(ν/χ²), at these places in its distribution. It turns a normal into a Student's t."""
    return np.sqrt(freedom / special.chdtri(freedom, places))


def _whitened(deviations: Array, rough_root: Array) -> tuple[Array, Array]:
    """L, for which LLᵀ is Σ; and the draws z, whose covariance is exactly the identity.

    The draws' own covariance is right, but noisy where D is large. The curvature has no noise, but
    misses a corner or a skew. So the first is shrunk towards the second, as by Ledoit and Wolf
    (2004), in each direction where it is within the reach of noise (Marchenko and Pastur 1967).
    """
    S, D = deviations.shape
    z = np.linalg.solve(rough_root, deviations.T).T
    variances, axes = np.linalg.eigh(z.T @ z / S)
    noise = (D + 1) / (_ESS_PER_DRAW * S)  # the variance of those variances about 1, by chance
    may_be_noise = np.abs(np.sqrt(variances) - 1) < 1.5 * np.sqrt(noise)
    excess = np.where(may_be_noise, variances - 1, 0)
    shrinkage = min(noise * may_be_noise.sum() / max(excess @ excess, noise), 1)
    L = rough_root @ axes * np.sqrt(variances - shrinkage * excess)
    return L, z @ axes / np.sqrt(variances)


def _score_variances(scores: Scores, x: Array, L: Array) -> tuple[Array, Array]:
    """In z: the J of the clusters' average scores, and B, which their spread over draws adds."""
    S, D = x.shape
    work = D * (len(scores.rows) + D * len(scores.clusters) / 20)  # products of matrices are quick
    count = int(min(max(_WORK / work, _FEWEST_DRAWS, D / 4), _MOST_DRAWS, S))
    total: Any = 0.0
    squares: Any = 0.0
    for point in x[np.linspace(0, S - 1, count).astype(int)]:
        U = scores.deviations(point) @ L
        total += U
        squares += U.T @ U
    J = total.T @ total / count**2
    return J, squares / count - J


def _warn_of_few_clusters(design: Design, scores: Scores) -> None:
    """Of columns whose effect a few clusters decide. A cluster's own is known to be such.

    With h each cluster's share of a least-squares coefficient's variance, 1/Σh² is the effective
    number of clusters (Carter, Schnepel and Steigerwald 2017).
    """
    survey = design.spec.survey
    if not (survey and survey.clusters):
        return
    X, weights = scores.rows.X, scores.rows.weights
    gram = X.T @ (weights[:, None] * X)
    sizes = np.sqrt(np.diag(gram)).clip(np.finfo(float).tiny)
    inverse = np.linalg.pinv(gram / sizes / sizes[:, None], hermitian=True) / sizes[:, None]
    h = scores.clusters.totals(weights, (X @ inverse) ** 2)
    are_few = h.sum(axis=0) ** 2 < _FEWEST_CLUSTERS * (h**2).sum(axis=0)
    layout = design.layout
    names = [
        name
        for name, columns, few in zip(layout.names, layout.columns_read, are_few, strict=True)
        if few and columns and survey.clusters not in columns
    ]
    if names:
        warn(
            f"Only a few clusters of {survey.clusters} show the effect of {listing(names)}, too "
            "few to say how such clusters vary, so its interval may be too narrow."
        )
