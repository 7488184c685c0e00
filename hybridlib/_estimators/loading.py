"""Rebuilding an estimator from a saved file, every field of which is checked first."""

import os
from typing import Any

import numpy as np
from scipy import sparse

from .._input.labels import label_array
from .._storage.archive import read_archive
from .._storage.schema import constructor_arguments, fitted_attributes
from .classifier import HybridClassifier
from .graph_tagger import HybridGraphTagger
from .tagger import HybridTagger

_ESTIMATORS = {kind.__name__: kind for kind in (HybridClassifier, HybridTagger, HybridGraphTagger)}


def load(path: str | os.PathLike[str]) -> HybridClassifier | HybridTagger | HybridGraphTagger:
    """Read a model that `save` wrote, in this release or an earlier one. No code is run.

    Parameters
    ----------
    path : str or path-like
        The saved file.

    Returns
    -------
    HybridClassifier, HybridTagger or HybridGraphTagger
        A fitted estimator that predicts exactly as the saved one did.

    Raises
    ------
    ValueError
        If the file is truncated, foreign, inconsistent or of a newer format. It says which.
    """
    header, arrays = read_archive(path)
    try:
        if header["estimator"] not in _ESTIMATORS:
            raise ValueError("it names an unknown estimator.")
        estimator = _ESTIMATORS[header["estimator"]](**constructor_arguments(header))
        estimator._check_parameters()
        estimator.__dict__.update(fitted_attributes(header, arrays))
    except KeyError as error:
        raise ValueError(f"{path} is inconsistent: it lacks {error}.") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{path} is inconsistent: {error}") from None
    return estimator


def tagger_of(
    names: list[str], labels: list[Any], weights: Any, transitions: Any, **parameters: Any
) -> HybridTagger:
    """Return a linear tagger that was trained elsewhere, so that its objective and gap are NaN.

    `weights` is sparse, features by labels. The labels may come in any order.
    """
    order = sorted(range(len(labels)), key=labels.__getitem__)
    classes, cells = label_array([labels[k] for k in order]), sparse.coo_array(weights)
    header = dict.fromkeys(["kernel", "objective", "duality_gap"]) | {
        "estimator": "HybridTagger",
        "classes": classes.tolist(),
        "classes_dtype": classes.dtype.str,
        "n_features": len(names),
        "feature_names": names,
    }
    arrays = {
        "weights_data": cells.data,
        "weights_rows": cells.row,
        "weights_columns": np.argsort(order).astype(np.int32)[cells.col],
        "weights_shape": np.array(cells.shape),
        "transitions": np.asarray(transitions)[np.ix_(order, order)],
        "intercept": np.zeros(len(labels)),
        "history": np.empty((0, 3)),
    }
    tagger = HybridTagger(**parameters)
    tagger.__dict__.update(fitted_attributes(header, arrays))
    return tagger
