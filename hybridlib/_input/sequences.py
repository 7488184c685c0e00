"""The tagger's nested input and output: from lists of sequences to one row per token, and back."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .arrays import Matrix, as_matrix, check_finite, offsets, segment_of
from .features import HOW_TO_MAKE_FEATURES, is_flat_list

_HOW_TO_NEST = f"{HOW_TO_MAKE_FEATURES} Numeric sequences are 2-D arrays, tokens by features."


class Layout(NamedTuple):
    """Where each sequence starts among a batch's tokens, followed by the number of tokens."""

    starts: np.ndarray

    def place(self, token: int) -> str:
        """Say where a token is, given its position in the batch."""
        i = segment_of(self.starts, token)
        return f"sequence {i}, token {token - self.starts[i]}"

    def align(self, y: Any, name: str = "y", optional: bool = False) -> list[Any]:
        """Flatten y, which must hold a label per token. If `optional`, a row may be None."""
        rows = as_list(y, name, "a list of sequences of labels")
        lengths = np.diff(self.starts).tolist()
        if len(rows) != len(lengths):
            raise ValueError(
                f"X has {len(lengths)} sequences but {name} has {len(rows)} lists of labels, "
                f"so sequence {min(len(rows), len(lengths))} has no partner."
            )
        labels = []
        for i, (row, length) in enumerate(zip(rows, lengths, strict=True)):
            if optional and row is None:
                row = [None] * length
            row = as_list(row, f"{name}[{i}]", f"a list of labels ({name} is a list of sequences)")
            if len(row) != length:
                raise ValueError(
                    f"X has {length} tokens in sequence {i}, but {name} has {len(row)} labels."
                )
            labels += row
        return labels


class Sequences:
    """A batch of sequences: all matrices of one width, or all lists of tokens."""

    def __init__(self, items: list[Any]) -> None:
        lengths = [len(item) if isinstance(item, list) else item.shape[0] for item in items]
        self.items = items
        self.layout = Layout(offsets(lengths))
        self.filled = np.flatnonzero(lengths).tolist()
        self.named = any(isinstance(items[i], list) for i in self.filled)
        if self.filled:
            self.expect(_width(items[self.filled[0]]), f"sequence {self.filled[0]} has")

    def expect(self, width: int | None, source: str = "the tagger was trained on") -> None:
        """Require this many numeric features of every token, or named features for None."""
        for i in self.filled:
            if (found := _width(self.items[i])) != width:
                raise ValueError(
                    f"X has {_describe(found)} in sequence {i}, but {source} {_describe(width)}."
                )

    def only(self, wanted: np.ndarray) -> "Sequences":
        """Empty the sequences that are not wanted, so that the others keep their numbers."""
        if wanted.all():
            return self
        return Sequences([s if keep else [] for s, keep in zip(self.items, wanted, strict=True)])

    def tokens(self) -> list[Any]:
        """Return every token of a batch with named features."""
        return list(chain.from_iterable(self.items[i] for i in self.filled))

    def stack(self) -> Matrix:
        """Return every row of a batch of matrices: sparse if any of them is."""
        blocks = [self.items[i] for i in self.filled]
        if any(map(sparse.issparse, blocks)):
            X = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
        else:
            X = np.concatenate(blocks)
        check_finite(X, self.layout.place)
        return X


class PerSequence(list):
    """A list with an entry per sequence.

    `cross_val_predict` joins the folds' predictions with `np.concatenate`, which refuses
    ragged lists. This list joins its like entry by entry, and is otherwise an ordinary one.
    """

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        is_plain_join = (
            function is np.concatenate and args[1:] in ((), (0,)) and kwargs in ({}, {"axis": 0})
        )
        if is_plain_join and all(isinstance(part, PerSequence) for part in args[0]):
            return np.fromiter(chain.from_iterable(args[0]), dtype=object)
        return function.__wrapped__(*args, **kwargs)


def read_sequences(X: Any) -> Sequences:
    """Check the nesting of a tagger's X."""
    items = as_list(X, "X", "a list of sequences")
    return Sequences([_read_sequence(item, i) for i, item in enumerate(items)])


def split(rows: Any, starts: np.ndarray) -> PerSequence:
    """Cut a list or array with a row per token into one piece per sequence."""
    return PerSequence(rows[start:end] for start, end in pairwise(starts.tolist()))


def as_list(value: Any, name: str, expected: str, advice: str = "") -> list[Any]:
    """Return the items of an ordered container, never the characters or keys of something else."""
    if isinstance(value, list):
        return value
    if (
        not isinstance(value, Iterable)
        or isinstance(value, str | bytes | Mapping | Set)
        or sparse.issparse(value)
        or hasattr(value, "columns")
        or getattr(value, "ndim", 1) == 0
    ):
        raise ValueError(f"{name} must be {expected}; got {reprlib.repr(value)}. {advice}".strip())
    return list(value)


def _read_sequence(item: Any, i: int) -> list[Any] | Matrix:
    name = f"sequence {i} of X"
    if type(item).__name__ == "ItemSequence":  # python-crfsuite's container
        return list(item.items())
    if hasattr(item, "columns") and hasattr(item, "to_dict"):
        by_name = all(isinstance(column, str) for column in item.columns)
        item = item.to_dict("records") if by_name else item.to_numpy()
    if getattr(item, "ndim", 0) >= 2:
        if sparse.issparse(item) or np.asarray(item).dtype.kind not in "OUS":
            return as_matrix(item, name)
        item = item.tolist()
    tokens = as_list(item, f"X[{i}]", "a sequence of tokens", HOW_TO_MAKE_FEATURES)
    for token in tokens:
        if _is_sequence(token):
            raise ValueError(
                f"X is nested too deeply: sequence {i} has {reprlib.repr(token)} for a token. "
                f"{_HOW_TO_NEST}"
            )
        if not is_flat_list(token):
            if isinstance(token, Mapping | Set):
                break
            raise ValueError(
                f"X has the bare value {reprlib.repr(token)} for a token in sequence {i}. "
                f"{_HOW_TO_NEST}"
            )
        if len(token):
            is_text = isinstance(next(iter(token)), str | bytes)
            return tokens if is_text else as_matrix(tokens, name)
    return tokens


def _is_sequence(token: Any) -> bool:
    """Tell whether what should be a token is itself a sequence of tokens."""
    if is_flat_list(token) and len(token):
        first = next(iter(token))
        return is_flat_list(first) or isinstance(first, Mapping | Set)
    return getattr(token, "ndim", 0) >= 2


def _width(item: Any) -> int | None:
    return None if isinstance(item, list) else item.shape[1]


def _describe(width: int | None) -> str:
    return "named features" if width is None else f"{width} numeric features"
