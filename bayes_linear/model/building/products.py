"""Products and powers, less what their lower-order columns explain.

Adding a constant to a predictor adds lower-order columns to a product, and so leaves this residual
as it is. Priors that are scaled to the residuals, and put on their coefficients, ignore where zero
is.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.formula.degrees import Product
from bayes_linear.model.centring import unit_inverse
from bayes_linear.model.summaries.moments import Moments

_ROUNDING = 1e-13  # of the columns that a residual was left by


@dataclass(frozen=True, eq=False)
class Residuals:
    """The columns (X − mean)·(I − explained), or without an intercept X·(I − explained).

    `spread` and `step` are (d,): what default priors are scaled by, and the distance between the
    two values of a column that has only two. `explained` is None if there are no products.
    """

    explained: Array | None
    spread: Array
    step: Array

    @staticmethod
    def of(
        products: dict[int, Product], R: Array | None, moments: Moments, intercept: bool
    ) -> "Residuals":
        """`R` is the triangle of the weighted columns. It is needed only if there are products."""
        spread = moments.spreads(about_mean=intercept)[:-1]
        d, step = len(spread), (moments.high - moments.low)[:-1]
        if R is None or not products:
            return Residuals(None, spread, step)
        lengths = np.maximum(np.linalg.norm(R[:, :d], axis=0), 1e-300)
        columns, explained = R[int(intercept) :, :d], np.zeros((d, d))
        alike = defaultdict(list)
        for j, product in products.items():
            alike[product.lower].append(j)
        # The residuals of lower columns span what they do, and are far better conditioned.
        for lower in sorted(alike, key=len):
            own, basis = alike[lower], np.eye(d)[:, lower] - explained[:, lower]
            basis /= np.maximum(np.abs(basis).T @ lengths, 1e-300)
            inverse = _pseudo_inverse(columns @ basis)
            explained[:, own] = basis @ (inverse @ columns[:, own])
            left = np.linalg.norm(columns[:, own] - columns @ explained[:, own], axis=0)
            noise = _ROUNDING * (lengths[own] + lengths @ np.abs(explained[:, own]))
            spread[own] = np.where(left > noise, left / np.sqrt(moments.n - intercept), 0.0)

        plain, measured = step.copy(), spread.copy()
        for j, product in products.items():
            # A cell of one row has no spread of its own, and borrows that of its variables.
            borrowed, step[j] = 1.0, 1.0
            for places, power in product.atoms:
                borrowed *= measured[list(places)].max(initial=0) ** power
                step[j] *= plain[places[0]] ** power if places else np.nan
            spread[j] = spread[j] or borrowed / 2 or moments.sd[j]
        return Residuals(explained, spread, step)

    def mixing(self, by_default: NDArray[np.bool_]) -> Array | None:
        """The M of β = Mθ. A coefficient whose prior the user wrote is the same in θ as in β."""
        if self.explained is None or not self.explained[by_default].any():
            return None
        identity = np.eye(len(by_default))
        if not self.explained[~by_default].any():
            return identity - self.explained
        unmixing = unit_inverse(identity - self.explained)
        return unit_inverse(np.where(by_default[:, None], unmixing, identity))


def _pseudo_inverse(matrix: Array) -> Array:
    """For columns that are scaled so that `_ROUNDING` is the size of their error."""
    U, s, Vt = np.linalg.svd(matrix, full_matrices=False)
    kept = s > _ROUNDING
    return Vt[kept].T / s[kept] @ U[:, kept].T
