"""A fitted estimator as a header and arrays. docs/format.md describes them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from hybridlib._input.labels import plain_value
from hybridlib._storage.archive import write_archive
from hybridlib._storage.saved_fields import fitted_attributes


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator whose parameters have been checked."""
    kernel = estimator._kernel
    if callable(estimator.kernel) or (kernel is not None and callable(kernel.function)):
        raise ValueError(
            "A model with a callable kernel cannot be saved, because a model file holds no code. "
            "Use a built-in kernel, or pickle the estimator."
        )
    if type(estimator).__module__.partition(".")[0] != "hybridlib":
        raise ValueError(
            f"{type(estimator).__name__} is a subclass, which load() could not rebuild. Pickle it."
        )
    encoder = getattr(estimator, "_encoder", None)
    named = encoder or hasattr(estimator, "feature_names_in_")
    header = {
        "estimator": type(estimator).__name__,
        "parameters": _parameters(estimator.get_params(deep=False)),
        "classes": [_scalar(label) for label in estimator.classes_],
        "classes_dtype": np.asarray(estimator.classes_).dtype.str,
        "n_features": int(estimator.n_features_in_),
        "feature_names": estimator._feature_names() if named else None,
        "vector_lengths": encoder.vectors if encoder else {},
        "kernel": kernel and [kernel.function, kernel.gamma, kernel.degree, kernel.coef0],
        "objective": estimator.objective_,
        "duality_gap": estimator.duality_gap_,
    }
    arrays = {name: np.asarray(array) for name, array in _arrays(estimator).items()}
    try:
        fitted_attributes(header, arrays)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"Cannot save a model that load() would refuse: {error}") from None
    write_archive(path, header, arrays)


def _parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for name, value in parameters.items():
        if value is None or isinstance(value, np.random.RandomState):
            plain[name] = None
        elif name in ("class_weight", "constraints") and not isinstance(value, str):
            pairs = value.items() if isinstance(value, Mapping) else value
            plain[name] = [[_scalar(first), _scalar(second)] for first, second in pairs]
        else:
            plain[name] = _scalar(value)
    return plain


def _scalar(value: Any) -> Any:
    plain = plain_value(value)
    if type(plain) not in (str, int, float, bool) or isinstance(value, np.datetime64):
        raise ValueError(
            f"Cannot save {value!r}: a model file holds only plain strings, numbers and booleans. "
            "Convert it, or pickle the estimator."
        )
    return plain


def _arrays(estimator: Any) -> dict[str, np.ndarray]:
    arrays = {"intercept": estimator.intercept_, "history": estimator.history_}
    if hasattr(estimator, "transitions_"):
        arrays["transitions"] = estimator.transitions_
    if estimator._kernel is None:
        return arrays | {"weights": estimator.coef_.T}
    arrays |= {"weights": estimator.dual_coef_.T, "support": estimator.support_}
    vectors = getattr(estimator, "support_vectors_", None)
    if isinstance(vectors, sparse.csr_array):
        arrays |= {f"vectors_{p}": getattr(vectors, p) for p in ("data", "indices", "indptr")}
    elif vectors is not None:
        arrays["vectors"] = vectors
    return arrays
