from itertools import product

import pytest
from seqeval.metrics.sequence_labeling import get_entities

from hybridlib import HybridTagger
from hybridlib.metrics import span_f1
from hybridlib.tags import convert
from hybridlib.tags._schemes import tabulate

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


READERS = {
    "convert": lambda y: convert(y, "IOBES"),
    "y_true": lambda y: span_f1(y, [["O"] * len(y[0])]),
    "y_pred": lambda y: span_f1([["O"] * len(y[0])], y),
    "scheme=IO": lambda y: span_f1(y, y, scheme="IO"),
    "predict_spans": lambda y: tabulate(y[0]),
}
# Tags, the advice that they get, and the same tags once it is followed. All mean X X, then outside.
MISTAKES = [
    *((f"B-X{mark}B-Y,I-X,O", "nested, so pick one layer", "B-X,I-X,O") for mark in "|#+/; "),
    ("B-X|O,I-X|O,O|O", "pick one layer", "B-X,I-X,O"),
    ("B-X,I-X,O+S-Y", "pick one layer", "B-X,I-X,O"),
    ("X|Y,X,O", "pick one layer", "X,X,O"),
    *((f"X,X,{mark}", "capital letter O", "X,X,O") for mark in [*"0o_-*ОΟ", "", "--", "NONE"]),
    *((f"B-X,I-X,{mark}", "capital letter O", "B-X,I-X,O") for mark in ["0", "o", "O-X"]),
    *((f"B{mark}X,I{mark}X,O", "Write 'B-X'", "B-X,I-X,O") for mark in "_.: –"),
    *((f"X{mark}B,X{mark}I,O", "Write 'B-X'", "B-X,I-X,O") for mark in "_-."),
    ("b-X,i-X,O", "Write 'B-X'", "B-X,I-X,O"),
    ("S_Y,B_X,E_X", "Write 'B-X', and the other tags likewise", "B-X,E-X,O"),
    ("B-X ,I-X,O", "Strip", "B-X,I-X,O"),
    ("X,X,O\n", "Strip", "X,X,O"),
    ("B-X,X,O", "Give every tag but O a prefix", "B-X,I-X,O"),
    ("B-X,I,O", "Give every tag but O both", "B-X,I-X,O"),
]


@pytest.mark.parametrize(("given", "advice", "followed"), MISTAKES)
def test_a_mistaken_tag_gets_advice_that_works(given, advice, followed):
    for read in READERS.values():
        with pytest.raises(ValueError, match=advice):
            read([given.split(",")])
    assert convert([followed.split(",")], "IOBES") == [["B-X", "E-X", "O"]]


@pytest.mark.parametrize("given", ["L L O M M", "L L O", "M M O", "S M L", "PER L L"])
def test_types_of_one_letter_are_not_taken_for_prefixes(given):
    for read in READERS.values():
        with pytest.raises(ValueError, match=r"fit no one scheme.* 'I-L' for the type L"):
            read([given.split()])
    followed = [tag if tag == "O" else f"I-{tag}" for tag in given.split()]
    assert get_entities(convert([followed], "IOB2")[0]) == get_entities(followed)


@pytest.mark.parametrize(
    "kind", ["C++", "C#", "R-ARG0", "NP+VP", "creative-work", "E_MAIL", "人名"]
)
def test_an_odd_type_is_still_a_type(kind):
    assert convert([[f"I-{kind}", "O"]], "IOBES") == [[f"S-{kind}", "O"]]


def test_spacys_missing_mark_is_told_to_be_none():
    for read in READERS.values():
        with pytest.raises(ValueError, match="as in spaCy, write None"):
            read([["U-X", "-", "O"]])


@pytest.mark.parametrize("numbers", [(1, 0), (1, 2), (1.0, 0.0), (True, False), ("1", "0")])
def test_a_tagger_of_numbers_is_told_to_fit_on_names(numbers):
    X = [[["Ada"], ["left"]]]
    with pytest.raises(ValueError, match="names in place of their numbers, and fit"):
        HybridTagger().fit(X, [numbers]).predict_spans(X)
    assert HybridTagger().fit(X, [["B-PER", "O"]]).predict_spans(X)[0][0][:3] == ("PER", 0, 1)


def test_a_tagger_of_bare_types_is_told_to_convert():
    with pytest.raises(ValueError, match=r"train on hybridlib.tags.convert\(y, 'IOBES'\)"):
        tabulate(["O", "PLACE"])
    assert "PLACE" in tabulate(convert([["O", "PLACE"]], "IOBES")[0]).names


@pytest.mark.parametrize(
    ("label", "advice"),
    [
        *((label, "before any is hidden") for label in (None, {"I-X"}, frozenset("O"))),
        (1, "its tag's name"),
    ],
)
def test_a_label_that_is_no_string_gets_advice(label, advice):
    with pytest.raises(ValueError, match=advice):
        convert([["B-X", label]], "IOBES")
    assert convert([["B-X", "I-X"]], "IOBES") == [["B-X", "E-X"]]
