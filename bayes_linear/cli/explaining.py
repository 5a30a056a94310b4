"""The `effects` command."""

from argparse import Namespace
from typing import TextIO

from bayes_linear.analysis.horizons import Horizon
from bayes_linear.api.constructors import load
from bayes_linear.cli import values
from bayes_linear.cli.results import as_json
from bayes_linear.display import Panel
from bayes_linear.errors import InputError

_WHOM = {
    "include": ", for its own levels (for all levels, pass --groups population)",
    "population": ", for the population of levels",
    "new": ", for new levels",
    "exclude": ", for a level whose effects are 0",
}


def run(args: Namespace, out: TextIO) -> bool:
    if len(at := dict(args.at)) < len(args.at):
        raise InputError("--at sets one column twice. List its values as COLUMN=A,B.")
    fit = load(args.fit)
    names = "values by weights comparison pairs rope scale groups time until"
    options = {name: getattr(args, name) for name in names.split()}
    table = fit.effects(args.variable, args.interval, at=at, over=values.file(args), **options)
    if args.json:
        records = table.reset_index().to_dict("records")
        print(as_json({"interval": args.interval, "effects": records}), file=out)
    else:
        time = args.until if args.time is None else args.time
        what = fit.model._design.response
        what = what if time is None else f"the {Horizon((time,), until=args.time is None)}"
        title = f"Effects on {what}, as a {args.comparison.replace('_', ' ')}"
        whom = f" by {args.weights}" * bool(args.weights)
        if isinstance(args.groups, dict):
            whom += "".join(f", with {name}={word}" for name, word in args.groups.items())
        elif fit.model._problem.grouped:
            whom += _WHOM[args.groups]
        line = f"Averaged over {args.file}{whom}; {100 * args.interval:g}% intervals"
        flat = table.reset_index(list(table.index.names[1:])) if table.index.nlevels > 1 else table
        print(Panel(title.replace("a odds", "an odds"), (line,), flat).text(), file=out)
    return True
