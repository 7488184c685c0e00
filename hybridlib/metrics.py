"""Score chunks and named entities by whole spans."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any, Protocol

from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from hybridlib._input.weights import as_weights
from hybridlib.tags import Span
from hybridlib.tags._schemes import (
    SCHEMES,
    Chunk,
    as_scheme,
    as_sequences,
    find_chunks,
    hide_unlabelled,
)
from hybridlib.tags._spans import Extent, as_extent, holds_spans, refuse_tag_as_type

__all__ = ["span_f1", "span_f1_scorer", "span_report"]

_Sequences = Iterable[Iterable[Any]]  # Each holds its tags, or its spans.
_Spans = list[set[Extent]]  # Those of each sequence.

_IF_BARE = {
    "y_true": "pass scheme='IO', or use hybridlib.tags.convert. For labels that mark no spans, "
    "use token accuracy (the tagger's score)",
    "y_pred": "use hybridlib.tags.convert to write y_pred in the scheme of y_true",
}
# A named scheme is the wrong one, and not just sloppily kept, if it has this many times the
# faults of another.
_WRONG_SCHEME = 10


class _Tagger(Protocol):
    def predict(self, X: Any) -> _Sequences: ...


def span_f1(
    y_true: _Sequences,
    y_pred: _Sequences,
    *,
    strict: bool = False,
    scheme: str | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the F1 score over spans, as the CoNLL shared tasks' ``conlleval`` does.

    A predicted span is correct if a true span has the same type, start and end.

    Parameters
    ----------
    y_true, y_pred : list of lists
        The tags of each sequence: ``O``, or one of ``B I E S L U M`` with an optional ``-TYPE``.
        Or its spans, which may overlap: `Span`s, or any form that `hybridlib.text.to_tags` takes.
        Both sides must count tokens, or both characters. Beside spans from `to_entities`, white
        space at a span's edges is ignored. A true tag of None, or a set, is unlabelled. A true span
        that it could extend is left out, as is a prediction that overlaps that span or has only
        unlabelled tokens.
    strict : bool, default=False
        Whether to ignore spans whose tags break the scheme. By default every tag but ``O``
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
    y_true: _Sequences,
    y_pred: _Sequences,
    *,
    strict: bool = False,
    scheme: str | None = None,
    sample_weight: ArrayLike | None = None,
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
        spans together, and ``"macro avg"``, whose ratios are the means of the types'. A row holds
        ``precision``, ``recall`` and ``f1``, and the numbers of true (``support``), ``predicted``
        and ``correct`` spans. A ratio with nothing to divide by is 0.
        ``pandas.DataFrame(report).T`` makes a table of it.
    """
    scheme = None if scheme is None else as_scheme(scheme)
    if scheme not in (None, "IO") and not strict:
        raise ValueError(f"scheme={scheme!r} applies only to strict scoring. Pass strict=True too.")
    true, predicted = _read(y_true, y_pred, strict, scheme)
    weights: list[float] = [1] * len(true)
    if sample_weight is not None:
        weights = as_weights(sample_weight, len(true), "sequence").tolist()
    correct = [ours & theirs for ours, theirs in zip(predicted, true, strict=True)]
    counts = [_count(spans, weights) for spans in (true, predicted, correct)]
    kinds = sorted(set().union(*counts))
    rows = {kind: _row(*(count[kind] for count in counts)) for kind in kinds}
    micro = _row(*(sum(count.values()) for count in counts))
    means = {
        ratio: fmean([row[ratio] for row in rows.values()] or [0])
        for ratio in ("precision", "recall", "f1")
    }
    return rows | {"micro avg": micro, "macro avg": micro | means}


def span_f1_scorer(
    estimator: _Tagger, X: Any, y: _Sequences, sample_weight: ArrayLike | None = None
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


def _request_weights() -> MetadataRequest:
    request = MetadataRequest(owner="span_f1_scorer")
    request.score.add_request(param="sample_weight", alias=True)
    return request


# With metadata routing, a search calls the first of these. Without it, it calls the second, of
# scorers in a dict. make_scorer could request the weights only while routing is on.
vars(span_f1_scorer).update(
    get_metadata_routing=_request_weights, _accept_sample_weight=lambda: True
)


def _read(
    y_true: _Sequences, y_pred: _Sequences, strict: bool, scheme: str | None
) -> tuple[_Spans, _Spans]:
    """Return the true and the predicted spans that count."""
    true, predicted = as_sequences(y_true, "y_true", optional=True), as_sequences(y_pred, "y_pred")
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} sequences but y_pred has {len(predicted)}.")
    for i, row in enumerate(true):
        if row is None:  # The whole sequence is unlabelled.
            true[i] = predicted[i] = []
    hidden = [hide_unlabelled(row) for row in true]
    true, unlabelled = [tags for tags, _ in hidden], [positions for _, positions in hidden]
    if strict and any(unlabelled):
        raise ValueError(
            "y_true has unlabelled tokens, so its spans may be incomplete. Pass strict=False."
        )

    sides = {"y_true": true, "y_pred": predicted}
    chunks = {
        name: find_chunks(y, name, None if scheme == "IO" else _IF_BARE[name])
        for name, y in sides.items()
        if not all(map(holds_spans, y))
    }
    if "y_true" in chunks and (strict or scheme):
        scheme = _scheme_of(chunks["y_true"], scheme, strict)
    if strict and chunks:
        if scheme is None:
            raise ValueError("y_true has no tags to show a scheme. Pass y_pred's as scheme=.")
        chunks = {name: [c for c in found if c.obeys(scheme)] for name, found in chunks.items()}
    texts = [_text_of(ours + theirs) for ours, theirs in zip(predicted, true, strict=True)]
    true_spans, found = (_spans(y, name, chunks.get(name), texts) for name, y in sides.items())

    if len(chunks) == len(sides):
        _check_lengths(true, predicted)
    elif chunks:
        tags, spans = (true, found) if "y_true" in chunks else (predicted, true_spans)
        _check_reach(tags, spans)
    if any(unlabelled):
        _drop_unsure(true_spans, found, chunks["y_true"], unlabelled)
    return true_spans, found


def _text_of(spans: list[Any]) -> str:
    """Return the text in which a sequence's spans lie, if `to_entities` made one of them."""
    return next((span.source for span in spans if getattr(span, "source", "")), "")


def _spans(y: list[list[Any]], name: str, chunks: list[Chunk] | None, texts: list[str]) -> _Spans:
    """Return the spans of one side: the chunks of its tags, or those that it lists."""
    if chunks is None:
        return [set(_listed(row, f"{name}[{i}]", texts[i])) for i, row in enumerate(y)]
    spans: _Spans = [set() for _ in y]
    for chunk in chunks:
        spans[chunk.sequence].add(Extent(chunk.type, chunk.start, chunk.stop))
    return spans


def _listed(spans: list[Any], name: str, text: str) -> Iterator[Extent]:
    for j, span in enumerate(spans):
        if extent := as_extent(span, f"{name}[{j}]", text):
            if not isinstance(span, Span):  # A tagger's type was read from a tag.
                refuse_tag_as_type(extent.type, f"{name}[{j}]")
            yield extent


def _drop_unsure(
    true: _Spans, found: _Spans, chunks: list[Chunk], unlabelled: list[set[int]]
) -> None:
    """Remove the true spans whose ends are unknown, and the predictions that cannot be judged."""
    unsure: list[set[int]] = [set() for _ in true]
    for chunk in chunks:
        if chunk.may_reach(unlabelled[chunk.sequence]):
            true[chunk.sequence].remove(Extent(chunk.type, chunk.start, chunk.stop))
            unsure[chunk.sequence].update(range(chunk.start, chunk.stop))
    for i, spans in enumerate(found):
        for span in list(spans):
            tokens = range(span.start, span.stop)
            if unlabelled[i].issuperset(tokens) or not unsure[i].isdisjoint(tokens):
                spans.remove(span)


def _check_lengths(true: list[list[str]], predicted: list[list[str]]) -> None:
    for i, (a, b) in enumerate(zip(true, predicted, strict=True)):
        if len(a) != len(b):
            raise ValueError(f"Sequence {i} has {len(a)} tags in y_true but {len(b)} in y_pred.")


def _check_reach(tags: list[list[str]], spans: _Spans) -> None:
    for i, (row, found) in enumerate(zip(tags, spans, strict=True)):
        if (stop := max((span.stop for span in found), default=0)) > len(row):
            raise ValueError(
                f"Sequence {i} has {len(row)} tags, but a span that stops at {stop}. If the spans "
                "count characters, pass the tags through hybridlib.text.to_entities."
            )


def _scheme_of(true: list[Chunk], named: str | None, strict: bool) -> str:
    """Return the scheme of the true spans: the named one if it is credible, or else their own."""
    if named and all(chunk.obeys(named) for chunk in true):
        return named
    faults = {scheme: [chunk for chunk in true if not chunk.obeys(scheme)] for scheme in SCHEMES}
    nearest = min(SCHEMES, key=lambda scheme: len(faults[scheme]))
    if named and len(faults[named]) > _WRONG_SCHEME * len(faults[nearest]):
        advice = f"Pass scheme={nearest!r}" if strict else "Leave scheme out"
        raise ValueError(
            f"y_true is not in the {named} scheme, which the span at {_place(faults[named][0])} "
            f"breaks. {advice}, or convert the tags with hybridlib.tags.convert."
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


def _count(spans: _Spans, weights: list[float]) -> dict[str, float]:
    """Return the weighted number of spans of each type."""
    counts: dict[str, float] = defaultdict(int)
    for found, weight in zip(spans, weights, strict=True):
        for span in found if weight else ():
            counts[span.type] += weight
    return counts


def _row(support: float, predicted: float, correct: float) -> dict[str, float]:
    return {
        "precision": correct / (predicted or 1),
        "recall": correct / (support or 1),
        "f1": 2 * correct / (support + predicted or 1),
        "support": support,
        "predicted": predicted,
        "correct": correct,
    }
