"""A better centre for a Gaussian whose mode is at the edge of where a curve is defined.

The slope of sqrt(x − a) in a grows without limit as a nears x, and so does the information. A
Gaussian there can be a million times narrower than the posterior, which no tuning of a sampler
would undo. So its axes are held against the density itself, and it moves inwards along any that is
far too short.
"""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, Scales

_SDS = 2.0 ** np.arange(50)  # along each axis. The last undoes an edge that is a rounding away
# A Gaussian's density falls by this many nats at one sd. An axis is far too short if the
# posterior's has not done so at the second many sds, which is a rule of thumb.
_FALL, _FAR = 0.5, 4.0


@np.errstate(all="ignore")
def away_from_edge(problem: Problem, theta: Array, L: Array, scales: Scales) -> Array | None:
    """A θ that is about as likely, and further from an edge; or None if there is no need of one."""

    def log_density(points: Array) -> Array:
        values = LogPosterior(problem).without_jacobian(points, scales)
        bounds = problem.priors.bounds
        return np.where(bounds.inside(points), values, -np.inf) if bounds else values

    axes = np.vstack([L.T, -L.T])
    if np.isfinite(LogPosterior(problem).likelihood.value(theta + axes, scales)).all():
        return None
    lowest = log_density(theta[None])[0] - _FALL
    still_likely = [log_density(theta + np.outer(_SDS, axis)) > lowest for axis in axes]
    counts = np.cumprod(still_likely, axis=1).sum(axis=1)
    longest = counts.argmax()
    reach = _SDS[counts[longest] - 1] if counts[longest] else 0.0
    return theta + reach * axes[longest] if reach >= _FAR else None
