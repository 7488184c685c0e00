"""The compile cache, on a small package built around a copy of the real decorators."""

import os
import shutil
import subprocess
import sys

import pytest

from hybridlib._core.numerics import jit

IMPORTS = "from toy._core.numerics.jit import jit, inlined\n"
CALLEE = IMPORTS + "@inlined\ndef answer():\n    return {}\n"
CALLER = IMPORTS + "from toy.{}.callee import answer\n@jit\ndef ask():\n    return answer()\n"
PROGRAM = "from toy.caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}


def build(root, folder="_core/solvers/deep"):
    package = root / "toy"
    for path in ("_core/numerics", folder):
        (package / path).mkdir(parents=True, exist_ok=True)
    shutil.copy(jit.__file__, package / "_core/numerics")
    (package / folder / "callee.py").write_text(CALLEE.format(1))
    (package / "caller.py").write_text(CALLER.format(folder.replace("/", ".")))
    return package


def run(package, before="", **variables):
    """Return the answer and the number of cache hits, from a new process."""
    command = [sys.executable, "-B", "-c", before + PROGRAM]
    output = subprocess.check_output(command, cwd=package.parent, env=ENVIRONMENT | variables)
    return [int(word) for word in output.split()]


@pytest.mark.parametrize("folder", ["_core/solvers/deep", "_input"])
def test_editing_a_callee_in_any_folder_leaves_no_stale_code(folder, tmp_path):
    package = build(tmp_path, folder)
    assert run(package) == [1, 0]
    assert run(package) == [1, 1]
    (package / folder / "callee.py").write_text(CALLEE.format(2))
    assert run(package) == [2, 0]


@pytest.mark.parametrize("length", [0, 99])
def test_a_damaged_cache_is_replaced(length, tmp_path):
    run(package := build(tmp_path))
    (file,) = package.rglob("*.nb?")
    file.write_bytes(file.read_bytes()[:length])
    assert run(package) == [1, 0]
    assert run(package) == [1, 1]


def start_corner(package, order):
    """Start a process that prints entry [0, 1] of [[0, 1], [2, 3]], laid out in this order."""
    program = (
        "import numpy as np; from toy.corner import corner; "
        f"print(corner(np.array([[0, 1], [2, 3]], order='{order}')))"
    )
    command = [sys.executable, "-B", "-c", program]
    return subprocess.Popen(command, cwd=package.parent, env=ENVIRONMENT, stdout=subprocess.PIPE)


def corners_at_once(package):
    processes = [start_corner(package, order) for order in "CF"]
    return [int(process.communicate()[0]) for process in processes]


def test_no_signature_gets_the_code_of_another(tmp_path):
    package = build(tmp_path)
    (package / "corner.py").write_text(IMPORTS + "@jit\ndef corner(x):\n    return x[0, 1]\n")
    assert corners_at_once(package) == [1, 1]
    first, second = package.rglob("*.nb?")
    code = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(code)
    assert corners_at_once(package) == [1, 1]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_it_works_on_a_full_disk(tmp_path):
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (100, 100)); "
    assert run(package := build(tmp_path), limit) == [1, 0]
    assert run(package) == [1, 0]


def test_it_works_where_nothing_can_be_written(tmp_path):
    # A file in each cache folder's place stops every user, even one who ignores permissions.
    blocked = build(tmp_path) / "__pycache__"
    blocked.touch()
    assert run(blocked.parent, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == [1, 0]


def test_disabling_the_compiler_gets_a_clear_message():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-c", "from hybridlib import HybridTagger"]
    error = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert error.endswith("Unset NUMBA_DISABLE_JIT.\n")
