"""A quicker start: nutpie's sampler without the rest of its package."""

import importlib.util
import sys
from importlib.machinery import PathFinder
from typing import Any

from bayes_linear.runtime.threads import lock_for_forks

_lock = lock_for_forks()


def nutpie_core() -> Any:
    """The sampler itself, which is written in Rust. A later import of nutpie shares it."""
    with _lock:
        package = importlib.util.find_spec("nutpie")
        if (name := "nutpie._lib") not in sys.modules and "nutpie" not in sys.modules and package:
            spec: Any = PathFinder.find_spec(name, package.submodule_search_locations)
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        return importlib.import_module(name)
