"""Where a curve clearly turns from rising to falling, or back.

A change from one quartile to the other would hide a hump between them, so the report tells such a
curve stretch by stretch. The stretches are found by pruning:

1. Keep the two ends of the posterior median curve, and its peaks and troughs.
2. A stretch between neighbours is weak if it is small, or if the draws disagree on its direction.
3. Drop the ends of the smallest weak stretch, which joins the stretches on either side. Repeat.

A curve through 0, 5, 4.9, 9, 2 has the weak stretch from 5 to 4.9. Without it the curve rises from
0 to 9 and falls to 2.
"""

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array

# Rules of thumb. Looser ones would tell of wiggles that are noise, or that nobody cares about.
_LEAST_SWING = 0.1  # of the curve's whole range
_LEAST_AGREEMENT = 0.975  # the share of draws in which a stretch goes one way


def turning_points(curves: Array) -> NDArray[np.intp]:
    """The places of the clear turns, between those of the two ends; or none, if there is no turn.

    `curves` is (point, draw), with the points in order.
    """
    median = np.median(curves, axis=1)
    kept = np.arange(len(median))
    while len(kept) > 2:
        rising = np.diff(median[kept]) > 0
        turns = rising[1:] != rising[:-1]
        kept = kept[np.r_[True, turns, True]]

        swings = np.abs(np.diff(median[kept]))
        share_rising = (np.diff(curves[kept], axis=0) > 0).mean(axis=1)
        agreement = np.maximum(share_rising, 1 - share_rising)
        weak = (swings < _LEAST_SWING * np.ptp(median)) | (agreement < _LEAST_AGREEMENT)
        if not weak.any():
            break
        kept = _without_stretch(kept, int(np.where(weak, swings, np.inf).argmin()))
    return kept if len(kept) > 2 else kept[:0]


def _without_stretch(kept: NDArray[np.intp], k: int) -> NDArray[np.intp]:
    """Stretch k runs from kept[k] to kept[k + 1]. A first or last one loses only its outer end."""
    if k == 0:
        return kept[1:]
    if k + 1 == len(kept) - 1:
        return kept[:-1]
    return np.delete(kept, [k, k + 1])
