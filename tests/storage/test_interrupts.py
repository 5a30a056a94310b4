import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5netcdf
import pytest

import bayes_linear as bl

SAVED = Path(__file__).parents[1] / "fixtures" / "v2" / "logistic.nc"


@pytest.fixture
def fit():
    return bl.load(SAVED)


@pytest.fixture
def ctrl_c_in_a_finaliser(fit, monkeypatch):
    """As HDF5's file opens. Python cannot raise an exception out of a finaliser."""
    opening = h5netcdf.File.__init__

    def interrupted(*args, **kwargs):
        opening(*args, **kwargs)
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)

    monkeypatch.setattr(h5netcdf.File, "__init__", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.usefixtures("ctrl_c_in_a_finaliser")
def test_ctrl_c_during_save_reaches_the_caller_and_leaves_the_old_file(fit, tmp_path):
    (old := tmp_path / "fit.nc").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fit.save(old)
    assert old.read_text() == "old"
    assert list(tmp_path.iterdir()) == [old]


@pytest.mark.usefixtures("ctrl_c_in_a_finaliser")
def test_ctrl_c_during_load_reaches_the_caller():
    with pytest.raises(KeyboardInterrupt):
        bl.load(SAVED)


def test_a_thread_saves_and_loads_though_it_cannot_set_handlers(fit, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fit.save, tmp_path / "fit.nc").result()
        assert pool.submit(bl.load, tmp_path / "fit.nc").result().idata.identical(fit.idata)
