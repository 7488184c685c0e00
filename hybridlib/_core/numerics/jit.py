"""How the core is compiled and cached.

Jitted code allocates nothing: Python hands it every array. That lets Numba drop reference
counting, which otherwise costs more than a short sequence's arithmetic.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# Numba would compile a function a second time for a literal 0.
ZERO = cast(int, np.intp(0))

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
_VERSION = hashlib.sha256(_SOURCES + repr(numba.config.BOUNDSCHECK).encode()).hexdigest()[:12]


def jit(function: F, *, allocates: bool = False) -> F:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    # Numba misses edits to callees in other files. It names a cache file after the function,
    # so a name that carries a hash of the whole core can never find stale code.
    function.__qualname__ += "_" + _VERSION
    compiled = numba.njit(_nrt=allocates, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled.enable_caching()
    return cast(F, compiled)


def step(function: F) -> F:
    """Compile a function that only jitted code may call, to be inlined there."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(F, numba.njit(**options)(function))
