"""A batch of graphs as narrow pieces, whose copies of each node are tied together.

Copy m of the M that cover a graph scores

    f_m(y) = Σᵥ (S[v, yᵥ] + δ_m[v, yᵥ]) + Σ_{c in m} (M / n_c) B[c, y_c],    with Σ_m δ_m = 0,

so f is the mean of the f_m. The relaxed loss is the least, over δ, of the copies' mean loss plus
1/M Σ_m ‖δ_m‖² / 2η. By convexity it is at least the exact loss.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .structures.graph import Graphs, TooWide
from .structures.graph.cover import Copy, find_cover, require_room
from .structures.graph.elimination import linked
from .training import Matrix, TrainingSet

# η. At the optimum the copies' marginals are δ/η from their mean, so this keeps them within about
# a hundredth for each unit of score. More costs passes, as it weighs on a step like ‖x‖²/λ.
STIFFNESS = 100.0


def find_covers(
    node_starts: np.ndarray, clique_starts: np.ndarray, cliques: np.ndarray, max_width: int
) -> list[list[Copy]]:
    """Return each example's cover. Equal graphs share one."""
    known: dict[tuple[int, bytes], list[Copy]] = {}
    covers = []
    for n_nodes, (start, stop) in zip(np.diff(node_starts).tolist(), pairwise(clique_starts)):
        if (key := (n_nodes, cliques[start:stop].tobytes())) not in known:
            known[key] = find_cover(n_nodes, cliques[start:stop], max_width)
        covers.append(known[key])
    return covers


class Relaxation:
    """The pieces are the copies or, with ``split``, the connected parts of a wide graph's copies.

    Attributes
    ----------
    structure : Graphs
        The pieces.
    n_copies : ndarray
        Each example's M.
    examples, nodes, cliques : ndarray
        Where each of the structure's pieces, nodes and cliques is in the batch.
    owners, copies : ndarray
        The example and the m of each of the structure's nodes.
    members, times : ndarray
        Each of its cliques' nodes, numbered through all the pieces, and how often it counts.
    ties : sparse array
        δ = ties @ u. Its orthonormal columns, M - 1 for each node of the batch, sum to 0.
    tied, tie_owners : ndarray
        The node and the example of each of those columns.
    means : sparse array
        Takes the mean over each node's copies.
    """

    def __init__(
        self,
        covers: list[list[Copy]],
        node_starts: np.ndarray,
        clique_starts: np.ndarray,
        cliques: np.ndarray,
        n_labels: int,
        scored_cliques: bool,
        split: bool,
    ) -> None:
        self.n_copies = np.array([len(cover) for cover in covers])
        require_room(np.diff(node_starts), self.n_copies, n_labels)
        copies = [(i, m, copy) for i, cover in enumerate(covers) for m, copy in enumerate(cover)]
        lengths = np.diff(node_starts).repeat(self.n_copies)
        nodes = np.concatenate([node_starts[i] + np.argsort(c.places) for i, _, c in copies])
        numbers = np.concatenate([clique_starts[i] + c.cliques for i, _, c in copies])
        times = np.concatenate([c.times for _, _, c in copies])
        members = np.concatenate(
            [
                first + c.places[cliques[clique_starts[i] + c.cliques]]
                for first, (i, _, c) in zip(lengths.cumsum() - lengths, copies)
            ]
        )
        owners, turns = np.repeat([copy[:2] for copy in copies], lengths, axis=0).T

        # So far the copies lie end to end. Now each piece's nodes and cliques are brought together.
        parts = connected_components(linked(len(nodes), members), directed=False)[1]
        parts[(self.n_copies[owners] == 1) | (not split)] = 0
        keys = np.arange(len(copies)).repeat(lengths) * len(nodes) + parts
        pieces = np.unique(keys, return_inverse=True)[1]
        homes = pieces[members[:, 0]]
        by_piece, listed = np.argsort(pieces, kind="stable"), np.argsort(homes, kind="stable")
        self.nodes, self.owners, self.copies = nodes[by_piece], owners[by_piece], turns[by_piece]
        self.cliques, self.times = numbers[listed], times[listed]
        self.members = np.argsort(by_piece)[members[listed]]
        starts = np.searchsorted(pieces[by_piece], np.arange(pieces.max() + 2))
        firsts = np.searchsorted(homes[listed], np.arange(len(starts)))
        self.examples, local = self.owners[starts[:-1]], self.members - starts[homes[listed], None]
        try:
            self.structure = Graphs(starts, firsts, local, n_labels, scored_cliques, self.times)
        except TooWide as error:
            error.example = self.examples[error.example]
            raise

        M = self.n_copies[self.owners]
        self.ties = _ties(self.nodes, M)
        self.means = sparse.csr_array((1 / M, (self.nodes, np.arange(len(M)))))
        columns = self.ties.tocsc()
        a_copy = columns.indices[columns.indptr[:-1]]
        self.tied, self.tie_owners = self.nodes[a_copy], self.owners[a_copy]

    def whole_cliques(self) -> np.ndarray:
        """Return the nodes of the batch's own cliques, numbered through all its examples."""
        return self.nodes[self.members[np.unique(self.cliques, return_index=True)[1]]]

    def gathered(
        self, S: np.ndarray, A: np.ndarray, B: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the batch's scores, given those of the pieces with no δ."""
        if B is not None:
            B = B.reshape(len(self.cliques), -1)[np.unique(self.cliques, return_index=True)[1]]
        return self.means @ S, A, B

    def training_set(
        self,
        X: Matrix,
        sample_weight: np.ndarray,
        clique_X: Matrix | None,
        y: np.ndarray,
        allowed: np.ndarray | None,
        lam: float,
    ) -> TrainingSet:
        """Return the ordinary problem whose objective is the relaxed one of these examples.

        δ is the effect of private features, which follow the others. Their values make the L2
        penalty on their weights equal to cᵢ/M Σ_m ‖δ_m‖² / 2η. With incomplete labels there are
        none, and the solver must tie the copies.
        """
        weights = sample_weight / self.n_copies
        pieces = TrainingSet(
            sparse.csr_array(X)[self.nodes],
            self.structure,
            y[self.nodes],
            weights[self.examples],
            None if clique_X is None else clique_X[self.cliques],
        )
        if allowed is not None:
            return pieces._replace(allowed=allowed[self.nodes])
        private = self.ties @ sparse.diags_array(
            np.sqrt(STIFFNESS * lam / weights[self.tie_owners])
        )
        X = sparse.hstack([pieces.X, private], "csr")
        return pieces._replace(X=X, n_private=private.shape[1])


def _ties(nodes: np.ndarray, n_copies: np.ndarray) -> sparse.csr_array:
    """Return contrasts between each node's copies, given the node and the M of every copy."""
    blocks = [
        sparse.kron(sparse.eye_array(n_rows // M), _contrasts(M), "csr")
        for M, n_rows in zip(*np.unique(n_copies, return_counts=True))
    ]
    return sparse.block_diag(blocks, "csr")[np.argsort(np.lexsort((nodes, n_copies)))]


@cache
def _contrasts(M: int) -> sparse.csr_array:
    """Return Haar's M - 1 columns, which set one half against the other and then split each half.

    They have about M log₂ M entries.
    """
    if M == 1:
        return sparse.csr_array((1, 0))
    left, right = M - M // 2, M // 2
    between = np.repeat([right, -left], [left, right]) / np.sqrt(left * right * M)
    within = sparse.block_diag([_contrasts(left), _contrasts(right)])
    return sparse.hstack([within, sparse.csr_array(between[:, None])], "csr")
