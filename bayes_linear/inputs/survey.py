"""How a sample was drawn, as the user states it."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from bayes_linear.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Survey:
    """How a sample was drawn, like R's `svydesign`. Pass it to a model as `survey=`.

    The model is fitted to the weighted rows. Its intervals are then set by how much the clusters
    differ within each stratum, as in R's `svyglm`.

    Args:
        weights: The column of how many in the population each row stands for; or an array.
        strata: The column of strata, which were sampled separately.
        clusters: The column of first-stage clusters. An id need only differ within its stratum.
            Without it each row is a cluster.
        population: For the finite population correction: the column of how many clusters each
            row's stratum has in the population, or one number. A value below 1 is the share of
            them that were sampled.

    Example:
        >>> people = bl.datasets.load("diabetes")
        >>> people["stands_for"] = people["sex"].map({1: 120, 2: 300})
        >>> design = bl.Survey(weights="stands_for", strata="sex")
        >>> fit = bl.linear("target ~ bmi", people, survey=design).sample(seed=1)
    """

    weights: Any = None
    strata: str | None = None
    clusters: str | None = None
    population: str | float | None = None

    def __post_init__(self) -> None:
        for name in ("strata", "clusters"):
            if not isinstance(given := getattr(self, name), str | None):
                raise InputError(
                    f"{name} takes the name of a column, not a {type(given).__name__}."
                )
        if isinstance(self.population, Real):
            object.__setattr__(self, "population", float(self.population))
        elif not isinstance(self.population, str | None):
            raise InputError("population takes the name of a column, or a number.")

    @property
    def labels(self) -> list[str]:
        """The columns that name the strata and the clusters."""
        return [name for name in (self.strata, self.clusters) if name]

    @property
    def columns(self) -> list[str]:
        """All that it reads, but for the weights."""
        return self.labels + ([self.population] if isinstance(self.population, str) else [])
