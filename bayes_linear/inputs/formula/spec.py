"""All that the user asked for of the data, before any row is read.

    bl.poisson("claims ~ .", table, exposure="years", weights=w)

gives a `ModelSpec` with that formula, the columns that `.` stands for, and the inputs
{"exposure": "years", "weights": None}. An *input* is a value for each row that is not in the
formula, and its *role* is the argument that gave it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.expressions import Column, Operation, columns_in, learners_in
from bayes_linear.inputs.formula.factors import read_factor
from bayes_linear.inputs.formula.formula import side_terms
from bayes_linear.inputs.formula.limits import check_columns
from bayes_linear.inputs.formula.nonlinear import read_formula
from bayes_linear.inputs.formula.python_code import with_double_equals
from bayes_linear.inputs.formula.terms import Factor, Term, Terms, column_factor, columns_read_by
from bayes_linear.inputs.support import REAL, Support
from bayes_linear.inputs.survey import Survey

RESERVED = ("sigma", "nu")  # the parameters of linear regression
OFFSETS = ("offset", "exposure")  # the roles that are part of η, and so of every prediction
_CONDITION = re.compile(r"[=<>~&|`]|\sin\s*[\[(]")  # a column with such a name needs backticks
_MOST_SHOWN = 12  # columns of X that a formula for show lists

# What came with the rows: a column's name, one number for all, or None for an array.
type Source = str | float | None


@dataclass(frozen=True)
class ModelSpec:
    """A model built from (X, y) has a `response`, and its `formula` is only for show.

    `dotted` are the columns that `.` stands for, or X's. `inputs` is by role, such as "weights".
    A coefficient that would take one of the `reserved` names, which parameters have, is quoted.
    `sides` has the formulas of further outputs, such as "~ x" for "log_sigma". `sparse` says that
    X was a sparse matrix. `strata` and `subject` are the columns that those arguments named.
    """

    formula: str
    dotted: tuple[str, ...] = ()
    response: str | None = None
    intercept: bool = True
    inputs: Mapping[str, Source] = field(default_factory=dict)
    support: Support = REAL
    reserved: tuple[str, ...] = RESERVED
    missing: str = "raise"
    sides: Mapping[str, str] = field(default_factory=dict)
    sparse: bool = False
    strata: tuple[str, ...] = ()
    subject: str | None = None
    survey: Survey | None = None  # without its weights, which are among the `inputs`
    sampling_weights: bool = False  # whether the weights are a survey's, and not counts

    def __post_init__(self) -> None:
        if not isinstance(self.missing, str) or self.missing not in ("raise", "drop", "impute"):
            raise InputError(f'missing must be "raise", "drop" or "impute", not {self.missing!r}.')

    @property
    def clustered_by(self) -> str | None:
        """Under a correction, the column that names each row's cluster; or None if each is one."""
        return (self.survey.clusters if self.survey else None) or self.subject

    @property
    def named(self) -> dict[str, str]:
        """The column of each input that has one, but for the `conditions`."""
        written = ((role, x) for role, x in self.inputs.items() if isinstance(x, str))
        return {role: name for role, name in written if role not in self.support.conditions}

    @functools.cached_property
    def conditions(self) -> dict[str, Factor]:
        """By role, the inputs that are a column or a condition on some, such as "status == 2"."""
        written = {role: self.inputs.get(role) for role in self.support.conditions}
        return {role: _condition(text) for role, text in written.items() if isinstance(text, str)}

    @functools.cached_property
    def lower_end(self) -> str | None:
        """The response's column, if it is only the lower end of an interval."""
        if self.support.ended_by not in self.inputs:
            return None
        response = self.terms.response
        first, *others = columns_in(response.node)
        if others or learners_in(response.node):
            raise InputError(
                f"The upper end goes through the same transform as the lower, and {response.name} "
                "is not a fixed function of one column. Work out both ends in the table first."
            )
        return first

    @property
    def input_columns(self) -> list[str]:
        """The columns that the inputs read, with those of any strata, subject and survey."""
        of_conditions = columns_read_by(self.conditions.values())
        subject = [self.subject] if self.subject else []
        of_survey = self.survey.columns if self.survey else []
        return [*self.named.values(), *of_conditions, *self.strata, *subject, *of_survey]

    @property
    def unit_columns(self) -> list[str]:
        """Those that name subjects, clusters or a survey's strata, and are no predictors."""
        names = [self.subject, *(self.survey.labels if self.survey else ())]
        return [name for name in names if name and name not in self.terms.variables]

    @property
    def errors(self) -> str | None:
        """The column that scales each row's noise, if one does."""
        return self.named.get(self.support.scaled_by)

    @property
    def arrays(self) -> list[str]:
        """The roles whose inputs came as arrays."""
        return [role for role, source in self.inputs.items() if source is None]

    @functools.cached_property
    def terms(self) -> Terms:
        """Those of all the formulas, with an offset for offset= and exposure= by name."""
        if self.response is None:
            formula = read_formula(self.formula, self.support.parameters)
            terms = formula.expand(self.dotted, intercept=self.intercept)
        else:
            terms = self._terms_of_x(self.response)
        if self.sparse:  # a sparse X has no inputs by name, and no limit on its columns
            return terms
        offsets = (*terms.offsets, *self._named_offsets())
        terms = replace(terms, offsets=offsets, strata=tuple(map(_stratifier, self.strata)))
        for name, text in self.sides.items():
            terms = terms.beside(name, side_terms(text))
        _require_sound(terms)
        return terms

    @property
    def evaluated(self) -> tuple[Factor, ...]:
        """Every factor that training computes, with the response and any condition."""
        terms = self.terms
        others = (*dict(terms.covariates).values(), *self.conditions.values())
        return (terms.response, *terms.factors, *terms.offsets, *others)

    @property
    def beside_x(self) -> bool:
        """Whether any of X's columns may be read by name."""
        return bool(self.input_columns or self.sides)

    @property
    def side_columns(self) -> list[str]:
        """The columns that the side formulas read."""
        sides = map(side_terms, self.sides.values())
        return [name for terms in sides for name in (*terms.variables, *terms.ids)]

    @property
    def side_ids(self) -> list[str]:
        """The columns that do nothing in the side formulas but name groups."""
        return [name for text in self.sides.values() for name in side_terms(text).ids]

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        """All that training reads."""
        response = columns_in(self.terms.response.node)
        read = [*response, *self.terms.variables, *self.terms.ids, *self.input_columns]
        return tuple(dict.fromkeys(read))

    def _terms_of_x(self, response: str) -> Terms:
        """A term for each column of X that is not an input."""
        inputs = {*self.named.values(), *self.strata}
        predictors: list[Term] = [()] if self.intercept else []
        predictors += [(column_factor(name),) for name in self.dotted if name not in inputs]
        return Terms(column_factor(response), tuple(predictors))

    def _named_offsets(self) -> list[Factor]:
        offsets = []
        if "offset" in self.named:
            name = self.named["offset"]
            offsets.append(Factor(f"offset({name})", Column(name), is_offset=True))
        if "exposure" in self.named:
            name = self.named["exposure"]
            logarithm = Operation("log", (Column(name),))
            offsets.append(Factor(f"log({name})", logarithm, is_offset=True))
        return offsets


def _condition(text: str) -> Factor:
    if not _CONDITION.search(text):
        return column_factor(text)
    mended = with_double_equals(text)
    if mended != text:
        raise InputError(f'A condition compares with ==. Write event="{mended}".')
    node = read_factor(f"I({text})").node
    if learners_in(node) or not columns_in(node):
        raise InputError('event= takes a column, or a condition such as "status == 2".')
    return Factor(text, node)


def _stratifier(column: str) -> Factor:
    """The column as labels, whatever it holds."""
    return Factor(f"strata({column})", Column(column), read_factor("C(x)").contrast)


def quoted(name: str) -> str:
    """A column's name as a formula must have it."""
    return name if name.isidentifier() else f"`{name}`"


def describe(response: str, predictors: tuple[str, ...], *, intercept: bool) -> str:
    """A formula to show for a model built from (X, y)."""
    if len(predictors) > _MOST_SHOWN:
        shown = [*map(quoted, predictors[:2]), "...", quoted(predictors[-1])]
    else:
        shown = list(map(quoted, predictors))
    if not intercept:
        shown.insert(0, "0")
    return f"{quoted(response)} ~ {' + '.join(shown) or '1'}"


def _require_sound(terms: Terms) -> None:
    """The errors that show only once all the formulas' terms are together."""
    if not (terms.predictors or terms.curve):
        raise InputError("The model has no terms. Keep the intercept, or add a predictor.")
    check_columns(len(terms.predictors), "The model")
    if "Intercept" in terms.variables:
        raise InputError(
            "A column is named 'Intercept', which is the name of the model's own constant term. "
            "Rename the column, or drop it if it holds ones."
        )
    if set(columns_in(terms.response.node)) <= {*terms.variables, *terms.ids}:
        raise InputError(
            f"The response, {terms.response.name}, is also among the predictors. "
            "Remove it from the right-hand side."
        )
    alone = {term[0].column for term in terms.predictors if len(term) == 1}
    if both := [factor.column for factor in terms.strata if factor.column in alone]:
        raise InputError(
            f"{both[0]} is both a term and in strata=. Its baselines leave a coefficient nothing "
            "to explain, so keep one of the two."
        )
    keys = [call.key for call in terms.calls]
    if twice := [call.name for call in terms.calls if keys.count(call.key) > 1]:
        raise InputError(f"{twice[0]} is in the formula twice. Keep one.")
    # `terms.factors` keeps one factor of each name, so it lacks any other of that name.
    if not {factor for term in terms.predictors for factor in term} <= set(terms.factors):
        raise InputError("A column has the same name as an expression in the formula. Rename it.")
