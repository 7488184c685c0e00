"""The public surface: light to import, declared and documented."""

import importlib
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import hybridlib

EXTRAS = {"cvxpy", "matplotlib", "pandas", "dask", "distributed", "IPython", "nbval", "papermill"}
SUBMODULES = [module.name for module in pkgutil.iter_modules(hybridlib.__path__)]
MODULES = ["hybridlib", *(f"hybridlib.{name}" for name in SUBMODULES if not name.startswith("_"))]

# scikit-learn may import pandas if it is installed, so what counts is who asks for a module.
IMPORT = """
import builtins

def spy(name, globals=None, *args, original=builtins.__import__, **kwargs):
    if (globals or {}).get("__name__", "").startswith("hybridlib"):
        print(name.partition(".")[0])
    return original(name, globals, *args, **kwargs)

builtins.__import__ = spy
import hybridlib, sys
print(*(name for name in sys.modules if name != "pandas"))
"""


def test_import_loads_no_extras():
    root = Path(hybridlib.__file__).parents[1]
    loaded = subprocess.check_output([sys.executable, "-c", IMPORT], cwd=root, text=True).split()
    assert "hybridlib" in loaded
    assert not EXTRAS.intersection(loaded)


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("hybridlib")


@pytest.mark.parametrize("name", MODULES)
def test_every_public_name_has_a_docstring(name):
    module = importlib.import_module(name)
    public = {name: module}
    for key in module.__all__:
        value = public[key] = getattr(module, key)
        for attribute, member in inspect.getmembers(value) if inspect.isclass(value) else ():
            if not attribute.startswith("_") and is_ours(getattr(member, "fget", member)):
                public[f"{key}.{attribute}"] = member
    assert [key for key, value in public.items() if not value.__doc__] == []


@pytest.mark.parametrize("name", MODULES)
def test_nothing_is_public_by_accident(name):
    module = importlib.import_module(name)
    defined = {
        key for key, value in vars(module).items() if getattr(value, "__module__", "") == name
    }
    assert {key for key in defined if not key.startswith("_")} <= set(module.__all__)
