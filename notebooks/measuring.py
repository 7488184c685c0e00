"""How the benchmark measures time, memory and files, for hybridlib and its peers alike."""

import multiprocessing
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from copy import copy, deepcopy
from functools import partial
from pathlib import Path
from statistics import median, median_high
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from typing import Any, NamedTuple

import numpy as np
import psutil
from numba.core.event import install_recorder
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch
from sklearn_crfsuite import CRF

from hybridlib import HybridTagger, crfsuite, load
from hybridlib.metrics import span_f1
from workloads import part

Workload = Callable[[Bunch], Bunch]
Task = Callable[[Any, Bunch], Any]  # `fit` or `tag`

_MOST_CALLS = 7
_SAMPLING_SECONDS = 0.005
_FEW = slice(10)  # The examples of a warm-up.
_FIT = """
from hybridlib import HybridTagger
HybridTagger().fit([[["a"], ["b"]]] * 2, [["A", "B"]] * 2).predict([[["a"], ["b"]]])
"""
_TAG = "import hybridlib; hybridlib.load('ours').predict([[['a'], ['b']]])"
_PEER_TAG = "import pycrfsuite; t = pycrfsuite.Tagger(); t.open('theirs'); t.tag([['a'], ['b']])"


class Timing(NamedTuple):
    seconds: float  # Of the median call.
    result: Any  # Of that same call.
    first: tuple[float, float]  # When the first call began and ended.
    compiled: bool


class Usage(NamedTuple):
    result: Any
    seconds: float
    mb: float  # The most that the first call added to the resident size.


def fit(model: Any, data: Bunch) -> Any:
    """Return a copy of the model, fitted to the training set."""
    return deepcopy(model).fit(data.X_train, data.y_train)


def tag(model: Any, data: Bunch) -> list[Any]:
    """Return the fitted model's labels for the test set."""
    return list(model.predict(data.X_test))


def timed(call: Callable[[], Any], patience: float = 0.0) -> Timing:
    """Repeat a call until `patience` seconds are spent. Start again if it had to load any code."""
    # Numba takes this lock to compile, and also to read compiled code from its cache.
    with install_recorder("numba:compiler_lock") as loads:
        timing = _repeat(call, patience)
    return _repeat(call, patience) if loads.buffer else timing


def in_turn(calls: list[Callable[[], Any]], rounds: int) -> list[Timing]:
    """Time each call once a round, so that a drift in the machine's speed falls on all alike."""
    columns = zip(*([timed(call) for call in calls] for _ in range(rounds)))
    return [runs[0]._replace(seconds=median(run.seconds for run in runs)) for runs in columns]


def _repeat(call: Callable[[], Any], patience: float) -> Timing:
    spans: list[tuple[float, float]] = []
    results = []
    # Some fits are cut short on purpose, and the tables say whether the others converged.
    quiet = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
    with quiet, install_recorder("numba:compile") as compilations:
        while not spans or (monotonic() < spans[0][0] + patience and len(spans) < _MOST_CALLS):
            start = monotonic()
            results.append(call())
            spans.append((start, monotonic()))
    seconds = [stop - start for start, stop in spans]
    middle = seconds.index(median_high(seconds))
    return Timing(seconds[middle], results[middle], spans[0], bool(compilations.buffer))


def measure(
    task: Task,
    model: Any,
    data: Bunch,
    workload: Workload = copy,
    *,
    few: Bunch | None = None,
    patience: float = 0.0,
    apart: bool = True,
) -> Usage:
    """Measure a task on `workload(data)`, in a new process if `apart`.

    A run on `few`, by default the first examples, loads the compiled code beforehand.
    """
    few = few or part(part(data, _FEW), _FEW, "_test")
    job = partial(_warm_up_and_time, partial(task, model), workload, few, data, patience)
    timing, moments, sizes = _watch(job, apart)
    if timing.compiled:
        timing, moments, sizes = _watch(job, apart)
    start, stop = np.searchsorted(moments, timing.first)
    during = sizes[max(start - 1, 0) : stop + 1]
    return Usage(timing.result, timing.seconds, during.max() - during[0])


def _warm_up_and_time(
    call: Callable[[Bunch], Any], workload: Workload, few: Bunch, data: Bunch, patience: float
) -> Timing:
    with (
        warnings.catch_warnings(action="ignore"),
        install_recorder("numba:compile") as compilations,
    ):
        call(workload(few))
    work = workload(data)
    psutil.heap_trim()  # Memory that is free but resident would hide some of the task's.
    sleep(2 * _SAMPLING_SECONDS)  # So that the trimmed size is sampled.
    timing = _repeat(partial(call, work), patience)
    # A warm-up that compiled leaves such memory too, in Python's own heap.
    return timing._replace(compiled=timing.compiled or bool(compilations.buffer))


def _watch(job: Callable[[], Timing], apart: bool) -> tuple[Timing, np.ndarray, np.ndarray]:
    """Run a job, and sample its resident size from outside, as CRFsuite holds the GIL."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])  # Saves each process seconds of importing.
    with ProcessPoolExecutor(1, context) if apart else ThreadPoolExecutor(1) as pool:
        worker = psutil.Process(pool.submit(os.getpid).result())
        running, samples = pool.submit(job), [(monotonic(), worker.memory_info().rss)]
        while not running.done():
            sleep(_SAMPLING_SECONDS)
            samples.append((monotonic(), worker.memory_info().rss))
    moments, sizes = np.transpose(samples)
    return running.result(), moments, sizes / 1e6


def progress(model: Any) -> dict[str, Any]:
    """Return how far a solver got. CRFsuite has no gap to show that it converged."""
    if isinstance(model, CRF):
        log = model.training_log_.iterations
        return {"passes": len(log), "objective": log[-1]["loss"]}
    converged = bool(model.duality_gap_ <= model.tol * model.objective_)
    return {"passes": model.n_iter_, "objective": model.objective_, "converged": converged}


def clock(run: Timing | Usage) -> np.ndarray:
    """Return how long a fit would have taken had it stopped after each pass, by its own log."""
    if isinstance(run.result, CRF):
        elapsed = np.cumsum([entry["time"] for entry in run.result.training_log_.iterations])
    else:
        elapsed = run.result.history_[:, 2]
    return np.asarray(run.seconds - (elapsed[-1] - elapsed))


def quality(model: Any, data: Bunch) -> dict[str, float]:
    """Return a fitted tagger's test F1, and the objective of CRFsuite's default at its weights.

    The loss that `l2sgd` logs is a running sum over changing weights, so it will not serve.
    """
    f1 = 100 * span_f1(data.y_test, tag(model, data))
    if not isinstance(model, CRF):
        return {"objective": model.objective_, "test_f1": f1}
    same = crfsuite.load(model.modelfile.name)
    penalty = same.lam / 2 * (np.sum(same.coef_**2) + np.sum(same.transitions_**2))
    loss = -same.log_probability(data.X_train, data.y_train).sum()
    return {"objective": penalty + loss, "test_f1": f1}


def stopped(model: Any, passes: int, data: Bunch, workload: Workload) -> dict[str, float]:
    """Return the `quality` of a fit that is stopped after so many passes."""
    model, work = deepcopy(model), workload(data)
    setattr(model, "max_iterations" if isinstance(model, CRF) else "max_iter", passes)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return quality(fit(model, work), work)


def stored(model: Any, sentence: Any) -> dict[str, float]:
    """Return the size of a tagger's file, and the time to load it and tag one sentence."""
    with TemporaryDirectory() as folder:
        if isinstance(model, CRF):
            path = Path(model.modelfile.name)
            reopen: Callable[[], Any] = partial(CRF, model_filename=str(path))
        else:
            path = Path(folder, "model")
            reopen = partial(load, path)
            model.save(path)
        seconds = timed(lambda: reopen().predict_single(sentence), patience=0.5).seconds
        return {"file_mb": path.stat().st_size / 1e6, "load_seconds": seconds}


def start_up() -> dict[str, float]:
    """Time whole programs that handle two tokens, with an empty compile cache and a full one."""
    with TemporaryDirectory() as folder:
        X, y = [[["a"], ["b"]]] * 2, [["A", "B"]] * 2
        HybridTagger().fit(X, y).save(Path(folder, "ours"))
        CRF(model_filename=str(Path(folder, "theirs"))).fit(X, y)

        def run(program: str, cache: str = "none") -> float:
            environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, cache))}
            command = [sys.executable, "-c", program]
            return timed(
                partial(subprocess.check_call, command, cwd=folder, env=environment)
            ).seconds

        return {
            "fit and tag, the first time": run(_FIT, "fit"),
            "fit and tag, later": run(_FIT, "fit"),
            "load and tag, the first time": run(_TAG, "tag"),
            "load and tag, later": run(_TAG, "tag"),
            "import only Numba and scikit-learn": run("import numba, sklearn.base"),
            "load and tag with python-crfsuite": run(_PEER_TAG),
        }
