"""The clusters of a sample, which vary independently of each other within their strata.

Stratum h has mₕ clusters, of Nₕ in the population. The variance of a sum over all the rows is
estimated from each cluster's own total t, and the mean t̄ of those in its stratum:

    Σ over the clusters of (t − t̄)·(t − t̄)ᵀ · mₕ/(mₕ − 1) · (1 − mₕ/Nₕ).

It has clusters − strata degrees of freedom (Lumley 2010, chapter 3). A design that names no
clusters has one for each row, or for each subject.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design import weighting
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Rows
from bayes_linear.inputs.design.sparse import as_csr
from bayes_linear.inputs.survey import Survey

_FEWEST_DEGREES = 2  # with one, an interval is a Cauchy's and says next to nothing


@dataclass(frozen=True, eq=False)
class Clusters:
    """Of n rows in M clusters."""

    of_row: NDArray[np.intp]  # (n,)
    stratum: NDArray[np.intp]  # (M,)
    multiplier: Array  # (M,): the root of the two factors above

    @staticmethod
    def of(design: Design, rows: Rows) -> Clusters:
        survey = design.spec.survey or Survey()
        unit = design.spec.clustered_by
        names = list(dict.fromkeys([*survey.columns, *([unit] if unit else [])]))
        frame = pd.concat([part[names] for part in rows.frames()]) if names else pd.DataFrame()
        stratum_of_row, strata = pd.factorize(frame.get(survey.strata, np.zeros(rows.n)))
        if unit:
            within, ids = pd.factorize(frame[unit])
            of_row, _ = pd.factorize(stratum_of_row * len(ids) + within)
        else:
            of_row = np.arange(rows.n)
        stratum = np.empty(of_row.max() + 1, np.intp)
        stratum[of_row] = stratum_of_row

        m = np.bincount(stratum)
        _require_enough(survey, m, strata)
        sampled = _shares_sampled(survey, frame, stratum_of_row, m, strata)
        multiplier = np.sqrt(m / (m - 1) * (1 - sampled))[stratum]
        if not unit and not design.spec.sampling_weights:  # A row of c copies is c clusters.
            weights = np.concatenate([block.weights for block in rows.blocks()])
            multiplier /= np.sqrt(weights / weighting.factor(design))
        return Clusters(of_row, stratum, multiplier)

    @property
    def strata(self) -> int:
        return int(self.stratum.max()) + 1

    @property
    def freedom(self) -> int:
        """The design's degrees of freedom."""
        return len(self) - self.strata

    def __len__(self) -> int:
        return len(self.stratum)

    def totals(self, values: Array, columns: Any) -> Any:
        """Each cluster's sum of its rows' `values` times their `columns`, (M, k)."""
        n = len(values)
        return as_csr((values, self.of_row, np.arange(n + 1)), shape=(n, len(self))).T @ columns

    def deviations(self, totals: Array) -> Array:
        """The D, (M, k), for which DᵀD is the variance of the sum of these totals."""
        M = len(self)
        membership = as_csr((np.ones(M), self.stratum, np.arange(M + 1)), shape=(M, self.strata))
        means = membership.T @ totals / np.bincount(self.stratum)[:, None]
        return self.multiplier[:, None] * (totals - means[self.stratum])


def _require_enough(survey: Survey, m: NDArray[np.intp], strata: Any) -> None:
    unit = "cluster" if survey.clusters else "row"
    if survey.strata and m.min() < 2:
        raise InputError(
            f"The stratum {survey.strata} = {_shown(strata[m.argmin()])} has one {unit}, so "
            "nothing shows how its clusters vary. Merge it with a stratum that is like it."
        )
    if m.sum() - len(m) < _FEWEST_DEGREES:
        raise InputError(
            f"To show how far an answer would vary between samples takes at least "
            f"{len(m) + _FEWEST_DEGREES} {unit}s, and there are {m.sum()}."
        )


def _shares_sampled(
    survey: Survey, frame: pd.DataFrame, stratum_of_row: Any, m: NDArray[np.intp], strata: Any
) -> Any:
    """mₕ/Nₕ, by stratum."""
    if survey.population is None:
        return 0.0
    column = frame[survey.population] if isinstance(survey.population, str) else survey.population
    if isinstance(column, pd.Series) and column.dtype.kind != "f":
        raise InputError(f"The population, column {column.name!r}, must be numbers, not labels.")
    by_stratum = pd.Series(np.broadcast_to(column, len(stratum_of_row))).groupby(stratum_of_row)
    N = by_stratum.max().to_numpy()
    shares = np.where(N.max() <= 1, N, m / np.where(N > 0, N, np.nan))
    for bad, fault in [
        (by_stratum.min().to_numpy() != N, "differs between the rows"),
        (~((shares > 0) & (shares <= 1)), "is fewer than the clusters that were sampled"),
    ]:
        if bad.any():
            name = f"{survey.strata} = {_shown(strata[bad.argmax()])}"
            where = f"the stratum {name}" if survey.strata else "the sample"
            raise InputError(
                f"In {where}, population= {fault}. It is how many clusters the stratum has in all."
            )
    return shares


def _shown(label: Any) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)
