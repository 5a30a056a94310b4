"""The response as plots show it: its name, its fitted mean, its levels, and a time to survive."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.model.properties import IsWorking
from bayes_linear.plots.drawing.canvas import Canvas, titled_panels
from bayes_linear.posterior.fitted import FittedModel

MOST_LEVELS = 12  # of a response, that get a panel or a line each


def is_survival(fitted: FittedModel) -> bool:
    """Whether the response is the time to an event."""
    return isinstance(fitted.problem.family, Survival)


def centre_name(fitted: FittedModel) -> str:
    """What a fitted curve is: the mean, or a quantile."""
    family = fitted.problem.family
    return family.estimand if isinstance(family, IsWorking) else "mean"


def response_name(fitted: FittedModel) -> str:
    """The response as the formula has it. For two labels it names the event, as "ill = yes"."""
    design = fitted.design
    return design.response if design.event is None else f"{design.response} = {design.event}"


def mean_name(fitted: FittedModel) -> str:
    """What the model's mean is of, in the units that were asked for."""
    if fitted.horizon:
        return str(fitted.horizon)
    name = fitted.inverse.column if fitted.inverse else response_name(fitted)
    if fitted.probability:
        name = f"probability of {name}"
    if isinstance(family := fitted.problem.family, IsWorking):
        name = f"{family.estimand} of {name}"
    if fitted.support.censored_by and not is_survival(fitted):
        name = f"{name} before its limits"
    return name


def fitted_means(fitted: FittedModel, block: Block) -> Array:
    """The posterior mean of each row's expected response: (row,), or (level, row) for levels."""
    if additive_noise(fitted.problem.family):  # The mean is then η, whose own mean needs no draws.
        return fitted.mean_eta(block)
    pieces = [fitted.at(piece).mean().mean(axis=-1) for piece in block.split(fitted.piece)]
    return np.concatenate(pieces, axis=-1)


def outcomes(fitted: FittedModel) -> dict[Any, str]:
    """The levels or the causes that each have a chance of their own, with their names in full."""
    if fitted.horizon:
        return {cause: cause for cause in fitted.horizon.causes}
    return {level: f"{fitted.design.response} = {level}" for level in fitted.levels}


def level_panels(fitted: FittedModel, ax: Axes | None) -> Canvas:
    """A panel for each of those, as far as there is room."""
    canvas = titled_panels(ax, list(outcomes(fitted).values())[:MOST_LEVELS])
    canvas.note(levels_note(fitted))
    return canvas


def levels_note(fitted: FittedModel) -> str:
    """What to tell the reader, if there is no room for all the levels."""
    count = len(fitted.levels)
    return f"The first {MOST_LEVELS} of {count} levels." if count > MOST_LEVELS else ""


def at_horizon(fitted: FittedModel, block: Block, time: Any = None) -> FittedModel:
    """A survival model whose mean is the chance of surviving to a time; any other as it is.

    By default the time is a round one near the middle of these rows' events.
    """
    if time is None and is_survival(fitted):
        time = _round_middle_time(block)
    if np.ndim(time):
        raise InputError(f"time takes one time, not {time!r}.")
    return fitted.at_horizon(time=time)


def _round_middle_time(block: Block) -> float:
    """The median time of an event, rounded down at the second digit of the range of all times.

    Times from 5 to 1,022 whose events have a median of 226 give 200.
    """
    event = block.known["event"]
    median = np.median(block.y[event >= min(event.max(), 1)])  # of every row, if none is an event
    spread = np.ptp(block.y) or median
    unit = 10 ** np.floor(np.log10(spread) - 1)
    rounded = median // unit * unit or median
    return float(f"{rounded:.6g}")
