"""The commands, their flags and their help."""

import argparse
from typing import Any, NoReturn

from bayes_linear import __version__
from bayes_linear.cli import values
from bayes_linear.cli.models import MODELS, Command
from bayes_linear.posterior.effects.effects import COMPARISONS, PAIRS

_EXAMPLES = """examples:
  bayes-linear demo
  bayes-linear linear houses.csv "price ~ area + C(district)" --save fit.nc
  bayes-linear logistic biopsies.csv "diagnosis ~ ." --missing drop --report fit.html
  bayes-linear poisson claims.csv "claims ~ age" --exposure holders
  bayes-linear survival trial.csv "days ~ arm + age" --event "status == 2"
  bayes-linear nonlinear decay.csv "y ~ a * exp(-k * t)" --parameters a --parameters "k ~ g" \\
      --prior a=normal:10,5 --prior k=normal:1,0.5
  bayes-linear predict fit.nc new_houses.csv --output predictions.csv
  bayes-linear effects fit.nc houses.csv area --by district

exit status: 0; 1 if the diagnostics or the cross-check fail; 2 for bad input"""

_PRIORS = """priors, in the data's units:
  normal:MU,SIGMA   student:NU,MU,SIGMA   laplace:MU,B   flat
  any of those with bounds, as in normal:0,10[0,] or flat[0,1]
  horseshoe or horseshoe:P0, for all slopes at once, of which about P0 matter"""

_SCALE_PRIORS = """
priors for --{}:
  exponential:LAM   halfnormal:SIGMA   halfcauchy:BETA   halfstudent:NU,SIGMA   flat"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See '{self.prog} --help'.\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="bayes-linear",
        description="Bayesian regression, cross-checked against closed forms.",
        epilog=_EXAMPLES,
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = top.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, usage: str, summary: str, epilog: str | None = None) -> Any:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"%(prog)s {usage}[options]",
            epilog=epilog,
        )

    demo = command("demo", "", "fit, diagnose and cross-check four models of real data")
    demo.add_argument("--seed", type=int, default=1, metavar="N", help="(default: 1)")
    demo.add_argument("--json", action="store_true", help="print one JSON object, and no tables")

    for name, model in MODELS.items():
        scales = [
            f for f, how in model.flags.items() if how.get("type") in (values.scale, values.sigma)
        ]
        epilog = _PRIORS + _SCALE_PRIORS.format(" and --".join([*scales, "group-sd"]))
        fit = command(name, "FILE FORMULA ", model.summary, epilog)
        fit.add_argument(
            "file", metavar="FILE", help="a text, Parquet, Excel, Stata, SPSS or SAS file"
        )
        fit.add_argument("formula", metavar="FORMULA", help='such as "y ~ x + (1 | g)" or "y ~ ."')
        _model_flags(fit.add_argument_group("model").add_argument, model)
        _row_flags(fit.add_argument_group("how the rows were drawn").add_argument)
        _sampling_flags(fit.add_argument_group("sampling").add_argument)
        _result_flags(fit.add_argument_group("results").add_argument)
        _file_flags(fit.add_argument_group("reading FILE").add_argument)

    predict = command("predict", "FIT FILE ", "predict new rows from a saved fit")
    predict.add_argument("fit", metavar="FIT", help="a file that --save wrote")
    predict.add_argument("file", metavar="FILE", help="the new rows")
    _prediction_flags(predict.add_argument_group("results").add_argument)
    _file_flags(predict.add_argument_group("reading FILE").add_argument)

    effects = command(
        "effects", "FIT FILE COLUMN ", "say how a saved fit's response changes with a column"
    )
    effects.add_argument("fit", metavar="FIT", help="a file that --save wrote")
    effects.add_argument(
        "file", metavar="FILE", help="the rows to average over, such as the training rows"
    )
    effects.add_argument("variable", metavar="COLUMN", help="a predictor")
    _effect_flags(effects.add_argument_group("the question").add_argument)
    _file_flags(effects.add_argument_group("reading FILE").add_argument)
    return top


def _model_flags(add: Any, model: Command) -> None:
    add(
        "--prior",
        type=values.prior,
        action="append",
        default=[],
        metavar="[TERM=]PRIOR",
        help="for all slopes, or for one; repeatable (default: normal, scaled to the data)",
    )
    if model.takes_intercept:
        add("--intercept", type=values.intercept, metavar="PRIOR", help="its prior, or 'none'")
    for flag, how in model.flags.items():
        add(f"--{flag.replace('_', '-')}", **how)
    add(
        "--group-sd",
        type=values.group_sd,
        action="append",
        default=[],
        metavar="[GROUP=]PRIOR",
        help="for the sds of (1 | g), s(x) and ar1(t): a prior, or a number if known; repeatable",
    )
    if model.takes_offset:
        add("--offset", metavar="COLUMN", help="a known part of the linear predictor")
    add(
        "--no-center",
        dest="center",
        action="store_false",
        help="put the intercept's prior at zero, not at the predictors' means",
    )


def _row_flags(add: Any) -> None:
    add("--weights", metavar="COLUMN", help="whole numbers count rows; others are a survey's")
    add("--cluster", metavar="COLUMN", help="rows that share it need not be independent")
    add(
        "--survey",
        type=values.survey,
        metavar="PART=COLUMN,...",
        help="the design, in place of those two: any of weights, strata, clusters and population",
    )
    add(
        "--missing",
        choices=["raise", "drop", "impute"],
        default="raise",
        help="refuse (default) or drop rows with missing values, or impute the predictors'",
    )


def _sampling_flags(add: Any) -> None:
    add("--draws", type=int, default=1000, metavar="N", help="in each chain (default: 1000)")
    add("--chains", type=int, default=4, metavar="N", help="(default: 4)")
    add("--tune", type=int, metavar="N", help="warm-up draws (default: to suit the model)")
    add("--target-accept", type=values.interval, metavar="P", help="raise it to cure divergences")
    add("--seed", type=int, metavar="N", help="for the same draws every time")
    add(
        "--sampler",
        choices=["auto", "nuts", "exact", "tall", "collapsed", "hmc"],
        default="auto",
        help="all target the same posterior (default: auto)",
    )


def _interval_flag(add: Any) -> None:
    add(
        "--interval",
        type=values.interval,
        default=0.9,
        metavar="P",
        help="the probability inside each interval (default: 0.9)",
    )


def _result_flags(add: Any) -> None:
    _interval_flag(add)
    add("--json", action="store_true", help="print one JSON object, and no tables")
    add("--save", metavar="FIT.nc", help="keep the fit, for the predict command or bl.load")
    add("--report", metavar="FIT.html", help="write a self-contained page about the fit")
    add("--time", type=float, metavar="T", help="for survival: the time of that page's findings")


def _scale_and_group_flags(add: Any, *, averaged: bool = False) -> None:
    add(
        "--scale",
        choices=["model", "original"],
        default="model",
        help="'original' answers in the units of y, where the response is such as log(y)",
    )
    whom = "'include' each level's effects (default), treat levels as 'new', or 'exclude' them"
    if averaged:
        whom = (
            "average over the 'population' of levels (default, unless --by, --at or --weights "
            "names them), 'include' each level's effects, treat levels as 'new', or 'exclude' them"
        )
    add(
        "--groups",
        type=values.groups,
        default=None if averaged else "include",
        metavar="CHOICE",
        help=f"{whom}; or GROUP=CHOICE,...",
    )


def _effect_flags(add: Any) -> None:
    add("--values", type=values.names, metavar="A,B,...", help="of COLUMN, to compare")
    add(
        "--by",
        action="append",
        metavar="COLUMN",
        help="average within each of its values; repeatable",
    )
    add(
        "--at",
        type=values.setting,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="set another column in every row, or to each of A,B,...; repeatable",
    )
    add("--weights", metavar="COLUMN", help="count the rows by it, as the cells of a census")
    add(
        "--comparison",
        choices=list(COMPARISONS),
        default="difference",
        help="(default: difference)",
    )
    add("--pairs", choices=PAIRS, default="first", help="which levels to compare (default: first)")
    add(
        "--time",
        type=values.times,
        metavar="T,...",
        help="for survival: in the chance of reaching T",
    )
    add("--until", type=float, metavar="T", help="for survival: in the mean time survived up to T")
    add("--rope", type=float, nargs=2, metavar=("LOW", "HIGH"), help="effects too small to matter")
    _scale_and_group_flags(add, averaged=True)
    _interval_flag(add)
    add("--json", action="store_true", help="print one JSON object, and no tables")


def _prediction_flags(add: Any) -> None:
    add("--output", metavar="FILE.csv", help="write here, not to standard output")
    _interval_flag(add)
    add(
        "--kind",
        choices=["outcome", "mean"],
        default="outcome",
        help="'mean' leaves the noise out of the intervals",
    )
    _scale_and_group_flags(add)
    add("--times", type=values.times, metavar="A,B,...", help="for the chance of surviving to each")
    add(
        "--threshold",
        type=values.probability,
        metavar="P",
        help="the least probability at which the class is the event (default: 0.5)",
    )


def _file_flags(add: Any) -> None:
    add("--names", type=values.names, metavar="A,B,...", help="columns of a file with no header")
    add("--sheet", metavar="NAME", help="a workbook's sheet")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', to settle 1,234")
    add("--separator", type=values.separator, metavar="CHAR", help="such as ';' or 'tab'")
    add("--widths", type=values.widths, metavar="N,N,...", help="of fixed columns, or 'infer'")
    add("--encoding", metavar="NAME", help="such as cp1252")
    add("--na", action="append", metavar="MARK", help="a cell that means missing; repeatable")
    add("--skip", type=values.lines, metavar="N,N,...", help="lines that are not data, from 1")
    add("--dates", metavar="FORMAT", help="of dates that are text, such as %%d/%%m/%%Y")
