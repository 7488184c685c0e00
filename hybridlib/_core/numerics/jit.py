"""How the core is compiled and cached.

The solvers' jitted code allocates nothing: Python hands it every array. That lets Numba drop
reference counting, which otherwise costs more than a short sequence's arithmetic.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload

if numba.config.DISABLE_JIT:
    raise ImportError("hybridlib's loops exist only as compiled code. Unset NUMBA_DISABLE_JIT.")

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R = TypeVar("R", covariant=True)

# Conversions for jitted code, where each type of integer would compile a function anew. An unsigned
# index also spares Numba the test for a negative one.
signed = cast(Callable[[Any], int], np.intp)
unsigned = cast(Callable[[Any], int], np.uintp)
ZERO = signed(0)  # A literal 0 is a type of its own.


class _InlinedLibrary(JITCodeLibrary):
    """Code that is only ever inlined, so optimising and assembling it would be waste."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # This keeps a copy for the callers.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _InlinedCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
_INLINED["pipeline_class"] = _InlinedCompiler


def _version() -> str:
    """Hash the core, and every other file of the package that compiles anything."""
    core = Path(__file__).parents[1]
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for path in sorted(core.parent.rglob("*.py")):
        if b"numerics.jit" in (source := path.read_bytes()) or path.is_relative_to(core):
            digest.update(source)
    return digest.hexdigest()[:12]


_VERSION = _version()
# Kinds registered outside the package. That hash would miss their edits, so none is cached.
_OUTSIDERS: set[str] = set()


class _CodeFiles(IndexDataCacheFile):
    """A file for each signature, which says what it holds.

    Numba's own files are numbered in an index, so that a failed write, or two at once, can leave
    one signature pointing at another's code.
    """

    def save(self, key: Any, code: Any) -> None:
        if not any(name in repr(key) for name in _OUTSIDERS):
            self._save_data(self._name(key), (key, code))

    def load(self, key: Any) -> Any:
        saved_key, code = self._load_data(self._name(key))
        return code if saved_key == key else None

    def _name(self, key: Any) -> str:
        label = repr((key, self._source_stamp, numba.__version__))
        return self._data_name(int(hashlib.sha256(label.encode()).hexdigest()[:16], 16))


class _Cache(FunctionCache):
    """A missing or damaged file, or a full disk, costs a compilation and nothing more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CodeFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(Exception):  # Unpickling damaged bytes can raise anything.
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def jit(function: F, *, allocates: bool = False) -> F:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    # Numba misses edits to callees in other files. It names a cache file after the function,
    # so a name that carries a hash of all the callees can never find stale code.
    function.__qualname__ += "_" + _VERSION
    compiled = numba.njit(_nrt=allocates, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def inlined(function: F) -> F:
    """Compile a function that only jitted code may call, to be inlined there."""
    return cast(F, numba.njit(**_INLINED)(function))


def accessor(function: F) -> F:
    """As `inlined`, for one that returns part of an array, which Numba must paste in."""
    return cast(F, numba.njit(inline="always")(function))


class Generic(Protocol[P, R]):
    """An inlined function with several implementations."""

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R: ...

    def register(self, kind: type) -> Callable[[F], F]:
        """Add the implementation for a kind and its subclasses. It can be called directly too."""


def generic(declaration: Callable[P, R]) -> Generic[P, R]:
    """Declare a function whose first argument, a NamedTuple, chooses the implementation."""
    cases: dict[type, Callable[..., Any]] = {}

    def choose(*arguments: Any) -> Callable[..., Any]:
        return next(cases[kind] for kind in arguments[0].instance_class.__mro__ if kind in cases)

    def register(kind: type, case: F) -> F:
        cases[kind] = case
        if case.__module__.partition(".")[0] != __name__.partition(".")[0]:
            _OUTSIDERS.add(kind.__name__)
        return inlined(case)

    overload(declaration, jit_options=_INLINED, strict=False)(choose)
    vars(declaration)["register"] = lambda kind: partial(register, kind)
    return cast(Generic[P, R], declaration)
