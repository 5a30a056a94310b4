"""Draw the pictures in this folder: `python docs/images/make_images.py`."""

import io
from pathlib import Path

from PIL import Image

import bayes_linear as bl


def main() -> None:
    diabetes = bl.linear("target ~ .", bl.datasets.load("diabetes")).sample(seed=1)
    wells = bl.logistic("switch ~ log(arsenic) + dist + educ", bl.datasets.load("wells"))
    switching = wells.sample(seed=1)
    figures = {
        "crosscheck": diabetes.plot("crosscheck", terms=["bmi", "bp", "s5"]),
        "coefficients": diabetes.plot("coefficients"),
        "curve": diabetes.plot("curve", variable="bmi"),
        "calibration": switching.plot("calibration"),
    }
    for name, figure in figures.items():
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=150 if name == "crosscheck" else 110)
        # A palette makes the file a third of the size.
        small = Image.open(image).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        small.save(Path(__file__).with_name(f"{name}.png"), optimize=True)


if __name__ == "__main__":
    main()
