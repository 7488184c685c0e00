"""A second thread, for work whose result does not depend on how it is shared out."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# joblib sets this variable in its workers, when they already fill the machine.
THREADS = 1 if os.environ.get("OMP_NUM_THREADS") == "1" else min(2, os.cpu_count() or 1)


def in_parallel(function: Callable[..., None], calls: Sequence[tuple[Any, ...]]) -> None:
    """Make calls that release the GIL, at once. No thread outlives them, so forking stays safe."""
    if len(calls) == 1:
        return function(*calls[0])
    with ThreadPoolExecutor(len(calls) - 1) as pool:
        others = [pool.submit(function, *arguments) for arguments in calls[1:]]
        function(*calls[0])
        for other in others:
            other.result()
