"""Gaussian noise: the scales' density with the coefficients and some nested terms integrated out.

Each level of a term in a `Nest` lies within one level of the next, so eliminating them in turn
fills nothing in, and the work grows with the levels alone. Arrays have the axes (chain, proposal)
in front, and the levels last.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.solvers.groups.levels import back_substitute, eliminate, log_det, times
from bayes_linear.solvers.groups.system import Squares, System

_CACHED = 2**19  # numbers worked on at once, so that the time for a level does not grow with them


def nests(system: System, squares: Squares) -> list["Nest"]:
    """As few as cover the terms. A term that two crossed ones are nested in belongs to both."""
    order, parents = system.order, {}
    for place, inner in enumerate(order):
        for outer in order[place + 1 :]:
            if (found := _parents(system, squares, inner, outer)) is not None:
                parents[inner, outer] = found
    chains: list[list[int]] = []
    for place, first in enumerate(order):
        if not any(first in chain for chain in chains):
            chains.append(chain := [first])
            for outer in order[place + 1 :]:
                chain += [outer] * all((inner, outer) in parents for inner in chain)
    return [Nest(system, squares, chain, parents) for chain in chains]


def _parents(system: System, squares: Squares, inner: int, outer: int) -> Any:
    """The level of `outer` that each level of `inner` lies in, or None if one lies in several."""
    entries = squares.products.zz[system.spans[inner], system.spans[outer]].tocoo()
    (J, q), width = system.groups[inner].shape, system.groups[outer].shape[1]
    parent = np.zeros(J, np.intp)
    parent[entries.row // q] = entries.col // width
    return parent if np.array_equal(parent[entries.row // q], entries.col // width) else None


class Nest:
    """`terms` go from the innermost outwards. The other terms' effects are held by `condition`."""

    def __init__(
        self, system: System, squares: Squares, terms: list[int], parents: dict[Any, Any]
    ) -> None:
        self.terms, self._system, self._squares = terms, system, squares
        products, d = squares.products, system.fixed.d
        self._widths = widths = [system.groups[k].shape[1] for k in terms]
        places = [system.levels(np.arange(system.m), k).T for k in terms]  # in x, (q, J)
        # For each term, the level of each later one that its levels lie in.
        self._parents = [
            [parents[k, outer] for outer in terms[t + 1 :]] for t, k in enumerate(terms)
        ]
        self._rows = []
        for t, own in enumerate(places):
            met = np.vstack(
                [own, *(p[:, up] for p, up in zip(places[t + 1 :], self._parents[t], strict=True))]
            )
            pairs = np.broadcast_arrays(own[:, None], met)
            sparse_part = products.zz[pairs[0].flatten(), pairs[1].flatten()].reshape(
                pairs[0].shape
            )
            dense_part = np.column_stack([products.zx, squares.pull[: system.m]])[own].transpose(
                0, 2, 1
            )
            self._rows.append(np.concatenate([sparse_part, dense_part], axis=1)[None, None])
        pull = squares.pull[system.m :]
        self._corner = np.block([[products.xx, pull[:, None]], [pull, squares.total]])[None, None]
        priors, near = system.fixed.priors, system.near
        root = np.sqrt(priors.precision)[:, None] * np.column_stack(
            [near.L, priors.location - near.theta]
        )
        self._prior = root.T @ root
        self._places = places
        self._others = np.setdiff1d(
            np.arange(system.m), np.concatenate([p.ravel() for p in places])
        )
        self._across = products.zz[:, self._others] if len(self._others) else None
        self.cost = (
            sum(rows.size for rows in self._rows) * (1 + (d + sum(widths)) / 20) + d**3 / 50 + 60
        )

    def condition(self, x: Array) -> None:
        """Hold the other terms' effects at x, which is (size, chains)."""
        if self._across is None:
            return
        squares, m, b = self._squares, self._system.m, x[self._others]
        left = squares.pull[:m, None] - self._across @ b
        if len(self._corner) != x.shape[1]:
            self._rows = [np.repeat(rows[:1], x.shape[1], axis=0) for rows in self._rows]
            self._corner = np.repeat(self._corner[:1], x.shape[1], axis=0)
        for rows, own in zip(self._rows, self._places, strict=True):
            rows[:, 0, :, -1] = left[own].transpose(2, 0, 1)
        pull = squares.pull[m:] - b.T @ squares.products.zx[self._others]
        self._corner[:, 0, -1, :-1] = self._corner[:, 0, :-1, -1] = pull
        explained = (b * (squares.pull[self._others, None] + left[self._others])).sum(axis=0)
        self._corner[:, 0, -1, -1] = squares.total - explained

    def log_evidence(self, roots: Sequence[Array], sigma: Array, z: Array | None = None) -> Array:
        """Up to a constant. `roots` has the Λ of each of `terms`.

        A prior that is not normal counts as flat, unless standard normal `z` is given. Its density
        at the γ that z draws is then a factor, which averages to the true evidence.
        """
        _, total, corner = self._factorise(roots, sigma)
        diagonal = np.diagonal(corner, axis1=-2, axis2=-1)
        total = -self._system.fixed.n * np.log(sigma) - total
        total -= np.log(diagonal[..., :-1]).sum(axis=-1) + diagonal[..., -1] ** 2 / 2
        if z is not None:
            priors, theta = self._system.fixed.priors, self._system.near.theta_at(_gamma(corner, z))
            total += (
                priors.log_density(theta) + (theta - priors.location) ** 2 @ priors.precision / 2
            )
        return np.where(np.isfinite(total), total, -np.inf)

    def draw(
        self,
        roots: Sequence[Array],
        sigma: Array,
        rng: np.random.Generator,
        x: Array,
        z: Array | None,
    ) -> None:
        """Write γ and these terms' effects into x, which is (size, chains, proposals)."""
        rows, _, corner = self._factorise(roots, sigma)
        gamma = _gamma(corner, rng.standard_normal(corner[..., -1, :-1].shape) if z is None else z)
        x[self._system.m :] = np.moveaxis(gamma, -1, 0)
        weights = np.concatenate([-gamma, np.ones_like(gamma[..., :1])], axis=-1)
        drawn: list[Array] = []
        for t in reversed(range(len(self.terms))):
            q = start = self._widths[t]
            own = np.empty((*sigma.shape, q, q + 1, rows[t].shape[-1]))
            own[..., :q, :] = rows[t][..., :q, :]
            pull = (weights[..., None, None, :] @ rows[t][..., -weights.shape[-1] :, :])[..., 0, :]
            for outer, parent in zip(drawn, self._parents[t], strict=True):
                across = rows[t][..., start : (start := start + outer.shape[-2]), :]
                pull -= (across * outer[..., None, :, parent]).sum(axis=-2)
            own[..., q, :] = pull
            factor = eliminate(roots[t] / sigma[..., None, None], own)
            v = factor[..., q, :] / sigma[..., None, None] + rng.standard_normal(pull.shape)
            drawn.insert(0, times(roots[t], back_substitute(factor, v)))
            self._system.levels(x, self.terms[t])[...] = drawn[0].transpose(3, 2, 0, 1)

    def _factorise(self, roots: Sequence[Array], sigma: Array) -> tuple[list[Array], Any, Array]:
        """Each term's rows once the inner ones are integrated out, in units of σ; the log
        determinant of their factors; and the factor of what is left."""
        rows, corner, total = list(self._rows), self._corner, np.zeros(sigma.shape)
        for t, q in enumerate(self._widths):
            root, (w, J) = roots[t] / sigma[..., None, None], rows[t].shape[-2:]
            size = max(_CACHED // (sigma.size * q * w), 500)
            for some in (slice(start, start + size) for start in range(0, J, size)):
                factor = eliminate(root, rows[t][..., some])
                total, B = total + log_det(factor), factor[..., q:, :]
                for s, parent in enumerate(self._parents[t], t + 1):
                    lost = np.einsum("...aij,...akj->...ikj", B[..., : self._widths[s], :], B)
                    rows[s] = rows[s] - _by_parent(lost, parent[some], rows[s].shape[-1])
                    B = B[..., self._widths[s] :, :]
                corner = corner - (B @ B.mT).sum(axis=-3)
        return rows, total, _cholesky(corner / sigma[..., None, None] ** 2 + self._prior)


def _gamma(corner: Array, z: Array) -> Array:
    """A draw of γ given the scales, from the factor of what is left without the effects."""
    return np.linalg.solve(corner[..., :-1, :-1].mT, (corner[..., -1, :-1] + z)[..., None])[..., 0]


def _by_parent(values: Array, parent: Any, count: int) -> Array:
    lines = values.size // len(parent)
    places = (np.arange(lines)[:, None] * count + parent).ravel()
    return np.bincount(places, values.ravel(), lines * count).reshape(*values.shape[:-1], count)


def _cholesky(matrices: Array) -> Array:
    """NaN for a matrix that rounding has left without one, as it can at absurd scales."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return np.array(list(map(_cholesky, matrices))) if matrices.ndim > 2 else np.nan * matrices
