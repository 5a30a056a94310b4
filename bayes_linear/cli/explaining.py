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
from bayes_linear.posterior.horizons import Horizon


def run(args: Namespace, out: TextIO) -> bool:
    if len(at := dict(args.at)) < len(args.at):
        raise InputError("--at sets one column twice. List its values as COLUMN=A,B.")
    fitted = load(args.fit)._fitted()
    require_rope(args.rope)
    options = {x: getattr(args, x) for x in ("by", "weights", "scale", "groups", "time", "until")}
    question = Estimand(at=at, over=values.file(args), **options)
    # The command cannot do without a file, so its ids are no choice of levels. A census's are.
    fitted, found = question.effects(
        fitted, args.variable, args.values, args.comparison, args.pairs, stand_in=not args.weights
    )
    table = effects_table(fitted, found, args.interval, args.comparison, args.rope)
    if args.json:
        records = table.reset_index().to_dict("records")
        print(as_json({"interval": args.interval, "effects": records}), file=out)
    else:
        time = args.until if args.time is None else args.time
        what = fitted.design.response
        what = what if time is None else f"the {Horizon((time,), until=args.time is None)}"
        title = f"Effects on {what}, as a {args.comparison.replace('_', ' ')}"
        rows = args.file + f" by {args.weights}" * bool(args.weights)
        line = f"Averaged over {rows}; {100 * args.interval:g}% intervals"
        lines = tuple(filter(None, [line, in_words(fitted, found.groups)]))
        flat = table.reset_index(list(table.index.names[1:])) if table.index.nlevels > 1 else table
        print(Panel(title.replace("a odds", "an odds"), lines, flat).text(), file=out)
    return True
