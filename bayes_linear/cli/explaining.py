"""The `effects` command."""

from argparse import Namespace
from typing import TextIO

from bayes_linear.api.constructors import load
from bayes_linear.cli import values
from bayes_linear.cli.results import as_json
from bayes_linear.display import Panel
from bayes_linear.errors import InputError
from bayes_linear.posterior.effects.effects import effects_table, require_rope
from bayes_linear.posterior.effects.estimands import Estimand
from bayes_linear.posterior.effects.target_population import in_words


def run(args: Namespace, out: TextIO) -> bool:
    if len(at := dict(args.at)) < len(args.at):
        raise InputError("--at sets one column twice. List its values as COLUMN=A,B.")
    fitted = load(args.fit)._fitted()
    require_rope(args.rope)
    options = {x: getattr(args, x) for x in ("by", "weights", "scale", "groups", "until")}
    time = args.time[0] if args.time and len(args.time) == 1 else args.time
    question = Estimand(at=at, over=values.file(args), time=time, **options)
    # The command cannot do without a file, so its ids are no choice of levels. A census's are.
    fitted, found = question.effects(
        fitted, args.variable, args.values, args.comparison, args.pairs, stand_in=not args.weights
    )
    table = effects_table(fitted, found, args.interval, args.comparison, args.rope)
    if args.json:
        records = table.reset_index().to_dict("records")
        print(as_json({"interval": args.interval, "effects": records}), file=out)
    else:
        what = f"the {fitted.horizon}" if fitted.horizon else fitted.design.response
        if args.comparison == "hazard_ratio":
            what = what.replace("log ", "") if args.time else "the hazard"
        title = f"Effects on {what}, as a {args.comparison.replace('_', ' ')}"
        rows = args.file + f" by {args.weights}" * bool(args.weights)
        line = f"Averaged over {rows}; {100 * args.interval:g}% intervals"
        lines = tuple(filter(None, [line, in_words(fitted, found.groups)]))
        flat = table.reset_index(list(table.index.names[1:])) if table.index.nlevels > 1 else table
        print(Panel(title.replace("a odds", "an odds"), lines, flat).text(), file=out)
    return True
