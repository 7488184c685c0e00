"""Score chunk and named-entity tags by whole spans."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from hybridlib._input.sequences import as_list

__all__ = ["span_f1", "span_f1_scorer", "span_report"]

# BILOU's "last" and "unit" are IOBES's "end" and "single".
_PREFIXES = {"B": "B", "I": "I", "E": "E", "S": "S", "L": "E", "U": "S"}
_SCHEMES = ("IOB2", "IOB1", "IOBES")


class _Span(NamedTuple):
    kind: str
    sequence: int
    start: int
    prefixes: str
    follows_own_kind: bool


def span_f1(
    y_true: Iterable[Iterable[str]],
    y_pred: Iterable[Iterable[str]],
    *,
    strict: bool = False,
    scheme: str | None = None,
) -> float:
    """Compute the F1 score over spans, as the CoNLL shared tasks' ``conlleval`` does.

    A predicted span is correct if a true span has the same type, start and end.

    Parameters
    ----------
    y_true, y_pred : list of list of str
        The tags of each sequence: ``O``, or one of ``B I E S L U`` with an optional ``-TYPE``.
    strict : bool, default=False
        Whether to ignore spans that break the tagging scheme. By default every tag but ``O``
        belongs to a span, so that ``I-NP`` after ``O`` opens one.
    scheme : {"IOB2", "IOB1", "IOBES"}, optional
        The scheme for strict scoring. By default the first of these that `y_true` obeys.

    Returns
    -------
    float
        The micro-averaged F1, between 0 and 1. It is 0 if there are no spans.

    Examples
    --------
    >>> span_f1([["B-NP", "I-NP", "B-VP"]], [["B-NP", "O", "B-VP"]])
    0.5
    """
    return span_report(y_true, y_pred, strict=strict, scheme=scheme)["micro avg"]["f1"]


def span_report(
    y_true: Iterable[Iterable[str]],
    y_pred: Iterable[Iterable[str]],
    *,
    strict: bool = False,
    scheme: str | None = None,
) -> dict[str, dict[str, float]]:
    """Compute precision, recall and F1 for each type of span.

    Parameters
    ----------
    y_true, y_pred, strict, scheme
        As for `span_f1`.

    Returns
    -------
    dict of dict
        A row for each type in sorted order (``""`` for untyped tags), then ``"micro avg"`` for all
        spans together. A row holds ``precision``, ``recall`` and ``f1``, and the numbers of true
        (``support``), ``predicted`` and ``correct`` spans. A ratio with nothing to divide by is 0.
        ``pandas.DataFrame(report).T`` makes a table of it.
    """
    if scheme is not None and scheme not in _SCHEMES:
        raise ValueError(f"scheme must be one of {_SCHEMES} or None, not {scheme!r}.")
    if scheme is not None and not strict:
        raise ValueError("scheme applies only to strict scoring. Pass strict=True as well.")
    true_tags, predicted_tags = _sequences(y_true, "y_true"), _sequences(y_pred, "y_pred")
    _check_lengths(true_tags, predicted_tags)
    true, predicted = _spans(true_tags, "y_true"), _spans(predicted_tags, "y_pred")
    if strict:
        scheme = scheme or _infer_scheme(true)
        true = [span for span in true if _obeys(span, scheme)]
        predicted = [span for span in predicted if _obeys(span, scheme)]

    matches = _extents(true) & _extents(predicted)
    counts = [Counter(span[0] for span in spans) for spans in (true, predicted, matches)]
    report = {kind: _row(*(n[kind] for n in counts)) for kind in sorted(counts[0] | counts[1])}
    return report | {"micro avg": _row(len(true), len(predicted), len(matches))}


def span_f1_scorer(estimator: Any, X: Any, y: Iterable[Iterable[str]]) -> float:
    """Score a fitted tagger by `span_f1`. Pass this function as scikit-learn's ``scoring``.

    Parameters
    ----------
    estimator : fitted tagger
        Its ``predict`` returns a list of tags for each sequence.
    X : list of sequences
        The input to tag.
    y : list of list of str
        The true tags.

    Returns
    -------
    float
        The F1 of the predicted spans.
    """
    return span_f1(y, estimator.predict(X))


def _sequences(y: Iterable[Iterable[str]], name: str) -> list[list[str]]:
    advice = f"Give {name} as a list of sequences of tags, such as [['B-NP', 'I-NP'], ['O']]."
    rows = as_list(y, name, "a list of sequences", advice)
    return [as_list(tags, f"{name}[{i}]", "a list of tags", advice) for i, tags in enumerate(rows)]


def _check_lengths(true: list[list[str]], predicted: list[list[str]]) -> None:
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} sequences but y_pred has {len(predicted)}.")
    for i, (a, b) in enumerate(zip(true, predicted, strict=True)):
        if len(a) != len(b):
            raise ValueError(f"Sequence {i} has {len(a)} tags in y_true but {len(b)} in y_pred.")


def _spans(sequences: list[list[str]], name: str) -> list[_Span]:
    """Cut tags into spans by conlleval's rule: I and E continue an open span of their type."""
    spans = []
    for i, tags in enumerate(sequences):
        start, prefixes, kind, follows_own_kind = 0, "", "", False
        for t, tag in enumerate([*tags, "O"]):
            parsed = _parse(tag)
            if parsed is None:
                raise ValueError(
                    f"{name}[{i}][{t}] is {tag!r}, which is not a chunk tag such as 'B-NP', 'I-NP' "
                    "or 'O'. For tags that mark no spans, use token accuracy (the tagger's score)."
                )
            prefix, new_kind = parsed
            same_kind = bool(prefixes) and new_kind == kind
            if same_kind and prefix in "IE" and prefixes[-1] in "BI":
                prefixes += prefix
                continue
            if prefixes:
                spans.append(_Span(kind, i, start, prefixes, follows_own_kind))
            start, prefixes, kind, follows_own_kind = t, prefix.strip("O"), new_kind, same_kind
    return spans


def _parse(tag: object) -> tuple[str, str] | None:
    """Split a tag into its prefix and its type, or give None if it is not a chunk tag."""
    if not isinstance(tag, str):
        return None
    if tag == "O":
        return "O", ""
    prefix, hyphen, kind = tag.partition("-")
    return (_PREFIXES[prefix], kind) if prefix in _PREFIXES and (kind or not hyphen) else None


def _obeys(span: _Span, scheme: str) -> bool:
    first, last = span.prefixes[0], span.prefixes[-1]
    if scheme == "IOBES":
        return first == "S" or (first, last) == ("B", "E")
    if last not in "BI":
        return False
    if scheme == "IOB2":
        return first == "B"
    return first == "I" or span.follows_own_kind


def _infer_scheme(true: list[_Span]) -> str:
    faults = {scheme: [span for span in true if not _obeys(span, scheme)] for scheme in _SCHEMES}
    nearest = min(_SCHEMES, key=lambda scheme: len(faults[scheme]))
    if faults[nearest]:
        span = faults[nearest][0]
        raise ValueError(
            f"y_true obeys no tagging scheme. The nearest is {nearest}, which the span at "
            f"y_true[{span.sequence}][{span.start}] breaks. Pass scheme={nearest!r} to ignore such "
            "spans, or strict=False to count them."
        )
    return nearest


def _extents(spans: list[_Span]) -> set[tuple[str, int, int, int]]:
    return {(span.kind, span.sequence, span.start, len(span.prefixes)) for span in spans}


def _row(support: int, predicted: int, correct: int) -> dict[str, float]:
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(support, 1),
        "f1": 2 * correct / max(support + predicted, 1),
        "support": support,
        "predicted": predicted,
        "correct": correct,
    }
