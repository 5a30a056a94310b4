"""Run the notebooks and keep their outputs: `make notebooks`. Then check the prose against them."""

import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient

os.environ["TQDM_DISABLE"] = "1"

for path in sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False).execute(cwd=path.parent)
    nbformat.write(notebook, path)
