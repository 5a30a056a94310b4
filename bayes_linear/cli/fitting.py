"""The commands that fit a model."""

from argparse import Namespace
from typing import Any, TextIO

from bayes_linear.api.model import Model
from bayes_linear.cli import values
from bayes_linear.cli.models import MODELS
from bayes_linear.cli.results import Results, as_json
from bayes_linear.errors import InputError
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.building.stated import REST
from bayes_linear.model.priors import Horseshoe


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
        fit.report(args.report, interval=args.interval, time=args.time)
    results = Results.of(fit, args.interval)
    print(as_json(results.record()) if args.json else results.text(), file=out)
    return results.sound


def _model(args: Namespace) -> Model:
    command = MODELS[args.command]
    shared = ("center", "weights", "cluster", "survey", "missing")
    options = {name: getattr(args, name) for name in (*shared, *command.flags)}
    options["group_sd"] = _by_name("--group-sd", args.group_sd, "all groups")
    if command.takes_intercept:
        options["intercept"] = args.intercept
    if command.takes_offset:
        options["offset"] = args.offset
    return command.make(
        args.formula,
        values.file(args),
        prior=_by_name("--prior", args.prior, "all slopes"),
        **options,
    )


def _by_name(flag: str, given: list[tuple[str | None, Any]], everything: str) -> Any:
    """The argument that a repeated flag amounts to."""
    by_term = {}
    for term, prior in given:
        if term in by_term:
            raise InputError(f"{flag} is given twice for {term or everything}. Keep one.")
        by_term[term] = prior
    for_all = by_term.pop(None, None)
    if for_all is None or not by_term:
        return by_term or for_all
    if isinstance(for_all, Horseshoe):
        raise InputError("The horseshoe is one prior for all slopes. Drop the other --prior flags.")
    return by_term | {REST: for_all}
