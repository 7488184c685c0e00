"""Inference on a batch of examples, from plain score tables. An example may be empty.

S has a row for each node. B, if the cliques have scores of their own, has one for each clique.
"""

import numpy as np

from ..numerics.jit import jit
from ..numerics.simd import Table, padded_copy, padded_zeros
from .protocol import Inference, Structure, decode, decode_other, marginalise, score

_SHORT = 100  # rows of scores


def _padded(
    structure: Structure, S: np.ndarray, A: np.ndarray, B: np.ndarray | None
) -> tuple[np.ndarray, Table, Table]:
    """Return where each example's rows start, all the rows of scores, and A."""
    K, n_rows = structure.n_labels, structure.starts.item(-1)
    aligned = n_rows > _SHORT
    table = padded_zeros(n_rows, K, aligned)
    table[structure.node_rows, :K] = S
    if B is not None:
        table[structure.clique_rows, :K] = B.reshape(-1, K)
    return structure.starts, table, padded_copy(A, aligned)


def unpadded(
    structure: Structure, table: Table, A: Table
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return S, A and B, from all the rows of scores and a padded A. B has K columns."""
    K, rows = structure.n_labels, table[structure.clique_rows]
    return table[structure.node_rows, :K], A[:, :K], rows[:, :K] if len(rows) else None


def _by_row(structure: Structure, y: np.ndarray | int) -> np.ndarray:
    labels = np.zeros(structure.starts[-1], np.int32)
    labels[structure.node_rows] = y
    return labels


def best(
    structure: Structure, S: np.ndarray, A: np.ndarray, B: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best label of each node, and each example's score (-inf if none is allowed)."""
    starts, S, A = _padded(structure, S, A, B)
    labels, scores = np.zeros(len(S), np.int32), np.zeros(len(starts) - 1)
    fill_best(structure.decoder(), starts, S, A, labels, scores)
    return labels[structure.node_rows], scores


@jit
def fill_best(
    work: Inference,
    starts: np.ndarray,
    S: np.ndarray,
    A: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    """The loop of `best`, which leaves the last example's messages in ``work``."""
    for i in range(len(out)):
        rows = slice(starts[i], starts[i + 1])
        out[i] = decode(work, i, S[rows], A, labels[rows])


def marginals(
    structure: Structure, S: np.ndarray, A: np.ndarray, B: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's marginals, and each example's log Z (-inf if none is allowed)."""
    own, log_z = padded_zeros(structure.starts[-1], S.shape[1]), np.zeros(len(structure.lengths))
    counts = np.zeros(structure.free.counts_shape(*A.shape))
    _marginals(structure.inference(), *_padded(structure, S, A, B), (own, counts), log_z)
    return np.ascontiguousarray(own[structure.node_rows, : S.shape[1]]), log_z


@jit
def _marginals(
    work: Inference,
    starts: np.ndarray,
    S: np.ndarray,
    A: np.ndarray,
    tables: tuple[Table, np.ndarray],
    out: np.ndarray,
) -> None:
    for i in range(len(out)):
        if starts[i] < starts[i + 1]:
            rows = slice(starts[i], starts[i + 1])
            out[i] = marginalise(work, i, S[rows], A, tables[0][rows], tables[1])


def margins(
    structure: Structure, S: np.ndarray, A: np.ndarray, y: np.ndarray, B: np.ndarray | None = None
) -> np.ndarray:
    """Return the paper's margin M of eq. (3): f(y) less the best score of any other labelling."""
    result, rival = np.full(len(structure.lengths), np.inf), _by_row(structure, 0)
    _margins(
        structure.inference(), *_padded(structure, S, A, B), _by_row(structure, y), rival, result
    )
    return result


@jit
def _margins(
    work: Inference,
    starts: np.ndarray,
    S: np.ndarray,
    A: np.ndarray,
    y: np.ndarray,
    rival: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(out)):
        if starts[i] < starts[i + 1]:
            rows = slice(starts[i], starts[i + 1])
            out[i] = score(work, i, S[rows], A, y[rows])
            out[i] -= decode_other(work, i, S[rows], A, y[rows], rival)
