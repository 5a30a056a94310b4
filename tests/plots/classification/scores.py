"""Three columns of whole numbers, and two classes that the first two tell apart."""

import numpy as np
import pandas as pd
from scipy.special import expit

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.integers(1, 11, (201, 3)), columns=list("abc"))
SCORES = expit(DATA.a + DATA.b - 11)
DATA["kind"] = np.where(RNG.random(201) < SCORES, "yes", "no")
