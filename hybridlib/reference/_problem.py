"""A training problem, written out with a row for each labelling of each example."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.metrics.pairwise import pairwise_kernels

_MAX_LABELLINGS = 20_000
_MAX_COEFFICIENTS = 500_000
_MAX_DENSE_ENTRIES = 10_000_000
ETA = 100  # how firmly a relaxed graph's copies are tied


class Cliques(NamedTuple):
    """The cliques of one order r in every example. Nodes are the cliques of order 1."""

    members: list[np.ndarray]  # for each example, cliques x r positions
    X: Any  # a row of features for each clique, or None if all share one table


class Design(NamedTuple):
    """The scores ``features @ W`` of some cliques, with a column for each of K^r labellings."""

    features: np.ndarray  # their inner products are the kernel's
    cells: sparse.csr_array  # how often each labelling uses each score, less the truth's counts
    free: np.ndarray  # 1 where W has a weight, and 0 where it is held at 0


class Copy(NamedTuple):
    """One subgraph of an example's cover. An exact example has a single one."""

    example: int
    n_copies: int  # M
    times: np.ndarray  # for each of the example's cliques: M / n_c if it is here, and otherwise 0


class Ties(NamedTuple):
    """δ, which has an entry for each label of each node of each copy."""

    cells: sparse.csr_array  # the entries that each labelling uses
    centre: sparse.csr_array  # takes away the mean over an example's copies
    weights: np.ndarray  # of the entries' copies


class Enumeration(NamedTuple):
    """All that the two programs need."""

    alpha: float
    lam: float
    l1: float
    tables: list[Design]
    costs: np.ndarray  # of the labellings
    weights: np.ndarray  # of the copies
    rows: list[slice]  # of the copies
    ties: Ties | None  # None if every example is exact


def write_out(
    settings: Mapping[str, Any],
    classes: list[Any],
    truths: list[np.ndarray],
    weights: np.ndarray,
    parts: tuple[Cliques, Cliques],
    covers: Sequence[Sequence[Any]],
) -> Enumeration:
    """Enumerate the problem that an estimator's parameters pose on these nodes and cliques."""
    K, (nodes, cliques) = len(classes), parts
    copies = [c for i, own in enumerate(cliques.members) for c in _copies(i, len(own), covers[i])]
    _check_labellings([len(truths[copy.example]) for copy in copies], K)
    labellings = [np.array(list(itertools.product(range(K), repeat=len(y)))) for y in truths]
    whole = [copy._replace(times=np.ones(len(truths[copy.example]))) for copy in copies]
    tables = [
        _table(settings, part, own, K, labellings, truths, weights)
        for part, own in ((nodes, whole), (cliques, copies))
    ]
    cost = settings.get("cost", "hamming")
    costs = np.concatenate([_costs(cost, classes, truths[i], labellings[i]) for i, *_ in copies])
    ends = itertools.accumulate((len(labellings[i]) for i, *_ in copies), initial=0)
    rows = [slice(*pair) for pair in itertools.pairwise(ends)]
    shares = np.array([weights[i] / M for i, M, _ in copies])
    ties = _ties(K, labellings, weights, covers) if len(copies) > len(truths) else None
    alpha, lam, l1 = settings["alpha"], settings["lam"], settings.get("l1", 0)
    return Enumeration(alpha, lam, l1, tables, costs, shares, rows, ties)


def _copies(i: int, n_cliques: int, cover: Sequence[Any]) -> list[Copy]:
    if not len(cover) or set().union(*cover) != set(range(n_cliques)):
        raise ValueError(
            f"covers[{i}] must list subgraphs that between them have the cliques 0 to "
            f"{n_cliques - 1}, and no others."
        )
    held = np.array([np.isin(range(n_cliques), list(subgraph)) for subgraph in cover])
    return [Copy(i, len(cover), np.where(own, len(cover) / held.sum(axis=0), 0)) for own in held]


def _ties(
    K: int, labellings: list[np.ndarray], weights: np.ndarray, covers: Sequence[Sequence[Any]]
) -> Ties:
    cells, centres, shares = [], [], []
    for every, weight, M in zip(labellings, weights, map(len, covers)):
        one_hot = np.eye(K)[every].reshape(len(every), -1)
        cells += [sparse.csr_array(one_hot)] * M
        centres.append(sparse.kron(np.eye(M) - 1 / M, sparse.eye_array(one_hot.shape[1])))
        shares += [weight / M] * (M * one_hot.shape[1])
    return Ties(
        sparse.block_diag(cells, "csr"), sparse.block_diag(centres, "csr"), np.array(shares)
    )


def _costs(cost: Any, classes: list[Any], truth: np.ndarray, labellings: np.ndarray) -> np.ndarray:
    if isinstance(cost, Mapping):
        cost = [[cost.get((true, other), true != other) for other in classes] for true in classes]
    if cost is None or isinstance(cost, str):
        mistakes = (labellings != truth).sum(axis=1, dtype=float)
        return mistakes.clip(max=1) if cost == "zero_one" else mistakes
    return np.asarray(cost, dtype=float)[truth, labellings].sum(axis=1)


def _table(
    settings: Mapping[str, Any],
    cliques: Cliques,
    copies: list[Copy],
    K: int,
    labellings: list[np.ndarray],
    truths: list[np.ndarray],
    weights: np.ndarray,
) -> Design:
    sizes = [len(members) for members in cliques.members]
    order = cliques.members[0].shape[1]
    if cliques.X is None:
        features, row_of = np.ones((1, 1)), np.zeros(sum(sizes), int)
    else:
        features = _features(settings, cliques.X, np.repeat(weights, sizes), K**order)
        row_of = np.arange(sum(sizes))
    rows = np.split(row_of, np.cumsum(sizes)[:-1])

    def count(i: int, y: np.ndarray, times: Any = 1.0) -> sparse.csr_array:
        """Count the cells that each of these labellings of example i uses."""
        cells = rows[i] * K**order + y[:, cliques.members[i]] @ K ** np.arange(order)[::-1]
        entries = (
            np.full(cells.shape, times).ravel(),
            (np.indices(cells.shape)[0].ravel(), cells.ravel()),
        )
        return sparse.csr_array(entries, (len(y), len(features) * K**order))

    cells = [
        count(i, labellings[i], times)
        - count(i, np.broadcast_to(truths[i], labellings[i].shape), times)
        for i, _, times in copies
    ]
    free = np.ones((features.shape[1], K**order))
    if settings.get("pairs") == "seen":
        true = sum(count(i, y[None]).toarray() for i, y in enumerate(truths))
        free *= (features != 0).T @ np.reshape(true, (len(features), -1)) > 0
    return Design(features, sparse.vstack(cells, format="csr"), free)


def _features(settings: Mapping[str, Any], X: Any, weights: np.ndarray, width: int) -> np.ndarray:
    """Return features whose inner products are the model's kernel.

    They are orthogonal, which suits cvxpy, unless the model depends on the columns themselves.
    """
    if settings["kernel"] == "linear":
        as_given = settings.get("l1", 0) > 0 or settings.get("pairs") == "seen"
        _check_size(X.shape, X.shape[1] if as_given else min(X.shape), width)
        explicit = np.column_stack([_dense(X), np.full(X.shape[0], settings["fit_intercept"])])
        if as_given:
            return explicit
        vectors, norms, _ = np.linalg.svd(explicit, full_matrices=False)
    else:
        _check_size(X.shape, X.shape[0], width)
        values, vectors = np.linalg.eigh(_gram(settings, X, weights))
        if values[0] < -1e-6 * abs(values[-1]):
            raise ValueError(
                f"The kernel is not positive semidefinite: it has the eigenvalue {values[0]:.3g}."
            )
        norms = np.sqrt(np.where(values > 1e-15 * values[-1], values, 0.0))
    return (vectors * norms)[:, norms >= 1e-14 * norms.max()]


def _dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)


def _gram(settings: Mapping[str, Any], X: Any, weights: np.ndarray) -> np.ndarray:
    kernel, gamma = settings["kernel"], settings["gamma"]
    if callable(kernel):
        gram = kernel(X, X)
    else:
        X = _dense(X)
        if gamma == "scale":
            mean = np.average(X.mean(axis=1), weights=weights)
            variance = np.average(((X - mean) ** 2).mean(axis=1), weights=weights)
            gamma = 1 / (X.shape[1] * variance) if variance > 0 else 1.0
        elif gamma == "auto":
            gamma = 1 / X.shape[1]
        shape = {"gamma": gamma, "degree": settings["degree"], "coef0": settings["coef0"]}
        if kernel == "rbf":  # scikit-learn's loses its digits far from the origin.
            gram = np.exp(-gamma * cdist(X, X, "sqeuclidean"))
        else:
            gram = pairwise_kernels(X, metric=kernel, filter_params=True, **shape)
    return _dense(gram) + bool(settings["fit_intercept"])


def _check_labellings(lengths: list[int], n_classes: int) -> None:
    digits = logsumexp(np.multiply(lengths, math.log(n_classes))) / math.log(10)
    if digits > 15 or round(10**digits) > _MAX_LABELLINGS:
        count = f"about 10^{digits:.0f}" if digits > 9 else f"{10**digits:,.0f}"
        raise ValueError(
            f"This problem is too large to enumerate: it has {count} labellings, and the limit is "
            f"{_MAX_LABELLINGS:,}. Use fewer or shorter examples, or fewer labels."
        )


def _check_size(shape: tuple[int, int], rank: int, width: int) -> None:
    n_rows, n_features = shape
    if n_rows * rank * width > _MAX_COEFFICIENTS:
        raise ValueError(
            f"This problem is too large for cvxpy: {n_rows:,} rows x rank {rank:,} x "
            f"{width:,} labels exceeds {_MAX_COEFFICIENTS:,}. Use fewer examples."
        )
    if n_rows * n_features > _MAX_DENSE_ENTRIES:
        raise ValueError(
            f"This problem is too large to hold densely: {n_rows:,} rows x {n_features:,} "
            f"features exceeds {_MAX_DENSE_ENTRIES:,}. Use fewer examples or features."
        )
