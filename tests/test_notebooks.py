"""Every notebook runs cleanly from top to bottom, and is committed with clean outputs."""

import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def execute(notebook, folder):
    # With no folders to search, "python3" can only be the kernel of this interpreter.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, km=kernel, timeout=300)
    return client.execute(cwd=folder, cleanup_kc=True)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def stderr(notebook):
    return "".join(output.text for output in outputs(notebook) if output.get("name") == "stderr")


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.slow_for("^0[2-9]")
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_runs_without_errors_or_warnings(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")  # without widgets, progress is written as warnings are
    notebook = nbformat.read(path, as_version=4)
    committed = figures(notebook)
    execute(notebook, tmp_path)
    assert stderr(notebook) == ""
    assert figures(notebook) == committed > 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_is_committed_with_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert stderr(notebook) == ""
    for output in outputs(notebook):
        assert output.output_type != "error"
        text = output.get("text") or output.data["text/plain"]
        assert text, "a finished progress bar leaves an empty output: delete it"
        assert not re.search(r"(?<!\w)/\w+/\w+", text), "an output holds a path"


def test_a_warning_and_an_error_are_both_caught(tmp_path):
    cells = ["import warnings; warnings.warn('planted')", "1 / 0"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    with pytest.raises(CellExecutionError, match="ZeroDivisionError"):
        execute(notebook, tmp_path)
    assert "planted" in stderr(notebook)
