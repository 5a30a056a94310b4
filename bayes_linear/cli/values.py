"""From the text of a flag to the value that the library takes."""

import csv
import inspect
import re
from argparse import Action, ArgumentError, ArgumentTypeError, Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.inputs.survey import Survey
from bayes_linear.inputs.tables.files import File
from bayes_linear.model import priors
from bayes_linear.model.families.noise import NOISES
from bayes_linear.storage.atomic import writable

type Kinds = Mapping[str, Callable[..., Any]]

_PRIORS: Kinds = {
    "normal": priors.Normal,
    "student": priors.StudentT,
    "laplace": priors.Laplace,
    "flat": priors.Flat,
}
_SCALE_PRIORS: Kinds = {
    "exponential": priors.Exponential,
    "halfnormal": priors.HalfNormal,
    "halfcauchy": priors.HalfCauchy,
    "halfstudent": priors.HalfStudentT,
    "flat": priors.Flat,
}


def prior(text: str) -> tuple[str | None, Any]:
    """The term, or None for all slopes, and its prior."""
    term, equals, rest = text.rpartition("=")
    if equals:
        return term.strip(), coefficient_prior(rest)
    return None, coefficient_prior(rest, horseshoe=priors.Horseshoe)


def coefficient_prior(text: str, **others: Callable[..., Any]) -> Any:
    """With any bounds after it, as in normal:0,10[0,] or flat[0,1]."""
    if (bounded := re.fullmatch(r"(.*)\[([^,]*),([^,]*)\]\s*", text)) is None:
        return _build(text, {**_PRIORS, **others})
    try:
        ends = [float(end) if end.strip() else None for end in bounded.groups()[1:]]
        return priors.Truncated(_build(bounded[1], _PRIORS), *ends)
    except ValueError as error:
        raise ArgumentTypeError(f"write bounds as [0,], [,5] or [0,5], not {text!r}") from error


def setting(text: str) -> tuple[str, Any]:
    """COLUMN=VALUE, or with a list of values."""
    name, equals, rest = text.partition("=")
    if not (equals and (given := names(rest))):
        raise ArgumentTypeError(f"write COLUMN=VALUE, not {text!r}")
    return name.strip(), given if len(given) > 1 else given[0]


def groups(text: str) -> str | dict[str, str]:
    """A choice for every group, or GROUP=CHOICE,..."""
    return dict(map(setting, names(text))) if "=" in text else text


def survey(text: str) -> Survey:
    """PART=COLUMN,..."""
    parts = dict(map(setting, names(text)))
    if not parts.keys() <= (known := inspect.signature(Survey).parameters).keys():
        raise ArgumentTypeError(f"the parts of a design are {', '.join(known)}")
    if "population" in parts:
        parts["population"] = column_or_number(parts["population"])
    return Survey(**parts)


def intercept(text: str) -> Any:
    return coefficient_prior(text, none=lambda: False)


def scale(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return _build(text, _SCALE_PRIORS, "a number, ")


def sigma(text: str) -> Any:
    """A scale, or else a formula or a column of standard errors."""
    if "~" in text:
        return text
    if ":" in text or text.strip().lower() in _SCALE_PRIORS:
        return scale(text)
    try:
        return float(text)
    except ValueError:
        return text


def group_sd(text: str) -> tuple[str | None, Any]:
    """The group or the row of the summary, or None for all, and its prior."""
    name, equals, rest = text.rpartition("=")
    return name.strip() if equals else None, scale(rest)


class Events(Action):
    """--event: one condition, or if it is repeated a "CAUSE: CONDITION" each time."""

    def __call__(self, parser: Any, namespace: Any, text: Any, flag: Any = None) -> None:
        written = [*getattr(namespace, "events", []), text]
        namespace.events = written
        if len(written) == 1:
            namespace.event = text
            return
        causes = [re.fullmatch(r"\s*([\w -]+?)\s*[:=](?!=)\s*(.+)", each) for each in written]
        namespace.event = {cause[1]: cause[2] for cause in causes if cause}
        if len(namespace.event) < len(written):
            raise ArgumentError(self, "give each cause its own name, as in 'relapse: state == 1'")


class Parameters(Action):
    """--parameters: "NAME ~ TERMS" each time, or a bare name for "NAME ~ 1"."""

    def __call__(self, parser: Any, namespace: Any, text: Any, flag: Any = None) -> None:
        name, tilde, terms = text.partition("~")
        name = name.strip().rstrip("=: ")
        so_far = namespace.parameters or {}
        if name in so_far:
            raise ArgumentError(self, f"{name} is given twice")
        namespace.parameters = so_far | {name: f"~ {terms.strip() if tilde else 1}"}


def column_or_number(text: str) -> str | float:
    return float(text) if text.replace(".", "", 1).isdecimal() else text


def limits(text: str) -> tuple[str | float | None, ...]:
    def limit(end: str) -> str | float | None:
        try:
            return float(end)
        except ValueError:
            return None if end.lower() in ("", "none") else end

    if len(ends := names(text)) != 2:
        raise ArgumentTypeError(f"write LOWER,UPPER, as in 0, or ,10 or 0,10; not {text!r}")
    return tuple(map(limit, ends))


def times(text: str) -> list[float]:
    return [float(time) for time in text.split(",")]


def noise(text: str) -> Any:
    return _build(text, NOISES)


def probability(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise ArgumentTypeError(f"{text} is not a probability between 0 and 1, such as 0.9")
    return value


def interval(text: str) -> float:
    if (value := probability(text)) in (0, 1):
        raise ArgumentTypeError(f"must be above 0 and below 1, such as 0.9, not {text}")
    return value


def names(text: str) -> list[str]:
    return [name.strip() for row in csv.reader(text.splitlines()) for name in row]


def lines(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def widths(text: str) -> str | list[int]:
    return text if text == "infer" else [int(width) for width in text.split(",")]


def separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def file(args: Namespace) -> File:
    return File(
        args.file,
        sheet=args.sheet,
        decimal=args.decimal,
        names=args.names,
        separator=args.separator,
        encoding=args.encoding,
        na=args.na,
        skip=args.skip,
        dates=args.dates,
        widths=args.widths,
    )


def require_outputs(outputs: Mapping[str, str | None], *inputs: str) -> None:
    """Refuse, before any long work, a flag's path that cannot be written or would lose a file."""
    taken = {Path(path).expanduser().resolve(): "an input" for path in inputs}
    for flag, path in outputs.items():
        if path is None:
            continue
        target = writable(path)
        for other, role in taken.items():
            if target == other or (target.exists() and other.exists() and target.samefile(other)):
                raise InputError(f"{flag} {path} would overwrite {role}. Choose another name.")
        taken[target] = f"the file of {flag}"


def _build(text: str, kinds: Kinds, also: str = "") -> Any:
    """`name:1,2` as `kinds[name](1.0, 2.0)`."""
    name, colon, numbers = text.partition(":")
    name = name.strip().lower()
    if name not in kinds:
        *forms, last = (_form(*kind) for kind in kinds.items())
        raise ArgumentTypeError(f"{text!r} is not one of {also}{', '.join(forms)} or {last}")
    kind, given = kinds[name], numbers.split(",") if colon else []
    try:
        # All or none, or else normal:5 would set the mean where most people mean the scale.
        if len(given) not in (0, len(inspect.signature(kind).parameters)):
            raise TypeError
        return kind(*map(float, given))
    except InputError as error:
        raise ArgumentTypeError(str(error).rstrip(".")) from error
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"write {_form(name, kind)}, not {text!r}") from error


def _form(name: str, kind: Callable[..., Any]) -> str:
    return f"{name}:{','.join(inspect.signature(kind).parameters).upper()}".rstrip(":")
