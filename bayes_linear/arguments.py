"""Checks of the plain arguments that many functions take."""

import math
from numbers import Integral, Real

from bayes_linear.errors import InputError

LARGEST = 1e100  # of a scale, and of its inverse, whose squares must still be floats


def require_number(name: str, value: object, *, positive: bool = False) -> float:
    """`value` as a float, or an error that calls it `name`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be one finite number, not {value!r}.")
    if positive and not float(value) > 0:
        raise InputError(f"{name} must be greater than 0, not {value!r}.")
    if abs(float(value)) > LARGEST or (positive and float(value) < 1 / LARGEST):
        raise InputError(f"{name} is {value!r}, too extreme to compute with. Change the units.")
    return float(value)


def require_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def column_names(argument: str, given: object) -> tuple[str, ...]:
    """The names in an argument that takes None, a name or a list of names, without repeats."""
    if given is None:
        return ()
    if isinstance(given, str):
        return (given,)
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise InputError(f"{argument} takes a column's name, or a list of names, not {given!r}.")
    return tuple(dict.fromkeys(given))
