"""ArviZ's results of cross-validation, which also say what was predicted, and heed weights."""

import sys
from typing import Any

from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOKFold, ELPDDataLOOSubsample

from bayes_linear.errors import warn


class _Described:
    about = ""  # what each `elpd_i` is the density of, where that is not plain
    weighted = False

    def described(self, about: str, *, weighted: bool) -> Any:
        self.about, self.weighted = about, weighted
        return self

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [super().__str__(), self.about]))

    __repr__ = __str__

    def __getattribute__(self, name: str) -> Any:
        # ArviZ counts each `elpd_i` once, and has no way to be told otherwise.
        reader = sys._getframe(1).f_globals.get("__name__", "")
        if name == "elpd_i" and self.weighted and reader.startswith("arviz"):
            warn(
                "ArviZ knows no weights, and counts each row of this fit once, so its differences "
                "and model weights are wrong. Use bl.compare, which counts rows by their weights."
            )
        return super().__getattribute__(name)


class Loo(_Described, ELPDDataLOO):
    pass


class Subsampled(_Described, ELPDDataLOOSubsample):
    pass


class KFold(_Described, ELPDDataLOOKFold):
    pass
