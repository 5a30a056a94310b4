"""The `linear` and `logistic` commands."""

from argparse import Namespace
from typing import Any, TextIO

from bayes_linear.api.constructors import linear, logistic
from bayes_linear.api.model import Model
from bayes_linear.cli import values
from bayes_linear.cli.results import Results, as_json
from bayes_linear.design.prepare import prepare
from bayes_linear.errors import InputError
from bayes_linear.families.support import BINARY, REAL
from bayes_linear.priors import Horseshoe
from bayes_linear.samplers.settings import Settings


def run(args: Namespace, out: TextIO) -> bool:
    values.require_outputs({"--save": args.save, "--report": args.report}, args.file)
    # Only so that a bad count is refused before a large file is read.
    Settings(args.draws, args.chains, args.seed or 0, args.tune, args.target_accept)
    fit = _model(args).sample(
        args.draws,
        chains=args.chains,
        seed=args.seed,
        sampler=args.sampler,
        tune=args.tune,
        target_accept=args.target_accept,
    )
    # Files come before printing, so that a closed pipe loses nothing.
    if args.save is not None:
        fit.save(args.save)
    if args.report is not None:
        fit.report(args.report)
    results = Results.of(fit, args.interval)
    print(as_json(results.record()) if args.json else results.text(), file=out)
    return results.sound


def _model(args: Namespace) -> Model:
    rows = {"weights": args.weights, "offset": args.offset, "missing": args.missing}
    if args.command == "logistic":
        rows["event"] = args.event
    options = {"prior": _prior(args, rows), "intercept": args.intercept, "center": args.center}
    if args.command == "logistic":
        return logistic(args.formula, values.file(args), **options, **rows)
    return linear(
        args.formula, values.file(args), sigma=args.sigma, noise=args.noise, **options, **rows
    )


def _prior(args: Namespace, rows: dict[str, Any]) -> Any:
    """The `prior` argument that the --prior flags amount to."""
    by_term = {}
    for term, prior in args.prior:
        if term in by_term:
            raise InputError(f"--prior is given twice for {term or 'all slopes'}. Keep one.")
        by_term[term] = prior
    for_all = by_term.pop(None, None)
    if for_all is None or not by_term:
        return by_term or for_all
    if isinstance(for_all, Horseshoe):
        raise InputError("The horseshoe is one prior for all slopes. Drop the other --prior flags.")
    # Only the data can say which other slopes there are.
    design, _ = prepare(
        args.formula,
        values.file(args),
        support=BINARY if args.command == "logistic" else REAL,
        intercept=args.intercept is not False,
        **rows,
    )
    return dict.fromkeys(design.names[design.has_intercept :], for_all) | by_term
