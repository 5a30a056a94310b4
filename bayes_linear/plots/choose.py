"""Which parameters and which rows a plot shows."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.families.survival import Survival
from bayes_linear.posterior.effects import coefficients
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import training_rows

type Terms = str | Iterable[str] | None

MOST_PANELS = 66


@dataclass(frozen=True, eq=False)
class Chosen:
    """`positions` count through the terms, then the scales. `values` is (term, chain, draw)."""

    positions: list[int]
    names: list[str]
    labels: list[str]  # as `table()` has them
    values: Array
    note: str = ""


def parameters(fitted: FittedModel, terms: Terms) -> Chosen:
    """The parameters named, in that order; by default all, as far as there is room."""
    names, values = fitted.draws.parameters(fitted.problem.names)
    note = ""
    if terms is None:
        terms = rows = [name for name in names if name not in fitted.problem.coefficients.hidden]
        if len(rows) > MOST_PANELS:
            scales = list(fitted.draws.scales)
            terms = rows[: MOST_PANELS - len(scales)] + scales
            note = f"{MOST_PANELS} of {len(rows)} parameters; terms= chooses others."
    wanted = [terms] if isinstance(terms, str) or not isinstance(terms, Iterable) else list(terms)
    if not wanted:
        raise InputError(f"terms is empty. Choose from {listing(names)}.")
    labels = coefficients.labels(fitted)
    named = {label: name for name, label in labels.items() if label not in names}
    wanted = [named.get(name, name) if isinstance(name, str) else name for name in wanted]
    positions = list(dict.fromkeys(position(name, names, "parameter") for name in wanted))
    names = [names[j] for j in positions]
    return Chosen(positions, names, [labels.get(x, x) for x in names], values[positions], note)


def position(name: Any, names: list[str], what: str) -> int:
    if isinstance(name, str) and name in names:
        return names.index(name)
    close = get_close_matches(str(name), names, 1)
    advice = f"Did you mean {close[0]!r}?" if close else f"Choose from {listing(names)}."
    raise InputError(f"The model has no {what} {name!r}. {advice if names else 'It has none.'}")


def strongest(fitted: FittedModel, count: int) -> list[str]:
    """The slopes whose means are the most sds from zero, in the model's order."""
    problem = fitted.problem
    shown = [j for j, name in enumerate(problem.names) if name not in problem.coefficients.hidden]
    slopes = sorted({*problem.coefficients.slopes} & {*shown}) or shown
    with np.errstate(all="ignore"):
        distance = np.abs(fitted.beta.mean(axis=0) / fitted.beta.std(axis=0))[slopes]
    return [problem.names[slopes[j]] for j in sorted(np.argsort(-distance)[:count])]


@dataclass(frozen=True, eq=False)
class Sample:
    """All the training rows, or a repeatable random choice of them."""

    rows: Rows
    positions: NDArray[np.intp]
    block: Block

    @staticmethod
    def of(fitted: FittedModel, most: int, purpose: str) -> "Sample":
        rows = training_rows(fitted.problem, purpose)
        most = min(most, max(2**25 // rows.d, 100))
        chosen = np.random.default_rng(0).choice(rows.n, min(most, rows.n), replace=False)
        chosen.sort()
        return Sample(rows, chosen, rows.take(chosen))

    @property
    def note(self) -> str:
        whole = len(self.block) == self.rows.n
        return "" if whole else f"A random {len(self.block):,} of {self.rows.n:,} rows."

    def frame(self) -> pd.DataFrame:
        """The same rows as the user's own columns."""
        found, start = [], 0
        for frame in self.rows.frames():
            first, last = np.searchsorted(self.positions, [start, start + len(frame)])
            found.append(frame.iloc[self.positions[first:last] - start])
            start += len(frame)
        return pd.concat(found, ignore_index=True)


def columns(fitted: FittedModel) -> list[str]:
    return [*fitted.design.variables, *fitted.design.spec.terms.ids]


def response(fitted: FittedModel) -> str:
    """The response's name; for a logistic model, the event."""
    design = fitted.design
    return design.response if design.event is None else f"{design.response} = {design.event}"


def meaning(fitted: FittedModel) -> str:
    """Of the mean, for an axis."""
    if fitted.horizon:
        return str(fitted.horizon)
    name = fitted.inverse.column if fitted.inverse else response(fitted)
    limited = fitted.support.censored_by and not isinstance(fitted.problem.family, Survival)
    return "probability of " * fitted.probability + name + " before its limits" * bool(limited)


def with_horizon(fitted: FittedModel, block: Block, time: Any = None) -> FittedModel:
    """A survival model at that time, or at a round one near the middle of these rows' events."""
    if time is None and isinstance(fitted.problem.family, Survival):
        middle = np.median(block.y[block.known["event"] >= block.known["event"].max()])
        unit = 10 ** np.floor(np.log10(np.ptp(block.y) or middle) - 1)
        time = float(f"{middle // unit * unit or middle:.6g}")
    if np.ndim(time):
        raise InputError(f"time takes one time, not {time!r}.")
    return fitted.asked(time=time)


def means(fitted: FittedModel, block: Block) -> Array:
    """Each row's posterior mean of the expected response, or of each level's probability."""
    if additive_noise(fitted.problem.family):
        return fitted.mean_eta(block)
    return np.concatenate(
        [fitted.at(part).mean().mean(axis=-1) for part in block.split(fitted.piece)], axis=-1
    )
