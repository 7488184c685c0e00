"""The values that each parameter may take."""

import sys
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from .costs import check_cost

Rule = tuple[Callable[[Any], bool], str]
# The tagging scheme that each of the tagger's named constraints enforces.
CONSTRAINTS = {"bio": "IOB2", "iobes": "IOBES", "bilou": "BILOU", "bmes": "BMES"}


def is_number(value: Any) -> bool:
    """Tell whether a value is a finite real number, and not a truth value."""
    if isinstance(value, np.generic):
        value = value.item()
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and bool(abs(value) <= sys.float_info.max)


def is_integer(value: Any) -> bool:
    """Tell whether a value is an integer, and not a truth value."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_in(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


def _is_positive(value: Any) -> bool:
    return is_number(value) and value > 0


def _is_nonnegative(value: Any) -> bool:
    return is_number(value) and value >= 0


def _is_seed(value: Any) -> bool:
    if is_integer(value):
        return bool(0 <= value < 2**32)
    return value is None or isinstance(value, np.random.RandomState)


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_nonnegative, value.values()))
    return value is None or is_in(value, "balanced")


def _is_constraints(value: Any) -> bool:
    if (
        isinstance(value, Collection)
        and np.iterable(value)
        and not isinstance(value, str | Mapping)
    ):
        return all(
            isinstance(pair, tuple | list | np.ndarray)
            and len(pair) == 2
            and all(map(np.isscalar, pair))
            for pair in value
        )
    return value is None or is_in(value, *CONSTRAINTS)


_FLAG: Rule = (lambda v: isinstance(v, bool | np.bool_), "True or False")
_POSITIVE: Rule = (_is_positive, "a finite number above 0")
NONNEGATIVE: Rule = (_is_nonnegative, "a finite number, 0 or more")
COUNT: Rule = (lambda v: is_integer(v) and v >= 1, "an integer, 1 or more")
_RULES: dict[str, Rule] = {
    "alpha": (lambda v: is_number(v) and 0 <= v <= 1, "a number from 0 to 1"),
    "lam": _POSITIVE,
    "l1": NONNEGATIVE,
    "kernel": (
        lambda v: callable(v) or is_in(v, "linear", "rbf", "poly", "precomputed"),
        "'linear', 'rbf', 'poly', a callable or, for the classifier, 'precomputed'",
    ),
    "gamma": (
        lambda v: _is_positive(v) or is_in(v, "scale", "auto"),
        "'scale', 'auto' or a finite number above 0",
    ),
    "degree": (lambda v: is_integer(v) and 0 <= v < 2**31, "an integer, 0 or more"),
    "coef0": (is_number, "a finite number"),
    "cache_size": _POSITIVE,
    "fit_intercept": _FLAG,
    "class_weight": (_is_class_weight, "None, 'balanced' or a dict of finite weights, 0 or more"),
    "pairs": (lambda v: is_in(v, "all", "seen"), "'all' or 'seen'"),
    "min_freq": NONNEGATIVE,
    "max_width": (lambda v: v is None or COUNT[0](v), f"None or {COUNT[1]}"),
    "constraints": (
        _is_constraints,
        f"None, one of {tuple(CONSTRAINTS)} or a collection of (from, to) pairs of labels",
    ),
    "tol": NONNEGATIVE,
    "max_iter": COUNT,
    "warm_start": _FLAG,
    "random_state": (_is_seed, "None, an integer from 0 to 2**32 - 1 or a RandomState"),
    "n_jobs": (lambda v: v is None or (is_integer(v) and v != 0), "None or an integer, not 0"),
    "verbose": (lambda v: isinstance(v, Integral | np.bool_), "True or False"),
}


def check_values(rule: Rule, **values: Any) -> None:
    """Raise ValueError for the first of these named values that breaks the rule."""
    is_valid, expected = rule
    for name, value in values.items():
        if not is_valid(value):
            raise ValueError(f"{name} must be {expected}; got {name}={value!r}.")


def check_parameters(**parameters: Any) -> None:
    """Raise ValueError for the first invalid parameter. A subclass's own are left to it."""
    for name, rule in _RULES.items():
        if name in parameters:
            check_values(rule, **{name: parameters[name]})
    if "cost" in parameters:
        check_cost(parameters["cost"])


def as_alpha(alpha: Any) -> float:
    """Return a function's checked alpha."""
    check_parameters(alpha=alpha)
    return float(alpha)
