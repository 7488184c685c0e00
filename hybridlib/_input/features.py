"""Named features as a sparse matrix, with a column for each name."""

import warnings
from functools import cached_property, lru_cache
from itertools import compress, count

import numpy as np
from scipy import sparse

from .._core.numerics.rows import Rows
from .arrays import DenseVectors, Place, SparseInput, not_finite
from .entries import drop_unused, read_plain
from .name_index import NameIndex, Names, pack_names
from .spelling import Entries, VectorLengths, spell_out, vector_names
from .stack import Stack, ones

_BATCH = 512  # The most tokens whose names are held at once: few enough for the CPU's cache.
_ENOUGH_TOKENS = 20  # Fewer may all be new by chance.
# Shares of a batch's features. New text can leave most unknown, but hardly ever all, and its names
# come from the templates that training's did.
_NEXT_TO_NONE, _FEW, _MANY_FOREIGN = 1 / 50, 1 / 2, 1 / 3
_NO_NAMES = pack_names([])


class Encoder:
    """A set of distinct named features, each with its position as its column.

    If `pruned`, names that had no weight were left out, so training may have seen an unknown one.
    """

    pruned = False  # The pickles of version 0.1.0 do not say.

    def __init__(self, names: list[str], vectors: VectorLengths, pruned: bool = False) -> None:
        self._index, self.vectors, self.pruned = NameIndex(names), vectors, pruned

    @property
    def n_features(self) -> int:
        return self._index.size

    def names(self) -> list[str]:
        """Return the name of each column."""
        return self._index.names()

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """Each name's column. It is made on request, being several times the index's size."""
        return dict(zip(self.names(), count()))


class Encoding:
    """The matrix of a stream of tokens. None is held, so the caller may refill and reuse them.

    Given an encoder, it leaves out the features that have no column. Otherwise it learns one,
    which numbers features as they first appear.
    """

    def __init__(self, encoder: Encoder | None, place: Place, min_freq: float = 1) -> None:
        self._place, self._min_freq = place, min_freq
        if encoder is None:
            self._encoder = Encoder([], {})
            self._columns_of, self._lengths = self._encoder._index.add, self._encoder.vectors
        else:
            self._encoder = encoder
            self._columns_of, self._lengths = encoder._index.find, dict(encoder.vectors)
        self._stack, self._n_given, self._n_known = Stack(), 0, 0
        self._sample = _NO_NAMES  # The largest batch.
        self._vectors: dict[str, tuple[list[int], bytearray]] = {}  # Each key's rows and numbers.

    def add(self, tokens: list[object]) -> None:
        """Append a row for each token."""
        for start in range(0, len(tokens), _BATCH):
            batch = tokens[start : start + _BATCH]
            entries = read_plain(batch, self._lengths)
            self._append(entries or spell_out(batch, self._lengths, self._place_in_batch))

    def rows(self) -> SparseInput:
        """End the stream, and return its matrix."""
        vectors = list(map(self._dense, list(self._vectors))) if self._vectors else ()
        n_tokens, n_features = self._stack.n_rows, self._encoder.n_features
        if n_tokens >= _ENOUGH_TOKENS and n_features and self._is_foreign():
            warnings.warn(
                f"Of the {self._n_given} features of these {n_tokens} tokens, training saw only "
                f"{self._n_known}, so their labels are guesses. Make their features as you made "
                "the training set's.",
                stacklevel=2,
            )
        return SparseInput(self._stack.whole(), (n_tokens, n_features), vectors)

    def learnt(self, weights: np.ndarray) -> tuple[sparse.csr_array, Encoder]:
        """End a stream of tokens with these weights. Apply min_freq, and return the encoder too."""
        has_vectors, X = bool(self._vectors), self.rows().tocsr()
        if self._min_freq > 1:
            return self._frequent(X, weights)
        if has_vectors:  # Other features have lost their zeros already.
            X.eliminate_zeros()
        return X, self._encoder

    def _is_foreign(self) -> bool:
        """Tell whether the features seem to be made in another way than the training set's."""
        share = self._n_known / max(self._n_given, 1)
        if self._encoder.pruned or share >= _FEW:
            return False
        familiar = self._encoder._index.templates
        templates = self._sample.templates()
        foreign = [template for template in templates if template not in familiar]
        only_adds = familiar <= set(templates)  # Further templates change no score.
        is_mostly_other = len(foreign) > _MANY_FOREIGN * len(templates) and not only_adds
        return share < _NEXT_TO_NONE or is_mostly_other

    def _frequent(
        self, X: sparse.csr_array, weights: np.ndarray
    ) -> tuple[sparse.csr_array, Encoder]:
        X.data = np.require(X.data, requirements=["C", "W"])
        X.sum_duplicates()
        # A weight of n stands for n copies, but a small weight does not make a feature rarer.
        copies = np.repeat(np.maximum(weights, 1), np.diff(X.indptr))
        frequent = np.bincount(X.indices, copies, X.shape[1]) >= self._min_freq
        if not frequent.any():
            warnings.warn(
                f"min_freq={self._min_freq} leaves no feature, so the tagger ignores its input. "
                "Lower it.",
                stacklevel=2,
            )
        X.eliminate_zeros()
        X = X[:, np.flatnonzero(frequent)]
        if (X.data == 1).all():
            X.data = ones(X.nnz)
        return X, Encoder(list(compress(self._encoder.names(), frequent)), self._lengths)

    def _place_in_batch(self, token: int) -> str:
        return self._place(self._stack.n_rows + token)

    def _append(self, entries: Entries) -> None:
        names, values, starts, vectors = entries
        for token, key, vector in vectors:
            if key not in self._vectors:
                self._vectors[key] = [], bytearray()
            rows, numbers = self._vectors[key]
            rows.append(self._stack.n_rows + token)
            numbers += np.ascontiguousarray(vector, np.float64).data
        columns = self._columns_of(names)
        # A listed 0 adds nothing to a score, but it counts towards min_freq.
        keep_zeros = self._min_freq > 1
        n, n_known, all_ones = drop_unused(
            columns, values, starts, self._stack.n_entries, keep_zeros
        )
        self._stack.add(Rows(starts, columns[:n], values[:n]), all_ones)
        self._n_given += len(columns)
        self._n_known += n_known
        if len(names.bounds) > len(self._sample.bounds):
            self._sample = names

    def _dense(self, key: str) -> DenseVectors:
        """Hand over the vectors under a key, less the entries that have no column."""
        rows, numbers = self._vectors.pop(key)
        values = np.frombuffer(numbers, np.float64).reshape(len(rows), -1)
        if not (finite := np.isfinite(values)).all():
            i, entry = np.argwhere(~finite)[0]
            raise not_finite(self._place(rows[i]), f"{key}:{entry}")
        columns = self._columns_of(_packed_vector_names(key, values.shape[1]))
        known = columns >= 0
        self._n_given += values.size
        self._n_known += len(rows) * len(columns[known])
        return DenseVectors(
            np.array(rows), columns[known], values if known.all() else values[:, known]
        )


@lru_cache(maxsize=64)  # Every prediction asks.
def _packed_vector_names(key: str, length: int) -> Names:
    return pack_names(vector_names(key, length))
