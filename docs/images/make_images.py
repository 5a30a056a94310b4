"""Draw the pictures in this folder: `python docs/images/make_images.py`."""

import contextlib
import io
import re
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

HERE = Path(__file__).resolve().parent


def _run(page: Path) -> dict[str, Any]:
    """What the page's examples define."""
    names: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            exec(block, names)
    return names


def main() -> None:
    pages = "../README", "guide", "plots", "recipes", "smooths"
    readme, guide, plots, recipes, smooths = (_run(HERE.parent / f"{page}.md") for page in pages)
    figures = {
        "wells": readme["switching"].plot(
            "means", variables={"arsenic": [0.5, 1, 2, 3, 4], "dist": [10, 100]}
        ),
        "coefficients": plots["fit"].plot("coefficients", exponentiate=True),
        "means": recipes["mood"].plot(
            "means", variables=["treatment", "month"], **recipes["everyone"]
        ),
        "curve": smooths["crash"].plot("curve"),
        "dose": guide["herbicide"].plot("curve"),
    }
    for name, figure in figures.items():
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=110)
        # A palette makes the file a third of the size.
        small = Image.open(image).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        small.save(HERE / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
