from itertools import product

import pytest
from seqeval.metrics.sequence_labeling import get_entities

from hybridlib.metrics import span_f1
from hybridlib.tags import convert

# The same five spans, worked by hand: X X X, X, Y, then Y Y and Y after a gap.
SPELLINGS = {
    "IOB1": "I-X I-X I-X B-X I-Y O I-Y I-Y B-Y",
    "IOB2": "B-X I-X I-X B-X B-Y O B-Y I-Y B-Y",
    "IOE1": "I-X I-X E-X I-X I-Y O I-Y E-Y I-Y",
    "IOE2": "I-X I-X E-X E-X E-Y O I-Y E-Y E-Y",
    "IOBES": "B-X I-X E-X S-X S-Y O B-Y E-Y S-Y",
    "BILOU": "B-X I-X L-X U-X U-Y O B-Y L-Y U-Y",
    "BMES": "B-X M-X E-X S-X S-Y O B-Y E-Y S-Y",
}


@pytest.mark.parametrize(("source", "target"), list(product(SPELLINGS, repeat=2)))
def test_each_scheme_converts_to_each(source, target):
    assert convert([SPELLINGS[source].split(), []], target) == [SPELLINGS[target].split(), []]


@pytest.mark.parametrize("scheme", SPELLINGS)
def test_each_scheme_is_scored_strictly_whether_named_or_not(scheme):
    y = [SPELLINGS[scheme].split()]
    assert span_f1(y, y, strict=True, scheme=scheme) == span_f1(y, y, strict=True) == 1


def test_ill_formed_tags_keep_the_spans_that_seqeval_finds():
    y = list(product(["O", "B-X", "I-X", "E-X", "S-X", "I-Y", "E-Y"], repeat=4))
    converted = convert(y, "IOBES")
    assert [get_entities(row) for row in converted] == [get_entities(list(row)) for row in y]
    assert span_f1(converted, converted, strict=True) == 1


@pytest.mark.parametrize(
    ("given", "scheme", "expected"),
    [
        ("B-X B-X B-Y O", "IO", "I-X I-X I-Y O"),
        ("PLACE PLACE NAME O", "iob2", "B-PLACE I-PLACE B-NAME O"),
        ("B I B O B", "IOB1", "I I B O I"),
        ("B-ARG-1 I-ARG-1", "BILOU", "B-ARG-1 L-ARG-1"),
    ],
)
def test_cases_worked_by_hand(given, scheme, expected):
    assert convert([given.split()], scheme) == [expected.split()]


@pytest.mark.parametrize(
    ("y", "scheme", "message"),
    [
        ([["B-X"]], "BIOX", "scheme must be one of IOB2"),
        (["B-X", "O"], "IOBES", "list of sequences"),
        ([["B-X", "PLACE"]], "IOBES", r"y\[0\]\[1\] is 'PLACE'"),
        ([["O", "B_X"]], "IOBES", "not a chunk tag"),
        ([["O", "X-B"]], "IOBES", "not a chunk tag"),
        ([["O", ["B-X"]]], "IOBES", "not a chunk tag"),
    ],
)
def test_bad_input_is_explained(y, scheme, message):
    with pytest.raises(ValueError, match=message):
        convert(y, scheme)
