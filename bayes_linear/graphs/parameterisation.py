"""What the tuned models share: free variables near N(0, 1), and every number in `pm.Data`.

Because no number is part of a graph, models with the same `structure` share compiled code.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block
from bayes_linear.priors import Flat, Normal, Prior, ScalePrior
from bayes_linear.priors.base import stack
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.approximation import Approximation

# PyTensor keeps its settings in globals, so one thread at a time builds or compiles a graph.
PYTENSOR = threading.RLock()

_TYPICAL_NU = 10.0


class Parameterisation(ABC):
    """A reparameterisation of a problem's posterior.

    The methods that take `v` see the data and the free variables as its attributes. They are
    tensors while the graph is built, and arrays with a leading axis of draws afterwards.

    With `for_mode` the density has no Jacobian, ν is held, and corners are rounded by the datum
    `rounding`, in nats.
    """

    tune = 200
    target_accept = 0.8
    adaptation = "diag"

    def __init__(self, problem: Problem, anchor: Approximation, *, for_mode: bool = False) -> None:
        self.problem, self.for_mode = problem, for_mode
        self.data: dict[str, Any] = {"sigma": anchor.sigma, "nu": problem.held_nu or 0.0}
        self.free: dict[str, tuple[int, ...]] = {}  # the shape of each free variable

        self._scales: dict[str, ScalePrior] = {}
        if isinstance(problem.sigma, ScalePrior):
            self._infer("sigma", problem.sigma, anchor.sigma, anchor.spread)
        if isinstance(problem.noise.shape, ScalePrior) and not for_mode:
            self._infer("nu", problem.noise.shape, _TYPICAL_NU, 0.5)

        # Normal is always there, perhaps with no terms, so that flat priors share its code.
        groups: dict[type[Prior], list[int]] = {Normal: []}
        groups |= problem.priors.by_class()
        groups.pop(Flat, None)
        self._classes: list[tuple[type[Prior], list[str]]] = []
        for k, (kind, positions) in enumerate(groups.items()):
            priors = [problem.priors.each[j] for j in positions]
            parameters = stack(priors) if priors else dict.fromkeys(("mu", "sigma"), ())
            self._classes.append((kind, list(parameters)))
            self.data[f"prior{k}"] = positions
            self.data |= {f"prior{k}_{name}": value for name, value in parameters.items()}

    @property
    def structure(self) -> Hashable:
        """Everything that the graph depends on."""
        scales = tuple((name, type(prior)) for name, prior in self._scales.items())
        classes = tuple(kind for kind, _ in self._classes)
        return type(self), type(self.problem.noise), scales, classes, self.for_mode

    @property
    def size(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.free.values())

    @abstractmethod
    def log_density(self, v: Any, xp: Any) -> Any:
        """All of the log density but the priors on σ and ν, up to a constant."""

    @abstractmethod
    def theta(self, v: Any, xp: Any) -> Any: ...

    def scale(self, name: str, v: Any, xp: Any) -> Any:
        """σ or ν."""
        return getattr(v, name) * xp.exp(self.log_ratio(name, v))

    def log_ratio(self, name: str, v: Any) -> Any:
        """The logarithm of σ or ν over its anchor."""
        inferred = name in self._scales
        return getattr(v, f"{name}_spread") * getattr(v, f"z_{name}") if inferred else 0.0

    def log_prior(self, theta: Any, v: Any) -> Any:
        """Of the terms that have independent priors."""
        total = 0.0
        for k, (kind, names) in enumerate(self._classes):
            prior = kind.unchecked(**{name: getattr(v, f"prior{k}_{name}") for name in names})
            total += prior.pymc_logp(theta[getattr(v, f"prior{k}").astype("int64")]).sum()
        return total

    def model(self) -> Any:
        import pymc as pm

        from bayes_linear.graphs import kernels as xp

        with pm.Model(model=None) as model:
            data = {name: pm.Data(name, np.asarray(x, float)) for name, x in self.data.items()}
            free = {
                name: pm.Flat(name, shape=[pm.Data(f"{name}_size", np.array(n)) for n in shape])
                for name, shape in self.free.items()
            }
            v = SimpleNamespace(**data, **free)
            pm.Potential("coefficients", self.log_density(v, xp))
            for name, prior in self._scales.items():
                parameters = {key: data[f"{name}_prior_{key}"] for key in prior.parameters}
                log_prior = pm.logp(prior.pymc_class().dist(**parameters), self.scale(name, v, xp))
                jacobian = 0.0 if self.for_mode else self.log_ratio(name, v)
                pm.Potential(f"{name}_prior", log_prior + jacobian)
        return model

    def unpack(self, points: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
        """θ, (S, d), and the inferred scales, each (S,), from rows of free variables (S, size)."""
        ends = np.cumsum([int(np.prod(shape)) for shape in self.free.values()])
        free = dict(zip(self.free, np.split(points, ends[:-1], axis=1), strict=True))
        v = SimpleNamespace(**self.data, **free, rng=rng)
        return self.theta(v, np), {name: self.scale(name, v, np)[:, 0] for name in self._scales}

    def _infer(self, name: str, prior: ScalePrior, anchor: float, spread: float) -> None:
        self._scales[name] = prior
        self.free[f"z_{name}"] = ()
        self.data |= {name: anchor, f"{name}_spread": spread}
        self.data |= {f"{name}_prior_{key}": value for key, value in prior.parameters.items()}


def distinct_rows(problem: Problem) -> Block:
    """The rows, with repeats merged into weights if the table is small enough to sort quickly."""
    block = problem.require_rows("NUTS").load("NUTS on this model")
    if block.X.size > 1_000_000:
        return block
    table = np.ascontiguousarray(np.column_stack([block.X, block.y, block.offset]))
    as_bytes = table.view(np.dtype((np.void, table.strides[0]))).ravel()
    _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
    kept = block[first]
    return Block(kept.X, kept.y, np.bincount(group, block.weights), kept.offset, kept.index)
