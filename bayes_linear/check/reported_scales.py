"""The latent terms' sds and correlations as they are reported, held against the textbook model's.

Solvers and samplers work on the scales of effects at the columns' means, and on partial
correlations. The summary has the sds and correlations at zero. A fault between the two would leave
every density right. So they are worked out again from the textbook model's root Λ, with Σ = ΛΛᵀ:

    sdₐ = √Σₐₐ,    corₐᵦ = Σₐᵦ/(sdₐ·sdᵦ).
"""

from collections.abc import Iterator, Mapping

import numpy as np

from bayes_linear.check.comparisons import Comparison, compared
from bayes_linear.model.problem import Problem
from bayes_linear.pymc_model.density import Reported

# Relative for an sd, and absolute for a correlation. The two sides differ by rounding alone, which
# a correlation near ±1 magnifies. It is a rule of thumb, below the digits that a summary prints.
_TOLERANCE = 1e-4


def check_reported_scales(
    problem: Problem, whose: str, reported: Mapping[str, float], textbook: Reported
) -> Iterator[Comparison]:
    """`reported` has the values by their names in the summary."""
    name = f"{whose} scales as PyMC reports them"
    for term, root, link in zip(problem.latent, textbook.roots, textbook.links, strict=True):
        covariance = root @ root.T
        sd = np.sqrt(np.diag(covariance))
        # A correlation with an effect that is 0 is not defined, and is reported as NaN.
        with np.errstate(invalid="ignore"):
            correlations = [covariance[a, b] / (sd[a] * sd[b]) for a, b in term.pairs]
        if term.persistent:
            correlations.append(link.rho if sd[0] else np.nan)

        references = [*sd[term.reported_sds], *correlations]
        units = [sd[j] or 1.0 for j in term.reported_sds] + [1.0] * len(correlations)
        for scale, reference, unit in zip(term.names, references, units, strict=True):
            value = reported[scale]
            both_undefined = np.isnan(value) and np.isnan(reference)
            gap = 0 if both_undefined else (value - reference) / unit
            yield compared(
                name, scale, value, reference, gap=gap, tolerance=_TOLERANCE, unit="relative"
            )
