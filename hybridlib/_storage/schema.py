"""A fitted estimator as a header and arrays, and back. docs/format.md describes them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .._input.arrays import LARGEST_SCORE, Matrix, check_storage
from .._input.features import Encoder
from .._input.labels import check_labels, plain_value
from .._input.parameters import check_parameters, is_integer, is_number

_LABEL_DTYPE = re.compile(r"[<>|]([biuf]\d{1,2}|U\d{1,6}|O)")
_CSR = ("data", "indices", "indptr")

Arrays = dict[str, np.ndarray]


def describe(
    estimator: str, parameters: dict[str, Any], fitted: Mapping[str, Any]
) -> tuple[dict[str, Any], Arrays]:
    """Return the fields of an estimator with these checked parameters and these attributes."""
    kernel, encoder = fitted["_kernel"], fitted.get("_encoder")
    if callable(parameters["kernel"]) or (kernel and callable(kernel[0])):
        raise ValueError(
            "A model with a callable kernel cannot be saved, because a model file holds no code. "
            "Use a built-in kernel, or pickle the estimator."
        )
    names = encoder.names() if encoder else fitted.get("feature_names_in_")
    header = {
        "estimator": estimator,
        "parameters": {name: _plain(name, value) for name, value in parameters.items()},
        "classes": [_scalar(label) for label in fitted["classes_"]],
        "classes_dtype": np.asarray(fitted["classes_"]).dtype.str,
        "n_features": int(fitted["n_features_in_"]),
        "feature_names": None if names is None else list(names),
        "vector_lengths": encoder.vectors if encoder else {},
        "kernel": kernel,
        "objective": fitted["objective_"],
        "duality_gap": fitted["duality_gap_"],
    }
    arrays = {"weights": np.asarray(fitted["dual_coef_" if kernel else "coef_"]).T}
    for name in ("intercept", "history", "transitions", "support", "support_vectors"):
        field, value = name.removeprefix("support_"), fitted.get(f"{name}_")
        if sparse.issparse(value):
            arrays |= {f"{field}_{part}": getattr(value, part) for part in _CSR}
        elif value is not None:
            arrays[field] = np.asarray(value)
    try:
        fitted_attributes(header, arrays)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"Cannot save a model that load() would refuse: {error}") from None
    return header, arrays


def _plain(name: str, value: Any) -> Any:
    if value is None or isinstance(value, np.random.RandomState):
        return None
    if name in ("class_weight", "constraints") and not isinstance(value, str):
        pairs = value.items() if isinstance(value, Mapping) else value
        return [[_scalar(first), _scalar(second)] for first, second in pairs]
    return _scalar(value)


def _scalar(value: Any) -> Any:
    plain = plain_value(value)
    if type(plain) not in (str, int, float, bool) or isinstance(value, np.datetime64):
        raise ValueError(
            f"Cannot save {value!r}: a model file holds only plain strings, numbers and booleans. "
            "Convert it, or pickle the estimator."
        )
    return plain


def constructor_arguments(header: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters as they were before `describe`."""
    parameters = dict(header["parameters"])
    if isinstance(parameters.get("class_weight"), list):
        parameters["class_weight"] = dict(parameters["class_weight"])
    if isinstance(parameters.get("constraints"), list):
        check_parameters(constraints=parameters["constraints"])
        parameters["constraints"] = [tuple(pair) for pair in parameters["constraints"]]
    return parameters


def fitted_attributes(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Return the fitted attributes that these fields describe, if they are consistent."""
    is_tagger = header["estimator"] == "HybridTagger"
    classes = _classes(header["classes"], header["classes_dtype"])
    k, d = len(classes), header["n_features"]
    _require(is_integer(d) and d >= 0, "n_features is not a count.")
    _require(is_number(header["objective"]), "objective is not a number.")
    _require(is_number(header["duality_gap"]), "duality_gap is not a number.")
    history = _floats(arrays, "history", (None, 3), bounded=False)
    fitted = _names(header, d, is_tagger) | {
        "classes_": classes,
        "n_features_in_": d,
        "intercept_": _floats(arrays, "intercept", (k,)),
        "objective_": float(header["objective"]),
        "duality_gap_": float(header["duality_gap"]),
        "history_": history,
        "n_iter_": len(history),
    }
    if is_tagger:
        fitted["transitions_"] = _transitions(arrays, k)
    if header["kernel"] is None:
        return fitted | {"_kernel": None, "coef_": _floats(arrays, "weights", (d, k)).T}

    kernel = _kernel(header["kernel"], is_tagger)
    support = _indices(arrays, "support")
    weights = _floats(arrays, "weights", (len(support), k))
    if kernel[0] == "precomputed":
        _require((support < d).all(), "support points past the last column.")
    else:
        fitted["support_vectors_"] = _vectors(arrays, (len(support), d))
    return fitted | {"_kernel": kernel, "support_": support, "dual_coef_": weights.T}


def _classes(labels: Any, dtype: Any) -> np.ndarray:
    _require(isinstance(labels, list) and labels, "classes is not a list of labels.")
    check_labels(labels, "class {}".format)
    _require(labels == sorted(set(labels)), "classes is not sorted and distinct.")
    _require(_LABEL_DTYPE.fullmatch(dtype), "classes_dtype is not a type of label.")
    classes = np.array(labels, dtype=dtype)
    _require(classes.tolist() == labels, "classes does not fit classes_dtype.")
    return classes


def _names(header: dict[str, Any], n_features: int, is_tagger: bool) -> dict[str, Any]:
    names, vectors = header["feature_names"], header.get("vector_lengths", {})
    if names is None:
        return {}
    _require(isinstance(names, list) and set(map(type, names)) <= {str}, "a name is not a string.")
    _require(len(names) == n_features, f"it has {len(names)} names for {n_features} features.")
    if not is_tagger:
        return {"feature_names_in_": np.array(names, dtype=object)}
    are_lengths = isinstance(vectors, dict) and all(map(is_integer, vectors.values()))
    _require(are_lengths, "vector_lengths does not map names to lengths.")
    encoder = Encoder.of(names, vectors)
    _require(encoder.n_features == n_features, "a feature name is repeated.")
    return {"_encoder": encoder}


def _transitions(arrays: Arrays, k: int) -> np.ndarray:
    transitions = _floats(arrays, "transitions", (k, k), bounded=False)
    allowed = transitions[~np.isneginf(transitions)]  # A weight of -inf forbids its transition.
    _require((np.abs(allowed) < LARGEST_SCORE).all(), "transitions holds NaN or overflows.")
    return transitions


def _kernel(fields: Any, is_tagger: bool) -> tuple[Any, ...]:
    function, gamma, degree, coef0 = fields
    functions = ("rbf", "poly") if is_tagger else ("rbf", "poly", "precomputed")
    _require(function in functions and is_number(gamma), "its kernel is unknown.")
    check_parameters(gamma=gamma, degree=degree, coef0=coef0)
    return function, float(gamma), degree, float(coef0)


def _vectors(arrays: Arrays, shape: tuple[int, int]) -> Matrix:
    if "vectors" in arrays:
        return _floats(arrays, "vectors", shape)
    values = _floats(arrays, "vectors_data", (None,))
    parts = values, _indices(arrays, "vectors_indices"), _indices(arrays, "vectors_indptr")
    vectors = sparse.csr_array(parts, shape=shape)
    check_storage(vectors, "vectors")
    return vectors


def _floats(
    arrays: Arrays, name: str, shape: tuple[int | None, ...], bounded: bool = True
) -> np.ndarray:
    """Return a copy of an array of this shape, in which None stands for any length."""
    array = arrays[name]
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    _require(fits, f"{name} has shape {array.shape}, not {shape}.")
    _require(array.dtype.kind == "f", f"{name} does not hold floats.")
    array = np.array(array, dtype=np.float64, order="C")
    if bounded:
        _require((np.abs(array) < LARGEST_SCORE).all(), f"{name} holds NaN or overflows.")
    return array


def _indices(arrays: Arrays, name: str) -> np.ndarray:
    array = arrays[name]
    is_valid = array.ndim == 1 and array.dtype.kind == "i" and (array >= 0).all()
    _require(is_valid, f"{name} is not a list of positions.")
    return array.astype(np.int32 if array.itemsize <= 4 else np.int64)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
