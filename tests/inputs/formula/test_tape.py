"""Reverse-mode derivatives, against differences of the plain evaluation and against PyTensor's."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from bayes_linear.inputs.formula.expressions import FUNCTIONS, Column, evaluate
from bayes_linear.inputs.formula.factors import read_arithmetic
from bayes_linear.inputs.formula.tape import Tape
from bayes_linear.model.families.tensor_curve import as_tensor

INPUTS = [Column("a"), Column("b"), Column("x")]
POINT = {
    "a": np.array([0.3, 0.6, 0.8]),
    "b": np.array([0.7, 0.4, 1.5]),
    "x": np.array([0.5, 0.9, 1]),
}

ARGUMENTS = {1: "a * x", 2: "a * x, b", 3: "a * x, b / 2, b"}
CALLS = [f"b * {name}({ARGUMENTS[count]})" for name, (_, count) in FUNCTIONS.items()]
EXPRESSIONS = [
    *(call.replace("arccosh(", "arccosh(1 + ") for call in CALLS),
    "+a - -b / x + a ** b + a % b + a // b",
    "exp(a) * x / (exp(a) + exp(b)) + exp(a)",  # a part that is used three times
    "where((x > a) & ~(b >= 1) | (a < 0), a * b, a - b) + (a <= b) * x",
    "a",
]
# Each is finite at x = 0, by way of 0 or ∞.
AT_ZERO = [
    "1 / (1 + (x / a) ** b)",
    "1 / (1 + (a / x) ** b)",
    "a / (1 + (x / a) ** -b)",
    "a / (1 + exp(b * (log(x) - a)))",
    "a + x ** b / (a ** b + x ** b)",
    "a * exp(-exp(b * (log(x) - log(a))))",
    "b + sqrt(a * x)",
    "where(x > 0, a * log(x), b)",
]


def by_differences(node, point, name):
    with np.errstate(all="ignore"):
        up, down = (evaluate(node, point | {name: point[name] + h}, {}) for h in (1e-6, -1e-6))
    return (up - down) / 2e-6


def by_tape(node, point):
    tape = Tape(node, INPUTS, moving=range(2))
    with np.errstate(all="ignore"):
        slots = tape.forward(list(point.values()))
        return slots[tape.result], *tape.backward(slots, np.ones(3))


def by_pytensor(node, point):
    tensors = pt.dvectors(3)
    value = as_tensor(node, dict(zip(INPUTS, tensors, strict=True)))
    slopes = pytensor.grad(value.sum(), tensors[:2], disconnected_inputs="ignore")
    mode = pytensor.Mode(linker="py", optimizer=None)
    function = pytensor.function(tensors, [value, *slopes], mode=mode, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        return function(*point.values())


@pytest.mark.parametrize("differentiate", [by_tape, by_pytensor])
@pytest.mark.parametrize("text", EXPRESSIONS + AT_ZERO)
def test_the_value_and_the_derivatives(text, differentiate):
    node = read_arithmetic(text)
    point = POINT | {"x": np.array([0.0, 0.9, 0.0])} if text in AT_ZERO else POINT
    value, *slopes = differentiate(node, point)
    with np.errstate(all="ignore"):
        assert_allclose(value, evaluate(node, point, {}), rtol=1e-12, equal_nan=False)
    for name, slope in zip("ab", slopes, strict=True):
        assert_allclose(slope, by_differences(node, point, name), 1e-6, 1e-8, equal_nan=False)
