"""The tagger's nested input and output: from lists of sequences to one row per token, and back."""

import reprlib
from collections.abc import Iterator, Mapping, Set
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .arrays import Matrix, SparseInput, as_rows, check_finite, segment_of, stacked
from .features import Encoder, Encoding
from .labels import Labelled, named_labels
from .lazy import copied, settled
from .lists import as_list, iterate
from .spelling import HOW_TO_MAKE_FEATURES, is_flat_list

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

    def align(self, y: Any, name: str = "y") -> list[Any]:
        """Flatten y, which must hold a label per row, or None for a whole example."""
        rows, lengths = list(_label_lists(y, name)), np.diff(self.starts).tolist()
        example, unit = self.nouns
        if len(rows) != len(lengths):
            raise ValueError(
                f"X has {len(lengths)} {example}s but {name} has {len(rows)} lists of labels, "
                f"so {example} {min(len(rows), len(lengths))} has no partner."
            )
        labels: list[Any] = []
        for i, (row, length) in enumerate(zip(rows, lengths, strict=True)):
            if row is not None and len(row) != length:
                raise ValueError(
                    f"X has {length} {unit}s in {example} {i}, but {name} has {len(row)} labels."
                )
            labels += [None] * length if row is None else row
        return labels

    def labelled(self, y: Any, name: str = "y") -> Labelled:
        """Return the labels that y names, and their rows."""
        return named_labels(self.align(y, name), self.place, name)


class Reader:
    """Takes sequences as they arrive: all matrices of one width, or all lists of named tokens.

    `trained_on` is a fitted model's encoder or its number of columns, and None in training.
    Training reads y in step with X, so that an unlabelled sequence adds nothing to the vocabulary.
    """

    def __init__(
        self, nouns: Nouns, trained_on: Encoder | int | None, min_freq: float = 1, y: Any = ()
    ) -> None:
        self.given = Layout([0], nouns)
        self.kept = Layout([0], nouns)  # In which a dropped sequence is empty.
        self.first_tokens: list[Any] = []
        self._y: list[list[Any] | None] = []
        self._unread_y = iter(()) if trained_on is not None else _label_lists(y, "y")
        encoder = trained_on if isinstance(trained_on, Encoder) else None
        self._encoding = Encoding(encoder, self.kept.place, min_freq)
        self._tables: list[np.ndarray | SparseInput] = []
        self._width: Any = None if encoder else trained_on  # None stands for named features.
        self._source = "" if trained_on is None else "the tagger was trained on"

    def add(self, sequence: Any, drop: bool = False) -> int:
        """Read one sequence, and return its length. Training drops one that has no label."""
        i, nouns = len(self.given.starts) - 1, self.given.nouns
        item = _read_sequence(sequence, i, nouns)
        length, width = (len(item), None) if isinstance(item, list) else item.shape
        for labels in islice(self._unread_y, 1):
            self._y.append(labels)
            drop |= all(label is None for label in labels or ())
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
                self._add_named(item)
            else:
                self._tables.append(item.copy())  # A generator may refill it.
        return length

    def _add_named(self, tokens: list[Any]) -> None:
        if self._y:
            self.first_tokens += map(copied, tokens[: _FIRST_TOKENS - len(self.first_tokens)])
        self._encoding.add(tokens)

    def rows(self) -> Matrix | SparseInput:
        """End the stream, and return every row that was kept: sparse if any sequence is."""
        if self._width is None:
            return self._encoding.rows()
        X = stacked(self._tables, self._width)
        self._tables.clear()
        check_finite(X, self.kept.place)
        return X

    def learnt(self, weights: np.ndarray) -> tuple[Matrix, Encoder | None]:
        """Return the kept rows of sequences with these weights, and their encoder if named."""
        if self._width is None:
            return self._encoding.learnt(np.repeat(weights, np.diff(self.kept.starts)))
        return self.rows(), None

    def labelled(self) -> Labelled:
        """End the stream of labels, and return `Layout.labelled` for all that was given."""
        return self.given.labelled([*self._y, *self._unread_y])

    def positions(self) -> np.ndarray:
        """Return the position of each kept row among all that were given."""
        return np.flatnonzero(np.repeat(np.diff(self.kept.starts), np.diff(self.given.starts)))


class PerSequence(list):
    """A list with an entry per sequence.

    `cross_val_predict` joins the folds' predictions with `np.concatenate`, which refuses
    ragged lists. This list joins its like entry by entry, and is otherwise an ordinary one.
    """

    __module__ = "hybridlib"  # The name that pickles record.

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        is_plain_join = (
            function is np.concatenate and args[1:] in ((), (0,)) and kwargs in ({}, {"axis": 0})
        )
        if is_plain_join and all(isinstance(part, PerSequence) for part in args[0]):
            return np.fromiter(chain.from_iterable(args[0]), dtype=object)
        return function.__wrapped__(*args, **kwargs)


def split(rows: Any, starts: np.ndarray) -> PerSequence:
    """Cut a list or array with a row per token into one piece per sequence."""
    return PerSequence([rows[start:end] for start, end in pairwise(starts.tolist())])


def _label_lists(y: Any, name: str) -> Iterator[list[Any] | None]:
    """Yield each example's labels, or None, in a new list: a generator may refill its own."""
    expected = f"a list of labels ({name} is a list of sequences)"
    for i, row in enumerate(iterate(y, name, "a list of sequences of labels")):
        yield None if row is None else list(iterate(row, f"{name}[{i}]", expected))


def _read_sequence(item: Any, i: int, nouns: Nouns) -> list[Any] | np.ndarray | SparseInput:
    if type(item) is list and item and _is_plainly_named(item[0]):
        return item  # The tests below would all end here too, but slowly.
    example = f"{nouns.example} {i}"
    if type(item).__name__ == "ItemSequence":  # python-crfsuite's container
        return list(item.items())
    if hasattr(item, "to_dicts"):  # a polars frame, whose columns always have names
        return item.to_dicts()
    if hasattr(item, "columns") and hasattr(item, "to_dict"):
        by_name = all(isinstance(column, str) for column in item.columns)
        item = item.to_dict("records") if by_name else item.to_numpy()
    if getattr(item, "ndim", 0) >= 2:
        if sparse.issparse(item) or np.asarray(item).dtype.kind not in "OUST":
            return as_rows(item, f"{example} of X")
        item = item.tolist()
    tokens = as_list(settled(item), f"X[{i}]", f"a sequence of {nouns.row}s", HOW_TO_MAKE_FEATURES)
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
            return tokens if is_text else as_rows(tokens, f"{example} of X")
    return tokens


def _is_plainly_named(token: object) -> bool:
    return type(token) is dict or (type(token) is list and bool(token) and type(token[0]) is str)


def _is_sequence(token: Any) -> bool:
    """Tell whether what should be a token is itself a sequence of tokens."""
    if is_flat_list(token) and len(token):
        first = next(iter(token))
        return is_flat_list(first) or isinstance(first, Mapping | Set)
    return getattr(token, "ndim", 0) >= 2


def _describe(width: int | None) -> str:
    return "named features" if width is None else f"{width} numeric features"
