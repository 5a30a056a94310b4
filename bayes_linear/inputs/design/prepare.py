"""From what the user passes to a `Design` and its training `Rows`.

    design, rows = prepare("y ~ x + g", "sales.csv", weights="n")
    design, rows = prepare(X, y)
    design, added = more_rows(design, "later_sales.csv")

Data in memory is read (`reading.py`, or `pairs.py` for X and y), sifted for the rows that can be
used (`selection.py`), learnt from (`learning.py`) and encoded once (`encoding.py`). A large file
takes the same steps a chunk at a time (`scanning.py`).
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design import encoding, gaps, learning, matrices, pairs
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.lessons import Distinct, pass_over, summarise
from bayes_linear.inputs.design.new_rows import named
from bayes_linear.inputs.design.pairs import WholeTable
from bayes_linear.inputs.design.parameter_names import advice_on_parameters, refuse_shared
from bayes_linear.inputs.design.reading import read_whole
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.scanning import more_streamed, prepare_streamed
from bayes_linear.inputs.design.selection import DroppedRows, SelectedRows, sift
from bayes_linear.inputs.design.sparse import is_sparse
from bayes_linear.inputs.formula.formula import side_text
from bayes_linear.inputs.formula.nonlinear import read_formula
from bayes_linear.inputs.formula.spec import RESERVED, ModelSpec, Source
from bayes_linear.inputs.support import REAL, Support
from bayes_linear.inputs.survey import Survey
from bayes_linear.inputs.tables.opening import open_table
from bayes_linear.inputs.tables.source import Table


def prepare(
    first: Any,
    second: Any,
    *,
    support: Support = REAL,
    reserved: tuple[str, ...] = RESERVED,
    intercept: bool = True,
    label: Any = None,
    missing: str = "raise",
    sides: Mapping[str, str] | None = None,
    strata: tuple[str, ...] = (),
    subject: str | None = None,
    survey: Survey | None = None,
    **inputs: Any,
) -> tuple[Design, Rows]:
    """`first` and `second` are a formula and a table, or X and y.

    `label` is the one of two that counts as the event. `inputs` are by role, such as weights=, and
    each is a column's name, a number or an array. `ModelSpec` describes the other arguments.
    """
    sampling_weights = survey is not None and survey.weights is not None
    if survey and sampling_weights:
        inputs["weights"] = survey.weights
    given = {role: value for role, value in inputs.items() if value is not None}
    spec = ModelSpec(
        formula="",
        intercept=bool(intercept),
        inputs={role: _source(role, value, support) for role, value in given.items()},
        support=support,
        reserved=reserved,
        missing=missing,
        sides={name: side_text(text) for name, text in (sides or {}).items()},
        strata=strata,
        subject=subject,
        survey=survey and replace(survey, weights=None),
        sampling_weights=sampling_weights,
    )
    if isinstance(first, str):
        spec, table = _open(first, second, spec)
        if not table.in_memory:
            return prepare_streamed(table, spec, label)
        whole = WholeTable(spec, *read_whole(table, spec))
    elif isinstance(second, str):
        raise InputError(
            "Pass the formula first and the data second, as in ('y ~ x', data), or pass X and y."
        )
    else:
        whole = pairs.read_pair(first, second, spec)
    index = matrices.own_index(first, second)
    n = len(whole.selected)
    arrays = {role: matrices.as_numbers(given[role], role, n, index) for role in spec.arrays}
    return _prepare_in_memory(whole, arrays, label)


def more_rows(design: Design, data: Any, *, held_out: bool = False) -> tuple[Design, Rows]:
    """Further rows that have a response, and the design with any new levels of their groups.

    The rows are to be fitted, unless they are `held_out` to be predicted and scored.
    """
    if held_out and design.spec.missing == "impute":  # whose stand-ins would be scored as if real
        design = replace(design, spec=replace(design.spec, missing="raise"))
    spec = design.spec
    if spec.arrays:
        role = spec.arrays[0]
        raise InputError(
            f"The model was given its {role} as an array, so it cannot find them for other rows. "
            f'Put them in a column of the table, and build the model with {role}="name".'
        )
    if isinstance(data, tuple) and len(data) == 2 and spec.response is not None:
        X, y = data
        if spec.sparse and is_sparse(X):
            response = design.schema.clean(pairs.response_alone(X, y, spec.response))
            selected = matrices.with_sparse(SelectedRows.of(response), X, spec.dotted)
            return _more_in_memory(design, *sift(selected, spec), held_out=held_out)
        frame = matrices.as_frame(named(spec, X), spec.dotted)
        data = pairs.with_response(frame, X, y, spec.response)
    elif spec.response is not None and matrices.is_array(data):
        raise InputError("The model was built from X and y, so pass further rows as (X, y).")
    table = open_table(data, spec.columns)
    if not table.in_memory:
        return more_streamed(design, table, held_out=held_out)
    chunk = next(table.chunks(spec.columns))
    selected = SelectedRows.of(design.schema.clean(chunk), chunk.locate)
    return _more_in_memory(design, *_sifter(spec)(selected, spec), held_out=held_out)


def with_times_of(design: Design, rows: Rows) -> Design:
    """The design with an effect for each time at which these further rows extend a series."""
    state = dict(design.state)
    for position, encoder in enumerate(design.latent):
        if encoder.steps and rows.n:
            sites = rows.reduce(partial(_sites, position), Distinct.merge)
            state |= encoder.with_sites(sites.values)
    return design if state == design.state else replace(design, state=state)


def _source(role: str, given: Any, support: Support) -> Source:
    """What a spec keeps of an input: a column's name, one number for all rows, or None."""
    if isinstance(given, str):
        return given
    if role in (support.counted_by, *support.censored_by, "exposure") and np.isscalar(given):
        return require_number(role, given)
    return None


def _open(text: str, data: Any, spec: ModelSpec) -> tuple[ModelSpec, Table]:
    """The table, which must have every column that is named; and the spec with its formula."""
    with advice_on_parameters(text, data, spec.support.parameters):
        formula = read_formula(text, spec.support.parameters)
        table = open_table(data, [*formula.names, *spec.input_columns, *spec.side_columns])
    refuse_shared(spec.support.parameters, table.columns)
    dotted = formula.dot_columns(table.columns, spare=[*spec.input_columns, *spec.side_ids])
    return replace(spec, formula=formula.text, dotted=dotted), table


def _prepare_in_memory(
    whole: WholeTable, arrays: Mapping[str, Array], label: Any
) -> tuple[Design, Rows]:
    spec, schema = whole.spec, whole.schema
    usable, dropped = _sifter(spec)(whole.selected, spec, arrays)
    dropped.check(len(usable), spec.missing)

    # There is nothing to learn of a sparse X's columns, and they may be very many.
    to_learn = replace(spec, dotted=(), intercept=True) if spec.sparse else spec
    learning.require_suitable(to_learn, schema)
    run_pass = pass_over(lambda: [usable])
    first = run_pass(learning.first_summarisers(to_learn, schema))
    design = learning.learn_design(to_learn, schema, label, first, run_pass)
    if spec.sparse or dropped.rows:
        design = replace(design, spec=spec, dropped=dropped.rows)

    if spec.missing == "impute":
        design = gaps.with_predictors(design, usable)
    is_as_read = len(usable) == len(whole.selected) and spec.missing != "impute"
    return design, encoding.in_memory(design, usable, whole.matrix if is_as_read else None)


def _sifter(spec: ModelSpec) -> Callable[..., tuple[SelectedRows, DroppedRows]]:
    return gaps.sift_with_stand_ins if spec.missing == "impute" else sift


def _more_in_memory(
    design: Design, usable: SelectedRows, dropped: DroppedRows, *, held_out: bool
) -> tuple[Design, Rows]:
    dropped.check(len(usable), design.spec.missing)
    summaries = summarise(learning.grouping_summarisers(design.spec), usable)
    design = learning.with_group_levels(design, summaries)
    design = replace(design, dropped=design.dropped + dropped.rows)
    return design, encoding.in_memory(design, usable, held_out=held_out)


def _sites(position: int, block: Block) -> Distinct:
    return Distinct.of(block.latent[position].keys)
