"""A cross-validation as ArviZ's `ELPDData`, whose print also says what was predicted.

ArviZ counts each pointwise figure once, and cannot be told of weights. So the result of a fit with
weights has the same attributes, but is no `ELPDData`, and `az.compare` does not take it.

Importing this file imports ArviZ, so its users do that only when they need it.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats import ELPDDataLOO, ELPDDataLOOKFold, ELPDDataLOOSubsample

from bayes_linear.arrays import Array
from bayes_linear.posterior.subsets import row_labels
from bayes_linear.posterior.validate.pointwise import LeftOut


class _WithNote:
    note = ""  # what each `elpd_i` is the density of, where that is not plain

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [super().__str__(), self.note]))

    __repr__ = __str__


class Loo(_WithNote, ELPDDataLOO):
    pass


class SubsampledLoo(_WithNote, ELPDDataLOOSubsample):
    pass


class KFold(_WithNote, ELPDDataLOOKFold):
    pass


class WeightedElpd(SimpleNamespace):
    """The attributes and the print of one of those, for a fit with weights."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __repr__(self) -> str:
        return f"{self.text}\n\nThe rows count by their weights. To compare fits, use bl.compare."


def loo_result(left_out: LeftOut, draws: int, dim: str, note: str) -> Any:
    """Of PSIS on so many `draws`. The pointwise figures have the dimension `dim`."""
    attributes = _common_attributes(left_out, draws, dim)
    attributes["good_k"] = left_out.good_k
    attributes["pareto_k"] = _pointwise(left_out, left_out.pareto_k, dim, "pareto_k")
    attributes["p_loo_i"] = _pointwise(left_out, left_out.p, dim, "p_loo_i")
    subsample = left_out.subsample
    if not subsample:
        return _finished(Loo(**attributes), left_out, note)

    approximate = left_out.elpd.copy()
    approximate[subsample.rows] -= subsample.elpd_errors
    result = SubsampledLoo(
        **attributes,
        subsample_size=len(subsample),
        subsampling_se=left_out.total_elpd.subsampling_se,
        loo_subsample_observations=subsample.rows,
        elpd_loo_approx=_pointwise(left_out, approximate, dim, None),
    )
    return _finished(result, left_out, note)


def kfold_result(left_out: LeftOut, draws: int, dim: str, note: str, folds: int) -> Any:
    """Of so many refits, each with so many `draws`."""
    attributes = _common_attributes(left_out, draws, dim)
    attributes["good_k"] = None
    attributes["p_kfold_i"] = _pointwise(left_out, left_out.p, dim, "p_kfold_i")
    return _finished(KFold(**attributes, n_folds=folds), left_out, note)


def _common_attributes(left_out: LeftOut, draws: int, dim: str) -> dict[str, Any]:
    return {
        "elpd": left_out.total_elpd.estimate,
        "se": left_out.total_elpd.se,
        "p": left_out.total_p.estimate,
        "n_samples": draws,
        "n_data_points": round(np.sum(left_out.outcomes.weights)),
        "scale": "log",
        "warning": len(left_out.unreliable) > 0,
        "elpd_i": _pointwise(left_out, left_out.elpd, dim, "elpd_i"),
    }


def _pointwise(left_out: LeftOut, values: Array, dim: str, name: str | None) -> xr.DataArray:
    coords = xr.Coordinates({dim: row_labels(left_out.outcomes.index)})
    return xr.DataArray(values, coords, dim, name)


def _finished(result: Loo | SubsampledLoo | KFold, left_out: LeftOut, note: str) -> Any:
    result.note = note
    if left_out.outcomes.weighted:
        return WeightedElpd(**vars(result), kind=result.kind, text=str(result))
    return result
