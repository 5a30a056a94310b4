"""Ordered levels 0, 1, …, K − 1: the cumulative link model (McCullagh 1980).

With increasing cutpoints c, and F the logistic or the normal distribution function,

    P(y ≤ k) = F(cₖ − η),    ℓ = log[F(upper) − F(lower)],

where upper = c_y − η and lower = c_(y−1) − η are the row's two ends. The first level has no lower
end, and the last no upper one. So that the cutpoints are coefficients like any others, they are
outputs too: the family's η is (η, c₀, …, c_(K−2)), with the shape (K, rows) or (K, rows, draws).
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.support import LEVELS, Support
from bayes_linear.model.families.base import LEAST_LOG_PROBABILITY, ResponseSummary
from bayes_linear.model.families.categorical import Categorical, chosen
from bayes_linear.model.families.links import LINKS, Symmetric
from bayes_linear.model.families.outputs import Output

ORDINAL_LINKS = {name: link for name, link in LINKS.items() if isinstance(link, Symmetric)}
# An open end lies so far beyond both 0 and the level's other end. The tail beyond it is then about
# e⁻⁵⁰ of the level's probability at most, and yet does not underflow, which NumPy is slow at.
_FAR = 50.0
_LEAST = 1e-100  # of a level's share of the tail, so that a trial step out of order is only refused
_NEGLIGIBLE = -500  # the logarithm of a share that counts for nothing, and yet does not underflow


@dataclass(frozen=True)
class Ordinal(Categorical):
    link: str = "logit"

    name = "ordinal"
    checks = ("ranks",)
    notes = {"": "A row cut(a|b) is the point on that scale at which level a gives way to b."}

    def __post_init__(self) -> None:
        if not isinstance(self.link, str) or self.link not in ORDINAL_LINKS:
            raise InputError(f"link must be one of {in_quotes(ORDINAL_LINKS)}, not {self.link!r}.")
        if self.levels is not None:
            if np.ndim(self.levels) != 1:
                raise InputError(f"levels must list the levels, lowest first, not {self.levels!r}.")
            plain = (x.item() if isinstance(x, np.generic) else x for x in self.levels)
            object.__setattr__(self, "levels", tuple(plain))

    def __str__(self) -> str:
        return f"{self._in_pymc}(mu, cutpoints)"

    @property
    def _link(self) -> Symmetric:
        return ORDINAL_LINKS[self.link]

    @property
    def _in_pymc(self) -> str:
        return f"Ordered{self._link.title.title()}"

    @property
    def title(self) -> str:
        return f"ordered {self._link.title}"

    @property
    def units(self) -> str:
        return self._link.units

    @property
    def support(self) -> Support:
        return replace(LEVELS, ordered=True, levels=self.levels)

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        names = [f"cut({a}|{b})" for a, b in itertools.pairwise(self.levels)]
        cutpoints = [Output(slopes=False, auxiliary=True, threshold=name) for name in names]
        return Output(intercept=False), *cutpoints

    @cached_property
    def margins(self) -> Array:
        """(level, 2, output): `upper` and −`lower` as sums of outputs; 0 where there is no end."""
        output = np.eye(len(self.levels))
        upper = np.roll(output, -1, axis=0) - output[0]
        minus_lower = output[0] - output
        return np.stack([upper, minus_lower], axis=1)

    def log_likelihood(self, y: Any, eta: Any) -> Any:
        return self._log_between(*self._ends(y, eta))

    def score(self, y: Any, eta: Any) -> Any:
        in_upper, in_lower = self._margin_scores(*self._ends(y, eta))
        up, down = self._margins_of(y)
        score = in_upper * up
        score += in_lower * down
        return score

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        """With P = F(upper) − F(lower), −∇²ℓ is score·scoreᵀ − ∇²P/P, where F″ = F′·(log F′)′."""
        upper, lower = self._ends(y, eta)
        in_upper, in_lower = self._margin_scores(upper, lower)
        up, down = self._margins_of(y)
        score = in_upper * up + in_lower * down
        of_upper = in_upper * self._link.log_slope_derivative(upper) * up * up[:, None]
        of_lower = in_lower * self._link.log_slope_derivative(lower) * down * down[:, None]
        return score, score * score[:, None] - of_upper + of_lower

    def mean(self, eta: Any) -> Any:
        """Each level's probability, from whichever tail is smaller and so keeps its digits."""
        far = np.full_like(eta[:1], np.inf)
        ends = np.concatenate([-far, eta[1:] - eta[0], far])
        below = self._link.probability(ends)
        above = self._link.probability(-ends)
        return np.where(below[1:] < 0.5, below[1:] - below[:-1], above[:-1] - above[1:])

    def mean_change(self, eta: Any, step: Any) -> Any:
        of_cumulative = self._link.slope(eta[1:] - eta[0]) * (step[1:] - step[0])
        return np.diff(of_cumulative, axis=0, prepend=0, append=0)

    def pymc(self, eta: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        distribution = getattr(pm, self._in_pymc)

        def variable(name: str, **arguments: Any) -> Any:
            return distribution(name, compute_p=False, **arguments)

        variable.dist = distribution.dist  # type: ignore[attr-defined]
        return variable, {"eta": eta[0], "cutpoints": eta[1:, 0]}

    def pymc_rounds(self, y: Any, eta: Any) -> Any:
        return self.log_likelihood(y, eta) < LEAST_LOG_PROBABILITY

    def start(self, response: ResponseSummary) -> Array:
        """The cutpoints that give each level its share of the rows."""
        cumulative = self.shares(response).cumsum()[:-1]
        return np.array([0, *map(self._link.eta, cumulative)])

    def _ends(self, y: Any, eta: Any) -> tuple[Any, Any]:
        last = len(eta) - 1
        mu = np.ascontiguousarray(eta[0])  # as `chosen` lays out its rows
        upper = chosen(eta, np.minimum(y + 1, last)) - mu
        lower = chosen(eta, y) - mu
        upper = np.where(y < last, upper, np.maximum(lower, 0) + _FAR)
        lower = np.where(y > 0, lower, np.minimum(upper, 0) - _FAR)
        return upper, lower

    def _log_between(self, upper: Any, lower: Any) -> Any:
        """log(F(upper) − F(lower)). By symmetry, ends in the upper tail go to the lower one."""
        larger = self._link.log_probability(1, np.minimum(upper, -lower))
        smaller = self._link.log_probability(1, np.minimum(lower, -upper))
        return larger + np.log(-np.expm1(np.clip(smaller - larger, _NEGLIGIBLE, -_LEAST)))

    def _margin_scores(self, upper: Any, lower: Any) -> list[Any]:
        """The derivative of ℓ in each of the two margins: F′ at that end, over P."""
        log_p = self._log_between(upper, lower)
        return [np.exp(self._link.log_slope(end) - log_p) for end in (upper, lower)]

    def _margins_of(self, y: Any) -> Any:
        """Those of each row's level, (2, output, rows)."""
        return np.moveaxis(self.margins[y.astype(np.intp)], (-2, -1), (0, 1))
