"""Each row's stratum: the place of its levels of `strata=` among the combinations that were seen.

With strata=["sex", "centre"], of 2 and 3 levels, a row's *cell* is 3·(its sex) + (its centre). The
state lists the cells that the training rows have, and a stratum is a place in that list.
"""

from functools import partial

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.lessons import Distinct, Lesson
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.trained import TrainedSpec
from bayes_linear.inputs.design.values import level_codes
from bayes_linear.inputs.formula.transforms import State

KEY = "strata="  # of the state
# Each stratum has a few coefficients, whose columns are dense. The manual states this.
MOST_STRATA = 200


def lessons(trained: TrainedSpec) -> dict[str, Lesson]:
    return {KEY: Lesson(partial(_summarise, trained), _learn)} if trained.spec.strata else {}


def of_rows(trained: TrainedSpec, selected: SelectedRows) -> dict[str, Array]:
    """The rows' strata, counted from 0, under the role "stratum"; or nothing if there are none."""
    if KEY not in trained.state:
        return {}
    seen = np.array(trained.state[KEY])
    cells = _cells(trained, selected)
    unseen = ~np.isin(cells, seen)
    if unseen.any():
        row = int(unseen.argmax())
        raise InputError(
            f"The stratum {_name(trained, cells[row])} at {selected.where(row)} is not one that "
            "the model was built with, so it has no baseline."
        )
    return {"stratum": np.searchsorted(seen, cells).astype(float)}


def names(trained: TrainedSpec) -> tuple[str, ...]:
    """Of the strata in order, such as "sex = F, centre = 2"."""
    return tuple(_name(trained, cell) for cell in trained.state.get(KEY, ()))


def _summarise(trained: TrainedSpec, selected: SelectedRows) -> Distinct:
    return Distinct.of(_cells(trained, selected))


def _learn(cells: Distinct) -> State:
    if len(cells.values) > MOST_STRATA:
        raise InputError(
            f"strata= makes {len(cells.values):,} strata, and the limit is {MOST_STRATA}. For "
            "many small groups, such as matched pairs, use a term like (1 | pair)."
        )
    return tuple(cells.values.astype(float).tolist())


def _cells(trained: TrainedSpec, selected: SelectedRows) -> Array:
    cells = np.zeros(len(selected))
    for factor in trained.spec.terms.strata:
        levels = trained.factor_levels[factor.name]
        cells = cells * len(levels) + level_codes(factor, levels, selected, trained.state)
    return cells


def _name(trained: TrainedSpec, cell: float) -> str:
    factors = trained.spec.terms.strata
    levels = [trained.factor_levels[factor.name] for factor in factors]
    places = np.unravel_index(int(cell), list(map(len, levels)))
    parts = zip(factors, levels, places, strict=True)
    return ", ".join(f"{factor.column} = {own[place]}" for factor, own, place in parts)
