"""Rebuilding an estimator from a saved file, every field of which is checked first."""

import os
from typing import Any

from hybridlib._estimators.classifier import HybridClassifier
from hybridlib._estimators.tagger import HybridTagger
from hybridlib._input.parameters import check_parameters
from hybridlib._storage.archive import read_archive
from hybridlib._storage.saved_fields import fitted_attributes

_ESTIMATORS = {"HybridClassifier": HybridClassifier, "HybridTagger": HybridTagger}


def load(path: str | os.PathLike[str]) -> HybridClassifier | HybridTagger:
    """Read a model that `save` wrote, in this release or an earlier one. No code is run.

    Parameters
    ----------
    path : str or path-like
        The saved file.

    Returns
    -------
    HybridClassifier or HybridTagger
        A fitted estimator that predicts exactly as the saved one did.

    Raises
    ------
    ValueError
        If the file is truncated, foreign, inconsistent or of a newer format. It says which.
    """
    header, arrays = read_archive(path)
    try:
        estimator = _unfitted(header)
        estimator.__dict__.update(fitted_attributes(header, arrays))
    except KeyError as error:
        raise ValueError(f"{path} is inconsistent: it lacks {error}.") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{path} is inconsistent: {error}") from None
    return estimator


def _unfitted(header: dict[str, Any]) -> HybridClassifier | HybridTagger:
    if header["estimator"] not in _ESTIMATORS:
        raise ValueError("it names an unknown estimator.")
    parameters = dict(header["parameters"])
    if isinstance(parameters.get("class_weight"), list):
        parameters["class_weight"] = dict(parameters["class_weight"])
    if isinstance(parameters.get("constraints"), list):
        check_parameters(constraints=parameters["constraints"])
        parameters["constraints"] = [tuple(pair) for pair in parameters["constraints"]]
    estimator = _ESTIMATORS[header["estimator"]](**parameters)
    estimator._check_parameters()
    return estimator
