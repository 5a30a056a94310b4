"""Run the notebooks and keep their outputs: `make notebooks`. Then check the prose against them."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

for path in sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False).execute(cwd=path.parent)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # A finished progress bar leaves an empty output behind.
            cell.outputs = [out for out in cell.outputs if out.get("data") != {"text/plain": ""}]
    nbformat.write(notebook, path)
