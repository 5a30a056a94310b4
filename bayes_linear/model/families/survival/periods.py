"""Hazard ratios that change with time: a step function, with a learnt smoothness.

Time is cut into J periods. In period j, a column x adds z·γⱼ to the log hazard beside its ordinary
x·β, where z is x standardised. The coefficients are the steps γⱼ₊₁ − γⱼ. Those of a column share a
penalty, so γ is a random walk, which is constant where the penalty is large.

γ is centred on 0 over the events. So β is the log hazard ratio on average, as `coxph` gives it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import dense

SIDE = "varying"  # the name of the formula whose columns they are
# Their number is the cube root of the events', at which a histogram's bias and noise balance, times
# a rule of thumb. Each period costs time.
_PER_CUBE_ROOT = 1.3
_MOST_PERIODS = 12


@dataclass(frozen=True)
class Periods:
    edges: tuple[float, ...]  # the J − 1 times between them. A period holds its upper edge
    later: tuple[float, ...]  # the share of the events that come after each edge
    ones: int  # the place in X of that formula's intercept, which its columns follow
    names: tuple[str, ...]  # of those columns
    means: tuple[float, ...]
    sds: tuple[float, ...]

    def __post_init__(self) -> None:
        for name in ("edges", "later", "names", "means", "sds"):  # which a saved fit has as lists
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @staticmethod
    def learn(design: Design, rows: Block) -> Periods:
        """From rows whose X is the columns of the formula, with its intercept."""
        _require_terms(design)
        has_event = rows.known["event"] > 0
        times, places = np.unique(rows.y[has_event], return_inverse=True)
        so_far = np.bincount(places, rows.weights[has_event]).cumsum()
        if len(times) < 2:
            raise InputError("Every event is at one time, so varying= has no change to learn.")
        J = int(np.clip(round(_PER_CUBE_ROOT * np.cbrt(so_far[-1])), 2, _MOST_PERIODS))
        # The first and last periods get half the share of the middle ones, as they last longest.
        shares = special.betaincinv(1 / 1.4, 1 / 1.4, np.arange(1, J) / J)
        cuts = np.unique(np.searchsorted(so_far, shares * so_far[-1]).clip(0, len(times) - 2))

        # Over the events, since a split row then changes nothing.
        X, weights = rows.X[has_event, 1:], rows.weights[has_event]
        means = np.average(X, axis=0, weights=weights)
        sds = np.sqrt(np.average((X - means) ** 2, axis=0, weights=weights))
        rounding = 1e-12 * np.abs(means).min()
        layout, columns = design.formulas[SIDE]
        if flat := [name for name, sd in zip(layout.names[1:], sds, strict=True) if sd <= rounding]:
            raise InputError(
                f"{flat[0]} is the same in every row with an event, so it cannot vary."
            )
        return Periods(
            edges=tuple(times[cuts].tolist()),
            later=tuple((1 - so_far[cuts] / so_far[-1]).tolist()),
            ones=columns.start,
            names=layout.names[1:],
            means=tuple(means.tolist()),
            sds=tuple(sds.tolist()),
        )

    @property
    def priors(self) -> dict[str, str]:
        """The name of each step's penalty."""
        steps = range(1, len(self.edges) + 1)
        return {f"{name}, step {k}": name for name in self.names for k in steps}

    @cached_property
    def walk(self) -> Array:
        """(J, J − 1), which times the steps is γ."""
        return np.tri(len(self.edges) + 1, len(self.edges), -1) - self.later

    def Z(self, X: Array) -> Array:
        """The standardised columns, (n, columns), from all of the design's."""
        X = dense(X[:, self.ones : self.ones + 1 + len(self.names)])
        # The intercept's column is 1, but 0 in rows that hold the derivatives of their columns.
        return (X[:, 1:] - X[:, :1] * self.means) / self.sds

    def basis(self, X: Array) -> Array:
        """What the steps multiply in each period, (J, n, columns × steps)."""
        Z = self.Z(X)
        return np.einsum("nc,jk->jnck", Z, self.walk).reshape(len(self.walk), len(Z), -1)


def _require_terms(design: Design) -> None:
    """Each varying term must be one of the model's own, written alike."""
    terms = design.spec.terms
    if SIDE in [bar.side for bar in terms.bars] + [call.side for call in terms.calls]:
        raise InputError("varying= takes columns and their products, and no group or smooth.")
    own = {frozenset(term): ":".join(x.name for x in term) for term in terms.predictors if term}
    own |= {frozenset([x]): x.name for call in terms.calls for x in call.arguments}
    for term in dict(terms.sides)[SIDE][1:]:
        if frozenset(term) not in own:
            raise InputError(
                f"varying= names {':'.join(x.name for x in term)!r}, which is not a term of the "
                f"formula. Its terms are {in_quotes(own.values()) or 'none'}."
            )
