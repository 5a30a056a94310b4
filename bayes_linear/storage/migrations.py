"""From the records of a saved fit to those that this release reads.

All that an older file needs is here. `upgrade` takes its two JSON records, of the model and of the
design, through one step for each later format, so the rest of the package knows only the current
one.
"""

import math
from collections.abc import Sequence
from typing import Any

from bayes_linear.inputs.formula.bars import ins_after_bars
from bayes_linear.inputs.formula.tokens import Malformed, Token, group_end, tokenize

FORMAT_VERSION = 5

type Record = dict[str, Any]


def upgrade(version: int, model: Record, design: Record) -> None:
    """Change the records, which are in the format `version`, in place."""
    if version < 2:
        _from_format_1(model, design)
    if version < 3:
        _from_format_2(model)
    if version < 4:
        _from_format_3(model, design)
    if version < 5:
        _from_format_4(model, design)
    # A file of any format may have these, since a fit that is loaded can be saved again.
    design["formula"] = _with_in_as_slash(design["formula"])
    design["sides"] = {name: _with_in_as_slash(text) for name, text in design["sides"].items()}


def _from_format_1(model: Record, design: Record) -> None:
    """It had only linear and logistic models, with no latent terms and no times."""
    noise, sigma = model.pop("noise"), model.pop("sigma")
    if noise["name"] == "bernoulli":
        model["family"] = {"name": "bernoulli", "link": "logit"}
    else:
        model["family"] = {"name": "linear", "errors": {"noise": noise}, "sigma": sigma}
    model |= {"observations": model["total_weight"], "totals": [], "defaults": [], "groups": []}
    model["wide"] = design["sparse"] = False

    design |= {"inputs": {}, "reserved": ["sigma", "nu"], "group_levels": [], "sides": {}}
    design["schema"] |= {"times": {}, "percents": {}, "declared": [], "na": [], "ids": []}
    for role in ("weights", "offset"):
        column, array = design.pop(role), design.pop(f"{role}_array")
        if column is not None or array:
            design["inputs"][role] = column


def _from_format_2(model: Record) -> None:
    """Its only latent terms were groups, in the first output."""
    for part, group in enumerate(model["groups"]):
        group |= {"part": part, "output": 0}


def _from_format_3(model: Record, design: Record) -> None:
    """A series could not alternate, and the levels of a smooth's by= had no heights.

    No formula says the latter, and such a fit has no coefficients to give the heights. So the state
    says it, with the 0 of `ByLevel.CURVE`. A smooth that had levels is known by its second basis.
    """
    for group in model["groups"]:
        group["least_rho"] = 0.0
    by_level = [key.removesuffix(" basis 1") for key in design["state"] if key.endswith(" basis 1")]
    design["state"] |= {f"{key} levels": [0] for key in by_level}


def _from_format_4(model: Record, design: Record) -> None:
    """A flexible baseline was one curve with no sharp knot, whose height was among the totals."""
    design |= {"strata": [], "subject": None, "survey": None, "sampling_weights": False}
    family = model["family"]
    if family["name"] != "proportional_hazards":
        return
    curve = {key: family.pop(key) for key in ("origin", "centre", "spread", "knots")}
    curve["slopes"] = [1.0] * (len(curve["knots"]) + 1)
    events, early_events, exposure = model["totals"]
    baseline = {"curves": [curve], "curve_of": [0], "heights": [math.log(early_events / exposure)]}
    family["baselines"] = [{"fields": baseline}]
    model["totals"] = [events]


def _with_in_as_slash(formula: str) -> str:
    """The formula with (1 | g/k) for each (1 | k %in% g), which is the model that such a file has.

    In a typed formula that means (1 | k:g), and is saved so. A file with %in% after a bar therefore
    holds a fit that has the further term (1 | g).
    """
    try:
        tokens = tokenize(formula) if "%in%" in formula else []
    except Malformed:
        return formula  # it is only for show, or else is refused when it is read
    position = next(ins_after_bars(tokens), None)
    if position is None:
        return formula
    inner = _left_operand(tokens, position)
    outer = _right_operand(tokens, position)
    nested = f"{_bracketed(formula, outer)}/{_bracketed(formula, inner)}"
    return _with_in_as_slash(formula[: inner[0].start] + nested + formula[outer[-1].end :])


def _left_operand(tokens: Sequence[Token], position: int) -> Sequence[Token]:
    """That of the first %in% in its product: all back to a sign, the bar or an open bracket."""
    start = position
    depth = 0
    while depth or not _bounds_product(tokens[start - 1]):
        start -= 1
        if tokens[start].kind == "closing":
            depth += 1
        elif tokens[start].kind == "opening":
            depth -= 1
    return tokens[start:position]


def _bounds_product(token: Token) -> bool:
    return token.kind == "opening" or token.is_bar or token.is_operator("+", "-")


def _right_operand(tokens: Sequence[Token], position: int) -> Sequence[Token]:
    """The name or brackets after %in%, with whatever the operators that bind tighter join to it."""
    end = group_end(tokens, position + 1)
    while tokens[end].is_operator(":", "**", "^"):
        end = group_end(tokens, end + 1)
    return tokens[position + 1 : end]


def _bracketed(formula: str, operand: Sequence[Token]) -> str:
    text = formula[operand[0].start : operand[-1].end]
    return text if group_end(operand, 0) == len(operand) else f"({text})"
