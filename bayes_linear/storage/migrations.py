"""From the records of each earlier format to those of the next."""

from typing import Any

FORMAT_VERSION = 4

type Record = dict[str, Any]


def upgrade(version: int, model: Record, design: Record) -> None:
    if version < 2:
        _from_first(model, design)
    if version < 3:
        for part, group in enumerate(model["groups"]):
            group |= {"part": part, "output": 0}
    if version < 4:
        for group in model["groups"]:
            group["least_rho"] = 0.0
        # The levels of a smooth's by= each had a curve of their own, and no height.
        smooths = [
            key.removesuffix(" basis 1") for key in design["state"] if key.endswith(" basis 1")
        ]
        design["state"] |= {f"{key} levels": [0] for key in smooths}


def _from_first(model: Record, design: Record) -> None:
    noise, sigma = model.pop("noise"), model.pop("sigma")
    if noise["name"] == "bernoulli":
        model["family"] = {"name": "bernoulli", "link": "logit"}
    else:
        model["family"] = {"name": "linear", "errors": {"noise": noise}, "sigma": sigma}
    model |= {"observations": model["total_weight"], "totals": [], "defaults": [], "groups": []}
    model["wide"] = design["sparse"] = False

    design |= {"inputs": {}, "reserved": ["sigma", "nu"], "group_levels": [], "sides": {}}
    for role in ("weights", "offset"):
        column, array = design.pop(role), design.pop(f"{role}_array")
        if column is not None or array:
            design["inputs"][role] = column
