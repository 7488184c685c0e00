"""What a fit asks of the machine: threads and, the first time, a wait for the compiler."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from numba.core import event


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` stands for, here and now."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    if get_active_backend()[0].nesting_level:  # The other jobs are using the other cores.
        return 1
    if n_jobs is not None:
        return max(joblib.cpu_count() + 1 + int(n_jobs), 1)
    return 1 if os.environ.get("OMP_NUM_THREADS") == "1" else min(2, os.cpu_count() or 1)


class _Announcer(event.Listener):
    """Numba calls this when it compiles a function, and not when it finds one in its cache."""

    has_spoken = False

    def on_start(self, compilation: Any) -> None:
        is_ours = compilation.data["dispatcher"].py_func.__module__.startswith("hybridlib.")
        if is_ours and not _Announcer.has_spoken:
            _Announcer.has_spoken = True
            print(
                "hybridlib is compiling its loops for this kind of fit. Later runs reuse them.",
                file=sys.stderr,
            )

    def on_end(self, compilation: Any) -> None:
        pass


def announcing_compilation(verbose: Any) -> AbstractContextManager[Any]:
    """Within this context, explain the first compilation to a user who is watching."""
    is_watched = verbose or getattr(sys.stderr, "isatty", bool)()
    return event.install_listener("numba:compile", _Announcer()) if is_watched else nullcontext()
