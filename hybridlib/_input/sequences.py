"""The tagger's nested input and output: from lists of sequences to one row per token, and back."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .arrays import Matrix, SparseRows, as_matrix, check_finite, segment_of
from .features import HOW_TO_MAKE_FEATURES, Encoder, Encoding, is_flat_list

_HOW_TO_NEST = f"{HOW_TO_MAKE_FEATURES} Numeric sequences are 2-D arrays, tokens by features."
_FIRST_TOKENS = 300  # How many are kept, to see whether they spell out their labels.


class Nouns(NamedTuple):
    """What messages call an example, and each of its rows."""

    example: str = "sequence"
    row: str = "token"


class Layout(NamedTuple):
    """Where each example starts among a batch's rows, followed by the number of rows."""

    starts: Any
    nouns: Nouns = Nouns()

    def place(self, row: int) -> str:
        """Say where a row is, given its position in the batch."""
        i = segment_of(self.starts, row)
        return f"{self.nouns.example} {i}, {self.nouns.row} {row - self.starts[i]}"

    def align(self, y: Any, name: str = "y", optional: bool = False) -> list[Any]:
        """Flatten y, which must hold a label per row. If `optional`, an example's may be None."""
        rows = as_list(y, name, "a list of sequences of labels")
        lengths, (example, unit) = np.diff(self.starts).tolist(), self.nouns
        if len(rows) != len(lengths):
            raise ValueError(
                f"X has {len(lengths)} {example}s but {name} has {len(rows)} lists of labels, "
                f"so {example} {min(len(rows), len(lengths))} has no partner."
            )
        labels = []
        for i, (row, length) in enumerate(zip(rows, lengths, strict=True)):
            if optional and row is None:
                row = [None] * length
            row = as_list(row, f"{name}[{i}]", f"a list of labels ({name} is a list of sequences)")
            if len(row) != length:
                raise ValueError(
                    f"X has {length} {unit}s in {example} {i}, but {name} has {len(row)} labels."
                )
            labels += row
        return labels


class Reader:
    """Takes sequences as they arrive: all matrices of one width, or all lists of named tokens.

    `trained_on` is a fitted model's encoder or its number of columns, and None in training.
    """

    def __init__(self, nouns: Nouns, trained_on: Encoder | int | None, min_freq: float = 1) -> None:
        self.given = Layout([0], nouns)
        self.kept = Layout([0], nouns)  # In which a dropped sequence is empty.
        self.first_tokens: list[Any] = []
        encoder = trained_on if isinstance(trained_on, Encoder) else None
        self._encoding = Encoding(encoder, self.kept.place, min_freq)
        self._blocks: list[Matrix] = []
        self._width: Any = None if encoder else trained_on  # None stands for named features.
        self._source = "" if trained_on is None else "the tagger was trained on"

    def add(self, sequence: Any, drop: bool = False) -> int:
        """Read one sequence, and return its length."""
        i, nouns = len(self.given.starts) - 1, self.given.nouns
        item = _read_sequence(sequence, i, nouns)
        length, width = (len(item), None) if isinstance(item, list) else item.shape
        self.given.starts.append(self.given.starts[-1] + length)
        self.kept.starts.append(self.kept.starts[-1] + (0 if drop else length))
        if length and not self._source:
            self._width, self._source = width, f"{nouns.example} {i} has"
        if length and width != self._width:
            raise ValueError(
                f"X has {_describe(width)} in {nouns.example} {i}, but {self._source} "
                f"{_describe(self._width)} for each {nouns.row}."
            )
        if length and not drop:
            if isinstance(item, list):
                self.first_tokens += item[: _FIRST_TOKENS - len(self.first_tokens)]
                self._encoding.add(item)
            else:
                self._blocks.append(item)
        return length

    def rows(self) -> Matrix | SparseRows:
        """Return every row that was kept: sparse if any sequence is."""
        if self._width is None:
            return self._encoding.rows()
        if any(map(sparse.issparse, self._blocks)):
            X = sparse.vstack([sparse.csr_array(block) for block in self._blocks], format="csr")
        else:
            X = np.concatenate(self._blocks or [np.empty((0, self._width))])
        check_finite(X, self.kept.place)
        return X

    def learnt(self, weights: np.ndarray) -> tuple[Matrix, Encoder | None]:
        """Return the training rows of sequences with these weights, and their encoder if named."""
        if self._width is None:
            return self._encoding.learnt(np.repeat(weights, np.diff(self.kept.starts)))
        return self.rows(), None

    def positions(self) -> np.ndarray:
        """Return the position of each kept row among all that were given."""
        return np.flatnonzero(np.repeat(np.diff(self.kept.starts), np.diff(self.given.starts)))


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


def split(rows: Any, starts: np.ndarray) -> PerSequence:
    """Cut a list or array with a row per token into one piece per sequence."""
    return PerSequence(rows[start:end] for start, end in pairwise(starts.tolist()))


def as_list(value: Any, name: str, expected: str, advice: str = "") -> list[Any]:
    """Return the items of an ordered container, never the characters or keys of something else."""
    return value if isinstance(value, list) else list(iterate(value, name, expected, advice))


def iterate(value: Any, name: str, expected: str, advice: str = "") -> Iterator[Any]:
    """Return the items of `as_list` one at a time."""
    if not isinstance(value, list) and (
        not isinstance(value, Iterable)
        or isinstance(value, str | bytes | Mapping | Set)
        or sparse.issparse(value)
        or hasattr(value, "columns")
        or getattr(value, "ndim", 1) == 0
    ):
        raise ValueError(f"{name} must be {expected}; got {reprlib.repr(value)}. {advice}".strip())
    return iter(value)


def _read_sequence(item: Any, i: int, nouns: Nouns) -> list[Any] | Matrix:
    example = f"{nouns.example} {i}"
    if type(item).__name__ == "ItemSequence":  # python-crfsuite's container
        return list(item.items())
    if hasattr(item, "columns") and hasattr(item, "to_dict"):
        by_name = all(isinstance(column, str) for column in item.columns)
        item = item.to_dict("records") if by_name else item.to_numpy()
    if getattr(item, "ndim", 0) >= 2:
        if sparse.issparse(item) or np.asarray(item).dtype.kind not in "OUS":
            return as_matrix(item, f"{example} of X")
        item = item.tolist()
    tokens = as_list(item, f"X[{i}]", f"a sequence of {nouns.row}s", HOW_TO_MAKE_FEATURES)
    for token in tokens:
        if isinstance(token, (dict, Mapping, Set)):
            break
        if _is_sequence(token):
            raise ValueError(
                f"X is nested too deeply: {example} has {reprlib.repr(token)} for a {nouns.row}. "
                f"{_HOW_TO_NEST}"
            )
        if not is_flat_list(token):
            raise ValueError(
                f"X has the bare value {reprlib.repr(token)} for a {nouns.row} in {example}. "
                f"{_HOW_TO_NEST}"
            )
        if len(token):
            is_text = isinstance(next(iter(token)), str | bytes)
            return tokens if is_text else as_matrix(tokens, f"{example} of X")
    return tokens


def _is_sequence(token: Any) -> bool:
    """Tell whether what should be a token is itself a sequence of tokens."""
    if is_flat_list(token) and len(token):
        first = next(iter(token))
        return is_flat_list(first) or isinstance(first, Mapping | Set)
    return getattr(token, "ndim", 0) >= 2


def _describe(width: int | None) -> str:
    return "named features" if width is None else f"{width} numeric features"
