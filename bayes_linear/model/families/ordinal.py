"""Ordered levels: P(y ≤ k) = F(cₖ − η), with increasing cutpoints c."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.support import LEVELS, Support
from bayes_linear.model.families.base import LEAST_LOG_PROBABILITY, ResponseSummary
from bayes_linear.model.families.categorical import Categorical, own
from bayes_linear.model.families.links import LINKS, Symmetric
from bayes_linear.model.families.outputs import Output

ORDINAL_LINKS = {name: link for name, link in LINKS.items() if isinstance(link, Symmetric)}
_FAR = 1e3  # stands for infinity, beyond the first cutpoint and the last
_LEAST = 1e-100  # of a level's share of the tail, so that a trial step out of order is only refused


@dataclass(frozen=True)
class Ordinal(Categorical):
    """The first output is η itself, and the others are the cutpoints."""

    link: str = "logit"

    name = "ordinal"
    checks = ("ranks",)

    def __post_init__(self) -> None:
        if not isinstance(self.link, str) or self.link not in ORDINAL_LINKS:
            raise InputError(f"link must be one of {in_quotes(ORDINAL_LINKS)}, not {self.link!r}.")
        if self.levels is not None:
            if np.ndim(self.levels) != 1:
                raise InputError(f"levels must list the levels, lowest first, not {self.levels!r}.")
            plain = (x.item() if isinstance(x, np.generic) else x for x in self.levels)
            object.__setattr__(self, "levels", tuple(plain))

    def __str__(self) -> str:
        return f"Ordered{self._link.title.title()}(mu, cutpoints)"

    @property
    def _link(self) -> Symmetric:
        return ORDINAL_LINKS[self.link]

    @property
    def title(self) -> str:
        return f"ordered {self._link.title}"

    @property
    def units(self) -> str:
        return self._link.units

    @property
    def notes(self) -> dict[str, str]:
        return {"": "A row cut(a|b) is the point on that scale at which level a gives way to b."}

    @property
    def support(self) -> Support:
        return replace(LEVELS, ordered=True, levels=self.levels)

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        names = (f"cut({a}|{b})" for a, b in itertools.pairwise(self.levels))
        cuts = (Output(slopes=False, auxiliary=True, threshold=name) for name in names)
        return Output(intercept=False), *cuts

    @cached_property
    def margins(self) -> Array:
        """From η up to a level's upper cutpoint, and down to its lower one."""
        each = np.eye(len(self.levels))
        return np.stack([np.roll(each, -1, axis=0) - each[0], each[0] - each], axis=1)

    def log_likelihood(self, y: Any, eta: Any) -> Any:
        return self._between(*self._ends(y, eta))

    def score(self, y: Any, eta: Any) -> Any:
        (above, below), (up, down) = self._margin_scores(*self._ends(y, eta)), self._margins_of(y)
        return above * up + below * down

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        upper, lower = self._ends(y, eta)
        (above, below), (up, down) = self._margin_scores(upper, lower), self._margins_of(y)
        score = above * up + below * down
        weight = score * score[:, None] - above * self._link.bend(upper) * up * up[:, None]
        return score, weight + below * self._link.bend(lower) * down * down[:, None]

    def mean(self, eta: Any) -> Any:
        cuts, far = eta[1:] - eta[0], np.full_like(eta[:1], _FAR)
        below, above = (
            self._link.probability(np.concatenate([-far, cuts, far]) * s) for s in (1, -1)
        )
        # The smaller tail keeps its digits.
        return np.where(below[1:] < 0.5, below[1:] - below[:-1], above[:-1] - above[1:])

    def mean_change(self, eta: Any, step: Any) -> Any:
        moved = self._link.slope(eta[1:] - eta[0]) * (step[1:] - step[0])
        return np.diff(moved, axis=0, prepend=0, append=0)

    def pymc(self, eta: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        distribution = getattr(pm, f"Ordered{self._link.title.title()}")

        def variable(name: str, **arguments: Any) -> Any:
            return distribution(name, compute_p=False, **arguments)

        variable.dist = distribution.dist  # type: ignore[attr-defined]
        return variable, {"eta": eta[0], "cutpoints": eta[1:, 0]}

    def pymc_rounds(self, y: Any, eta: Any) -> Any:
        return self.log_likelihood(y, eta) < LEAST_LOG_PROBABILITY

    def start(self, response: ResponseSummary) -> Array:
        return np.array([0, *map(self._link.eta, self.shares(response).cumsum()[:-1])])

    def _ends(self, y: Any, eta: Any) -> tuple[Any, Any]:
        """Each row's upper and lower cutpoint, less its η."""
        last = len(eta) - 1
        upper = np.where(y < last, own(eta, np.minimum(y + 1, last)) - eta[0], _FAR)
        return upper, np.where(y > 0, own(eta, y) - eta[0], -_FAR)

    def _between(self, upper: Any, lower: Any) -> Any:
        """log(F(upper) − F(lower)), taken in whichever tail they lie."""
        near = self._link.log_probability(1, np.minimum(upper, -lower))
        far = self._link.log_probability(1, np.minimum(lower, -upper))
        return near + np.log(-np.expm1(np.clip(far - near, -500, -_LEAST)))

    def _margin_scores(self, upper: Any, lower: Any) -> list[Any]:
        """The score in each margin."""
        total = self._between(upper, lower)
        return [np.exp(self._link.log_slope(end) - total) for end in (upper, lower)]

    def _margins_of(self, y: Any) -> Any:
        return np.moveaxis(self.margins[y.astype(np.intp)], (-2, -1), (0, 1))
