from itertools import product

import numpy as np
import pandas as pd
import pytest
from seqeval import scheme as seqeval_schemes
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV

from hybridlib.metrics import span_f1, span_f1_scorer, span_report
from hybridlib.tags import Span, convert
from hybridlib.text import to_entities


def tags(text):
    return [sequence.split() for sequence in text.split("|")]


def noisy_pair(prefixes, seed):
    """Random tags, well formed or not, and a copy with a fifth of them drawn again."""
    rng = np.random.default_rng(seed)
    labels = ["O"] + [f"{prefix}-{kind}" for prefix in prefixes for kind in ("NP", "ARG-1")]
    true = [rng.choice(labels, size=n) for n in rng.integers(0, 9, size=150)]
    pred = [np.where(rng.random(len(y)) < 0.2, rng.choice(labels, len(y)), y) for y in true]
    return [y.tolist() for y in true], [y.tolist() for y in pred]


def assert_same_report(ours, theirs):
    assert set(ours) == set(theirs) - {"weighted avg"}
    for kind, row in ours.items():
        values = [row[key] for key in ("precision", "recall", "f1", "support")]
        assert values == pytest.approx(list(theirs[kind].values()))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("prefixes", ["BI", "IE", "BIES"])
def test_default_mode_matches_seqeval(prefixes, seed):
    true, pred = noisy_pair(prefixes, seed)
    assert_same_report(span_report(true, pred), classification_report(true, pred, output_dict=True))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("scheme", "prefixes"), [("IOB2", "BI"), ("IOBES", "BIES"), ("IOE2", "IE"), ("BILOU", "BILU")]
)
def test_strict_mode_matches_seqeval(scheme, prefixes, seed):
    true, pred = noisy_pair(prefixes, seed)
    theirs = classification_report(
        true, pred, output_dict=True, mode="strict", scheme=getattr(seqeval_schemes, scheme)
    )
    assert_same_report(span_report(true, pred, strict=True, scheme=scheme), theirs)


@pytest.mark.parametrize(
    ("true", "pred", "lenient", "strict"),
    [
        ("O B-X I-X", "O I-X I-X", 1, 0),
        ("I-X B-X O I-Y", "I-X B-X O I-Y", 1, 1),
        ("I-X B-X O I-Y", "I-X B-X O B-Y", 1, 4 / 5),
        ("B-X E-X S-Y", "B-X I-X S-Y", 1, 2 / 3),
        ("B-X L-X U-Y", "B-X L-X O", 2 / 3, 2 / 3),
        ("I-X E-X O E-X", "I-X E-X O I-X", 1, 2 / 3),
        ("E-X I-X O I-X", "E-X I-X O E-X", 1, 4 / 5),
        ("B-X M-X E-X S-X", "B-X M-X M-X S-X", 1, 2 / 3),
        ("B I O B B", "B I O B I", 2 / 5, 2 / 5),
        ("B-X | B-X", "B-X | I-X", 1, 2 / 3),
        ("B-X I-X", "B-X I-Y", 0, 0),
        ("O O |", "O O |", 0, 0),
    ],
)
def test_cases_worked_by_hand(true, pred, lenient, strict):
    assert span_f1(tags(true), tags(pred)) == pytest.approx(lenient)
    assert span_f1(tags(true), tags(pred), strict=True) == pytest.approx(strict)


def test_report_counts_types_that_only_one_side_has():
    report = span_report(tags("B-X B-X B-Z"), tags("B-X B-Y O"))
    counts = {k: (row["support"], row["predicted"], row["correct"]) for k, row in report.items()}
    assert counts.pop("micro avg") == counts.pop("macro avg") == (3, 2, 1)
    assert counts == {"X": (2, 1, 1), "Y": (0, 1, 0), "Z": (1, 0, 0)}
    assert report["macro avg"]["f1"] == pytest.approx((2 / 3 + 0 + 0) / 3)


@pytest.mark.parametrize("tag", ["NOUN", "IN", "SYM", "B-", "b-NP", "O-NP", "", None, 3])
def test_other_tags_are_refused(tag):
    with pytest.raises(ValueError, match=r"y_pred\[0\]\[1\] .* not a chunk tag"):
        span_f1([["O", "O"]], [["O", tag]])


@pytest.mark.parametrize(
    ("true", "pred", "options", "message"),
    [
        (["B", "I"], ["B", "I"], {}, "list of sequences"),
        (tags("O | O"), tags("O"), {}, "2 sequences but y_pred has 1"),
        (tags("O | O O"), tags("O | O"), {}, "Sequence 1 has 2 tags in y_true but 1"),
        (tags("O"), tags("O"), {"strict": True, "scheme": "bio"}, "scheme must be"),
        (tags("O"), tags("O"), {"scheme": "IOB2"}, "strict=True"),
        (tags("B O I"), tags("O O O"), {"strict": True}, r"y_true\[0\]\[2\].*scheme='IOB2'"),
        (tags("B-X E-X S-X"), tags("O O O"), {"strict": True, "scheme": "IOB2"}, "not in.*'IOBES'"),
        (tags("I O I B"), tags("O O O O"), {"strict": True, "scheme": "IOB2"}, "not in.*'IOB1'"),
        (tags("B-X I-X"), tags("O O"), {"scheme": "IO"}, "not in the IO scheme"),
        (tags("PLACE PLACE O"), tags("O O O"), {}, "scheme='IO'"),
        (tags("B_LOC"), tags("O"), {"scheme": "IO"}, "not a chunk tag"),
        (tags("O | O"), tags("O | O"), {"sample_weight": [1]}, "sample_weight"),
    ],
)
def test_bad_input_is_explained(true, pred, options, message):
    with pytest.raises(ValueError, match=message):
        span_f1(true, pred, **options)


def test_scorer_scores_the_predictions():
    class Echo:
        def predict(self, X):
            return X

    assert span_f1_scorer(Echo(), tags("B-X O"), tags("B-X B-Y")) == pytest.approx(2 / 3)


@pytest.mark.parametrize("strict", [False, True])
def test_bare_types_are_scored_as_io(strict):
    true, pred = tags("PLACE PLACE O NAME PLACE"), tags("PLACE PLACE O NAME NAME")
    assert span_f1(true, pred, scheme="IO", strict=strict) == pytest.approx(2 / 5)


def test_a_weight_counts_as_copies_at_any_scale():
    true, pred = noisy_pair("BI", 0)
    weights = np.arange(len(true)) % 3
    copies = [[row for row, n in zip(y, weights) for _ in range(n)] for y in (true, pred)]
    assert span_report(true, pred, sample_weight=weights) == span_report(*copies)
    assert span_f1(true, pred, sample_weight=weights / 1e6) == pytest.approx(span_f1(*copies))


class Parrot(BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        return self

    def predict(self, X):
        return X


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("scoring", [span_f1_scorer, {"score": span_f1_scorer}])
def test_a_search_passes_its_weights_to_the_scorer(scoring, routing):
    with config_context(enable_metadata_routing=routing):
        parrot = Parrot().set_fit_request(sample_weight=True) if routing else Parrot()
        search = GridSearchCV(parrot, {}, scoring=scoring, refit=False, cv=[([0], [0, 1])])
        search.fit(tags("B-X | B-Y"), tags("B-X | B-X"), sample_weight=[3, 1])
    assert search.cv_results_["mean_test_score"] == pytest.approx([3 / 4])


def test_bare_types_score_against_any_scheme_unless_strict():
    assert span_f1([["X", "X", "O"]], [["B-X", "E-X", "O"]], scheme="IO") == 1


@pytest.mark.parametrize(
    "form",
    [
        lambda kind, start, stop: Span(kind, start, stop, 0.5),
        lambda kind, start, stop: (start, stop, kind),
        lambda kind, start, stop: {"start": start, "end": stop, "label": kind},
    ],
)
def test_lists_of_spans_score_as_their_tags_do(form):
    true, pred = noisy_pair("BI", 0)
    listed = [
        [[form(kind, start, last + 1) for kind, start, last in get_entities(row)] for row in y]
        for y in (true, pred)
    ]
    theirs = classification_report(true, pred, output_dict=True)
    for pair in (listed, (true, listed[1]), (listed[0], pred)):
        assert_same_report(span_report(*pair), theirs)


def test_spans_may_overlap_and_a_repeated_one_counts_once():
    found = [Span("X", 0, 2), Span("X", 0, 2), Span("X", 0, 1), Span("Y", 0, 2)]
    row = span_report(tags("B-X I-X"), [found])["micro avg"]
    assert (row["precision"], row["recall"]) == (1 / 3, 1)
    assert span_f1(tags("B-X I-X"), [[]]) == 0


@pytest.mark.parametrize("unlabelled", [None, {"O", "I-X"}, frozenset({"B-X"})])
@pytest.mark.parametrize(
    ("true", "pred", "counts"),
    [
        ("B-X ? I-X O", "B-X I-X I-X O", (0, 0, 0)),
        ("B-X ? I-X O", "B-Y O B-X I-X", (0, 0, 0)),
        ("B-X ? O B-X", "B-X O O B-X", (1, 1, 1)),
        ("? B-X O", "B-Y B-X O", (1, 1, 1)),
        ("? B-X O", "B-X I-X O", (1, 1, 0)),
        ("S-X ? E-X", "S-X B-X E-X", (1, 1, 1)),
        ("O ? ?", "B-X I-X B-X", (0, 1, 0)),
        ("O ? O", "B-X I-X I-X", (0, 1, 0)),
    ],
)
def test_only_spans_that_can_be_judged_count(true, pred, counts, unlabelled):
    y = [[unlabelled if tag == "?" else tag for tag in true.split()]]
    spans = [[(start, last + 1, kind) for kind, start, last in get_entities(pred.split())]]
    for guess in (tags(pred), spans):
        row = span_report(y, guess)["micro avg"]
        assert (row["support"], row["predicted"], row["correct"]) == counts
    assert span_f1_scorer(Parrot(), tags(pred), y) == row["f1"]
    with pytest.raises(ValueError, match="Pass strict=False"):
        span_f1(y, tags(pred), strict=True)


def test_a_true_span_counts_if_every_tag_for_the_unlabelled_token_leaves_it_whole():
    labels = ["O", "B-X", "I-X", "E-X", "S-X", "I-Y"]
    for a, b, c, d in product(labels, repeat=4):
        fillings = [[a, b, tag, c, d] for tag in [*labels, "B-Y"]]
        sure = set.intersection(*(set(get_entities(filled)) for filled in fillings))
        row = span_report([[a, b, None, c, d]], [fillings[2]])["micro avg"]
        assert row["support"] == row["predicted"] == row["correct"] == len(sure)


def test_a_whole_sequence_may_be_unlabelled():
    assert span_f1([None, ["B-X"]], tags("B-Y O | B-X")) == 1


def test_other_marks_of_a_missing_label_are_replaced_by_none():
    with pytest.raises(ValueError, match="as in spaCy, write None"):
        span_f1(tags("U-X -"), tags("U-X U-Y"))
    assert span_f1([["U-X", None]], tags("U-X U-Y")) == 1

    for missing in (np.nan, pd.NA):
        with pytest.raises(ValueError, match="pandas") as caught:
            span_f1([["U-X", missing]], tags("U-X U-Y"))
        code = str(caught.value).rpartition("use ")[2].rstrip(".")
        assert eval(code, {"pd": pd, "tags": ["U-X", missing]}) == ["U-X", None]


@pytest.mark.parametrize("span", [(0, 1, "O"), (0, 1, "B-X"), (0, 1, "Ada", "X"), (0, 1, 7)])
def test_a_span_whose_type_would_be_misread_is_refused(span):
    with pytest.raises(ValueError, match=r"y_true\[0\]\[0\]"):
        span_f1([[span]], tags("B-X"))


def test_a_type_without_weight_is_not_in_the_macro_average():
    report = span_report(tags("B-X | B-Y"), tags("B-X | O"), sample_weight=[1, 0])
    assert report["macro avg"]["f1"] == 1


def test_a_generator_may_refill_its_list():
    def refilled(y, row=[]):  # noqa: B006
        for row[:] in y:
            yield row

    assert span_f1(refilled(tags("B-X O | O B-Y")), tags("B-X O | O O")) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("true", "pred", "options", "advice", "followed"),
    [
        ("X X O Y", "X X O O", {}, "scheme='IO'", {"scheme": "IO"}),
        ("B-X I-X B-Y", "X X O", {}, "convert to write y_pred", {"y_pred": "IOB2"}),
        ("B-X I-X B-Y", "X X O", {"strict": True}, "convert to write y_pred", {"y_pred": "IOB2"}),
        ("X X O Y", "B-X I-X O O", {}, "use hybridlib.tags.convert", {"y_true": "IOB2"}),
        ("B-X B-Y", "B-X O", {"scheme": "IOB2"}, "strict=True too", {"strict": True}),
        ("B-X B-Y", "B-X O", {"scheme": "IO"}, "Leave scheme out", {"scheme": None}),
        ("B-X B-Y", "B-X O", {"scheme": "IO"}, "or convert", {"y_true": "IO"}),
        ("S-X S-Y", "S-X O", {"strict": True, "scheme": "IOB2"}, "'IOBES'", {"scheme": "IOBES"}),
        ("B O I B", "B O O O", {"strict": True, "scheme": "bio"}, "of IOB2", {"scheme": "IOB2"}),
        ("B O I O B", "B O O O O", {"strict": True}, "scheme='IOB2' to", {"scheme": "IOB2"}),
        ("B O I", "B O O", {"strict": True}, "strict=False to count", {"strict": False}),
    ],
)
def test_following_the_advice_on_schemes_gives_the_score(true, pred, options, advice, followed):
    """In each case one of two true spans is found, and nothing else."""
    call = {"y_true": tags(true), "y_pred": tags(pred), **options}
    with pytest.raises(ValueError, match=advice):
        span_f1(**call)
    for name, value in followed.items():
        call[name] = convert(call[name], value) if name.startswith("y_") else value
    assert span_f1(**call) == pytest.approx(2 / 3)


def test_following_the_advice_on_spans_gives_the_score():
    with pytest.raises(ValueError, match="Pass strict=False"):
        span_f1([["B-X", "O", None]], tags("B-X O O"), strict=True)
    assert span_f1([["B-X", "O", None]], tags("B-X O O"), strict=False) == 1

    with pytest.raises(ValueError, match="Pass y_pred's as scheme="):
        span_f1([[(0, 1, "X")]], tags("B-X O I-X"), strict=True)
    assert span_f1([[(0, 1, "X")]], tags("B-X O I-X"), strict=True, scheme="IOB2") == 1

    with pytest.raises(ValueError, match=r"y_true\[0\]\[0\] .* Give \(start, stop, type\)"):
        span_f1([[(0, 1)]], tags("B-X"))
    assert span_f1([[(0, 1, "X")]], tags("B-X")) == 1

    with pytest.raises(ValueError, match=r"stops at 3\. .* hybridlib.text.to_entities"):
        span_f1([[(0, 3, "X")]], tags("B-X O"))
    assert span_f1([[(0, 3, "X")]], [to_entities([(0, 3), (4, 8)], ["B-X", "O"])]) == 1
