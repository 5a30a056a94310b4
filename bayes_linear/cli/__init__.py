"""The `bayes-linear` command."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from bayes_linear.cli import demo, explaining, fitting, predicting
from bayes_linear.cli.messages import complain, plain_warnings
from bayes_linear.cli.models import MODELS
from bayes_linear.cli.parser import parser
from bayes_linear.errors import InputError

__all__ = ["main"]

_COMMANDS = {
    "demo": demo.run,
    "predict": predicting.run,
    "effects": explaining.run,
} | dict.fromkeys(MODELS, fitting.run)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Return 0; 1 if the diagnostics or the check fail; 2 for bad input."""
    out = sys.stdout
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(encoding="utf-8", errors="backslashreplace")
    options: dict[str, object] = {}
    try:
        args = parser().parse_args(argv)
        options = vars(args)
        # Whatever a library prints must not end up inside the JSON or the CSV.
        with plain_warnings(options), redirect_stdout(sys.stderr):
            sound = _COMMANDS[args.command](args, out)
        out.flush()
    except SystemExit as stop:  # from argparse, which has had its say
        return int(stop.code or 0)
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())
        return 141
    except (InputError, ModuleNotFoundError, OSError) as error:
        complain("error", str(error), options)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0 if sound else 1
