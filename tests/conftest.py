import os
import re
from pathlib import Path

import pytest

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def reference():
    """The folder of outside data. Tests that use it carry the `reference` marker."""
    if not REFERENCE.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs the reference data at {REFERENCE}")
        pytest.skip("no reference data beside this checkout")
    return REFERENCE


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        for mark in item.iter_markers("slow_for"):
            if re.search(mark.args[0], item.callspec.id):
                item.add_marker("slow")
    # The files that take longest go first, so that no worker is left alone at the end.
    long = (
        "inference/samplers/test_grouped",
        "check/",
        "posterior/",
        "model/families/",
        "inference/samplers/",
        "test_notebooks",
        "pymc_model/",
    )
    items.sort(key=lambda item: [part not in item.nodeid.split("::")[0] for part in long])
