"""What `Standardised` leaves of the posterior's shape, learnt while tuning.

The metric is I but in a few directions: the scales, the coefficients, the effects of small terms,
and a shift of all the levels of any other, which a crossed term can take back at little cost.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.hmc.standardised import Standardised
from bayes_linear.inputs.design.sparse import Operator, as_csr


@dataclass(frozen=True, eq=False)
class Metric:
    """A unit of momentum moves w by I + Bᵀ(`root` − I)B, where the rows of B are orthonormal."""

    B: Operator
    root: Array

    @staticmethod
    def of(density: Standardised) -> "Metric":
        size, lines = density.size, []
        for span, _, H in (stage for stage in density.stages.each if stage.by_level):
            q, _, J = H.shape
            for a in range(q * (span.start >= density.separate)):
                shift = np.sqrt(H[a, a] + 1e-12)
                places = np.zeros(J, int), np.arange(span.start + a, span.stop, q)
                lines.append(as_csr((shift / np.linalg.norm(shift), places), (1, size)))
        first = min(stage.span.start for stage in density.stages.each if not stage.by_level)
        B = sparse.vstack([*lines, sparse.eye_array(size - first, size, k=first)], format="csr")
        spread = np.minimum(density.coordinates.least_sd, 0.5)
        sds = [_sd_along(density, line.toarray()[0]) for line in lines]
        root = np.diag([*sds, *[1] * (size - first - len(spread)), *spread])
        return Metric(Operator(B[:, density.separate :]), root)

    def project(self, w: Array) -> Array:
        return self.B.times(w)

    def times(self, p: Array) -> Array:
        return self._by(p, self.root.T)

    def transposed(self, gradient: Array) -> Array:
        return self._by(gradient, self.root)

    def refitted(self, positions: Array, gradients: Array) -> "Metric":
        """To make the covariances of these, as they are projected, the same (Seyboldt and others).

        That is exact for a Gaussian, however little the chains have moved. The new covariance is
        the Σ for which Σ·G·Σ = X, and a few draws' worth of I keeps it near the last.
        """
        k = len(self.root)
        x = np.linalg.solve(self.root, positions.reshape(-1, k).T)
        g = self.root.T @ gradients.reshape(-1, k).T
        X, G = (np.cov(y, bias=True) + np.eye(k) * k / (2 * y.shape[1]) for y in (x, g))
        L = np.linalg.cholesky(G)
        values, vectors = np.linalg.eigh(L.T @ X @ L)
        return replace(self, root=self.root @ np.linalg.solve(L.T, vectors * values**0.25))

    def _by(self, v: Array, matrix: Array) -> Array:
        own, found = self.B.times(v), v.copy()
        self.B.add_transposed(own @ matrix - own, found)
        return found


@np.errstate(all="ignore")
def _sd_along(density: Standardised, line: Array) -> float:
    """By the curvature. It can be hundreds, which tuning would be slow to find."""
    down, up = density.at(np.outer([-1, 1], line), value=False).gradient @ line
    return float(((down - up) / 2) ** -0.5) if 0 < down - up < 2 else 1.0
