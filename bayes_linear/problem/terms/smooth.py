"""A smooth's departure from its line. In its basis that is J independent N(0, τ) effects."""

from dataclasses import dataclass

from bayes_linear.problem.terms.latent import LatentTerm


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothTerm(LatentTerm):
    word = "smooth"
    note = "A row sd(s(…)) is the typical distance of a smooth curve from a straight line."
    dense = True

    def describe(self) -> str:
        return f"a cubic spline with {len(self.rows)} penalised coefficients"
