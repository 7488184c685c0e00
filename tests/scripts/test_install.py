"""How make builds .venv, with stand-ins for pip and for the Pythons of other systems."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = """\
#!/bin/sh
case "$1 $2" in
    "-c import pip") ;;
    "-c "*) echo "{description} /usr" ;;
    "-m venv") rm -rf .venv; mkdir -p .venv/bin; cp "$0" .venv/bin/python ;;
    "-m pip") echo "$*" >> pip.log; [ ! -e offline ] ;;
esac
"""
SYSTEMS = {
    "python3": "3.15 linux-x86_64",
    "python3.10": "3.10 linux-x86_64",
    "python3.12": "3.12 linux-x86_64",
    "python3.14": "3.14 darwin-arm64",
    "python3.14t": "3.14t linux-x86_64",
    "intel-mac": "3.12 darwin-x86_64",
}

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    for folder in ("bin", "scripts"):
        (tmp_path / folder).mkdir()
    for name in ("Makefile", "environment.yml", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copy(ROOT / "scripts/install.sh", tmp_path / "scripts")
    for name, description in SYSTEMS.items():
        (tmp_path / "bin" / name).write_text(PYTHON.format(description=description))
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)


def make(python=None):
    """Set up .venv, with no variable of the make that may be running the tests."""
    command = ["make", ".venv/installed", *([f"PYTHON={python}"] if python else [])]
    path = f"{Path('bin').resolve()}:{os.environ['PATH']}"
    return subprocess.run(command, env={"PATH": path}, capture_output=True, text=True)


def existing_venv(python, *files, folder=".venv"):
    Path(folder, "bin").mkdir(parents=True)
    shutil.copy(f"bin/{python}", f"{folder}/bin/python")
    for name in ("mine", *files):
        Path(folder, name).touch()


def is_built_by(python):
    return Path(".venv/installed").exists() and (
        Path(".venv/bin/python").read_text() == Path("bin", python).read_text()
    )


@pytest.mark.parametrize("python", ["python3", "python3.10", "python3.14t", "intel-mac", "absent"])
def test_a_python_without_wheels_is_refused_before_anything_changes(python):
    existing_venv("python3.12", "installed")
    result = make(python)
    assert result.returncode and python in result.stderr.splitlines()[0]
    assert "PYTHON=python3.12" in result.stderr and "conda env create" in result.stderr
    assert Path(".venv/mine").exists() and not Path("pip.log").exists()


def test_the_remedy_works_and_is_needed_once():
    assert make().returncode and not Path(".venv").exists()
    assert make("python3.12").returncode == 0
    assert "--only-binary :all:" in Path("pip.log").read_text()
    Path("pip.log").unlink()
    assert make().returncode == 0
    assert is_built_by("python3.12") and not Path("pip.log").exists()


@pytest.mark.parametrize("python", [None, "python3.12"])
def test_a_sound_venv_is_kept_and_follows_the_pins(python):
    existing_venv("python3.12", "installed")
    assert make(python).returncode == 0 and not Path("pip.log").exists()
    os.utime(".venv/installed", (0, 0))
    assert make(python).returncode == 0 and Path("pip.log").exists()
    assert Path(".venv/mine").exists()


@pytest.mark.parametrize("before", ["python3", "python3.14"])
def test_another_pythons_venv_is_rebuilt(before):
    existing_venv(before, "installed")
    assert make("python3.12").returncode == 0
    assert is_built_by("python3.12")


def test_a_venv_whose_python_has_gone_is_rebuilt():
    existing_venv("python3.14", "installed")
    Path(".venv/bin/python").unlink()
    shutil.copy("bin/python3.12", "bin/python3")
    assert make().returncode == 0
    assert is_built_by("python3.12")


def test_a_failed_build_starts_afresh():
    Path("offline").touch()
    assert "pip failed" in make("python3.12").stderr
    Path("offline").rename(".venv/debris")
    assert make("python3.12").returncode == 0
    assert is_built_by("python3.12") and not Path(".venv/debris").exists()


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="the pins have no wheels for this Python")
def test_a_real_python_knows_its_own_venv_and_spares_a_linked_one():
    existing_venv("python3.14", "installed", folder="elsewhere")
    Path(".venv").symlink_to("elsewhere")
    Path("pip.py").touch()
    first = make(sys.executable)
    if "darwin-x86_64" in first.stderr:
        pytest.skip("the pins have no wheels for an Intel Mac")
    assert first.returncode == 0 and "Creating .venv" in first.stdout
    assert Path("elsewhere/mine").exists()
    second = make(sys.executable)
    assert (second.returncode, second.stdout) == (0, "")
