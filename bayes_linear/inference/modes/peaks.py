"""The search for separate modes, by the names under which other folders import it."""

from bayes_linear.inference.modes.multistart import SEPARATE_SDS as APART
from bayes_linear.inference.modes.multistart import LocalMode as Peak
from bayes_linear.inference.modes.multistart import mode_shares as shares
from bayes_linear.inference.multimodality import separate_modes as peaks

__all__ = ["APART", "Peak", "peaks", "shares"]
