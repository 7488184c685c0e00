import os
import sys

import joblib
import numba
import pytest

from hybridlib._estimators import resources
from hybridlib._estimators.resources import announcing_compilation, count_threads


def test_the_default_is_two_threads_unless_the_environment_asks_for_one(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert list(map(count_threads, [None, 1, 3, -1, -2, -99])) == [2, 1, 3, 8, 7, 1]
    jobs = (joblib.delayed(count_threads)(n_jobs) for n_jobs in (None, -1, 3))
    assert joblib.Parallel(2, backend="threading")(jobs) == [1, 1, 3]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert list(map(count_threads, [None, 3])) == [1, 3]


@pytest.mark.parametrize(("verbose", "terminal"), [(True, False), (False, True), (False, False)])
def test_compiling_is_announced_once_to_whoever_watches(verbose, terminal, monkeypatch, capsys):
    def compile_in(module):
        def function():
            return 1

        function.__module__ = module
        with announcing_compilation(verbose):
            numba.njit(function)()
        return capsys.readouterr().err.count("is compiling")

    monkeypatch.setattr(resources._Announcer, "has_spoken", False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    said = list(map(compile_in, [__name__, resources.__name__, resources.__name__]))
    assert said == [0, verbose or terminal, 0]
