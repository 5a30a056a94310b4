"""Errors that say what to write here for a formula from R, brms, Bambi or fixest.

    s | trials(n) ~ x       Write bl.logistic("s ~ ...", data, trials="n")
    y ~ factor(g)           Write C(g)

Advice gives the same model, or else says that there is none. A model that is only similar is
named as another one. Arguments are handled as text, since they are only quoted back.
"""

import re
from collections.abc import Mapping, Sequence

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.tokens import Token

_TRUNCATED = (
    "There is no model of truncated responses, but for the entry= of bl.survival. Build the "
    "nearest model, and change the likelihood in its to_pymc()"
)
_ENDS = "with two columns for the ends of each interval, where an empty cell is an open end"
_INTERVALS = f'Write bl.linear("low ~ ...", data, upper="high"), {_ENDS}'
_LIMITS = (
    "with censored=(lower, upper): two columns that hold {y} in the rows that are censored on "
    "that side, and -inf and inf in the others"
)
_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_NUMBER = r"[\d.]+"


def refuse_response(text: str, tokens: Sequence[Token]) -> None:
    """An error for a bar on the left of ~, as in brms's y | se(v)."""
    tilde = next((token.start for token in tokens if token.is_operator("~")), 0)
    bar = next((token.start for token in tokens if token.is_bar), tilde)
    if bar >= tilde:
        return
    response = text[:bar].strip()
    sentences = ["The left of ~ must be one response, with no bar"]
    for token in tokens:
        call = re.fullmatch(r"(?:resp_)?(\w+)\((.*)\)", token.text, re.DOTALL)
        if call and bar < token.start < tilde:
            sentences.append(_addition(response, call[1], _split(call[2], ",")))
    raise InputError(". ".join(dict.fromkeys(sentences)) + ".")


def _addition(y: str, name: str, arguments: Sequence[str]) -> str:
    """The advice for one of brms's additions to the response `y`, such as se(v)."""
    first, *others = arguments
    first = re.sub(r"^\w+\s*=(?!=)\s*", "", first)
    switched_on = any(re.search(r"\b(TRUE|T|True)$", option) for option in others)
    if name == "trials":
        return _trials(y, first)
    if name == "se":
        advice = f'Write bl.linear("{y} ~ ...", data, sigma={_argument(first)})'
        if switched_on:
            advice += ", and add (1 | id), with an id for each row, for the residual sd"
        return advice
    if name == "weights":
        scaled = ", divided by their mean" if switched_on else ""
        return f'Write "{y} ~ ..." and pass weights={_argument(first)}{scaled}'
    if name == "rate":
        return f'Write bl.poisson("{y} ~ ...", data, exposure={_argument(first)})'
    if name == "cens":
        return _INTERVALS if others else _censored(y, first)
    return _TRUNCATED if name == "trunc" else f"Nothing here does what {name}() does"


def refuse_parts(text: str, tokens: Sequence[Token]) -> None:
    """An error for a bar outside brackets, as in fixest's y ~ x | state + year | d ~ z."""
    if not any(token.is_bar for token in tokens):
        return
    main, *parts = _split(text, "|")
    if not parts or not all(parts) or "~" not in main or re.search(r"\+\s*[01]$", main):
        return  # these are group-level terms without their brackets
    start = "A bar outside brackets is another package's spelling."
    if any("~" in part for part in parts):
        raise InputError(f"{start} There is no model with instrumental variables.")
    effects = [term for term in _split(parts[0], "+") if term != "0"]
    others = (
        f'If the bar starts a formula of the zeros, pass zero_inflation="~ {parts[0]}" or hurdle=. '
        "If it starts instruments, there is no such model."
    )
    if set(effects) & set(_split(main.partition("~")[2], "+")) or effects == ["1"]:
        raise InputError(f"{start} {others}")  # as pscl and ivreg repeat the terms
    if len(effects) == 1 and re.fullmatch(_NAME, effects[0]):
        others += f" Group-level terms go in brackets, as in + (1 | {effects[0]})."
    formula = " + ".join([main, *map(_fixed_effect, effects)])
    clustered = " There are no clustered standard errors." if len(parts) > 1 else ""
    raise InputError(f'{start} For fixest\'s fixed effects, write "{formula}".{clustered} {others}')


def _fixed_effect(term: str) -> str:
    """In fixest a^b is each combination, g[x] adds each level's slope, and g[[x]] is that alone."""
    levels, _, slopes = term.partition("[")
    factor = ":".join(f"C({name})" for name in re.split(r"\s*[\^:]\s*", levels.strip()))
    varying = [f"{factor}:{x}" for x in _split(slopes.strip("[]"), ",") if x]
    return " + ".join(varying if slopes.startswith("[") else [factor, *varying])


def advice_on(name: str, written: Sequence[str], named: Mapping[str, str]) -> str | None:
    """What to write for a function from elsewhere, given its positional and named arguments."""
    first, second, *_ = *written, "...", "..."
    match name:
        case "factor" | "as_factor" | "as_character" | "ordered":
            return _factor(name, first, written[1] if written[1:] else named.get("levels"), named)
        case "relevel":
            return f"Write C({first}, Treatment({named.get('ref', second)}))"
        case "qlogis":
            return f"Write logit({first})"
        case "te" | "t2" if len(written) <= 2:
            by = [f"by={named['by']}"] if "by" in named else []
            return f"Write s({', '.join([*written, *by])}), which has one sd for all directions"
        case "te" | "t2":
            return "There is no smooth of more than two columns"
        case "ti":
            return "There is no smooth of an interaction alone. s(x, z) holds the main effects too"
        case "gp" | "hsgp":
            return "There is no Gaussian process. A spline, s(x) or s(x, z), is another model"
        case "ar" | "ma" | "arma" | "corAR1" | "corARMA":
            return _autoregression(name, written, named)
        case "Surv":
            return _survival(written, named)
        case "strata":
            columns = ", ".join(map(_argument, written))
            return f"Leave it out, and pass strata={f'[{columns}]' if written[1:] else columns}"
        case "tt":
            return f'Write {first} in its place, and pass varying="{first}"'
        case "cluster":
            return (
                f"For one person's rows in turn, leave it out and pass subject={_argument(first)}. "
                f"There are no clustered standard errors. (1 | {first}) is another model, whose "
                "ratios are within a level and not over the population"
            )
        case "frailty" if named.get("distribution", named.get("dist", second))[1:4] == "gau":
            return f"Write (1 | {first})"
        case "frailty":
            return f"There is no gamma or t frailty. (1 | {first}) is a normal one"
        case "censored":
            return _INTERVALS if written[2:] else _censored(first, second)
        case "truncated":
            return _TRUNCATED
        case "p" | "prop" | "proportion":
            return _trials(first, second)
        case "cbind" | "mvbind":
            return _columns(written if name == "cbind" else ())
    return None


def _factor(name: str, column: str, levels: str | None, named: Mapping[str, str]) -> str:
    """R gives an ordered factor polynomial contrasts."""
    ordered = name == "ordered" or named.get("ordered") in ("TRUE", "T")
    listed = re.fullmatch(r"c\((.*)\)", levels or "")
    order = f", levels=[{listed[1] if listed else '...'}]" if levels else ""
    if ordered:
        return f"Write C({column}, contr.poly{order}), or for a response use bl.ordinal"
    return f"Write C({column}{order})"


def _autoregression(name: str, written: Sequence[str], named: Mapping[str, str]) -> str:
    """brms's are ar(time, gr, p), ma(time, gr, q) and arma(time, gr, p, q)."""
    given = dict(zip(("time", "gr", "p", "q"), written, strict=False)) | dict(named)
    q = given.get("q", "1" if name in ("ma", "arma") else "0")
    if given.get("p", "1") != "1" or q != "0":
        return "There is no moving average, and no autoregression of an order above 1"
    within = f" | {given['gr']}" if "gr" in given else ""
    inside = "time | g" if name.startswith("cor") else given.get("time", "time") + within
    return f"Write ar1({inside}), which keeps independent noise beside the series"


def _survival(written: Sequence[str], named: Mapping[str, str]) -> str:
    """R's is Surv(time, time2, event, type, origin), where a lone second argument is the event."""
    roles = ("time", "time2", "event", "type", "origin")
    free = [role for role in roles if role not in named]
    given = dict(zip(free, written, strict=False)) | dict(named)
    kind = given.get("type", "right").strip("'\"")
    *entry, time = [given[role] for role in roles[:2] if role in given] or ["..."]
    if kind.startswith(("l", "i")):
        second = given.get("time2", given.get("event", "..."))
        return _intervals(kind, given.get("time", time), second)
    if not kind.startswith(("r", "c")):
        state = given.get("event", given.get("time2", "state"))
        causes = f'{{"relapse": "{state} == 1", "death": "{state} == 2"}}'
        call = f'bl.survival("{_response(given.get("time", time))} ~ ...", data, event={causes})'
        return f"For competing causes, name each, as in {call}. There is no model of several states"
    if given.get("origin", "0") != "0":
        return "There is no origin. Subtract it from the times in the table first"
    event = given.get("event")
    if event is None and entry:
        event, time = time, entry.pop()
    options = [f"entry={_argument(start)}" for start in entry]
    if event is not None:
        as_it_stands = re.fullmatch(_NAME, event) or re.search("[=<>]", event)
        options.insert(0, f'event="{event if as_it_stands else f"{event} == 1"}"')
    call = ", ".join([f'"{_response(time)} ~ ..."', "data", *options])
    return f'Write bl.survival({call}). That is for coxph; for survreg add distribution="weibull"'


def _intervals(kind: str, first: str, second: str) -> str:
    """R's type="interval2" gives the two ends. "left" and "interval" give them by a status."""
    if kind == "interval2":
        call = f'bl.survival("{_response(first)} ~ ...", data, upper={_argument(second)})'
    elif kind.startswith("l"):
        low = f"a column low that is {first} where {second} is 1, and otherwise empty"
        call = f'bl.survival("low ~ ...", data, upper={_argument(first)}), with {low}'
    else:
        call = f'bl.survival("low ~ ...", data, upper="high"), {_ENDS}'
    return f'Write {call}. For survreg add distribution="weibull"'


def _censored(y: str, status: str) -> str:
    """The status says which rows are censored, which is the opposite of an event."""
    return (
        f'Write bl.linear("{y} ~ ...", data) {_LIMITS.format(y=y)}. For times that are censored '
        f'on the right alone, write bl.survival("{y} ~ ...", data, event=...), with a '
        f"distribution=, and as the event the rows that {status} marks as not censored"
    )


def _columns(written: Sequence[str]) -> str:
    """cbind(successes, failures), or several responses."""
    several = "There is no model of several responses together"
    if len(written) != 2:
        return several
    successes, failures = written
    if failures.endswith(f" - {successes}"):
        return _trials(successes, failures.removesuffix(f" - {successes}"))
    return f"{_trials(successes, 'n')}, with a column n of {successes} + {failures}. {several}"


def _trials(y: str, trials: str) -> str:
    return f'Write bl.logistic("{_response(y)} ~ ...", data, trials={_argument(trials)})'


def _response(written: str) -> str:
    """The response as a formula here must have it, with any arithmetic inside I()."""
    return written if re.fullmatch(rf"{_NAME}|\.\.\.", written) else f"I({written})"


def _argument(written: str) -> str:
    """A number as it stands, and a column's name in quotes. An expression needs a column."""
    if re.fullmatch(_NUMBER, written):
        return written
    return f'"{written.strip("`")}"' if re.fullmatch(_NAME, written) else f"<a column of {written}>"


def _split(text: str, separator: str) -> list[str]:
    """The text's parts between each separator that is outside brackets and quotes."""
    parts, depth = [""], 0
    for piece in re.findall(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", text, re.DOTALL):
        if piece in "([{":
            depth += 1
        elif piece in ")]}":
            depth -= 1
        if piece == separator and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]
