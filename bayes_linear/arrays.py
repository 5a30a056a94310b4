"""The array type used in annotations. Docstrings give the shapes."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
