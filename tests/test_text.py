import json
import math
import pickle
import re
import subprocess
import sys
import time
from itertools import accumulate, cycle

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from hybridlib import HybridTagger, crfsuite
from hybridlib.conll import token_features
from hybridlib.metrics import span_f1
from hybridlib.tags import Span
from hybridlib.text import to_entities, to_tags, tokenize

TEXT = "Ada left New York."
OFFSETS = tokenize(TEXT)[1]
ENTITIES = [(0, 3, "PER"), (9, 17, "LOC")]
TAGS = ["B-PER", "O", "B-LOC", "I-LOC", "O"]


def triples(spans):
    return [(span.start, span.stop, span.type) for span in spans]


def tag(text, entities, characters=False, **options):
    return to_tags(tokenize(text, characters=characters)[1], entities, **options)


def refusal(call, *arguments, **options):
    with pytest.raises(ValueError) as caught:
        call(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Ada's B52, (well-made)", "Ada ' s B52 , ( well - made )"),
        ("Zoe\u0308 cafe\u0301!", "Zoe\u0308 cafe\u0301 !"),
        ("नई दिल्ली में।", "नई दिल्ली में ।"),
        ("مُحَمَّد، می\u200cرود", "مُحَمَّد ، می\u200cرود"),
        ("\u200fשָׁלוֹם Москва", "שָׁלוֹם Москва"),
        ("我爱Ulm和東京タワーだ。", "我 爱 Ulm 和 東 京 タ ワ ー だ 。"),
        ("서울에 가다", "서울에 가다"),
        ("ที่ไทย", "ที่ ไ ท ย"),
        ("hi👨\u200d👩\u200d👧👍🏽🇩🇪🇫🇷❤️!", "hi 👨\u200d👩\u200d👧 👍🏽 🇩🇪 🇫🇷 ❤️ !"),
        ("\ufeffone\r\ntwo\r\n\r\nthree\xa0four\u200bfive\t", "one two three four five"),
        (" \n", ""),
        ("時々NHK", "時 々 NHK"),
        ("1\ufe0f\u20e3Paris2\u20e3", "1\ufe0f\u20e3 Paris 2\u20e3"),
        ("\u2139\ufe0fParis\U0001f17f", "\u2139\ufe0f Paris \U0001f17f"),
        ("\ufe0fParis \ufe0fUlm \u0301Rome", "Paris Ulm \u0301 Rome"),
        ("ㄅㄆˇNHKꆈꌠNHK", "ㄅ ㄆ ˇ NHK ꆈ ꌠ NHK"),
        ("ꦗꦮNHKᬩᬮᬶNHK", "ꦗ ꦮ NHK ᬩ ᬮᬶ NHK"),
        ("ភ្នំពេញ ကမ္ဘာ", "ភ្នំ ពេ ញ က မ္ဘ ာ"),
        ("Mün\xadchen a\u2060b \xadc\xad d\xad!", "Mün\xadchen a\u2060b c d !"),
    ],
)
def test_words_worked_by_hand(text, words):
    found, offsets = tokenize(text)
    assert found == words.split() == [text[start:stop] for start, stop in offsets]


def test_characters_are_those_that_a_reader_sees():
    text = "서울 \u1112\u1161\u11ab e\u0301\xad5👍🏽🇩🇪\r\n"
    words, _ = tokenize(text, characters=True)
    assert words == ["서", "울", "\u1112\u1161\u11ab", "e\u0301", "5", "👍🏽", "🇩🇪"]


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["🇩", "🇪", "🇩\ufe0f", "🇪\u200d", "🇩\u0903", "😀", "!"])).map("".join)
)
def test_flags_pair_up_as_unicode_says(text):
    assert tokenize(text)[0] == tokenize(text, characters=True)[0] == regex.findall(r"\X", text)


@pytest.mark.parametrize("characters", [False, True])
def test_a_run_of_flags_takes_no_longer_than_other_emoji(characters):
    def seconds(text):
        start = time.process_time()
        assert len(tokenize(text * 30_000, characters=characters)[0]) == 30_000
        return time.process_time() - start

    assert seconds("🇩🇪") < 10 * seconds("👍🏽")


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(), st.booleans())
def test_any_text_keeps_its_letters_and_each_word_can_be_an_entity(text, characters):
    words, offsets = tokenize(text, characters=characters)
    assert [c for c in "".join(words) if c.isalpha()] == [c for c in text if c.isalpha()]
    entities = [(start, stop, "X") for start, stop in offsets]
    assert to_tags(offsets, entities) == ["B-X"] * len(words)


@pytest.mark.parametrize(
    "form",
    [
        lambda a, b, kind: (a, b, kind),
        lambda a, b, kind: [np.int64(a), np.int64(b), kind],
        lambda a, b, kind: Span(kind, a, b, 0.5),
        lambda a, b, kind: {"start": a, "end": b, "token_start": 0, "label": kind},
        lambda a, b, kind: {"start": a, "end": b, "labels": [kind]},
        lambda a, b, kind: {"type": "labels", "value": {"start": a, "end": b, "labels": [kind]}},
        lambda a, b, kind: {"id": 7, "start_offset": a, "end_offset": b, "label": kind},
        lambda a, b, kind: {"start": a, "end": b, "entity": kind, "value": "a synonym"},
        lambda a, b, kind: {"start": a, "end": b, "entity": kind, "value": {"id": 7}},
        lambda a, b, kind: {"start": a, "end": b, "label": kind, "answer": "accept"},
        lambda a, b, kind: json.loads(json.dumps(Span(kind, a, b))),
    ],
)
def test_each_form_of_entity_gives_the_same_tags(form):
    assert to_tags(OFFSETS, (form(*entity) for entity in reversed(ENTITIES))) == TAGS


@pytest.mark.parametrize(
    "record",
    [
        {"start": 4, "end": 8, "label": "PER", "answer": "reject"},
        {"start": 0, "end": 8, "label": "PER", "answer": "ignore"},
        {"from_id": "a", "to_id": "b", "type": "relation", "labels": ["lives_in"]},
        {"type": "choices", "value": {"choices": ["News"]}},
        {"type": "choices", "value": {"start": 0, "end": 3, "choices": ["Sure"]}},
        {"type": "textarea", "value": {"start": 0, "end": 3, "text": ["Lovelace"]}},
        {"type": "taxonomy", "value": {"taxonomy": [["News", "Travel"]]}},
        ENTITIES[0],
        {"start": 8, "end": 17, "label": "LOC"},
    ],
)
def test_a_repeat_or_a_record_of_no_entity_changes_neither_tags_nor_score(record):
    assert to_tags(OFFSETS, [record, *ENTITIES]) == TAGS
    assert span_f1([[record, *ENTITIES]], [to_entities(OFFSETS, TAGS)]) == 1


# Each tool's record of a place, with its own words.
RECORDS = {
    "Prodigy": lambda a, b, words: {"start": a, "end": b, "text": words, "label": "LOC"},
    "Label Studio, short": lambda a, b, w: {"start": a, "end": b, "text": w, "labels": ["LOC"]},
    "Label Studio": lambda *place: {"value": RECORDS["Label Studio, short"](*place)},
    "doccano": lambda a, b, w: {"start_offset": a, "end_offset": b, "text": w, "label": "LOC"},
    "Rasa": lambda a, b, words: {"start": a, "end": b, "value": words, "entity": "LOC"},
}


@pytest.mark.parametrize("tool", RECORDS)
@pytest.mark.parametrize(
    ("text", "start", "stop", "words", "cause"),
    [
        ("😀我在北京工作", 4, 6, "北京", "UTF-16"),
        ("😀😀😀在北京", 7, 9, "北京", "UTF-16"),
        ("é在北京工作了很久很久", 5, 11, "北京", "UTF-8"),
        ("我\n在北京工作", 4, 6, "北京", "line end as CRLF"),
        ("我\r\n在北京工作", 3, 5, "北京", "CRLF as one"),
        ("我在北京工作", 2, 3, "北京", "inclusive. Add 1"),
        ("我在京工作", 2, 2, "京", "inclusive. Add 1"),
    ],
)
def test_miscounted_offsets_are_explained_and_mended(tool, text, start, stop, words, cause):
    record = RECORDS[tool](start, stop, words)
    message = refusal(tag, text, [record])
    assert re.search(f"{words!r}, but .* is {text[start:stop]!r}.*{cause}", message)
    found = to_entities(tokenize(text)[1], [Span("LOC", 0, 1)])
    assert cause in refusal(span_f1, [[record]], [found])

    if code := re.search(r"len\(.*\)", message):
        start, stop = (eval(code[0], {"text": text, "n": n}) for n in (start, stop))
    elif code := re.search(r"text\.replace\(.*\)", message):
        text = eval(code[0], {"text": text})
    else:
        stop += 1
    tags = tag(text, [RECORDS[tool](start, stop, words)])
    assert [text[e.start : e.stop] for e in to_entities(tokenize(text)[1], tags)] == [words]


@pytest.mark.parametrize("text", ["two cafés", "un café et pizzas", "Hi\nI want pizzas"])
def test_a_synonym_that_is_a_stem_is_no_miscount(text):
    words, offsets = tokenize(text)
    record = RECORDS["Rasa"](*offsets[-1], words[-1].removesuffix("s"))
    assert to_tags(offsets, [record])[-1] == "B-LOC"


def test_a_file_keeps_its_crlf_if_read_as_the_error_says(tmp_path):
    (tmp_path / "f").write_bytes(b"in\r\nUlm now")
    entities = [RECORDS["Prodigy"](4, 7, "Ulm")]
    assert "newline=''" in refusal(tag, (tmp_path / "f").read_text(), entities)
    with (tmp_path / "f").open(newline="") as file:
        assert tag(file.read(), entities) == ["O", "B-LOC", "O"]


@pytest.mark.parametrize("words", ["New York", " New  York\n", "New\\nYork", "New\r\nYork"])
def test_a_records_white_space_may_differ(words):
    assert tag("New\nYork", [RECORDS["Label Studio"](0, 8, words)]) == ["B-LOC", "I-LOC"]


@pytest.mark.parametrize("entity", [(0, 4), (0, 5), (1, 4), (1, 6)])
@pytest.mark.parametrize("text", [" Ada  left", "\u200fAda\u200e left", " Ada\ufe0f left"])
def test_what_is_invisible_at_an_entitys_edges_costs_no_score(text, entity):
    true, (_, offsets) = [(*entity, "PER")], tokenize(text)
    found = to_entities(offsets, to_tags(offsets, true))
    kept = [span for span in pickle.loads(pickle.dumps(found)) if span.type == "PER"]
    assert span_f1([true], [found]) == span_f1([found], [true]) == span_f1([true], [kept]) == 1
    assert span_f1([[(2, 4, "PER")]], [found]) == 0


def test_entities_print_as_spans_and_pickle_under_a_lasting_name():
    found = to_entities(OFFSETS, [Span("PER", 0, 1, 0.5)])
    assert repr(found) == "[Span(type='PER', start=0, stop=3, probability=0.5)]"
    names = re.findall(rb"hybridlib.*\n.*", pickle.dumps((OFFSETS, found), protocol=0))
    assert names == [b"hybridlib.text\n_Offsets", b"hybridlib.text\n_Entity"]


@pytest.mark.parametrize("tags", ["B I O B O", "B-O O B-B-cell I-B-cell O"])
def test_what_to_entities_gives_is_read_back(tags):
    found = to_entities(OFFSETS, tags.split())
    assert to_tags(OFFSETS, found) == tags.split()
    assert span_f1([found], [found]) == 1


@pytest.mark.parametrize("kind", ["E-MAIL", "B", "ORG"])
def test_a_type_may_resemble_a_tag(kind):
    assert tag("Ada", [(0, 3, kind)]) == [f"B-{kind}"]


@pytest.mark.parametrize(
    ("window", "tags"),
    [
        (slice(0, 2), ["B-PER", "O"]),
        (slice(0, 3), ["B-PER", "O", None]),
        (slice(1, 4), ["O", None, None]),
        (slice(3, 4), [None]),
        (slice(3, 7), [None, None, "O", "B-LOC"]),
        (slice(2, 5), ["B-LOC", "I-LOC", "I-LOC"]),
        (slice(0, 0), []),
    ],
)
def test_a_window_labels_only_the_entities_that_it_holds_whole(window, tags):
    text = "Ada left New York City for Ulm"
    offsets = [(0, 0), *tokenize(text)[1][window], (0, 0)]
    entities = [(0, 4, "PER"), (8, 23, "LOC"), (27, 30, "LOC")]
    assert to_tags(offsets, entities, text=text) == ["O", *tags, "O"]


@pytest.mark.parametrize("unlabelled", [None, {"O", "I-LOC"}, frozenset({"I-LOC"})])
def test_a_span_that_may_go_on_is_no_entity(unlabelled):
    assert triples(to_entities(OFFSETS, ["B-PER", "O", "B-LOC", unlabelled, "O"])) == ENTITIES[:1]


@pytest.mark.parametrize(
    ("text", "entity", "tags"),
    [
        ("서울에서 왔다", (0, 2, "LOC"), "B-LOC I-LOC O O O O"),
        ("بمصر", (1, 4, "LOC"), "O B-LOC I-LOC I-LOC"),
        ("50mg", (2, 4, "UNIT"), "O O B-UNIT I-UNIT"),
    ],
)
def test_an_entity_inside_a_word_is_first_offered_characters(text, entity, tags):
    assert re.search(r"characters=True.* rare.*'unlabelled'", refusal(tag, text, [entity]))
    assert tag(text, [entity], characters=True) == tags.split()


@pytest.mark.parametrize("characters", [False, True])
def test_characters_are_not_offered_where_they_would_be_cut_too(characters):
    message = refusal(tag, "Zoe\u0308", [(0, 3, "PER")], characters)
    assert "Mend its offsets" in message and "characters" not in message
    assert tag("Zoe\u0308", [(0, 4, "PER")], characters)[0] == "B-PER"


def test_another_scheme():
    assert to_tags(OFFSETS, ENTITIES, "BILOU") == ["U-PER", "O", "B-LOC", "L-LOC", "O"]


def test_white_space_at_an_entitys_edges_is_ignored():
    _, offsets = tokenize(" Ada\r\nNew York \r\n")
    assert to_tags(offsets, [(0, 6, "PER"), (4, 17, "LOC")]) == ["B-PER", "B-LOC", "I-LOC"]


def test_offsets_count_characters_past_emoji_and_windows_line_ends():
    text = "👍🏽\r\nZoe\u0308 在東京"
    _, offsets = tokenize(text)
    tags = to_tags(offsets, [(4, 8, "PER"), (10, 12, "LOC")])
    assert tags == ["O", "B-PER", "O", "B-LOC", "I-LOC"]
    assert [text[e.start : e.stop] for e in to_entities(offsets, tags)] == ["Zoe\u0308", "東京"]


@pytest.mark.parametrize(
    ("entity", "message"),
    [
        ((9, 15, "LOC"), r"'New Yo' \(9, 15, 'LOC'\) cuts the token 'York' \(13, 17\).* mend its"),
        ((10, 17, "LOC"), "'ew York' .* cuts the token 'New'"),
        ((9, 19, "LOC"), r"\(9, 19, 'LOC'\) lies outside the text, which ends at 18. Count"),
        ((8, 9, "LOC"), r"\(8, 9, 'LOC'\) holds no token. Mend its offsets"),
        ((9, 17, "LOC|B-X"), "a type that no tag can hold. Rename it"),
        *(((9, 17, f"{prefix}-LOC"), "a token's tag.* such as 'LOC'") for prefix in "BISU"),
        ((9, 17, "O"), "type 'O'.* rename it"),
        ({"start_offset": 9, "end_offset": 17, "label": 7}, "number 7 .* its label's name"),
        (RECORDS["Prodigy"](4, 8, "New York"), "'New York', but .* 'left'.* mend the offsets"),
        *(
            (bad, r"entities\[1\] is .* not a span. Give \(start, stop, type\)")
            for bad in [
                (-1, 17, "LOC"),
                (9, 9, "LOC"),
                (9.5, 17, "LOC"),
                "LOC",
                (9, 17, "New York", "LOC"),
                ("New York", 9, 17, "LOC"),
                {"start": 9, "end": 17},
                {"start": 9, "end": 17, "labels": ["LOC", "ORG"]},
                {"type": "taxonomy", "value": {"start": 9, "end": 17, "taxonomy": [["LOC"]]}},
                {"type": "hypertextlabels", "value": {"start": "/p[1]", "end": "/p[1]"}},
            ]
        ),
    ],
)
def test_a_bad_entity_is_named(entity, message):
    """Each is a spoilt form of the second of ENTITIES, which is what its advice leads to."""
    assert re.search(message, refusal(to_tags, OFFSETS, [ENTITIES[0], entity]))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ((13, 17, "PER"), "'York' .* overlaps 'New York'.* keep one of them"),
        ((9, 17, "ORG"), "'ORG'.* overlaps 'New York'.* keep one of them"),
        ((13, 15, "Y"), "'Yo' .* overlaps 'New York'.* keep one of them"),
        ((3, 4, "X"), "holds no token.* leave it out"),
        ((4, 8, "O"), "type 'O'.* Leave it out"),
    ],
)
def test_an_entity_too_many_is_left_out(extra, message):
    assert re.search(message, refusal(to_tags, OFFSETS, [*ENTITIES, extra]))
    assert to_tags(OFFSETS, ENTITIES) == TAGS


def test_a_type_that_starts_as_a_tag_does_is_renamed_as_the_error_says():
    name = re.search(r"real type to '(.*)'", refusal(tag, "CD19", [(0, 4, "B-cell")]))[1]
    assert tag("CD19", [(0, 4, name)]) == ["B-B_cell"]


def test_an_edited_text_is_replaced_by_the_annotated_one():
    entities = [RECORDS["Prodigy"](3, 6, "Ulm")]
    assert "very text that was annotated" in refusal(tag, "in ulm", entities)
    assert tag("in Ulm", entities) == ["O", "B-LOC"]


def test_an_entity_that_cuts_a_token_may_leave_its_tokens_unlabelled():
    entities = [(0, 3, "PER"), (9, 15, "LOC"), (15, 17, "X")]
    tags = to_tags(OFFSETS, entities, "IOBES", misaligned="unlabelled")
    assert tags == ["S-PER", "O", None, None, "O"]
    assert triples(to_entities(OFFSETS, tags)) == [(0, 3, "PER")]


def test_a_transformers_special_tokens_and_leading_spaces():
    offsets = np.array([(0, 0), (0, 2), (2, 3), (3, 8), (8, 12), (12, 17), (17, 18), (0, 0)])
    with pytest.raises(ValueError, match=r"cuts the token \(8, 12\).* pass text="):
        to_tags(offsets, ENTITIES)
    tags = to_tags(offsets, ENTITIES, text=TEXT)
    assert tags == ["O", "B-PER", "I-PER", "O", "B-LOC", "I-LOC", "O", "O"]
    assert triples(to_entities(offsets, tags, text=TEXT)) == ENTITIES
    assert triples(to_entities(offsets, [Span("X", 0, 3), Span("X", 7, 8)])) == [(0, 3, "X")]


def test_tokens_may_share_a_character_as_the_bytes_of_an_emoji_do():
    assert to_tags([(0, 1), (0, 1), (2, 4)], [(0, 1, "X")]) == ["B-X", "I-X", "O"]


def test_other_offsets_need_the_text_to_see_past_their_last_token():
    with pytest.raises(ValueError, match=r"outside the text.* pass text="):
        to_tags([(0, 3)], [(0, 4, "PER")])
    assert to_tags([(0, 3)], [(0, 4, "PER")], text="Ada ") == ["B-PER"]
    assert "past its last token, pass text=" in refusal(to_tags, OFFSETS[:2], ENTITIES)
    assert to_tags(OFFSETS[:2], ENTITIES, text=TEXT) == TAGS[:2]


def test_entities_keep_their_probabilities_and_may_overlap():
    found = [Span("LOC", 2, 4, 0.7), Span("LOC", 3, 4, 0.2)]
    assert to_entities(OFFSETS, found) == [Span("LOC", 9, 17, 0.7), Span("LOC", 13, 17, 0.2)]
    assert math.isnan(to_entities(OFFSETS, TAGS)[0].probability)


SPANS = [Span("PER", 0, 1), Span("LOC", 2, 4)]


@pytest.mark.parametrize(
    ("call", "bad", "advice", "good"),
    [
        (lambda text: tag(text, ENTITIES), [TEXT], "one string", TEXT),
        (lambda o: to_tags(o, ENTITIES), tokenize(TEXT), "words, offsets = tokenize", OFFSETS),
        (lambda o: to_tags(o, ENTITIES), OFFSETS[::-1], r"offsets\[1\] .* left to right", OFFSETS),
        (lambda e: to_tags(OFFSETS, e), {"spans": ENTITIES}, "list of one text's", ENTITIES),
        (lambda t: to_tags(OFFSETS, ENTITIES, text=t), "Ada", "outside the text.* one text", TEXT),
        (lambda t: to_tags(OFFSETS, ENTITIES, text=t), TEXT.split(), "the string that was", TEXT),
        (lambda m: to_tags(OFFSETS, ENTITIES, misaligned=m), "skip", "'unlabelled'", "unlabelled"),
        (lambda s: to_tags(OFFSETS, ENTITIES, s), "bio", "one of IOB2", "IOB2"),
        *(
            (lambda found: to_tags(OFFSETS, to_entities(OFFSETS, found)), *case)
            for case in [
                (TAGS[:2], "2 tags for 5 tokens. Give one text's tags", TAGS),
                (" ".join(TAGS), "one sequence's spans or tags", TAGS),
                ([1, 0, 2, 3, 0], "by its tag's name", TAGS),
                ([SPANS], r"predict_spans\(\[features\]\)\[0\]", SPANS),
                ([Span("X", 9, 17)], "no Span of these 5 tokens", SPANS),
            ]
        ),
    ],
)
def test_bad_input_gets_advice_that_works(call, bad, advice, good):
    assert re.search(advice, refusal(call, bad))
    assert call(good) == TAGS


def test_a_corpus_passes_from_offsets_to_tags_and_back(conll2000):
    """The chunks are placed by the corpus's own words, which `tokenize` cuts more finely."""
    schemes = cycle(["IOB2", "IOB1", "IOE1", "IOE2", "IOBES", "BILOU", "BMES"])
    for sentence, tags, scheme in zip(conll2000.X_test, conll2000.y_test, schemes):
        words = [token[0] for token in sentence]
        starts = [0, *accumulate(len(word) + 1 for word in words)]
        entities = [(starts[a], starts[b + 1] - 1, kind) for kind, a, b in get_entities(list(tags))]
        _, offsets = tokenize(" ".join(words))
        assert triples(to_entities(offsets, to_tags(offsets, entities, scheme))) == entities


SERVER = """
import sys
import pycrfsuite
from hybridlib.conll import token_features
from hybridlib.text import to_entities, tokenize

served = pycrfsuite.Tagger()
served.open(sys.argv[1])
words, offsets = tokenize(sys.argv[2])
tags = served.tag([[*token, "bias"] for token in token_features(words)])
print([(entity.start, entity.stop, entity.type) for entity in to_entities(offsets, tags)])
assert not {"numba", "numpy", "scipy", "sklearn"}.intersection(sys.modules)
"""


def test_a_served_model_tags_raw_text_without_numba(tmp_path):
    pytest.importorskip("pycrfsuite")
    tagger = HybridTagger(lam=0.1).fit([token_features(tokenize(TEXT)[0])], [TAGS])
    crfsuite.save(tagger, tmp_path / "model", bias="bias")
    command = [sys.executable, "-c", SERVER, tmp_path / "model", "Alan left  New Delhi."]
    assert subprocess.check_output(command, text=True).strip() == "[(0, 4, 'PER'), (11, 20, 'LOC')]"
