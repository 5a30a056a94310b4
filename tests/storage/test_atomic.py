import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from bayes_linear import InputError
from bayes_linear.storage.atomic import replacing


@pytest.fixture
def old(tmp_path):
    (tmp_path / "file").write_text("old")
    return tmp_path / "file"


def test_the_file_changes_only_at_the_end(old):
    with replacing(old) as temporary:
        temporary.write_text("new")
        assert old.read_text() == "old"
    assert old.read_text() == "new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)],
)
def test_a_failed_write_leaves_only_the_old_file(old, failure, seen):
    with pytest.raises(seen), replacing(old) as temporary:
        temporary.write_text("ne")
        raise failure
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_a_process_that_dies_leaves_the_old_file(old):
    code = f"""
import os
from bayes_linear.storage.atomic import replacing
with replacing({str(old)!r}) as temporary:
    temporary.write_text("ne")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert old.read_text() == "old"


def test_permissions_are_those_of_an_ordinary_write(old):
    fresh = old.with_name("f" * 250)
    with replacing(fresh):
        pass
    assert fresh.stat().st_mode == old.stat().st_mode
    old.chmod(0o600)
    with replacing(old):
        pass
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


def test_a_link_stays_a_link(old):
    link = old.with_name("link")
    link.symlink_to(old)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and old.read_text() == "new"


def test_unwritable_places(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, message in [
        (tmp_path, "is a folder"),
        (tmp_path / "absent" / "file", "no folder"),
        (tmp_path / "pipe", "not an ordinary file"),
        (tmp_path / ("f" * 300), "too long"),
        (None, "must be a path"),
    ]:
        with pytest.raises(InputError, match=message), replacing(path):
            pass


# A limit on the size of files fails a write as a full disk does. An error that is kept in a local
# variable makes a cycle, which only the garbage collector frees.
FULL_DISK = """
import gc, resource, sys
import bayes_linear as bl
from bayes_linear.cli import main

saved, rows, old = sys.argv[1:]
fit = bl.load(saved)
before = fit.summary()
sys.dont_write_bytecode = True  # or the limit would cut short what a later import caches
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))

def attempt(write):
    try:
        write(old)
    except bl.InputError as error:
        kept = error
        print(kept)

for write in (fit.save, fit.save, fit.report):
    attempt(write)
    gc.collect()
assert main(["predict", saved, rows, "--output", old]) == 2
assert fit.summary().equals(before)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sets a resource limit")
def test_a_full_disk_is_an_error_and_the_process_goes_on(old):
    folder = Path(__file__).parents[1] / "fixtures"
    files = folder / "v2" / "logistic.nc", folder / "v1" / "rows.csv", old
    done = subprocess.run([sys.executable, "-c", FULL_DISK, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == 3 * [f"Cannot write {old}: File too large."]
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]
