"""What the parameterisations share: free variables near N(0, 1), and every number in `pm.Data`.

Because no number is part of a graph, models with the same `structure` share compiled code.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import Approximation
from bayes_linear.inference.modes.wide import by_output
from bayes_linear.inference.samplers.warp import warp, warp_data
from bayes_linear.inputs.design.sparse import is_sparse
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.priors import Flat, IndependentPriors, Normal, Prior
from bayes_linear.model.priors.base import stack
from bayes_linear.model.problem import Problem, under_joint_prior
from bayes_linear.runtime.threads import lock_for_forks

# PyTensor keeps its settings in globals, so one thread at a time builds or compiles a graph.
GRAPHS = lock_for_forks()
_CSR = ("ends", "places", "values", "width")


@contextmanager
def building() -> Iterator[None]:
    """Hold PyTensor, in double precision whatever the user's configuration says."""
    with GRAPHS:
        import bayes_linear.pymc_model.startup  # noqa: F401, I001
        import pytensor

        with pytensor.config.change_flags(floatX="float64", numba__fastmath=False):
            yield


class Parameterisation(ABC):
    """A reparameterisation of a problem's posterior.

    The methods that take `v` see the data and the free variables as its attributes. They are
    tensors while the graph is built, and arrays with a leading axis of draws afterwards.
    """

    tune = 200
    target_accept = 0.8
    adaptation = "diag"

    def __init__(self, problem: Problem, at: Approximation) -> None:
        self.problem = problem
        self.data: dict[str, Any] = dict(at.scales)
        self.free: dict[str, tuple[int, ...]] = {}  # the shape of each free variable

        self._scales = problem.inferred_parameters
        for name, prior in self._scales.items():
            self.free[f"z_{name}"] = ()
            self.data[f"{name}_spread"] = at.spreads[name]
            self.data |= {f"{name}_prior_{key}": x for key, x in prior.parameters.items()}

        # Normal is always there, perhaps with no terms, so that flat priors share its code.
        groups: dict[type[Prior], list[int]] = {Normal: []}
        # The coefficients that are not under a joint prior.
        self.own = [j for j in range(problem.d) if j not in under_joint_prior(problem)]
        own = tuple(problem.priors.each[j].unbounded for j in self.own)
        groups |= IndependentPriors(own).by_class()
        groups.pop(Flat, None)
        self._classes: list[tuple[type[Prior], list[str]]] = []
        for k, (kind, positions) in enumerate(groups.items()):
            priors = [own[j] for j in positions]
            parameters = stack(priors) if priors else dict.fromkeys(("mu", "sigma"), ())
            self._classes.append((kind, list(parameters)))
            self.data[f"prior{k}"] = positions
            self.data |= {f"prior{k}_{name}": value for name, value in parameters.items()}

    @property
    def structure(self) -> Hashable | None:
        """Everything that the graph depends on, or None if a user's code has a part in it."""
        family = self.problem.family.structure
        classes = (*(kind for kind, _ in self._classes), *map(type, self._scales.values()))
        if not all(kind.__module__.startswith("bayes_linear.") for kind in (*family, *classes)):
            return None
        return type(self), family, classes, tuple(self.data)

    @property
    def size(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.free.values())

    @abstractmethod
    def log_density(self, v: Any, xp: Any) -> Any:
        """All of the log density but the priors on the family's parameters, up to a constant."""

    @abstractmethod
    def theta(self, v: Any, xp: Any) -> Any: ...

    def scale(self, name: str, v: Any, xp: Any) -> Any:
        """One of the family's parameters."""
        return getattr(v, name) * xp.exp(self.log_ratio(name, v))

    def scales(self, v: Any, xp: Any) -> dict[str, Any]:
        return {name: self.scale(name, v, xp) for name in self.problem.family.parameters}

    def confine(self, origin: Array, L: Array) -> None:
        """Keep θ = origin + L·z within the bounds, by `allowed`."""
        if bounds := self.problem.priors.bounds:
            self.data |= warp_data(bounds, origin, L)

    def allowed(self, z: Any, v: Any, xp: Any) -> tuple[Any, Any]:
        return warp(z, v, xp) if "warp_across" in self.data else (z, 0.0)

    def hold_rows(self, origin: Array, L: Array) -> None:
        """Make data of the rows, for coefficients θ = origin + L·z."""
        problem = self.problem
        raw = self.problem.require_rows("NUTS").load("NUTS on this model").distinct()
        raw = raw.dense() if problem.coefficients.baseline else raw
        if is_sparse(raw.X):
            rows, origin = raw, problem.centring.to_beta(origin)
            self.hold_matrix("step", L)
            self.hold_sparse("to_beta", problem.centring.matrix)
            self.hold_sparse("X", by_output(problem, raw.X))
        elif has_several_outputs(problem.family) and not problem.coefficients.baseline:
            rows = problem.centred(raw)
            # The outputs share the columns, so z goes to a matrix of coefficients first.
            B = np.zeros((len(problem.family.outputs), rows.X.shape[1], len(L)))
            for predictor in problem.coefficients.predictors:
                B[predictor.place, predictor.columns] = L[predictor.span]
            first = np.eye(len(B))[0]
            self.data |= {"Xt": rows.X.T, "B": B.reshape(-1, len(L)), "first": first}
        else:
            rows = problem.centred(raw)
            self.data["Ut"] = problem.eta(rows, L.T, offset=False).reshape(-1, len(L)).T
        self.data["eta"] = problem.eta(rows, origin)
        self.data |= {"y": rows.y, "w": rows.weights}
        self.data |= {
            f"known_{k}": x for k, x in {**rows.known, **problem.family.constants}.items()
        }
        if problem.family.pymc_without_eta:
            self.data["y_values"], self.data["y_places"] = np.unique(rows.y, return_inverse=True)
        self.held_rows = rows

    def hold_matrix(self, name: str, L: Any) -> None:
        """Make a datum of a square matrix, which is dense or diagonal, for `times`."""
        self.data |= {f"{name}_diagonal": L.diagonal()} if is_sparse(L) else {name: L}

    def hold_sparse(self, name: str, M: Any) -> None:
        """Make data of a CSR matrix, for `sparse_times`."""
        parts = M.indptr, M.indices, M.data, M.shape[1:]
        self.data |= {f"{name}_{key}": x for key, x in zip(_CSR, parts, strict=True)}

    def sparse_times(self, name: str, x: Any, v: Any, xp: Any) -> Any:
        return xp.sparse_matvec([getattr(v, f"{name}_{key}") for key in _CSR], x)

    def times(self, name: str, z: Any, v: Any, xp: Any) -> Any:
        if name not in self.data:
            return getattr(v, f"{name}_diagonal") * z
        return z @ getattr(v, name).T if xp is np else xp.matvec(getattr(v, name), z)

    def row_terms(self, z: Any, v: Any, xp: Any) -> Any:
        """The log likelihood of each row that is held."""
        family = self.problem.family
        if is_sparse(self.held_rows.X):
            beta = self.sparse_times("to_beta", self.times("step", z, v, xp), v, xp)
            moved = self.sparse_times("X", beta, v, xp)
        elif "B" in self.data:
            moved = xp.matvec(v.B, z).reshape((v.first.shape[0], -1)) @ v.Xt
        else:
            moved = xp.vecmat(z, v.Ut)
        eta = v.eta + (moved.reshape(v.eta.shape, ndim=2) if moved.ndim < v.eta.ndim else moved)
        known = {k: getattr(v, f"known_{k}") for k in (*self.held_rows.known, *family.constants)}
        each = family.pymc_logp(v.y, eta, xp, **(scales := self.scales(v, xp)), **known)
        if family.pymc_without_eta:
            each += family.pymc_without_eta(v.y_values, xp, **scales)[v.y_places.astype("int64")]
        return each

    def log_ratio(self, name: str, v: Any) -> Any:
        """The logarithm of a parameter over its value in the approximation."""
        inferred = name in self._scales
        return getattr(v, f"{name}_spread") * getattr(v, f"z_{name}") if inferred else 0.0

    def log_prior(self, theta: Any, v: Any) -> Any:
        """Of the coefficients that are our `own`, in their order."""
        total = 0.0
        for k, (kind, names) in enumerate(self._classes):
            prior = kind.unchecked(**{name: getattr(v, f"prior{k}_{name}") for name in names})
            total += prior.pymc_logp(theta[getattr(v, f"prior{k}").astype("int64")]).sum()
        return total

    def model(self) -> Any:
        import pymc as pm

        from bayes_linear.pymc_model import kernels as xp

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
                pm.Potential(f"{name}_prior", log_prior + self.log_ratio(name, v))
        return model

    def joint_scales(self, points: Array) -> dict[str, Array]:
        """The scales of a joint prior, each with a first axis of S."""
        return {}

    def variables(self, points: Array, **more: Any) -> SimpleNamespace:
        ends = np.cumsum([int(np.prod(shape)) for shape in self.free.values()])
        free = dict(zip(self.free, np.split(points, ends[:-1], axis=1), strict=True))
        return SimpleNamespace(**self.data, **free, **more)

    def unpack(self, points: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
        """θ, (S, d), and the inferred scales, each (S,), from rows of free variables (S, size)."""
        v = self.variables(points, rng=rng)
        return self.theta(v, np), {name: self.scale(name, v, np)[:, 0] for name in self._scales}
