"""Priors and families as the names and numbers that a saved fit holds."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from numbers import Real
from typing import Any, NoReturn, Self

from bayes_linear.errors import InputError
from bayes_linear.model import priors
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.beta import Beta
from bayes_linear.model.families.binomial import Bernoulli, Binomial
from bayes_linear.model.families.censored import Censored
from bayes_linear.model.families.gamma import GammaFamily
from bayes_linear.model.families.hurdle import AmountHurdle, CountHurdle, hurdle_of
from bayes_linear.model.families.identity_link import IdentityLink
from bayes_linear.model.families.known_errors import KnownErrors
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.multinomial import Multinomial
from bayes_linear.model.families.negative_binomial import NegativeBinomial
from bayes_linear.model.families.noise import NOISES, Noise
from bayes_linear.model.families.nonlinear import NonlinearAmounts, NonlinearCounts
from bayes_linear.model.families.ordinal import Ordinal
from bayes_linear.model.families.poisson import Poisson
from bayes_linear.model.families.quantile import Quantile, TiltedLaplace
from bayes_linear.model.families.survival.accelerated_time import AcceleratedTime
from bayes_linear.model.families.survival.proportional_hazards import ProportionalHazards
from bayes_linear.model.families.varying_noise import VaryingNoise
from bayes_linear.model.families.zero_inflated import ZeroInflated
from bayes_linear.model.priors import Distribution, Prior, ScalePrior, Truncated

type Record = dict[str, Any]

_CLASSES: tuple[type[Family], ...] = (
    Linear,
    Quantile,
    KnownErrors,
    Bernoulli,
    Binomial,
    Poisson,
    NegativeBinomial,
    Ordinal,
    Multinomial,
    VaryingNoise,
    Censored,
    GammaFamily,
    Beta,
    ZeroInflated,
    AmountHurdle,
    CountHurdle,
    AcceleratedTime,
    ProportionalHazards,
    IdentityLink,
    NonlinearAmounts,
    NonlinearCounts,
)
# What makes a family of each name from its fields. The two kinds of hurdle share a name.
_FAMILIES: dict[str, Callable[..., Family]] = {kind.name: kind for kind in _CLASSES}
_FAMILIES[CountHurdle.name] = hurdle_of
_NOISES = NOISES | {TiltedLaplace.name: TiltedLaplace}


@dataclass(frozen=True, repr=False)
class AbsentPrior(Prior, ScalePrior):
    """Stands for a user's own prior in a loaded fit. It prints the same, and has no density."""

    name: str
    numbers: tuple[tuple[str, float], ...]
    text: str

    def __post_init__(self) -> None:
        """The numbers were checked by the class that they came from."""

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.numbers)

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__

    def rho(self, beta: Any, xp: Any) -> NoReturn:
        raise InputError(
            f"This needs the density of the prior {self}, and a saved fit holds only its name and "
            f"numbers. Build the model again with your {self.name} class."
        )

    @classmethod
    def pymc_variable(cls, name: str, priors: list[Self], **shape: Any) -> NoReturn:
        priors[0].rho(None, None)

    @classmethod
    def pymc_class(cls) -> NoReturn:
        raise InputError(
            "A saved fit holds only the name and numbers of your own prior on a scale. Build the "
            "model again with its class."
        )


def prior_record(prior: Distribution) -> Record:
    name = type(prior).__name__
    numbers = {key: float(x) for key, x in prior.parameters.items() if isinstance(x, Real)}
    # By identity, because a user's class may share a name with one of ours, or extend it.
    if getattr(priors, name, None) is type(prior):
        inner = {"prior": prior_record(prior.prior)} if isinstance(prior, Truncated) else {}
        return {"name": name, "parameters": numbers} | inner
    name = prior.name if isinstance(prior, AbsentPrior) else name
    return {"custom": name, "parameters": numbers, "text": str(prior)}


def prior_from(record: Record) -> Any:
    if "custom" in record:
        return AbsentPrior(record["custom"], tuple(record["parameters"].items()), record["text"])
    kind = getattr(priors, record["name"], None)
    if not (isinstance(kind, type) and issubclass(kind, Distribution)):
        raise _unknown("prior", record["name"])
    inner = [prior_from(record["prior"])] if "prior" in record else []
    return kind(*inner, **record["parameters"])


def family_record(family: Family) -> Record:
    _require_ours(family, _CLASSES, "likelihood")
    names = [field.name for field in fields(family)]  # type: ignore[arg-type]
    return {"name": family.name} | {key: _field_record(getattr(family, key)) for key in names}


def family_from(record: Record) -> Family:
    if record["name"] not in _FAMILIES:
        raise _unknown("likelihood", record["name"])
    given = {key: _field_from(value) for key, value in record.items() if key != "name"}
    return _FAMILIES[record["name"]](**given)


def _field_record(value: Any) -> Any:
    if isinstance(value, Family):
        return {"family": family_record(value)}
    if isinstance(value, Noise):
        _require_ours(value, tuple(_NOISES.values()), "noise")
        return {"noise": {"name": value.name, "parameters": vars(value)}}
    if isinstance(value, Distribution):
        return prior_record(value)
    if isinstance(value, tuple):
        return list(map(_field_record, value))
    # Any other part is plain numbers, which its family makes whole again.
    return (
        {"fields": asdict(value)} if is_dataclass(value) and not isinstance(value, type) else value
    )


def _field_from(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_field_from, value))
    if not isinstance(value, dict):
        return value
    if "fields" in value:
        return value["fields"]
    if "family" in value:
        return family_from(value["family"])
    if "noise" not in value:
        return prior_from(value)
    if (name := value["noise"]["name"]) not in _NOISES:
        raise _unknown("noise", name)
    return _NOISES[name](**value["noise"]["parameters"])


def _require_ours(part: object, ours: tuple[type, ...], what: str) -> None:
    if type(part) not in ours:
        raise InputError(
            f"A fit with your own {what}, {type(part).__name__}, cannot be saved, since it could "
            "not predict without the class. Keep the draws with fit.idata.to_netcdf(path)."
        )


def _unknown(what: str, name: str) -> InputError:
    return InputError(f"This release has no {what} called {name!r}. Upgrade bayes-linear.")
