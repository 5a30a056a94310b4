"""Products and powers, less what their lower-order columns explain.

Adding a constant to a predictor adds lower-order columns to a product: (x + c)·z = x·z + c·z. So
the sd of x·z depends on where zero is, but its residual from a regression on 1, x and z does not.
Default priors are scaled to those residuals and put on their coefficients, and then a year can be
written as 2024 or as 24 with the same answer.

Column j of the matrix E has the coefficients of that regression, and is 0 if j is no product. The
residuals are (X − means)·(I − E), or without an intercept X·(I − E).
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.formula.degrees import Product
from bayes_linear.model.centring import unit_inverse
from bayes_linear.model.summaries.moments import Moments

# A residual that is this share of the columns that left it is some 500 rounding errors, so is 0.
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Residuals:
    explained: Array | None  # E, (d, d); None if there are no products
    spread: Array  # (d,): the sd of each residual, which default priors are scaled by
    step: Array  # (d,): the distance between the two values of a dummy; NaN for other columns

    @staticmethod
    def of(
        products: dict[int, Product], R: Array | None, moments: Moments, intercept: bool
    ) -> Residuals:
        """`products` is by column. R is the columns' QR triangle, needed only if there are any."""
        spread = moments.spreads(about_mean=intercept)[:-1]
        step = (moments.high - moments.low)[:-1]
        if R is None or not products:
            return Residuals(None, spread, step)
        explained, lengths = _regress_on_lower(products, R[:, : len(spread)], intercept)
        for j, length in lengths.items():
            spread[j] = length / np.sqrt(moments.n - int(intercept))

        measured_spread = spread.copy()
        measured_step = step.copy()
        for j, product in products.items():
            step[j] = _product_of_steps(product, measured_step)
            if not spread[j]:
                # A cell of one row has no spread of its own, and borrows that of its variables.
                spread[j] = _product_of_spreads(product, measured_spread) / 2 or moments.sd[j]
        return Residuals(explained, spread, step)

    def mixing(self, by_default: NDArray[np.bool_]) -> Array | None:
        """The M of β = M·θ, or None for the identity.

        It is I − E, except that a coefficient whose prior the user wrote is the same in θ as in β.
        So those rows of M⁻¹ are the identity's.
        """
        if self.explained is None or not self.explained[by_default].any():
            return None
        identity = np.eye(len(by_default))
        if not self.explained[~by_default].any():
            return identity - self.explained
        unmixing = unit_inverse(identity - self.explained)
        return unit_inverse(np.where(by_default[:, None], unmixing, identity))


def _regress_on_lower(
    products: dict[int, Product], R: Array, intercept: bool
) -> tuple[Array, dict[int, float]]:
    """E, and the length of each product's residual."""
    d = R.shape[1]
    lengths = np.maximum(np.linalg.norm(R, axis=0), 1e-300)
    X = R[1:] if intercept else R  # without its first row, R is the triangle of centred columns
    by_lower = defaultdict(list)
    for j, product in products.items():
        by_lower[product.lower].append(j)

    E = np.zeros((d, d))
    residual_lengths: dict[int, float] = {}
    for lower in sorted(by_lower, key=len):
        targets = by_lower[lower]
        # The residuals of the lower columns span what they do, and are far better conditioned.
        basis = np.eye(d)[:, lower] - E[:, lower]
        basis /= np.maximum(np.abs(basis).T @ lengths, 1e-300)
        E[:, targets] = basis @ (_pseudo_inverse(X @ basis) @ X[:, targets])
        left = np.linalg.norm(X[:, targets] - X @ E[:, targets], axis=0)
        rounding = _ROUNDING * (lengths[targets] + lengths @ np.abs(E[:, targets]))
        residual_lengths |= dict(zip(targets, np.where(left > rounding, left, 0.0), strict=True))
    return E, residual_lengths


def _pseudo_inverse(matrix: Array) -> Array:
    """For columns that are scaled so that `_ROUNDING` is the size of their error."""
    U, s, Vt = np.linalg.svd(matrix, full_matrices=False)
    kept = s > _ROUNDING
    return Vt[kept].T / s[kept] @ U[:, kept].T


def _product_of_steps(product: Product, step: Array) -> float:
    """NaN unless each of its variables is a column of two values."""
    total = 1.0
    for columns, power in product.atoms:
        total *= step[columns[0]] ** power if columns else np.nan
    return total


def _product_of_spreads(product: Product, spread: Array) -> float:
    total = 1.0
    for columns, power in product.atoms:
        total *= spread[list(columns)].max(initial=0) ** power
    return total
