"""`python -m bayes_linear`, which is the `bayes-linear` command."""

from bayes_linear.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
