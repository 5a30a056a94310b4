"""The `predict` command: the new rows as CSV, with their predictions beside them."""

import re
from argparse import Namespace
from collections.abc import Collection
from typing import Any, TextIO

import pandas as pd

from bayes_linear.api.constructors import load
from bayes_linear.cli import values
from bayes_linear.errors import InputError
from bayes_linear.inputs.tables.columns.header import as_written
from bayes_linear.inputs.tables.opening import Table, open_table
from bayes_linear.storage.atomic import replacing

# What a spreadsheet would run: anything that starts as a formula does, but a signed number.
_FORMULA = re.compile(r"\t|\s*(?![+-][.,]?\d[\d.,]*(?:[eE][+-]?\d+)?\s*\Z)[=+\-@]")


def run(args: Namespace, out: TextIO) -> bool:
    values.require_outputs({"--output": args.output}, args.fit, args.file)
    if args.output is not None and args.output.lower().endswith((".xlsx", ".parquet", ".tsv")):
        raise InputError(f"--output writes CSV, so {args.output} would mislead. End it in .csv.")
    fit, file = load(args.fit), values.file(args)
    logistic = fit.model.event is not None
    if args.threshold is not None and not logistic:
        raise InputError(
            "--threshold is for logistic fits of two labels, and this is not one. Leave it out."
        )
    options = {name: getattr(args, name) for name in ("groups", "scale", "times")}
    predictions = fit.predict(file, args.interval, args.kind, **options)
    levels = fit._fitted().levels
    if predictions.index.nlevels > 1 and len(predictions):
        predictions = _side_by_side(predictions)
    if logistic or levels:
        predictions["class"] = fit.classify(
            file, 0.5 if args.threshold is None else args.threshold, groups=args.groups
        )
    table = open_table(file, fit.model._design.variables)
    if args.output is None:
        _write(table, predictions, out)
    else:
        with replacing(args.output) as path, path.open("w", encoding="utf-8", newline="") as text:
            _write(table, predictions, text)
    return True


def _side_by_side(predictions: pd.DataFrame) -> pd.DataFrame:
    """One line for each row, where each level, time or cause has columns of its own."""
    rows = predictions.index.get_level_values(0)
    count = int((rows == rows[0]).sum())
    labels = [
        ", ".join(f"{x:.12g}" if isinstance(x, float) else str(x) for x in key[1:])
        for key in predictions.index[:count]
    ]
    names = [f"{column}[{label}]" for label in labels for column in predictions.columns]
    return pd.DataFrame(predictions.to_numpy().reshape(-1, len(names)), rows[::count], names)


def _write(table: Table, predictions: pd.DataFrame, out: TextIO) -> None:
    kept = _renamed(table.columns, list(predictions.columns))
    header = [_inert(name) for name in (*kept, *predictions.columns)]
    for chunk in table.chunks(table.columns):
        rows = pd.concat([chunk.frame, predictions.loc[chunk.frame.index]], axis=1)
        rows.apply(_inert_column).to_csv(
            out, header=header if chunk.number == 0 else False, index=False, lineterminator="\n"
        )


def _renamed(columns: Collection[str], ours: Collection[str]) -> list[str]:
    """The input's names, made to differ from the predictions', which never change."""
    names = []
    for name in map(as_written, columns):
        if name in ours:
            while name in ours or name in columns:
                name += "_input"
        names.append(name)
    return names


def _inert_column(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    return pd.Series([_inert(cell) for cell in column.tolist()], column.index, dtype=object)


def _inert(cell: Any) -> Any:
    """A leading apostrophe tells a spreadsheet that the cell is text."""
    if not isinstance(cell, str):
        return cell
    # Python 3.12 leaves a lone carriage return unquoted, where it would start a new row.
    text = cell.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(text) else text
