"""The compile cache, on a two-file package built around a copy of the real decorators."""

import os
import shutil
import subprocess
import sys

import pytest

from hybridlib._core import jit

CALLEE = "from .jit import step\n@step\ndef answer():\n    return {}\n"
CALLER = "from .callee import answer\nfrom .jit import jit\n@jit\ndef ask():\n    return answer()\n"
PROGRAM = "from toy.caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "toy"
    folder.mkdir()
    shutil.copy(jit.__file__, folder)
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


def run(package, **variables):
    """Return the answer and the number of cache hits, from a new process."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", PROGRAM], cwd=package.parent, env=environment | variables
    )
    return [int(word) for word in output.split()]


def test_editing_a_callee_leaves_no_stale_code(package):
    assert run(package) == [1, 0]
    assert run(package) == [1, 1]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert run(package) == [2, 0]


def test_it_works_where_nothing_can_be_written(package):
    # A file in each cache folder's place stops every user, even one who ignores permissions.
    blocked = package / "__pycache__"
    blocked.touch()
    assert run(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == [1, 0]
