"""What formulas in R, brms and Bambi say, and the call that says it here."""

import re
from collections.abc import Sequence
from typing import Any

from bayes_linear.errors import InputError

_ABSENT = (
    "There is no model of truncated responses, but for the entry= of bl.survival. Build the "
    "nearest model, and change the likelihood in its to_pymc()"
)
_CENSORED = (
    'Write bl.linear("{y} ~ ...", data, censored=(lower, upper)), or for times '
    'bl.survival("{y} ~ ...", data, event=...)'
)
_TRIALS = 'Write bl.logistic("{y} ~ ...", data, trials={given})'
# brms's additions to a response, as in y | se(v).
_ADDITIONS = {
    "trials": _TRIALS,
    "se": 'Write bl.linear("{y} ~ ...", data, sigma={given})',
    "weights": 'Write "{y} ~ ..." and pass weights={given}',
    "rate": 'Write bl.poisson("{y} ~ ...", data, exposure={given})',
    "cens": _CENSORED,
    "trunc": _ABSENT,
}


def refuse_response(text: str, tokens: Sequence[Any]) -> None:
    """An error for a bar on the left of ~. `tokens` are formulaic's."""
    operators = [token for token in tokens if token.kind.value == "operator"]
    tilde = next((token.source_start for token in operators if "~" in token.token), 0)
    bar = next((token.source_start for token in operators if "|" in token.token), tilde)
    if bar >= tilde:
        return
    y, added = text[:bar].strip(), re.findall(r"(\w+)\(\s*([^,)]*)", text[bar:tilde])
    advice = [
        _ADDITIONS[known].format(y=y, given=_argument(first.strip()))
        for name, first in added
        if (known := name.removeprefix("resp_")) in _ADDITIONS
    ]
    raise InputError(
        ". ".join(["The left of ~ must be one response, with no bar", *dict.fromkeys(advice)]) + "."
    )


def advice_on(name: str, written: Sequence[str]) -> str | None:
    """What to write for a function from elsewhere. `written` are its positional arguments."""
    first, second, *_ = *written, "...", "..."
    if name in ("factor", "as_factor", "ordered", "as_character"):
        return f"Write C({first})"
    if name in ("te", "ti", "t2", "gp", "hsgp"):
        return f"Write s({', '.join(written)})"
    if name in ("ar", "arma", "corAR1"):
        return "Write ar1(time), or ar1(time | g)"
    if name == "qlogis":
        return f"Write logit({first})"
    if name == "relevel":
        return f'Write C({first}, Treatment("..."))'
    if name == "Surv":
        *entry, time, event = written[:3] if len(written) > 1 else (first, second)
        late = "".join(f", entry={_argument(x)}" for x in entry)
        return f'Write bl.survival("{time} ~ ...", data, event={_argument(event)}{late})'
    if name == "strata":
        return f"There are no strata. Write C({first}) or (1 | {first}), or fit each level apart"
    if name in ("frailty", "cluster"):
        return f"Write (1 | {first})"
    if name in ("censored", "truncated"):
        return _ABSENT if name == "truncated" else _CENSORED.format(y=first)
    if name in ("p", "prop", "proportion"):
        return _TRIALS.format(y=first, given=_argument(second))
    if name != "cbind":
        return None
    if second.endswith(less := f" - {first}"):
        return _TRIALS.format(y=first, given=_argument(second.removesuffix(less)))
    counts = _TRIALS.format(y=first, given='"n"')
    return f"{counts}, with a column n of {first} + {second}. Fit several responses one by one"


def _argument(written: str) -> str:
    """A number as it stands, and a column's name in quotes."""
    return written if re.fullmatch(r"[\d.]+", written) else f'"{written.strip("`")}"'
