"""How the benchmark measures time, memory and files, for hybridlib and its peers alike."""

import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from copy import copy, deepcopy
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from typing import Any, NamedTuple

import numpy as np
import psutil
from numba.core.event import install_recorder
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch
from sklearn_crfsuite import CRF

import hybridlib
from workloads import part

Workload = Callable[[Bunch], Bunch]

_MOST_CALLS = 7
_SAMPLING_SECONDS = 0.002
_FIT = """
from hybridlib import HybridTagger
HybridTagger().fit([[["a"], ["b"]]] * 2, [["A", "B"]] * 2).predict([[["a"], ["b"]]])
"""
_TAG = "import hybridlib; hybridlib.load('ours').predict([[['a'], ['b']]])"
_PEER_TAG = "import pycrfsuite; t = pycrfsuite.Tagger(); t.open('theirs'); t.tag([['a'], ['b']])"


class Timing(NamedTuple):
    seconds: float  # The median over the calls.
    result: Any
    first: tuple[float, float]  # When the first call began and ended.
    compiled: bool


def timed(call: Callable[[], Any], patience: float = 0.0) -> Timing:
    """Repeat a call until `patience` seconds are spent. Start again if it had to compile."""
    timing = _repeat(call, patience)
    return _repeat(call, patience) if timing.compiled else timing


def _repeat(call: Callable[[], Any], patience: float) -> Timing:
    spans: list[tuple[float, float]] = []
    # Some fits are cut short on purpose, and the tables say whether the others converged.
    quiet = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
    with quiet, install_recorder("numba:compile") as compilations:
        while not spans or (monotonic() < spans[0][0] + patience and len(spans) < _MOST_CALLS):
            start, result = monotonic(), call()
            spans.append((start, monotonic()))
    seconds = median(stop - start for start, stop in spans)
    return Timing(seconds, result, spans[0], bool(compilations.buffer))


def measure(
    model: Any, data: Bunch, workload: Workload = copy, patience: float = 0.0, apart: bool = True
) -> dict[str, Any]:
    """Fit a copy of a model on `workload(data)` and tag the test set, in a new process if `apart`.

    Return the fitted `model`, what it `predicted`, its `progress`, and the seconds and added
    megabytes of each step.
    """
    _warm_up(model, data, workload)  # Fills the compile cache for the new process.
    job = partial(_fit_and_tag, model, data, workload, patience)
    for _ in range(2):
        (tokens, fit, tag), moments, sizes = _watch(job, apart)
        if not (fit.compiled or tag.compiled):
            break

    def added(timing: Timing) -> float:
        start, stop = np.searchsorted(moments, timing.first)
        during = sizes[max(start - 1, 0) : stop + 1]
        return during.max() - during[0]

    return {
        "model": fit.result,
        "predicted": list(tag.result),
        "tokens": tokens,
        **progress(fit.result),
        "seconds": fit.seconds,
        "mb": added(fit),
        "tag_seconds": tag.seconds,
        "tag_mb": added(tag),
    }


def _watch(job: Callable[[], Any], apart: bool) -> tuple[Any, np.ndarray, np.ndarray]:
    """Run a job, and sample its resident size from outside, as CRFsuite holds the GIL."""
    with ProcessPoolExecutor(1, get_context("spawn")) if apart else ThreadPoolExecutor(1) as pool:
        worker = psutil.Process(pool.submit(os.getpid).result())
        running, samples = pool.submit(job), [(monotonic(), worker.memory_info().rss)]
        while not running.done():
            sleep(_SAMPLING_SECONDS)
            samples.append((monotonic(), worker.memory_info().rss))
    moments, sizes = np.transpose(samples)
    return running.result(), moments, sizes / 1e6


def _fit_and_tag(
    model: Any, data: Bunch, workload: Workload, patience: float
) -> tuple[int, Timing, Timing]:
    _warm_up(model, data, workload)
    work = workload(data)
    fit = _repeat(lambda: deepcopy(model).fit(work.X_train, work.y_train), patience)
    tag = _repeat(lambda: fit.result.predict(work.X_test), patience / 4)
    return sum(map(len, work.y_train)), fit, tag


def _warm_up(model: Any, data: Bunch, workload: Workload) -> None:
    few = workload(part(part(data, slice(10)), slice(10), "_test"))
    with warnings.catch_warnings(action="ignore"):
        deepcopy(model).fit(few.X_train, few.y_train).predict(few.X_test)


def progress(model: Any) -> dict[str, Any]:
    """Return how far a solver got. CRFsuite has no gap, and an objective only with a penalty."""
    if isinstance(model, CRF):
        log = model.training_log_.iterations
        return {"passes": len(log), "objective": log[-1]["loss"] if model.c2 else np.nan}
    return {
        "passes": model.n_iter_,
        "objective": model.objective_,
        "converged": bool(model.duality_gap_ <= model.tol * model.objective_),
        "pass_seconds": model.history_[-1, 2] / model.n_iter_,
    }


def seconds_to(target: float, model: Any, X: Any, y: Any) -> tuple[float, bool]:
    """Fit, and return when the objective fell to a target, or else the whole time, and which."""
    seconds = timed(lambda: model.fit(X, y)).seconds
    primal, _, clock = model.history_.T
    reached = clock[primal <= target]
    return (seconds - (clock[-1] - reached[0]), True) if reached.size else (seconds, False)


def stored(model: Any, sentence: Any) -> dict[str, Any]:
    """Return a tagger's non-zero state weights, its file's size, and the time to load it."""
    with TemporaryDirectory() as folder:
        if isinstance(model, CRF):
            path, weights = Path(model.modelfile.name), len(model.state_features_)
            load: Callable[[], Any] = partial(CRF, model_filename=str(path))
        else:
            path, weights = Path(folder, "model"), int(np.count_nonzero(model.coef_))
            load = partial(hybridlib.load, path)
            model.save(path)
        seconds = timed(lambda: load().predict_single(sentence), patience=1).seconds
        return {"weights": weights, "file_mb": path.stat().st_size / 1e6, "load_seconds": seconds}


def start_up(patience: float) -> dict[str, float]:
    """Time whole programs that handle two tokens, with an empty compile cache and a full one."""
    with TemporaryDirectory() as folder:
        X, y = [[["a"], ["b"]]] * 2, [["A", "B"]] * 2
        hybridlib.HybridTagger().fit(X, y).save(Path(folder, "ours"))
        CRF(model_filename=str(Path(folder, "theirs"))).fit(X, y)

        def run(program: str, cache: str = "none", patience: float = patience) -> float:
            environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, cache))}
            command = [sys.executable, "-c", program]
            call = partial(subprocess.check_call, command, cwd=folder, env=environment)
            return timed(call, patience).seconds

        return {
            "fit and tag, the first time": run(_FIT, "fit", patience=0),
            "fit and tag, later": run(_FIT, "fit"),
            "load and tag, the first time": run(_TAG, "tag", patience=0),
            "load and tag, later": run(_TAG, "tag"),
            "import only Numba and scikit-learn": run("import numba, sklearn.base"),
            "load and tag with python-crfsuite": run(_PEER_TAG),
        }
