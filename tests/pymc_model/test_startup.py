"""PyTensor starts without a folder of its own, and the check compiles nothing."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="moves HOME")

PRELUDE = """
import os, sys, numpy as np, bayes_linear as bl
rng = np.random.default_rng(0)
g, x = np.arange(200) % 10, rng.normal(size=200)
y = rng.poisson(np.exp(1 + 0.3 * x + rng.normal(0, 0.5, 10)[g])) * (rng.random(200) < 0.7)
rows = {"y": y, "x": x, "g": g}
"""


@pytest.fixture
def without_a_home(tmp_path):
    """Runs a script whose home is inside a file, where not even root can write."""
    (tmp_path / "file").touch()
    (spare := tmp_path / "spare").mkdir()
    kept = {k: x for k, x in os.environ.items() if not k.startswith(("PYTENSOR", "XDG_"))}
    environment = kept | {"HOME": str(tmp_path / "file" / "home"), "TMPDIR": str(spare)}

    def run(script):
        command = [sys.executable, "-c", PRELUDE + script]
        printed = subprocess.check_output(command, env=environment, text=True)
        assert not list(spare.glob("*/"))
        return printed

    return run


def test_the_check_of_a_mixture_needs_no_home_and_compiles_nothing(without_a_home):
    script = """
def report_compilers(event, arguments):
    if event == "subprocess.Popen" and "-o" in arguments[1]:
        print(arguments[1])

sys.addaudithook(report_compilers)
fit = bl.poisson("y ~ x + (1 | g)", rows, zero_inflation="~ 1").sample(seed=1)
print(fit.check().ok, repr(os.getenv("PYTENSOR_FLAGS", "")))
"""
    assert without_a_home(script) == "True ''\n"


@pytest.mark.slow
@pytest.mark.parametrize("call", ["sample(seed=1, sampler='nuts')", "find_map()", "to_pymc()"])
def test_the_other_ways_to_pymc_need_no_home(call, without_a_home):
    assert without_a_home(f"bl.linear('y ~ x', rows).{call}; print('done')") == "done\n"


@pytest.mark.slow
def test_with_nowhere_to_write_the_error_names_the_setting(without_a_home):
    script = """
import tempfile
tempfile.tempdir = os.environ["HOME"]
try:
    bl.linear("y ~ x", rows).find_map()
except bl.InputError as error:
    print(error)
"""
    assert "PYTENSOR_FLAGS=base_compiledir=" in without_a_home(script)


@pytest.mark.slow
def test_a_seed_gives_the_same_draws_from_new_code_and_from_the_cache(tmp_path):
    script = """
from tests.inference.samplers.test_hmc import MODELS
print(MODELS["slopes"]().sample(50, chains=1, seed=1, sampler="nuts").summary()["mean"].tolist())
"""
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    command = [sys.executable, "-W", "ignore", "-c", script]
    first, second = (subprocess.check_output(command, env=environment) for _ in range(2))
    assert first == second
