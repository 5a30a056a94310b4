"""ArviZ's convergence figures, for many parameters at once."""

import numpy as np
from scipy.special import ndtri

from bayes_linear.arrays import Array

_CELLS = 2**17  # draws worked on at once
_STILL = 0.05  # a drift that leaves an ESS of about 800 in four chains
_LOOKED_AT = 6
COLUMNS = ["mcse_mean", "ess_bulk", "ess_tail", "r_hat"]


def standardised(values: Array) -> tuple[Array, Array]:
    """(parameter, chain, draw) at about unit spread, and the divisors.

    ArviZ takes any draws within 1e-15 of each other for constant, whatever their units. The
    divisors are powers of two, so its figures are otherwise unchanged to the last bit.
    """
    divisor = np.ldexp(1.0, np.frexp(values.std(axis=(1, 2)))[1])
    return values / divisor[:, None, None], divisor


def figures(values: Array) -> Array:
    """A row of `COLUMNS` for each parameter of (parameter, chain, draw).

    The estimators are ArviZ's. Their inputs are split and ranked here, once and together, because
    ArviZ ranks each parameter three times, and that takes longer than sampling does. The tail ESS
    is of the 5% and 95% quantiles, where `az.summary` by default takes others.
    """
    parts = np.array_split(values, min(-(-values.size // _CELLS), len(values)))
    return np.concatenate(list(map(_figures, parts)))


def _figures(values: Array) -> Array:
    from arviz_stats.base import array_stats as az

    unit, divisor = standardised(values)
    half = unit.shape[2] // 2
    split = np.concatenate([unit[..., :half], unit[..., -half:]], axis=1)
    scores = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    ends = np.quantile(unit, [0.05, 0.95], axis=(1, 2), keepdims=True)
    tail = az.ess(split <= ends, method="identity").min(axis=0)
    r_hat = az.rhat(np.array([scores, folded]), method="identity").max(axis=0)
    if unit.shape[1] == 1:
        r_hat[:] = np.nan
    return np.column_stack(
        [az.mcse(unit) * divisor, az.ess(scores, method="identity"), tail, r_hat]
    )


def drift(values: Array) -> Array:
    """The share of each parameter's variance that lies between tenths of its chains."""
    size, found = values.shape[2] // 10, []
    for part in np.array_split(values[..., : 10 * size], -(-values.size // 2**18)):
        part = (part - part[:, :1, :1]).reshape(len(part), 10 * values.shape[1], size)
        means = part.mean(axis=2, dtype=float)
        squares = np.einsum("ijk,ijk->i", part, part) / (means.shape[1] * size)
        with np.errstate(all="ignore"):
            found.append(means.var(axis=1) / (squares - means.mean(axis=1) ** 2))
    return np.concatenate(found)


def _normal_scores(values: Array) -> Array:
    """Each parameter's draws as the normal quantiles of their ranks; ties share their mean rank."""
    flat = values.reshape(len(values), -1)
    size = flat.shape[1]
    by_half_rank = ndtri((np.arange(2 * size - 1) / 2 + 1 - 3 / 8) / (size + 1 / 4))
    scores = np.empty_like(flat)
    for row, out in zip(flat, scores, strict=True):
        order = row.argsort()
        edges = np.flatnonzero(np.diff(row[order], prepend=-np.inf, append=np.inf))
        out[order] = np.repeat(by_half_rank[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return scores.reshape(values.shape)


def of_least_settled(values: Array) -> Array:
    """The `figures` of the few parameters that drift most.

    There are none if all are settled, and they are NaN if one never moves or is not finite.
    """
    if not np.isfinite(drifts := drift(values)).all():
        return np.full((1, len(COLUMNS)), np.nan)
    if drifts.max() < _STILL:
        return np.empty((0, len(COLUMNS)))
    with np.errstate(all="ignore"):
        return figures(values[np.argsort(drifts)[-_LOOKED_AT:]].astype(float))
