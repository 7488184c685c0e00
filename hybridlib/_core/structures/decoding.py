"""Inference on a batch of examples, from plain score tables. An example may be empty."""

from typing import Any

import numpy as np

from ..numerics.jit import jit
from ..numerics.simd import padded_copy, padded_zeros
from .protocol import Structure, decode, decode_other, marginalise, score


def _prepare(structure: Structure, S: np.ndarray, A: np.ndarray) -> tuple[Any, Any, Any, Any]:
    return structure.inference(), structure.starts, padded_copy(S), padded_copy(A)


def best(structure: Structure, S: np.ndarray, A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best label of each token, and each example's score (-inf if none is allowed)."""
    labels, scores = np.zeros(len(S), np.int32), np.zeros(len(structure.starts) - 1)
    fill_best(*_prepare(structure, S, A), labels, scores)
    return labels, scores


@jit
def fill_best(
    work: Any, starts: np.ndarray, S: np.ndarray, A: np.ndarray, labels: np.ndarray, out: np.ndarray
) -> None:
    """The loop of `best`, which leaves the last example's messages in ``work``."""
    for i in range(len(out)):
        rows = slice(starts[i], starts[i + 1])
        out[i] = decode(work, i, S[rows], A, labels[rows])


def marginals(structure: Structure, S: np.ndarray, A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each token's marginals, and each example's log Z (-inf if none is allowed)."""
    own, log_z = padded_zeros(*S.shape), np.zeros(len(structure.starts) - 1)
    _marginals(*_prepare(structure, S, A), (own, padded_zeros(*A.shape)), log_z)
    return np.ascontiguousarray(own[:, : S.shape[1]]), log_z


@jit
def _marginals(
    work: Any, starts: np.ndarray, S: np.ndarray, A: np.ndarray, tables: Any, out: np.ndarray
) -> None:
    for i in range(len(out)):
        if starts[i] < starts[i + 1]:
            rows = slice(starts[i], starts[i + 1])
            out[i] = marginalise(work, i, S[rows], A, tables[0][rows], tables[1])


def scores(structure: Structure, S: np.ndarray, A: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return f(y) for each example."""
    result = np.zeros(len(structure.starts) - 1)
    _scores(*_prepare(structure, S, A), np.array(y, np.int32), None, result)
    return result


def margins(structure: Structure, S: np.ndarray, A: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the paper's margin M of eq. (3): f(y) less the best score of any other labelling."""
    result, rival = np.full(len(structure.starts) - 1, np.inf), np.zeros(len(S), np.int32)
    _scores(*_prepare(structure, S, A), np.array(y, np.int32), rival, result)
    return result


@jit
def _scores(
    work: Any,
    starts: np.ndarray,
    S: np.ndarray,
    A: np.ndarray,
    y: np.ndarray,
    rival: np.ndarray | None,
    out: np.ndarray,
) -> None:
    for i in range(len(out)):
        if starts[i] < starts[i + 1]:
            rows = slice(starts[i], starts[i + 1])
            out[i] = score(work, i, S[rows], A, y[rows])
            if rival is not None:
                out[i] -= decode_other(work, i, S[rows], A, y[rows], rival)
