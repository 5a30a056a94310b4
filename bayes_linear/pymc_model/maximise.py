"""`pm.find_MAP` on a log density that is given as a function of a NumPy vector z.

PyMC's way to take such a function is a flat variable and a potential, with an `Op` that calls it:

    with pm.Model():
        z = pm.Flat("z", shape=size)
        pm.Potential("textbook", log_density(z))
        pm.find_MAP()

The optimiser is PyMC's default, L-BFGS-B. z should be in posterior sds from about the mode.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from bayes_linear.pymc_model.startup import building

# isort: split
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, Op

from bayes_linear.arrays import Array

type Objective = Callable[[Array], tuple[float, Array]]  # a log density and its gradient

# The gradient at which to stop, and so about the distance to the mode in sds. It is a thousandth of
# what the check allows.
_LEAST_GRADIENT = 1e-9
# In sds. Along a shorter step the density is so nearly quadratic that the trapezoid rule serves.
_SHORT_STEP = 0.1
_OPTIONS = {
    "ftol": 0,  # stop by the gradient alone, and never because the value has stopped changing
    # The rest are more generous than SciPy's, for the sake of corners that are barely rounded.
    "maxcor": 60,  # past steps from which the curvature is estimated
    "maxls": 60,  # trials in a line search
    "maxiter": 20_000,
    "maxfun": 40_000,
}
_OUT_OF_STEPS = 1  # L-BFGS-B's status when it reaches either of those last two


class Maximum(NamedTuple):
    """Where the optimiser stopped.

    Its own verdict is left out. It calls reaching rounding error a failure, and stalling a success.
    """

    z: Array
    had_steps_left: bool
    steepest_slope: float  # in the directions that no bound blocks


def maximise(
    objective: Objective, start: Array, rounding_error: float, box: Array, *, smooth: bool = True
) -> Maximum:
    """`box` has z's lower and upper limits, (2, size). `rounding_error` is the mode's, in sds."""
    with building(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "The optimizer did not converge")
        warnings.filterwarnings("ignore", "Warmup samples")  # under ArviZ's `data.save_warmup`
        with pm.Model(model=None) as model:
            variable = pm.Flat("z", shape=len(start))
            log_density, _ = _LogDensity(objective, len(start), smooth=smooth)(variable)
            pm.Potential("textbook", log_density)
        result = pm.find_MAP(
            model=model,
            initvals={"z": start},
            jitter=False,
            progressbar=False,
            return_inferencedata=True,
            compile_kwargs={"mode": pytensor.Mode(linker="py", optimizer=None)},  # no compiling
            options=_OPTIONS | {"gtol": max(_LEAST_GRADIENT, rounding_error / 10)},
            bounds=box.T if np.isfinite(box).any() else None,
        )
    z = result["posterior"]["z"].values[0, 0]
    uphill = -result["optimizer_result"]["jac"].values  # it minimises minus the log density
    unblocked = np.clip(z + uphill, *box) != z
    had_steps_left = int(result["optimizer_result"]["status"]) != _OUT_OF_STEPS
    return Maximum(z, had_steps_left, float(np.abs(uphill[unblocked]).max(initial=0)))


class _LogDensity(Op):
    """An objective less its value at 0, with its gradient g as a second output.

    At 1e-9 sds from the mode a step gains 1e-18 nats. The rounding of a sum over the rows hides
    that, and a line search would give up. The gradient is still good there. So if the objective is
    `smooth`, a short step from z₀ takes its gain from the trapezoid rule:

        f(z) = f(z₀) + ½·(g(z) + g(z₀))·(z − z₀).
    """

    def __init__(self, objective: Objective, size: int, *, smooth: bool) -> None:
        self._objective = objective
        self._smooth = smooth
        self._at_origin, _ = objective(np.zeros(size))
        self._last: tuple[Array, float, Array] | None = None  # z₀, f(z₀) and g(z₀)

    def make_node(self, z: Any) -> Any:
        return Apply(self, [z], [pt.dscalar(), z.type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        z = inputs[0].copy()
        value, gradient = self._objective(z)
        value -= self._at_origin
        if self._smooth and self._last:
            last_z, last_value, last_gradient = self._last
            if np.linalg.norm(z - last_z) < _SHORT_STEP:
                value = last_value + (gradient + last_gradient) @ (z - last_z) / 2
        self._last = z, value, gradient
        outputs[0][0] = np.array(value)
        outputs[1][0] = gradient.copy()

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        return [cotangents[0] * outputs[1]]
