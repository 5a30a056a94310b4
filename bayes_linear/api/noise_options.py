"""The arguments that describe the noise about a line or a curve."""

from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.model.families.known_errors import KnownErrors
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.noise import NOISES, Noise
from bayes_linear.model.families.varying_noise import SIDE, VaryingNoise


def noise_of(noise: Any) -> Noise:
    if isinstance(noise, str) and noise in NOISES:
        return NOISES[noise]()
    if not isinstance(noise, Noise):
        raise InputError(
            f'noise must be "gaussian", "laplace", "student" or a StudentNoise, not {noise!r}.'
        )
    return noise


def mean_plus_noise(
    noise: Noise, sigma: Any, sigma_prior: Any
) -> tuple[Linear | VaryingNoise, dict[str, Any]]:
    """The family, and what else `model_of` needs for it."""
    if isinstance(sigma, str) and "~" in sigma:
        return VaryingNoise(noise), {"sides": {SIDE: sigma}, "side_prior": sigma_prior}
    if sigma_prior is not None:
        raise InputError(
            'sigma_prior= is for a formula, as in sigma="~ x". Put any other prior in sigma=.'
        )
    if not isinstance(sigma, str):
        return Linear(noise, sigma), {}
    if not noise.quadratic:
        raise InputError("A column of standard errors in sigma= needs Gaussian noise.")
    return KnownErrors(), {"se": sigma}
