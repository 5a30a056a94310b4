"""The density of the effects and coefficients with the scales held, for `pm.find_MAP`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayes_linear.arrays import Array
from bayes_linear.graphs.parameterisation import Parameterisation
from bayes_linear.solvers.groups.conditional import Conditional, Top
from bayes_linear.solvers.groups.system import columns_of


class _Linear(Op):
    """A linear map that is too large to write out, with its transpose."""

    def __init__(self, apply: Callable[[Array], Array], back: Callable[[Array], Array]) -> None:
        self._apply, self._back = apply, back

    def make_node(self, x: Any) -> Any:
        return Apply(self, [x], [pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self._apply(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        return [_Linear(self._back, self._apply)(cotangents[0])]


class Held(Parameterisation):
    """z is the distance from `top` in posterior sds. The likelihood is row by row."""

    def __init__(self, given: Conditional, top: Top) -> None:
        system, self._columns = given.system, columns_of(given.problem)
        super().__init__(system.fixed, replace(system.near, scales=given.scales), for_mode=True)
        self.free, self._scales = {"z": (system.size,)}, {}
        self._given, self._top, self._factor = given, top, given.factor(top.v)
        rows = self._columns.rows
        self.data |= {"y": rows.y, "w": rows.weights, **rows.known}

    def x(self, z: Array) -> Array:
        return self._given.x(self._top.v + self._factor.backward(z))

    def theta(self, v: Any, xp: Any) -> Any:
        system = self._given.system
        return system.theta(self._top.x) + system.near.L @ self._moved(v)[system.m :]

    def log_density(self, v: Any, xp: Any) -> Any:
        """Less its value at `top`, so that an optimiser can see tiny changes in it."""
        given, columns, m, top = self._given, self._columns, self._given.system.m, self._top
        to_eta = _Linear(
            lambda v: (columns @ given.x(v)).ravel(),
            lambda s: given.pullback(columns.pullback(s.reshape(columns.origin.shape))),
        )
        moved, eta = self._moved(v), pt.as_tensor(columns.origin + columns @ top.x)
        known = {role: getattr(v, role) for role in columns.rows.known}
        now, then = (
            self.problem.family.pymc_logp(v.y, at, xp, **self.scales(v, xp), **known)
            for at in (eta + to_eta(moved).reshape(columns.origin.shape), eta)
        )
        effects = -(moved[:m] * (moved[:m] / 2 + top.v[:m])).sum()
        return (v.w * (now - then)).sum() + effects + self.log_prior(self.theta(v, xp), v)

    def _moved(self, v: Any) -> Any:
        return _Linear(self._factor.backward, self._factor.forward)(v.z)
