"""How the levels of a categorical factor become columns.

For the levels a, b and c, with one column fewer than there are levels:

            g[T.b]  g[T.c]        C(g, contr.sum)[S.a]  [S.b]
    a         0       0                             1      0
    b         1       0                             0      1
    c         0       1                            -1     -1

Dummies are never held as a matrix, since there may be thousands of levels. The other schemes'
matrices come from formulaic.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import in_quotes
from bayes_linear.inputs.formula.limits import MAX_DEGREE


@dataclass(frozen=True, eq=False)
class Coding:
    """The columns of a category. `fields` end their names, as T.b does in g[T.b].

    Column j is `matrix[level, j]`, or with no matrix the dummy of level `picks[j]`.
    """

    fields: tuple[str, ...]
    picks: tuple[int, ...] = ()
    matrix: Array | None = None


@dataclass(frozen=True)
class Contrast:
    """`scheme` is a name in formulaic's `contr`. `base` is the reference level, if one is named."""

    scheme: str = "treatment"
    base: Any = None
    options: tuple[tuple[str, Any], ...] = ()

    def coding(self, levels: tuple[Any, ...], *, reduced: bool) -> Coding:
        """A column for each level, or one fewer if `reduced`. Raises `ValueError` with a reason."""
        if self.base is not None and self.base not in levels:
            raise ValueError(f"{self.base!r} is not among its levels, {in_quotes(levels)}")
        if not reduced:
            return Coding(tuple(map(str, levels)), tuple(range(len(levels))))
        if self.scheme in ("treatment", "SAS"):
            default = levels[0] if self.scheme == "treatment" else levels[-1]
            base = levels.index(default if self.base is None else self.base)
            picks = tuple(place for place in range(len(levels)) if place != base)
            return Coding(tuple(f"T.{levels[place]}" for place in picks), picks)
        if self.scheme == "poly" and len(levels) > MAX_DEGREE + 1:
            raise ValueError(f"contr.poly takes at most {MAX_DEGREE + 1} levels. Use poly(x, 3)")

        from formulaic.transforms import ContrastsRegistry  # which its formulas call `contr`

        contrast = getattr(ContrastsRegistry, self.scheme)(**dict(self.options))
        frame = contrast.get_coding_matrix(list(levels))
        matrix = np.asarray(frame, float)
        if not np.isfinite(matrix).all():
            raise ValueError("its scores are too large or too close together")
        mark = {"sum": "S.", "helmert": "H.", "diff": "D.", "poly": ""}[self.scheme]
        # pandas may turn a level such as 1 into 1.0 in the frame's labels.
        as_given = {level: level for level in levels}
        names = (as_given.get(label, label) for label in frame.columns)
        return Coding(tuple(f"{mark}{name}" for name in names), matrix=matrix)


def _treatment(base: Any = None) -> Contrast:
    return Contrast("treatment", base)


def _reference(reference: Any = None) -> Contrast:
    return Contrast("treatment", reference)


def _sas(base: Any = None) -> Contrast:
    return Contrast("SAS", base)


def _helmert(reverse: bool = True, scale: bool = False) -> Contrast:
    return Contrast("helmert", options=(("reverse", bool(reverse)), ("scale", bool(scale))))


def _diff(backward: bool = True) -> Contrast:
    return Contrast("diff", options=(("backward", bool(backward)),))


def _poly(scores: tuple[float, ...] | None = None) -> Contrast:
    if scores is not None and (
        not all(isinstance(score, int | float) for score in scores)
        or len(set(scores)) < len(scores)
    ):
        raise ValueError("scores must be a list of different numbers, one for each level")
    return Contrast("poly", options=(("scores", scores),))


# What a formula may write as the second argument of C(...).
SCHEMES: dict[str, Callable[..., Contrast]] = {
    "contr.treatment": _treatment,
    "Treatment": _reference,
    "contr.SAS": _sas,
    "contr.sum": lambda: Contrast("sum"),
    "contr.helmert": _helmert,
    "contr.diff": _diff,
    "contr.poly": _poly,
}
SCHEMES |= {name: SCHEMES[f"contr.{name.lower()}"] for name in ("Sum", "Helmert", "Diff", "Poly")}
