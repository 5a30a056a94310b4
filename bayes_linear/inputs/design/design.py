"""What turns a table's columns into a model's numbers.

A model's linear predictor is η = X·β + offset + Σ Z·b, with one Z for each latent term. A `Design`
gives X, the offset and each Z for any rows, in just the way that it did for the training rows:

    design, rows = prepare("y ~ center(x) + g + (1 | site)", table)
    design.names                  # ("Intercept", "center(x)", "g[T.b]")
    design.matrix(selected)       # X, with x less the training rows' mean
    design.latent                 # one encoder, for site
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design import design_matrix, strata
from bayes_linear.inputs.design.latent import series, smooths
from bayes_linear.inputs.design.latent.curves import CurveEncoder
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.inputs.design.latent.grouping import Grouping, Key, in_order
from bayes_linear.inputs.design.latent.groups import group_encoders
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import as_csr, side_by_side
from bayes_linear.inputs.design.trained import TrainedSpec
from bayes_linear.inputs.design.values import check_finite, numbers
from bayes_linear.inputs.formula.calls import SeriesCall, SmoothCall
from bayes_linear.inputs.formula.derivatives import slope
from bayes_linear.inputs.formula.layout import Layout, lay_out, of_matrix
from bayes_linear.inputs.formula.limits import check_memory
from bayes_linear.inputs.formula.spec import quoted

# Rows that are not all held at once are worked on in blocks within both of these bounds.
BLOCK_ROWS = 65_536
BLOCK_CELLS = 2**22  # numbers, which take 32 MB
_BESIDE_X = 3  # arrays that training rows have besides X: the response, weights and offset


@dataclass(frozen=True, eq=False)
class Design(TrainedSpec):
    """A trained spec, with the columns and the latent terms that follow from it."""

    @property
    def formula(self) -> str:
        return self.spec.formula

    @property
    def response(self) -> str:
        return self.spec.terms.response.name

    @property
    def event(self) -> Any:
        """The label that is modelled as 1, if the response has two."""
        return None if self.labels is None or self.spec.support.categorical else self.labels[1]

    @property
    def variables(self) -> tuple[str, ...]:
        """The raw columns that a curve, predictors and offsets read."""
        return self.spec.terms.variables

    # The columns of X

    @functools.cached_property
    def formulas(self) -> dict[str, tuple[Layout, slice]]:
        """Each formula's columns, and where they are in X. The main one is first, under ""."""
        terms = self.spec.terms
        if self.spec.sparse:
            return {"": (of_matrix(terms), slice(0, len(terms.predictors)))}
        formulas = {}
        start = 0
        for side, written in (("", terms.predictors), *terms.sides):
            alone = replace(terms, predictors=smooths.predictors(side, written, self), sides=())
            layout = lay_out(alone, self.factor_levels, self.spec.reserved)
            formulas[side] = layout, slice(start, start + len(layout.names))
            start += len(layout.names)
        return formulas

    @functools.cached_property
    def layout(self) -> Layout:
        """The columns of all the formulas. Those of a side formula start with its name."""
        layout, _ = self.formulas[""]
        for side in self.spec.sides:
            side_layout, _ = self.formulas[side]
            layout = layout.beside(side_layout, f"{side}: ")
        return layout

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the design columns."""
        return self.layout.names

    @property
    def has_intercept(self) -> bool:
        return self.spec.terms.predictors[:1] == ((),)

    @property
    def crossed(self) -> tuple[bool, ...]:
        """For each design column, whether it may rightly be all zero, as an empty cell is."""
        return self.layout.crossed

    @functools.cached_property
    def sparse(self) -> bool:
        """Whether X is held as a sparse matrix."""
        return self.spec.sparse or (not self.latent and self.layout.mostly_zeros)

    @functools.cached_property
    def width(self) -> int:
        """How many numbers make a row of X and of every smooth's Z."""
        curves = (encoder for encoder in self.latent if isinstance(encoder, CurveEncoder))
        return len(self.names) + sum(curve.basis.shape[1] for curve in curves)

    @property
    def block_rows(self) -> int:
        return min(BLOCK_ROWS, max(BLOCK_CELLS // self.width, 1))

    # The latent terms

    @functools.cached_property
    def groupings(self) -> dict[tuple[str, ...], Grouping]:
        """Each grouping, by its columns. The one that has none is that of a lone series."""
        pairs = zip(self.spec.terms.groupings, self.group_levels, strict=True)
        return {(): Grouping(), **{by: Grouping(by, levels) for by, levels in pairs}}

    @functools.cached_property
    def latent(self) -> tuple[Encoder, ...]:
        """Formula by formula: the groups, then the smooths and series as they were written."""
        terms = self.spec.terms
        encoders = list(group_encoders(terms, self.factor_levels, self.groupings, self.state))
        for call in terms.calls:
            if isinstance(call, SmoothCall):
                encoders += smooths.encoders(call, self)
            else:
                assert isinstance(call, SeriesCall)
                encoders.append(series.encoder(call, self, self.groupings[call.within]))
        sides = ["", *self.spec.sides]
        return tuple(sorted(encoders, key=lambda encoder: sides.index(encoder.side)))

    def with_levels(self, seen: Mapping[tuple[str, ...], Collection[Key]]) -> Design:
        """The design with any further levels of the groupings, after those that it has."""
        levels = tuple(
            known + in_order(by, frozenset(seen.get(by, ())).difference(known), self.schema)
            for by, known in zip(self.spec.terms.groupings, self.group_levels, strict=True)
        )
        return self if levels == self.group_levels else replace(self, group_levels=levels)

    # The numbers of some rows, which have no missing values

    def matrix(self, selected: SelectedRows, X: Array | None = None) -> Any:
        """X, (n, d). A dense one is written into `X`, if that is given."""
        if selected.matrix is not None:
            ones = np.ones((len(selected), 1 if self.has_intercept else 0))
            return side_by_side(ones, selected.matrix_rows())
        if self.sparse and not self.spec.sparse:
            return design_matrix.sparse(self.layout, selected, self.state)
        if X is None:
            check_memory(len(selected), len(self.names) + _BESIDE_X)
            X = np.empty((len(selected), len(self.names)), order="F")
        design_matrix.fill(X, self.layout, selected, self.state)
        return as_csr(X) if self.sparse else X

    def matrix_slope(self, selected: SelectedRows, variable: str) -> Array:
        """The derivative of X in one raw column, (n, d)."""
        return design_matrix.slope(self.layout, selected, self.state, variable)

    def latent_rows(self, selected: SelectedRows) -> tuple[LatentRows, ...]:
        """Each latent term's part in training rows."""
        return tuple(encoder.training_rows(selected) for encoder in self.latent)

    def offset(self, selected: SelectedRows) -> Array:
        """The sum of all offsets and log exposures, (n,).

        An offset= or exposure= that names a column is among the terms' offsets already.
        """
        total = np.zeros(len(selected))  # which takes no memory unless it is written to
        with np.errstate(all="ignore"):
            if "offset" in selected.inputs and "offset" not in self.spec.named:
                total += selected.input("offset")
            if "exposure" in selected.inputs:
                exposure = selected.input("exposure")
                title = _with_column("The exposure", self.spec.named.get("exposure"))
                rule = "It must be finite and above 0; remove rows that had no exposure"
                selected.refuse(~(exposure > 0) | np.isinf(exposure), title, exposure, rule)
                if "exposure" not in self.spec.named:
                    total += np.log(exposure)
            for factor in self.spec.terms.offsets:
                total += numbers(factor.name, factor.node, selected, self.state)
        check_finite("The offset", total, selected)
        return total

    def known(self, selected: SelectedRows, *, conditions: bool = False) -> dict[str, Array]:
        """The checked inputs that go to the family, such as the trials, by role.

        The `conditions`, such as whether an event was seen, are only for rows that have a response.
        """
        support = self.spec.support
        columns = dict(self.spec.named)
        roles = (role for role in (*support.known, *support.censored_by) if role in selected.inputs)
        known = {role: np.array(selected.input(role)) for role in roles}
        for role, factor in self.spec.conditions.items() if conditions else ():
            columns[role] = factor.name
            known[role] = np.array(numbers(factor.name, factor.node, selected, {}))
        for role, title, bad, rule in support.known_faults(known):
            rule = rule.replace("{column}", quoted(columns.get(role, role)))
            selected.refuse(bad, _with_column(title, columns.get(role)), known[role], rule)
        return known | self.of_predictors(selected)

    def of_predictors(self, selected: SelectedRows) -> dict[str, Array]:
        """The part of `known` that the predictors give: strata, and a curve's covariates."""
        covariates = {
            role: np.array(numbers(factor.name, factor.node, selected, self.state))
            for role, factor in self.spec.terms.covariates
        }
        return strata.of_rows(self, selected) | covariates

    def covariate_slopes(self, selected: SelectedRows, variable: str) -> dict[str, Array]:
        """The derivative of each of a curve's covariates in one raw column, (n,), by role."""
        return {
            role: np.zeros(len(selected)) + slope(factor.node, variable, selected, self.state)
            for role, factor in self.spec.terms.covariates
        }


def _with_column(title: str, column: str | None) -> str:
    return title if column is None else f"{title}, column {column!r},"
