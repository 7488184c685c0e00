"""Score chunk and named-entity tags by whole spans."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from hybridlib._input.arrays import as_weights
from hybridlib.tags._schemes import SCHEMES, Chunk, as_scheme, as_sequences, find_chunks

__all__ = ["span_f1", "span_f1_scorer", "span_report"]

_ADVICE = (
    "If it is the type of a span, pass scheme='IO'. For tags that mark no spans, use token "
    "accuracy (the tagger's score)."
)
# A named scheme is the wrong one, and not just sloppily kept, if it has this many times the
# faults of another.
_WRONG_SCHEME = 10


def span_f1(
    y_true: Iterable[Iterable[str]],
    y_pred: Iterable[Iterable[str]],
    *,
    strict: bool = False,
    scheme: str | None = None,
    sample_weight: Any = None,
) -> float:
    """Compute the F1 score over spans, as the CoNLL shared tasks' ``conlleval`` does.

    A predicted span is correct if a true span has the same type, start and end.

    Parameters
    ----------
    y_true, y_pred : list of list of str
        The tags of each sequence: ``O``, or one of ``B I E S L U M`` with an optional ``-TYPE``.
    strict : bool, default=False
        Whether to ignore spans that break the tagging scheme. By default every tag but ``O``
        belongs to a span, so that ``I-NP`` after ``O`` opens one.
    scheme : {"IOB2", "IOB1", "IOBES", "IOE2", "IOE1", "IO", "BILOU", "BMES"}, optional
        The scheme for strict scoring. By default the first of these that `y_true` obeys.
        ``"IO"`` needs no `strict`, and also reads bare types, as in ``PLACE PLACE O``.
    sample_weight : array-like of shape (n_sequences,), optional
        How much each sequence's spans count.

    Returns
    -------
    float
        The micro-averaged F1, between 0 and 1. It is 0 if there are no spans.

    Examples
    --------
    >>> span_f1([["B-NP", "I-NP", "B-VP"]], [["B-NP", "O", "B-VP"]])
    0.5
    """
    report = span_report(y_true, y_pred, strict=strict, scheme=scheme, sample_weight=sample_weight)
    return report["micro avg"]["f1"]


def span_report(
    y_true: Iterable[Iterable[str]],
    y_pred: Iterable[Iterable[str]],
    *,
    strict: bool = False,
    scheme: str | None = None,
    sample_weight: Any = None,
) -> dict[str, dict[str, float]]:
    """Compute precision, recall and F1 for each type of span.

    Parameters
    ----------
    y_true, y_pred, strict, scheme, sample_weight
        As for `span_f1`.

    Returns
    -------
    dict of dict
        A row for each type in sorted order (``""`` for untyped tags), then ``"micro avg"`` for all
        spans together. A row holds ``precision``, ``recall`` and ``f1``, and the numbers of true
        (``support``), ``predicted`` and ``correct`` spans. A ratio with nothing to divide by is 0.
        ``pandas.DataFrame(report).T`` makes a table of it.
    """
    scheme = None if scheme is None else as_scheme(scheme)
    if scheme not in (None, "IO") and not strict:
        raise ValueError(f"scheme={scheme!r} applies only to strict scoring. Pass strict=True too.")
    true_tags, predicted_tags = as_sequences(y_true, "y_true"), as_sequences(y_pred, "y_pred")
    _check_lengths(true_tags, predicted_tags)
    weights = [1] * len(true_tags)
    if sample_weight is not None:
        weights = as_weights(sample_weight, len(true_tags), "sequence").tolist()
    true = find_chunks(true_tags, "y_true", scheme == "IO", _ADVICE)
    predicted = find_chunks(predicted_tags, "y_pred", scheme == "IO", _ADVICE)
    if strict or scheme:
        scheme = _scheme_of(true, scheme)
        if strict:
            true, predicted = ([c for c in side if c.obeys(scheme)] for side in (true, predicted))

    extents = set(map(_extent, true))
    correct = [chunk for chunk in predicted if _extent(chunk) in extents]
    counts: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    for column, chunks in enumerate((true, predicted, correct)):
        for chunk in chunks:
            counts[chunk.type][column] += weights[chunk.sequence]
    totals = (sum(row[column] for row in counts.values()) for column in range(3))
    return {kind: _row(*counts[kind]) for kind in sorted(counts)} | {"micro avg": _row(*totals)}


def span_f1_scorer(
    estimator: Any, X: Any, y: Iterable[Iterable[str]], sample_weight: Any = None
) -> float:
    """Score a fitted tagger by `span_f1`. Pass this function as scikit-learn's ``scoring``.

    Parameters
    ----------
    estimator : fitted tagger
        Its ``predict`` returns a list of tags for each sequence.
    X : list of sequences
        The input to tag.
    y : list of list of str
        The true tags.
    sample_weight : array-like of shape (n_sequences,), optional
        How much each sequence's spans count.

    Returns
    -------
    float
        The F1 of the predicted spans.
    """
    return span_f1(y, estimator.predict(X), sample_weight=sample_weight)


# A search asks this of each scorer in a dict, where it would read a lone scorer's signature.
span_f1_scorer._accept_sample_weight = lambda: True  # type: ignore[attr-defined]


def _check_lengths(true: list[list[str]], predicted: list[list[str]]) -> None:
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} sequences but y_pred has {len(predicted)}.")
    for i, (a, b) in enumerate(zip(true, predicted, strict=True)):
        if len(a) != len(b):
            raise ValueError(f"Sequence {i} has {len(a)} tags in y_true but {len(b)} in y_pred.")


def _scheme_of(true: list[Chunk], named: str | None) -> str:
    """Return the scheme of the true spans: the named one if it is credible, or else their own."""
    if named and all(chunk.obeys(named) for chunk in true):
        return named
    faults = {scheme: [chunk for chunk in true if not chunk.obeys(scheme)] for scheme in SCHEMES}
    nearest = min(SCHEMES, key=lambda scheme: len(faults[scheme]))
    if named and len(faults[named]) > _WRONG_SCHEME * len(faults[nearest]):
        raise ValueError(
            f"y_true is not in the {named} scheme, which the span at {_place(faults[named][0])} "
            f"breaks. Pass scheme={nearest!r}, or convert the tags with hybridlib.tags.convert."
        )
    if not named and faults[nearest]:
        raise ValueError(
            f"y_true obeys no tagging scheme. The nearest is {nearest}, which the span at "
            f"{_place(faults[nearest][0])} breaks. Pass scheme={nearest!r} to ignore such spans, "
            "or strict=False to count them."
        )
    return named or nearest


def _place(chunk: Chunk) -> str:
    return f"y_true[{chunk.sequence}][{chunk.start}]"


def _extent(chunk: Chunk) -> tuple[str, int, int, int]:
    return chunk.type, chunk.sequence, chunk.start, chunk.stop


def _row(support: float, predicted: float, correct: float) -> dict[str, float]:
    return {
        "precision": correct / (predicted or 1),
        "recall": correct / (support or 1),
        "f1": 2 * correct / (support + predicted or 1),
        "support": support,
        "predicted": predicted,
        "correct": correct,
    }
